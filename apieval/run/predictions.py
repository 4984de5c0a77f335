"""Scoring replies that another tool got, with our scorer."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from apieval.answers.kind import Parser
from apieval.benchmarks.columns import from_flags
from apieval.benchmarks.load import load
from apieval.benchmarks.tables import read_table
from apieval.core.cells import FIELDS, InputRow, RowError, Unreadable, folded, plain, shown
from apieval.core.question import Benchmark, Problem, Question, describe, question_fields
from apieval.core.records import Row, RunRecord
from apieval.errors import ApievalError
from apieval.scoring.marked_run import MarkedRun


def mark_predictions(
    path: Path,
    benchmark_name: str,
    data: Path | None,
    parser: Parser,
    *,
    failed_as_wrong: bool = False,
    column: Sequence[str] = (),
    answers: str | None = None,
) -> MarkedRun:
    """`column` and `answers` describe the benchmark's table, but for reply=COLUMN. An id=COLUMN may be in both."""
    columns = from_flags(column, (*FIELDS, "reply"))
    reply_column, id_column = folded(columns.pop("reply", "reply")), folded(columns.get("id", "id"))
    benchmark = load(benchmark_name, data, None, [f"{ours}={theirs}" for ours, theirs in columns.items()], answers)
    problems, rows = list(benchmark.problems), {}
    questions = {question.id: question for question in benchmark.questions}
    for place, value in read_table(path, ("id", id_column, reply_column)):
        try:
            row = _as_ledger_row(value, questions, id_column, reply_column)
            if row["id"] in rows:
                raise RowError(f"the id {shown(row['id'])} is given twice")
            rows[row["id"]] = row
        except RowError as error:
            example = next(iter(questions), "")
            remedy = (
                f"Each needs a `reply` and an `id` such as {example}. Check --benchmark, or add --column reply=NAME."
            )
            problems.append(Problem(f"Bad rows in {path}", remedy, f"{place}: {error}"))
    if problems or not rows:
        raise ApievalError(describe(problems) or f"{path} holds no replies.")
    record = _record(benchmark, path, {row["task"] for row in rows.values()})
    return MarkedRun(record, rows.values(), parser, failed_as_wrong)


def _as_ledger_row(value: Any, questions: dict[str, Question], id_column: str, reply_column: str) -> Row:
    row = InputRow(value)
    if (question := questions.get(question_id := row.text(id_column if id_column in row else "id"))) is None:
        raise RowError(f"the benchmark has no question {shown(question_id)}")
    replies = [plain(item) for name, item in value.items() if folded(name.strip()) == reply_column]
    if not replies:
        raise RowError(f"`{reply_column}` is missing (the row has {', '.join(value)[:200]})")
    if isinstance(replies[0], Unreadable):
        raise RowError(f"`{reply_column}` holds {replies[0]}")
    # An empty reply is the model's. A null one means that the other tool got none.
    reply = replies[0] if isinstance(replies[0], str) else json.dumps(replies[0], default=str)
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
        "warnings": [
            "These replies come from another tool. apieval has not seen what the model was shown.",
            *benchmark.warnings,
        ],
    }
