"""Every reason for which a run stops itself."""

import re
from collections import Counter
from collections.abc import Sequence

import anyio

from apieval.client.client import ModelClient
from apieval.client.money.budget import Budget
from apieval.client.money.tariff import Rejected
from apieval.client.pace.stop import StopSignal
from apieval.core.observer import Progress
from apieval.run.ask.against import Against
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.score import estimate
from apieval.text import usd
from apieval_providers.contract import Failure, FailureKind

# This many failing alike before any answer, or out of attempts in a row later on, is not about the questions.
ALIKE_AT_FIRST, EXHAUSTED_IN_A_ROW = 5, 20
# With fewer in a task, its variance is too rough to stop on.
LEAST_FOR_PRECISION = 20


class StopRules:
    def __init__(
        self, signal: StopSignal, run: MarkedRun, progress: Progress, precision: float | None, against: Against | None
    ) -> None:
        self._signal, self._run, self._progress, self._precision = signal, run, progress, precision
        self._against = against
        self._first_failures: Counter[str] = Counter()
        self._exhausted = self._next_check = 0

    def ends_the_run(self, failure: Failure) -> bool:
        """Such a failure is about no question, so it gets no row."""
        if failure.kind is FailureKind.BAD_CONFIG:
            self._signal.stop("setup", failure.message)
        elif failure.kind is FailureKind.QUOTA:
            self._signal.stop("quota", f"{failure}\nGo on once the quota or the credit allows it.")
        return failure.kind in (FailureKind.BAD_CONFIG, FailureKind.QUOTA)

    def after_failure(self, failure: Failure) -> None:
        self._exhausted += failure.kind is not FailureKind.BAD_REQUEST or isinstance(failure, Rejected)
        self._first_failures[alike := re.sub(r"\S*\d\S*", "", failure.message)] += 1
        others_wait = self._progress.done < self._progress.total
        if others_wait and not self._progress.scored and self._first_failures[alike] >= ALIKE_AT_FIRST:
            self._signal.stop("failing", f"The first {ALIKE_AT_FIRST} questions all failed alike: {failure}")
        elif others_wait and self._exhausted >= EXHAUSTED_IN_A_ROW:
            self._signal.stop("failing", f"{self._exhausted} questions in a row got no answer: {failure}")

    def after_answer(self) -> None:
        self._exhausted, done = 0, self._progress.done
        if self._against and self._against.sure() and done < self._progress.total and not self._signal.stopped:
            self._signal.stop("verdict", "The verdict is sure.")
        if self._precision and self._next_check <= done < self._progress.total:
            self._next_check = next_check(done)
            if is_precise(self._run, self._precision):
                self._signal.stop("precision", f"The estimate is within {self._precision:g} points either way.")

    def at_cap(self, budget: Budget, needed_usd: float) -> None:
        cap, left = budget.cap or 0, max(0.0, budget.left or 0)
        need = f"The next request may cost up to {usd(needed_usd)}"
        if needed_usd > cap:
            advice = "Raise --max-cost, or lower --max-output-tokens."
            self._signal.stop("cap", f"A cap of {usd(cap)} is too small for one request. {need}. {advice}")
        else:
            self._signal.stop("cap", f"The cap of {usd(cap)} is reached. {need}, more than the {usd(left)} left.")

    async def watch_for_stall(self, clients: Sequence[ModelClient]) -> None:
        """A model may have nothing to do while the other works, so all must be silent."""
        for client in clients:
            client.silence.end()
        stall_s = max(client.stall_s for client in clients)
        while (left_s := stall_s - min(client.silence.seconds for client in clients)) > 0:
            await anyio.sleep(max(left_s, min(1.0, stall_s / 10)))
        reasons = "; ".join(dict.fromkeys(client.silence.reason for client in clients))
        self._signal.stop("stalled", f"No answer in {stall_s:g} s (--stall-timeout): {reasons}")


def next_check(done: int) -> int:
    """A check reads every row, so checks get rarer as the run grows."""
    return done + max(5, done // 40)


def is_precise(run: MarkedRun, points: float) -> bool:
    if any(len(run.finished_prefix(task)) < min(LEAST_FOR_PRECISION, len(ids)) for task, ids in run.tasks.items()):
        return False
    found = so_far.headline if (so_far := estimate(run)) else None
    return found is not None and max(found.high - found.value, found.value - found.low) <= points
