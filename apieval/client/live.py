"""The runner: it fans questions out to a provider, one attempt at a time for each."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing
from weakref import WeakValueDictionary

import anyio

from apieval.client.budget import CapReached
from apieval.client.pacing import ByteGate, Pacer, Slots
from apieval.client.retries import with_retries
from apieval.client.session import Session, entry_facts
from apieval.errors import MediaError
from apieval.files import Json
from apieval.media.preparer import Prepared
from apieval.media.store import Gone
from apieval.run.forecast import LIKELY_OUTPUT, bound_of
from apieval.run.jobs import Call, PendingQuestion
from apieval_providers.contract import Failure, FailureKind, Tokens, Usage
from apieval_providers.http import headroom

MEDIA_BYTES_IN_FLIGHT = 320_000_000
# Questions are started this many times the concurrency ahead, so that their media waits on disk.
LOOK_AHEAD = 2
# In tokens. A shorter prefix saves too little, if a provider caches it at all.
PREFIX_WORTH_WAITING_FOR = 1024
_STORE_TRIES = 3


class LiveRunner:
    def __init__(self, session: Session, jobs: Sequence[PendingQuestion]) -> None:
        self._session, self._jobs = session, jobs
        self._books, self._control, self._provider = session.books, session.books.control, session.provider
        settings = session.settings
        shards = settings.shard_of[1]
        self._pacer = Pacer(settings.rpm and settings.rpm / shards, settings.tpm and settings.tpm / shards)
        self._slots = Slots(settings.concurrency, session.provider.concurrency)
        self._leaving = anyio.Lock(fast_acquire=True)
        self._bytes = ByteGate(MEDIA_BYTES_IN_FLIGHT)
        self._stall_s = settings.stall_timeout or 1.5 * session.provider.options.timeout_s
        self._turns: WeakValueDictionary[object, anyio.Lock] = WeakValueDictionary()
        # For each media: the jobs that still need it, and whether the provider's prompt cache has it.
        self._users = Counter(job.shown for job in jobs)
        self._warm: set[object] = set()
        self._last_trouble = "no reply has come"

    async def run(self) -> None:
        ahead = anyio.Semaphore(max(16, self._slots.most * LOOK_AHEAD))
        with closing(self._pacer), self._control.work():
            async with anyio.create_task_group() as watch:
                watch.start_soon(self._watch_for_stall)
                async with anyio.create_task_group() as tasks:
                    for job in self._jobs:
                        await ahead.acquire()
                        tasks.start_soon(self._see_through, job, ahead)
                watch.cancel_scope.cancel()

    async def _watch_for_stall(self) -> None:
        self._books.last_answer = anyio.current_time()
        while (idle := anyio.current_time() - self._books.last_answer) < self._stall_s:
            await anyio.sleep(self._stall_s - idle)
        self._control.stop("stalled", f"No answer in {self._stall_s:g} s (--stall-timeout): {self._last_trouble}")

    async def _see_through(self, job: PendingQuestion, ahead: anyio.Semaphore) -> None:
        try:
            try:
                await self._answer(job)
            except Failure as failure:
                self._books.fail(job, failure)
            except MediaError as error:
                names = ", ".join(segment.name for segment in job.question.segments)
                self._books.fail(job, Failure(FailureKind.BAD_REQUEST, f"{names}: {error}"))
        except CapReached as reached:
            self._session.stop_at_cap(reached.needed_usd)
        except OSError as error:
            self._books.disk_failed(error)
        finally:
            ahead.release()
        self._users[job.shown] -= 1
        if not self._users[job.shown]:
            await self._session.uploads.delete(job.shown)

    async def _answer(self, job: PendingQuestion) -> None:
        lost, finished = 0, False
        while not finished:
            call = self._books.steps.call(job)
            # Questions that make the same call take turns, and all but the first find it in the cache.
            async with self._turns.setdefault(call.key, anyio.Lock()):
                if self._session.finished_from_cache(job):
                    return
                if self._books.steps.call(job).key != call.key:
                    continue
                try:
                    async with self._session.preparer.prepared(job.clips) as media:
                        finished = await self._ask(job, call, media)
                except Gone:
                    if (lost := lost + 1) == _STORE_TRIES:
                        raise MediaError("its frames keep vanishing from the store; raise --frame-store-gb") from None

    async def _ask(self, job: PendingQuestion, call: Call, media: Prepared) -> bool:
        reused = self._users[job.shown] > 1 or job.shown in self._warm or self._books.steps.describing(job)
        tokens = self._session.tokens(call, media)
        dear_to_write = self._provider.charges_cache_writes and tokens.likely >= PREFIX_WORTH_WAITING_FOR
        async with AsyncExitStack() as held:
            if reused and dear_to_write and job.shown not in self._warm:
                # Sent together, each would pay to write the prefix and none would read it.
                first = await held.enter_async_context(AsyncExitStack())
                await first.enter_async_context(self._turns.setdefault(job.shown, anyio.Lock()))
                if job.shown in self._warm:
                    await first.aclose()
            await held.enter_async_context(self._slots.limiter)
            await held.enter_async_context(self._bytes.holding(media.size_bytes))

            async def attempt() -> bool:
                body, uri = await self._session.body(job, call, media, reused)
                try:
                    return await self._send(job, call, body, media.record, tokens)
                except Failure as failure:
                    self._last_trouble = failure.message
                    if failure.kind is FailureKind.UPLOAD_GONE and uri:
                        await self._session.uploads.expired(job.shown, uri)
                    raise

            return await with_retries(attempt, self._session.settings.attempts, self._session.retried, paced=True)

    async def _send(self, job: PendingQuestion, call: Call, body: bytes, media: Json, tokens: Tokens) -> bool:
        """One attempt. Returns whether the job is finished."""
        budget = self._session.budget
        weight = tokens.likely + min(job.output_limit, LIKELY_OUTPUT.get(self._provider.effort or "medium", 1200))
        reservation, paced_at = await self._cleared(call, bound_of(tokens, job, self._session.look), weight)
        job.attempts += 1
        sent_at = anyio.current_time()
        with self._control.in_flight():
            try:
                raw, response = await self._provider.send(body)
                reply = self._provider.read(raw)
            except Failure as failure:
                self._account_for(failure, reservation, paced_at, tokens)
                raise
            cost = budget.tariff.cost(reply)
            facts = entry_facts(media, cost, anyio.current_time() - sent_at, reply.tier)
            entry = self._books.store(job.question.id, call, raw, **facts)
            self._books.audit(media, tokens, job.output_limit, reply)
            self._pacer.throttle.answered(headroom(response.headers), weight)
            self._slots.widen()
            self._warm.add(job.shown)
            try:
                if row := self._books.steps.advance(job, call, entry, reply, cached=False):
                    self._books.finish(row)
            finally:
                budget.answered(reservation, reply, cost)
                self._session.settled()
            return row is not None
        return False

    async def _cleared(self, call: Call, bound: Usage, weight: int) -> tuple[Json, float]:
        """Pacing comes last, or requests that had waited for money would leave together."""
        # In turn, as the pacer needs. A kill during a pause then leaves only one reservation that was never sent.
        async with self._leaving:
            reservation = await self._session.budget.reserve(call.key, bound)
            try:
                paced_at = await self._pacer.wait(weight)
                if self._control.stopped:
                    await anyio.sleep_forever()
            except BaseException:
                self._session.budget.release(reservation)
                raise
        return reservation, paced_at

    def _account_for(self, failure: Failure, reservation: Json, paced_at: float, tokens: Tokens) -> None:
        self._session.budget.failed(reservation, failure)
        self._session.settled()
        if failure.kind is not FailureKind.THROTTLED:
            return
        if failure.token_quota and tokens.likely > failure.token_quota:
            failure.kind = FailureKind.BAD_REQUEST
            failure.message = (
                f"it needs about {tokens.likely:,} tokens, and the quota is {failure.token_quota:,} a minute"
            )
        elif (failure.wait_s or 0) > max(self._stall_s, 120):
            failure.kind = FailureKind.QUOTA
            failure.message += f" The server asks for a wait of {failure.wait_s:.0f} s."
        else:
            self._pacer.throttle.refused(paced_at, anyio.current_time(), failure.wait_s)
