"""Replies that another tool got, as the record and the ledger rows of a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, cast

from apieval.answers.kinds.kind import Parser
from apieval.answers.marking import KINDS
from apieval.core.config import RunConfig
from apieval.core.identity import stored_settings
from apieval.core.question import Benchmark, Question, question_fields
from apieval.core.records import REPLIES_FROM, RunRecord
from apieval.core.rows import Row
from apieval.files import digest, now
from apieval.importing.replies import read_replies
from apieval.scoring.marked_run import MarkedRun
from apieval.storage.run_folder import FORMAT
from apieval.version import __version__
from apieval_providers.contract import Reply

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
    paths: Sequence[Path],
    benchmark_name: str | None,
    data: Path | None,
    *,
    column: Sequence[str] = (),
    answers: str | None = None,
    split: str | None = None,
    model: str | None = None,
) -> Predictions:
    read = read_replies(paths, benchmark_name, data, column=column, answers=answers, split=split, model=model)
    rows = {q.id: _as_ledger_row(q, read.replies[q.id]) for q in read.benchmark.questions if q.id in read.replies}
    record = _record(read.benchmark, read.model, read.tool, rows)
    record["warnings"] += read.notes
    return Predictions(read.benchmark, record, rows)


def _as_ledger_row(question: Question, given: Reply | str) -> Row:
    if isinstance(given, str):
        reply = None
        outcome: dict[str, str | None] = {"status": "failed", "error": given}
    else:
        reply = given.text
        outcome = {"status": given.outcome, "thoughts": given.thoughts}
    asked = {"repeat": 0, "key": digest([question.id, reply]), "settings": {}, "cached": False}
    return cast(Row, {**question_fields(question), **_UNKNOWN, **asked, **outcome, "reply": reply})


def _record(benchmark: Benchmark, model: str, tool: str, rows: dict[str, Row]) -> RunRecord:
    """Every question of a task that the file touches is selected, so leaving out the hard ones cannot raise a score."""
    tasks = {row["task"] for row in rows.values()}
    settings = stored_settings(RunConfig(benchmark.name, "", model, split=benchmark.split))
    settings |= {"media": None, REPLIES_FROM: tool}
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
            f"These replies come from {tool}. apieval has not seen what the model was shown.",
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
