"""Where every outcome goes, from a live request or a batch job: the cache, the ledger and the tallies."""

import re
from collections import Counter
from collections.abc import Sequence

import anyio

from apieval.client import audit
from apieval.client.stop import StopSignal
from apieval.files import Json
from apieval.run.jobs import Call, PendingQuestion, Steps
from apieval.run.observer import Observer, Progress
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.marking import OUTCOMES, Mark
from apieval.scoring.score import estimate
from apieval.storage.cache import ResponseCache
from apieval.storage.jsonlog import JsonLog
from apieval_providers.base import Provider
from apieval_providers.contract import Failure, FailureKind, Reply, Tokens

# This many failing alike before any answer, or out of attempts in a row later on, is not about the questions.
ALIKE_AT_FIRST, EXHAUSTED_IN_A_ROW = 5, 20
# With fewer in a task, its variance is too rough to stop on.
LEAST_FOR_PRECISION = 20


def recall(cache: ResponseCache, provider: Provider, call: Call) -> tuple[Json, Reply] | None:
    try:
        return (entry, provider.read(entry["response"])) if (entry := cache.get(call.key)) else None
    except Failure:
        return None


class Books:
    def __init__(
        self,
        steps: Steps,
        cache: ResponseCache,
        ledger: JsonLog,
        sheet: MarkedRun,
        control: StopSignal,
        observer: Observer,
        precision: float | None,
    ) -> None:
        self.steps, self.cache, self.sheet, self.control, self.observer = steps, cache, sheet, control, observer
        self._ledger, self._precision = ledger, precision
        self.progress = Progress(total=len(sheet.record["order"]) * sheet.repeats)
        self.last_answer = anyio.current_time()
        self._models: set[str] = set()
        self._said: set[str] = set()
        self._first_failures: Counter[str] = Counter()
        self._exhausted = self._next_check = 0

    def open(self, kept: Sequence[Json], free: Sequence[Json]) -> None:
        self._ledger.append(*free)
        for row in (*kept, *free):
            self._tally(row)
        self.progress.free = self.progress.done
        self._check_precision()

    def store(self, question_id: str, call: Call, raw: Json, **facts: object) -> Json:
        entry = {"id": question_id, "fields": call.fields, "response": raw} | facts
        self.last_answer = anyio.current_time()
        try:
            self.cache.put(call.key, entry)
        except OSError as error:
            # The ledger may be on another disk, so the answer still goes there.
            self.disk_failed(error)
        return entry

    def audit(self, media: Json, tokens: Tokens, limit: int, reply: Reply) -> None:
        for kind, message in audit.contradictions(self.steps.setup, media, tokens, limit, reply):
            self.warn(kind, message)
        # A server may add a date or a revision to the name, or leave off its publisher.
        asked, served = (re.sub(r".*/|@.*", "", name).lower() for name in (self.steps.setup.model, reply.model or ""))
        if served and not (served.startswith(asked) or asked.startswith(served) or asked.endswith("latest")):
            self.warn(
                "other model", f"{self.steps.setup.model} was asked for, and the server answered as {reply.model}."
            )

    def finish(self, row: Json) -> None:
        self._ledger.append(row)
        self._tally(row)
        if row["status"] in OUTCOMES:
            self._exhausted = 0
        if row["settings"]["constrain"] and row["status"] == "answered" and row["prediction"] is None:
            self.warn("constraint", f"The reply to {row['id']} is not well-formed. The server may ignore --constrain.")
        if self.progress.done >= self._next_check:
            self._check_precision()

    def fail(self, job: PendingQuestion, failure: Failure) -> None:
        if failure.kind in (FailureKind.BAD_CONFIG, FailureKind.QUOTA):
            advice = "" if failure.kind is FailureKind.BAD_CONFIG else " Go on once the quota or the credit allows it."
            self.control.stop("setup" if failure.kind is FailureKind.BAD_CONFIG else "quota", f"{failure}{advice}")
            return
        self.finish(self.steps.row(job, self.steps.call(job), status="failed", error=failure.message))
        self._exhausted += failure.kind is not FailureKind.BAD_REQUEST
        self._first_failures[alike := re.sub(r"\S*\d\S*", "", failure.message)] += 1
        others_wait = self.progress.done < self.progress.total
        if others_wait and not self.progress.scored and self._first_failures[alike] >= ALIKE_AT_FIRST:
            self.control.stop("failing", f"The first {ALIKE_AT_FIRST} questions all failed alike: {failure}")
        elif others_wait and self._exhausted >= EXHAUSTED_IN_A_ROW:
            self.control.stop("failing", f"{self._exhausted} questions in a row used up their attempts: {failure}")

    def has_outcome(self, job: PendingQuestion) -> bool:
        marked = self.sheet.marked[job.question.id].get(job.repeat)
        return marked is not None and marked.row["status"] in OUTCOMES

    def disk_failed(self, error: OSError) -> None:
        place = f" {error.filename}" if error.filename else " to disk"
        self.control.stop("disk", f"Could not write{place}: {error.strerror}. Make room, and nothing written is lost.")

    def warn(self, kind: str, message: str) -> None:
        warnings = self.sheet.record["warnings"]
        if kind not in self._said:
            self._said.add(kind)
            self.observer.warn(message)
            # A resumed run may meet the same thing with other figures.
            if not any(re.sub(r"[\d,]+", "", old) == re.sub(r"[\d,]+", "", message) for old in warnings):
                warnings.append(message)

    def _tally(self, row: Json) -> None:
        progress = self.progress
        self.sheet.add(row, Mark(row["prediction"], row["rule"], bool(row["correct"]), None))
        progress.done += 1
        progress.scored += row["status"] in OUTCOMES
        progress.correct += bool(row["correct"])
        progress.failed += row["status"] == "failed"
        if row["model"] and row["model"] not in self._models:
            self._models.add(row["model"])
            if len(self._models) > 1:
                self.warn(
                    "model changed", f"The served model changed during the run: {', '.join(sorted(self._models))}."
                )

    def _check_precision(self) -> None:
        self._next_check = next_check(self.progress.done)
        if self._precision and self.progress.done < self.progress.total and is_precise(self.sheet, self._precision):
            self.control.stop("precision", f"The estimate is within {self._precision:g} points either way.")


def next_check(done: int) -> int:
    """A check reads every row, so checks get rarer as the run grows."""
    return done + max(5, done // 40)


def is_precise(sheet: MarkedRun, points: float) -> bool:
    if any(len(sheet.finished_prefix(task)) < min(LEAST_FOR_PRECISION, len(ids)) for task, ids in sheet.tasks.items()):
        return False
    found = estimate(sheet)
    return (
        found is not None and max(found.macro.high - found.macro.value, found.macro.value - found.macro.low) <= points
    )
