"""Replies that another tool got, as the record and the ledger rows of a run."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from apieval.answers.kind import Parser
from apieval.answers.marking import KINDS
from apieval.benchmarks.columns import from_flags, header_of
from apieval.benchmarks.load import load
from apieval.benchmarks.tables import read_table
from apieval.core.cells import FIELDS, InputRow, RowError, Unreadable, folded, plain, shown
from apieval.core.config import RunConfig
from apieval.core.identity import stored_settings
from apieval.core.question import Benchmark, Problem, Question, describe, question_fields
from apieval.core.records import REPLIES_FROM, Row, RunRecord
from apieval.errors import ApievalError
from apieval.files import digest, now
from apieval.scoring.marked_run import MarkedRun
from apieval.storage.run_folder import FORMAT
from apieval.version import __version__

# What a run's own rows know of their requests.
_UNKNOWN = dict.fromkeys(
    ["error", "media", "model", "usage", "tier", "cost_usd", "latency_s", "stop_reason", "thoughts"]
)


class Predictions(NamedTuple):
    benchmark: Benchmark
    record: RunRecord
    # By id, and not yet marked.
    rows: dict[str, Row]

    def marked(self, parser: Parser) -> MarkedRun:
        return MarkedRun(self.record, self.rows.values(), parser)

    def without_a_judge(self) -> "Predictions":
        """A reply that only a judge can mark has then failed."""
        failure = {"status": "failed", "error": "only a judge can mark this reply"}
        unjudged = {
            name: cast(Row, row | failure)
            for name, row in self.rows.items()
            if KINDS[row["kind"]].needs_judge and row["status"] == "answered"
        }
        said = f"Only a judge can mark {len(unjudged):,} of these replies, so they count as failed. Add --judge."
        warnings = [*self.record["warnings"], *[said] * bool(unjudged)]
        return Predictions(self.benchmark, self.record | {"warnings": warnings}, self.rows | unjudged)


def read_predictions(
    path: Path,
    benchmark_name: str,
    data: Path | None,
    *,
    column: Sequence[str] = (),
    answers: str | None = None,
    model: str | None = None,
) -> Predictions:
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
    return Predictions(benchmark, _record(benchmark, model or path.stem, rows), rows)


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
    outcome = {"status": "failed", "error": "the other tool got no reply"} if failed else {"status": "answered"}
    outcome["key"] = digest([question.id, reply, failed])
    row_so_far = {**question_fields(question), **_UNKNOWN, "repeat": 0, "settings": {}, "cached": False}
    return cast(Row, row_so_far | outcome | {"reply": None if failed else reply})


def _record(benchmark: Benchmark, model: str, rows: dict[str, Row]) -> RunRecord:
    """Every question of a task that the file touches is selected, so leaving out the hard ones cannot raise a score."""
    tasks = {row["task"] for row in rows.values()}
    settings = stored_settings(RunConfig(benchmark.name, "", model)) | {"media": None, REPLIES_FROM: "another tool"}
    return {
        "format": FORMAT,
        "apieval": __version__,
        "created": now(),
        "benchmark": benchmark.record(),
        "settings": settings,
        "sent": {},
        "server": None,
        "judge": None,
        "prices": [],
        "max_cost": None,
        "redo": [],
        "failed_as_wrong": False,
        "replay": None,
        "like": None,
        "sweep": None,
        "stopped": None,
        "warnings": [
            "These replies come from another tool. apieval has not seen what the model was shown.",
            *benchmark.warnings,
        ],
        "selected_counts": {task: count for task, count in benchmark.counts.items() if task in tasks},
        "full_counts": benchmark.counts,
        "seed": 0,
        "repeats": 1,
        "shard": None,
        "outdated": [],
        "order": [(q.id, q.task, place) for place, q in enumerate(benchmark.questions) if q.task in tasks],
    }
