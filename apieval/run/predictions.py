"""Scoring replies that another tool got, with our scorer."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from apieval.answers.kind import Parser
from apieval.answers.marking import KINDS
from apieval.benchmarks.columns import from_flags, header_of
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
    """`column` and `answers` describe the benchmark's table, but for reply=COLUMN. An id=COLUMN may be in either."""
    columns = from_flags(column, (*FIELDS, "reply"))
    reply_column, id_column = folded(columns.pop("reply", "reply")), folded(columns.get("id", "id"))
    table = read_table(path, ("id", id_column, reply_column))
    header = header_of(table)
    id_column = id_column if id_column in header else "id"
    if header and (
        absent := [ours for ours, name in (("id", id_column), ("reply", reply_column)) if name not in header]
    ):
        flags = " ".join(f"--column {ours}=NAME" for ours in absent)
        raise ApievalError(
            f"{path} has no column for {' or '.join(f'`{ours}`' for ours in absent)}. "
            f"Its columns are {', '.join(header.values())[:400]}. Say which to use: {flags}"
        )
    try:
        benchmark = _load(benchmark_name, data, columns, answers)
    except ApievalError:
        # The column of ids may be the predictions' alone.
        if id_column == "id":
            raise
        del columns["id"]
        benchmark = _load(benchmark_name, data, columns, answers)
    problems, rows = list(benchmark.problems), {}
    questions = {question.id: question for question in benchmark.questions}
    for place, value in table:
        try:
            row = _as_ledger_row(value, questions, id_column, reply_column)
            if row["id"] in rows:
                raise RowError(f"the id {shown(row['id'])} is given twice")
            rows[row["id"]] = row
        except RowError as error:
            example = next(iter(questions), "")
            remedy = f"Each needs a `reply` and an `id` such as {example}. Check --benchmark."
            problems.append(Problem(f"Bad rows in {path}", remedy, f"{place}: {error}"))
    if problems or not rows:
        raise ApievalError(describe(problems) or f"{path} holds no replies.")
    record = _record(benchmark, path, {row["task"] for row in rows.values()})
    if unjudged := [row for row in rows.values() if KINDS[row["kind"]].needs_judge]:
        record["warnings"].append(f"Only a judge can mark {len(unjudged):,} of these replies, so they count as failed.")
    for row in unjudged:
        row["status"] = "failed"
    return MarkedRun(record, rows.values(), parser, failed_as_wrong)


def _load(name: str, data: Path | None, columns: dict[str, str], answers: str | None) -> Benchmark:
    return load(name, data, None, [f"{ours}={theirs}" for ours, theirs in columns.items()], answers)


def _as_ledger_row(value: Any, questions: dict[str, Question], id_column: str, reply_column: str) -> Row:
    row = InputRow(value)
    if (question := questions.get(question_id := row.text(id_column))) is None:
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
