"""Scoring replies that another tool got, with our scorer."""

import json
from pathlib import Path
from typing import Any, cast

from apieval.answers.kind import Parser
from apieval.benchmarks.load import load
from apieval.benchmarks.tables import read_table
from apieval.core.cells import InputRow, RowError, shown
from apieval.core.question import Benchmark, Problem, Question, describe
from apieval.core.records import Row, RunRecord
from apieval.errors import ApievalError
from apieval.run.pending import question_fields
from apieval.scoring.marked_run import MarkedRun


def mark_predictions(path: Path, benchmark_name: str, data: Path | None, parser: Parser) -> MarkedRun:
    benchmark = load(benchmark_name, data)
    problems, rows = list(benchmark.problems), {}
    questions = {question.id: question for question in benchmark.questions}
    for place, value in read_table(path):
        try:
            row = _as_ledger_row(value, questions)
            if row["id"] in rows:
                raise RowError(f"the id {shown(row['id'])} is given twice")
            rows[row["id"]] = row
        except RowError as error:
            example = next(iter(questions), "")
            remedy = f"Each needs a `reply` and an `id` such as {example}. Check --benchmark too."
            problems.append(Problem(f"Bad rows in {path}", remedy, f"{place}: {error}"))
    if problems or not rows:
        raise ApievalError(describe(problems) or f"{path} holds no replies.")
    return MarkedRun(_record(benchmark, path, {row["task"] for row in rows.values()}), rows.values(), parser)


def _as_ledger_row(value: Any, questions: dict[str, Question]) -> Row:
    row = InputRow(value)
    if (question := questions.get(row.text("id"))) is None:
        raise RowError(f"the benchmark has no question {shown(row.text('id'))}")
    replies = [item for name, item in value.items() if name.strip().casefold() == "reply"]
    if not replies:
        raise RowError(f"`reply` is missing (the row has {', '.join(value)[:200]})")
    # An empty reply is the model's. A null one means that the other tool got none.
    reply = replies[0] if isinstance(replies[0], str) else json.dumps(replies[0])
    failed = reply in ("null", "NaN") and not isinstance(replies[0], str)
    outcome = {"repeat": 0, "key": "", "status": "failed" if failed else "answered", "reply": reply}
    return cast(Row, {**question_fields(question), **outcome})


def _record(benchmark: Benchmark, path: Path, tasks: set[str]) -> RunRecord:
    """Every question of a task that the file touches is selected, so leaving out the hard ones cannot raise a score."""
    return {
        "benchmark": benchmark.record(),
        "settings": {"benchmark": benchmark.name, "provider": "", "model": path.stem},
        "selected_counts": {task: count for task, count in benchmark.counts.items() if task in tasks},
        "full_counts": benchmark.counts,
        "order": [(q.id, q.task, place) for place, q in enumerate(benchmark.questions) if q.task in tasks],
        "repeats": 1,
        "outdated": [],
        "redo": [],
        "warnings": ["These replies come from another tool. apieval has not seen what the model was shown."],
    }
