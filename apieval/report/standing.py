"""Where one run stands: its score, its state, its batch jobs and its spending."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from apieval.answers.kinds.kind import Parser
from apieval.core.records import RunRecord
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.report.study.cells import caveats_of
from apieval.report.study.rows import rows_of
from apieval.scoring.marked_run import MarkedRun, metrics_of
from apieval.scoring.repeats import rows_expected
from apieval.scoring.score import Score, rounded
from apieval.storage.batch_log import BatchLog
from apieval.storage.merge import merge_shards
from apieval.storage.run_folder import Run, is_being_written, journal_of, marked, score_of, score_with_cost
from apieval.storage.summaries import Summarised

RUNNING, WAITING, FINISHED, STOPPED = "running", "waiting for batch jobs", "finished", "stopped"


class Status(NamedTuple):
    record: RunRecord
    score: Score
    state: str
    jobs: list[Json]
    # None if the model has no price.
    settled_usd: float | None
    # The part of `settled_usd` that is a worst case, for requests whose bill nobody knows.
    unknown_usd: float
    reserved_usd: float


def marks_of(path: Path) -> MarkedRun:
    return marked(Run(path))


def scored(path: Path, parser: Parser | None, failed_as_wrong: bool, exact: bool) -> tuple[MarkedRun, Score]:
    """With `exact`, free text must match the answer, whatever the run chose. Nothing is stored."""
    run = Run(path)
    if exact:
        run.record |= {"marking": run.record["marking"] | {"judge": "exact"}, "judge": None}
    marks = marked(run, parser, failed_as_wrong)
    return marks, score_with_cost(run, marks)


def merged(shards: Sequence[Path], out: Path) -> tuple[Run, Score]:
    whole = merge_shards([Run(path) for path in shards], out)
    return whole, score_of(whole)


def answers_cost(path: Path) -> float | None:
    """What the answers cost when they were first asked, whichever run paid."""
    return Summarised(Run(path)).summary.cost_usd


def state_of(folder: Path, finished: bool) -> str:
    if is_being_written(folder):
        return RUNNING
    if BatchLog(folder).unfinished():
        return WAITING
    return FINISHED if finished else STOPPED


def status_of(path: Path, offline: bool, warn: Callable[[str], None]) -> Status:
    run = Run(path)
    score, journal = score_with_cost(run, marked(run)), journal_of(run)
    unfinished = BatchLog(run.path).unfinished()
    states = _remote_states(run, warn) if unfinished and not offline else {}
    jobs = [
        {
            "job": job["job"],
            "remote": job.get("remote"),
            "items": len(job["items"]),
            "state": states.get(job["job"], job["step"]),
        }
        for job in unfinished
    ]
    settled = None if journal.unpriced else journal.settled
    state = state_of(run.path, score.finished)
    return Status(run.record, score, state, jobs, settled, journal.uncertain, journal.committed - journal.settled)


def _remote_states(run: Run, warn: Callable[[str], None]) -> dict[str, str]:
    import anyio

    from apieval.run.batch_jobs import states_of

    try:
        return anyio.run(states_of, run)
    except ApievalError as error:
        warn(f"The provider could not be asked about the jobs: {error}")
        return {}


def listing(runs: Sequence[Summarised], warn: Callable[[str], None]) -> list[Json]:
    """The facts that `ls` gives of each run, the newest last."""
    variants = {run: row.variant for row in rows_of(runs, id) for run in row.runs.values()}
    return [_listed(run, variants[run], warn) for run in sorted(runs, key=lambda run: run.record["created"])]


def _listed(run: Summarised, variant: dict[str, str], warn: Callable[[str], None]) -> Json:
    record, headline = run.record, run.summary.headline
    try:
        state = state_of(run.path, run.summary.finished)
    except (ApievalError, KeyError):
        warn(f"The log of batch jobs in {run.path} is damaged. `apieval status {run.path}` says where.")
        state = FINISHED if run.summary.finished else STOPPED
    return {
        "path": str(run.path),
        "name": record.get("name"),
        "model": record["settings"]["model"],
        "revision": record["settings"].get("weights"),
        "settings": ", ".join(words for name, words in variant.items() if name != "weights"),
        "benchmark": record["benchmark"]["name"],
        "marking": ", ".join(run.summary.markers),
        "state": state,
        "caveats": [caveat.name for caveat in caveats_of(run)],
        "metric": metrics_of(record)[0].name,
        "score": headline and round(headline.value, 2),
        "low": headline and rounded(headline.low),
        "high": headline and rounded(headline.high),
        "done": run.summary.outcomes,
        "total": rows_expected(record),
        "cost_usd": run.summary.cost_usd,
        "date": record["created"],
    }
