"""The same calls as a live run makes, gathered into batch jobs that outlive the process."""

import uuid
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import anyio

from apieval.client.batch.jobs import BatchJobs
from apieval.client.client import NO_MEMORY, ModelClient
from apieval.client.money.budget import CapReached
from apieval.client.money.tariff import Bill
from apieval.client.pace.retries import WORTH_RETRYING
from apieval.core.call import Call, Step
from apieval.core.observer import Observer
from apieval.core.rows import RequestRecord, usage_record
from apieval.errors import MediaError
from apieval.media.store.frames import Gone
from apieval.storage.batch_log import LOST, Job
from apieval.text import plural
from apieval_providers.batches import JobState
from apieval_providers.contract import Failure, FailureKind, Response, Usage

FIRST_POLL_S, LONGEST_POLL_S = 0.5, 60.0
# Each try of an item can take a day.
MOST_TRIES = 3
# Smaller jobs, one at a time, let --precision and --against stop between them.
SMALL_JOB_SIZE = 200
_DECODED_AHEAD = 16


class Waiting(NamedTuple):
    call: Call
    on_attempt: Callable[[], None]
    on_outcome: Callable[[Step | Failure | MediaError], None]


class BatchQueue:
    def __init__(self, client: ModelClient, out: Path, observer: Observer) -> None:
        self._client, self._tariff, self._observer = client, client.tariff, observer
        self._jobs, self._file = BatchJobs(client, out, observer), out / ".apieval-batch.tmp"
        self.waiting: deque[Waiting] = deque()
        # Those who wait for each key that is with the provider.
        self._out: dict[str, list[Waiting]] = {}
        self._claimed_by_others: list[Waiting] = []
        self._tries: Counter[str] = Counter()
        # Lowered when the provider's queue turns a job away.
        self._most_tokens = float("inf")
        self._watched: set[str] = set()

    async def run(self, between_jobs: Callable[[], Awaitable[None]]) -> None:
        """On any other tier than batch, it only collects the jobs that are out. `between_jobs` runs when none is."""
        log, pause = self._jobs.log, FIRST_POLL_S
        try:
            await self._jobs.recover()
            self._out = {item["key"]: [] for job in log.submitted() for item in job["items"].values()}
            for key in self._out:
                self._client.claims.take(key)
            for _ in range(len(self.waiting)):
                one = self.waiting.popleft()
                self._out.get(self._client.model.key(one.call), self.waiting).append(one)
            while True:
                if not log.submitted():
                    await between_jobs()
                while self._tariff.tier == "batch" and self._has_room() and await self._send_next():
                    pause = FIRST_POLL_S
                if not (jobs := log.submitted()) and not self._claimed_by_others:
                    return await between_jobs()
                self._client.progress.activity = (
                    f"{plural(len(jobs), 'batch job')} out" if jobs else "waiting for another run"
                )
                await anyio.sleep(pause)
                pause = min(LONGEST_POLL_S, pause * 1.5)
                self.waiting += self._claimed_by_others
                self._claimed_by_others = []
                for job in jobs:
                    await self._poll(job)
        finally:
            self._file.unlink(missing_ok=True)
            if out := len(log.submitted()):
                self._observer.note(
                    f"The provider still has {plural(out, 'batch job')}. The same command collects them."
                )

    def _has_room(self) -> bool:
        alone = self._tariff.one_at_a_time or self._client.spec.selection.may_stop_early
        most = 1 if alone else self._jobs.api.most_jobs
        return len(self._jobs.log.submitted()) < most and not self._client.signal.stopped

    def _queued_tokens(self) -> int:
        return sum(map(_tokens_of, self._jobs.log.submitted()))

    async def _send_next(self) -> bool:
        """Whether anything happened that may let another job follow."""
        if self._tariff.ignores_limit and self._tariff.one_at_a_time and self.waiting:
            message = "The server ignores the output limit, so a batch job cannot keep the cap. Use --tier standard."
            raise Failure(FailureKind.BAD_CONFIG, message)
        draft = _Draft(self._queued_tokens())
        with self._file.open("wb") as file:
            await self._fill(draft, file)
        if not draft.items:
            if draft.lacking_usd and not draft.queued_tokens:
                raise CapReached(draft.lacking_usd)
            return False
        job = self._jobs.log.note(draft.name, "planned", items=draft.items, uploads=self._client.uploads.hand_over())
        bounds, failure = [Usage(**item["bound"]) for item in draft.items.values()], None
        # Another run on a shared budget may have taken the room meanwhile.
        if self._client.budget.reserve_job(self._tariff, draft.name, draft.usd, bounds):
            failure = await self._jobs.submit(job, self._file)
            self._watched.add(draft.name)
        if job["step"] == "planned":
            for item in reversed(job["items"].values()):
                self.waiting.extendleft(reversed(self._back(item)))
            await self._jobs.close(job)
        if failure:
            await self._turned_away(job, failure)
        return True

    async def _fill(self, draft: "_Draft", file: BinaryIO) -> None:
        most = SMALL_JOB_SIZE if self._client.spec.selection.may_stop_early else self._jobs.api.most_items
        # The next few calls are decoded meanwhile, so that every core has work.
        async with anyio.create_task_group() as ahead:
            warmed: set[object] = set()
            while self.waiting and len(draft.items) < (1 if self._tariff.one_at_a_time else most):
                for upcoming, _, _ in islice(self.waiting, _DECODED_AHEAD):
                    if upcoming.shown not in warmed:
                        warmed.add(upcoming.shown)
                        ahead.start_soon(self._warm, upcoming)
                one = self.waiting.popleft()
                try:
                    if not await self._add(draft, file, one):
                        self.waiting.appendleft(one)
                        break
                except Gone:
                    self.waiting.appendleft(one)
                except (MediaError, Failure) as error:
                    one.on_outcome(error)
                except OSError as error:
                    self._client.signal.disk_failed(error)
                except MemoryError:
                    one.on_outcome(MediaError(NO_MEMORY))
                finally:
                    if (key := self._client.model.key(one.call)) not in self._out:
                        self._client.claims.release(key)
                await anyio.lowlevel.checkpoint()

    async def _warm(self, call: Call) -> None:
        # Any trouble is met again, and dealt with, in the call's own turn.
        with suppress(MediaError, Gone, OSError):
            async with self._client.prepared(call):
                pass

    async def _add(self, draft: "_Draft", file: BinaryIO, one: Waiting) -> bool:
        """False if the call must wait for a later job."""
        client, api = self._client, self._jobs.api
        if (key := client.model.key(one.call)) in self._out:
            self._out[key].append(one)
            return True
        if not client.claims.take(key):
            self._claimed_by_others.append(one)
            return True
        # Another question, or another run, may have brought the answer since the plan was made.
        if step := client.recall(one.call):
            one.on_outcome(step)
            return True
        client.refuse_if_out(key)
        async with client.prepared(one.call) as media:
            request = client.request(one.call, media)
            if step := client.recall_same(one.call, request):
                one.on_outcome(step)
                return True
            if not client.budget.fits(draft.usd + request["worst_usd"]):
                draft.lacking_usd = request["worst_usd"]
                return False
            if draft.queued_tokens and draft.queued_tokens + request["tokens"][1] > self._most_tokens:
                return False
            body, _ = await self._jobs.retried(lambda: client.body(one.call, media))
        line = api.line(name := f"{draft.name}-{key[:40]}", body)
        if file.tell() + len(line) > api.most_bytes:
            if draft.items:
                return False
            raise MediaError(f"its request is over the {api.most_bytes / 1e6:.0f} MB that a batch job holds")
        file.write(line)
        draft.items[name], self._out[key] = request, [one]
        draft.usd, draft.queued_tokens = draft.usd + request["worst_usd"], draft.queued_tokens + request["tokens"][1]
        return True

    async def _turned_away(self, job: Job, failure: Failure) -> None:
        others = self._queued_tokens()
        if failure.kind is FailureKind.THROTTLED and (others or len(job["items"]) > 1):
            self._most_tokens = others + _tokens_of(job) / 2
            return
        self._tries["submit"] += 1
        passing = failure.kind in (FailureKind.TRANSIENT, FailureKind.THROTTLED)
        if not passing or self._tries["submit"] >= self._client.spec.limits.attempts:
            raise failure
        await anyio.sleep(min(LONGEST_POLL_S, failure.wait_s or FIRST_POLL_S * 2 ** self._tries["submit"]))

    async def _poll(self, job: Job) -> None:
        try:
            state = await self._jobs.retried(lambda: self._jobs.api.poll(job["remote"]))
        except Failure as failure:
            if failure.kind is not FailureKind.GONE:
                raise
            state = JobState(LOST, ended=True)
        if state.ended:
            # These results are paid for, so a stop waits until they are stored and settled.
            with self._client.signal.in_flight():
                await self._jobs.retried(lambda: self._collect(job, state))
                await self._jobs.close(job)
            if state.cancelled and job["job"] in self._watched:
                self._client.signal.stop("batch", f"Batch job {job['remote']} was cancelled.")
            if state.failure and state.failure.kind is FailureKind.THROTTLED:
                await self._turned_away(job, state.failure)
            elif state.failure and state.failure.kind is not FailureKind.TRANSIENT:
                raise state.failure
        self._watched.add(job["job"])

    async def _collect(self, job: Job, state: JobState) -> None:
        """Safe to repeat: answers go to the cache, and the job is settled once, at the end."""
        bills: dict[str, Bill] = {}
        # Failures are passed on last, so that the first few of a job do not pass for all of it.
        failures: dict[str, Failure] = {}
        try:
            async with aclosing(self._jobs.api.results(job["remote"], state)) as results:
                async for name, outcome in results:
                    if name in job["items"] and name not in bills:
                        try:
                            bills[name] = self._take(job["items"][name], outcome)
                        except Failure as failure:
                            failures[name] = failure
        except Failure as failure:
            if failure.kind is not FailureKind.GONE:
                raise
            state = replace(state, status=LOST)
        if state.status == LOST:
            self._observer.warn(
                f"The provider no longer has the results of batch job {job['remote']}. Their cost is counted at its "
                "worst, and their questions are asked again."
            )
        # Work that a job gave up is not billed. Of a result that a finished job lacks, nobody knows.
        unknown = state.whole or state.status == LOST
        lacking = Failure(FailureKind.TRANSIENT, f"its batch job ended {state.status} without it", unknown)
        untried = state.cancelled or (state.failure is not None and state.failure.kind is not FailureKind.TRANSIENT)
        for name, request in job["items"].items():
            if name not in bills:
                bills[name] = self._fail(request, failures.get(name, lacking), tried=name in failures or not untried)
        if reservation := self._client.budget.own.open.get(job["job"]):
            self._client.settle(reservation, *bills.values())
        self._jobs.log.note(job["job"], "collected", status=state.status, files=state.files)

    def _take(self, request: RequestRecord, outcome: Response | Failure) -> Bill:
        if isinstance(outcome, Failure):
            raise outcome
        # Gemini marks batch results as standard, so the tier is the job's and not the response's.
        entry, reply, bill = self._client.take_in(request, self._client.model.provider.accept(outcome), "batch")
        if bill.usage:
            self._tariff.learn({"bound": request["bound"], "usage": usage_record(bill.usage)})
        for index, one in enumerate(self._back(request)):
            one.on_attempt()
            one.on_outcome(Step(one.call, request["key"], entry, reply, cached=index > 0))
        return bill

    def _fail(self, request: RequestRecord, failure: Failure, *, tried: bool) -> Bill:
        self._tries[request["key"]] += tried
        again = failure.kind in WORTH_RETRYING and self._tries[request["key"]] < MOST_TRIES
        for one in self._back(request):
            if tried:
                one.on_attempt()
            self.waiting.appendleft(one) if again else one.on_outcome(failure)
        return self._tariff.bill(request, failure, "batch")

    def _back(self, request: RequestRecord) -> list[Waiting]:
        self._client.claims.release(request["key"])
        return self._out.pop(request["key"], [])


class _Draft:
    def __init__(self, queued_tokens: int) -> None:
        self.name, self.items = f"apieval{uuid.uuid4().hex[:12]}", dict[str, RequestRecord]()
        # The tokens are those of the jobs that are out, too. `lacking_usd` is of a request that the cap kept out.
        self.queued_tokens, self.usd, self.lacking_usd = queued_tokens, 0.0, 0.0


def _tokens_of(job: Job) -> int:
    return sum(item["tokens"][1] for item in job["items"].values())
