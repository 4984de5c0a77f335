"""Scoring replies that another tool got, with our scorer."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from apieval.benchmarks import registry
from apieval.benchmarks.rows import InputRow, RowError, shown
from apieval.core.question import Benchmark, Problem, Question, describe
from apieval.errors import ApievalError
from apieval.files import Json, parse_records, read_text
from apieval.run.jobs import PendingQuestion, question_fields
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.marking import Parser
from apieval.scoring.score import Score, score

_LONGEST_CELL = 2**24


def score_predictions(path: Path, benchmark_name: str, data: Path | None, parser: Parser) -> Score:
    benchmark = registry.load(benchmark_name, data)
    problems, rows = list(benchmark.problems), {}
    questions = {question.id: question for question in benchmark.questions}
    for place, value in _records(path):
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
    return score(MarkedRun(_record(benchmark, path, {row["task"] for row in rows.values()}), rows.values(), parser))


def _records(path: Path) -> list[tuple[str, Any]]:
    text = read_text(path)
    if path.suffix.lower() not in (".csv", ".tsv"):
        return parse_records(text, path)
    lines = text.lstrip()
    skipped = text.count("\n", 0, len(text) - len(lines))
    delimiter = max(",;\t", key=lines.partition("\n")[0].count)
    csv.field_size_limit(_LONGEST_CELL)
    reader = csv.DictReader(io.StringIO(lines), delimiter=delimiter, strict=True)
    records: list[tuple[str, Any]] = []
    try:
        for row in reader:
            if any(row.pop(None, [])):
                raise csv.Error("more cells than the header has; quote a reply that holds the separator")
            if any(cell and cell.strip() for cell in row.values()):
                records.append((f"line {reader.line_num + skipped}", row))
    except csv.Error as error:
        raise ApievalError(f"{path}, line {reader.line_num + skipped}: {error}.") from None
    return records


def _as_ledger_row(value: Any, questions: dict[str, Question]) -> Json:
    row = InputRow(value)
    if (question := questions.get(row.text("id"))) is None:
        raise RowError(f"the benchmark has no question {shown(row.text('id'))}")
    replies = [item for name, item in value.items() if name.strip().casefold() == "reply"]
    if not replies:
        raise RowError(f"`reply` is missing (the row has {', '.join(value)[:200]})")
    # An empty reply is the model's. A null one means that the other tool got none.
    reply = replies[0] if isinstance(replies[0], str) else json.dumps(replies[0])
    status = "failed" if reply in ("null", "NaN") and not isinstance(replies[0], str) else "answered"
    fields = question_fields(PendingQuestion(question, 0, ("",) * len(question.segments), 0))
    return fields | {"id": question.id, "repeat": 0, "key": "", "status": status, "reply": reply}


def _record(benchmark: Benchmark, path: Path, tasks: set[str]) -> Json:
    """Every question of a task that the file touches is selected, so leaving out the hard ones cannot raise a score."""
    return {
        "benchmark": benchmark.record(),
        "settings": {"model": path.stem, "probe": None},
        "selected_counts": {task: count for task, count in benchmark.counts.items() if task in tasks},
        "full_counts": benchmark.counts,
        "order": [[q.id, q.task, place] for place, q in enumerate(benchmark.questions) if q.task in tasks],
        "repeats": 1,
        "outdated": [],
        "redo": [],
        "warnings": ["These replies come from another tool. apieval has not seen what the model was shown."],
    }
