"""Asking one model: reserve, pace, send, store, settle. Live runs, batch jobs and `doctor` all go through here."""

import shlex
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext, suppress
from typing import cast
from weakref import WeakValueDictionary

import anyio

from apieval.client import checks
from apieval.client.checks import ServerCheck
from apieval.client.model import Model, sound_s
from apieval.client.money.budget import Budget
from apieval.client.money.tariff import Bill, Rejected, Tariff
from apieval.client.pace.outage import Outage
from apieval.client.pace.pacing import ByteGate, Pacer, Silence, Slots
from apieval.client.pace.replicas import Replicas
from apieval.client.pace.retries import with_retries
from apieval.client.pace.stop import StopSignal
from apieval.client.showing import Showing, options_for, sent_key
from apieval.client.stored import recall
from apieval.client.uploads import Uploads
from apieval.core.call import Call, Step
from apieval.core.identity import cache_key
from apieval.core.observer import Progress
from apieval.core.rows import CacheEntry, MediaRecord, RequestRecord, SpendLine, usage_record
from apieval.core.spec import RunSpec
from apieval.errors import MediaError
from apieval.files import Json
from apieval.media.plan.clip import Size
from apieval.media.plan.layout import lay_out, seconds_of_sound
from apieval.media.store.frames import Gone
from apieval.media.store.preparer import Prepared
from apieval.media.store.videos import Videos
from apieval.storage.cache import ResponseCache
from apieval.storage.claims import Claims
from apieval_providers.base import Provider
from apieval_providers.contract import Failure, FailureKind, Reply, Tier, Usage
from apieval_providers.wire.http import headroom
from apieval_providers.wire.verdict import is_empty

MEDIA_BYTES_IN_FLIGHT = 320_000_000
# In tokens. A shorter prefix saves too little, if a provider caches it at all.
PREFIX_WORTH_WAITING_FOR = 1024
# Smaller bodies are made faster than a thread can be handed the work.
_SMALL_BODY_BYTES = 4_000_000
_STORE_TRIES = 3
_CLAIM_POLL_S = 0.1
FRAMES_VANISH = "its frames keep vanishing from the store; is something else deleting them?"
NO_MEMORY = "There is not enough memory for its media. Lower --max-pixels, --max-frames or --concurrency."


class ModelClient:
    """There is one for each model. Several can share a budget."""

    def __init__(
        self,
        model: Model,
        spec: RunSpec,
        tariff: Tariff,
        budget: Budget,
        cache: ResponseCache,
        videos: Videos,
        signal: StopSignal,
        progress: Progress,
    ) -> None:
        self.model, self.spec, self.tariff, self.budget = model, spec, tariff, budget
        self.signal, self.progress, self.cache, self._provider = signal, progress, cache, model.provider
        self._videos, self._preparer = videos, Showing(model, videos)
        self.check, self._replicas = ServerCheck(model), Replicas(model)
        self._bytes = ByteGate(MEDIA_BYTES_IN_FLIGHT)
        self.uploads, self.claims = Uploads(model.provider, self._bytes, progress), Claims(cache.folder)
        limits = spec.limits
        shards = spec.selection.shard_of[1]
        self._pacer = Pacer(limits.rpm and limits.rpm / shards, limits.tpm and limits.tpm / shards)
        self.slots = Slots(limits.concurrency, model.provider.concurrency)
        self._leaving = anyio.Lock(fast_acquire=True)
        # Making a body takes more than its size in memory, so large ones are made one at a time.
        self._one_large_body = anyio.CapacityLimiter(1)
        self._turns: WeakValueDictionary[object, anyio.Lock] = WeakValueDictionary()
        # For each media: the questions that still need it, and whether the provider's prompt cache has it.
        self._users: Counter[object] = Counter()
        self._warm: set[object] = set()
        self.stall_s = limits.stall_timeout or 1.5 * model.provider.options.timeout_s
        self.silence, self._outage = Silence(self._pacer), Outage()

    def recall(self, call: Call) -> Step | None:
        return recall(self.model, self.cache, call)

    def forget(self, step: Step) -> None:
        self.cache.path(step.key).unlink(missing_ok=True)

    def recall_same(self, call: Call, request: RequestRecord) -> Step | None:
        """The reply to the very same request under other settings. It is filed under these too."""
        entry = self.cache.get_sent(request["sent_key"]) if "sent_key" in request else None
        if not entry:
            return None
        fields = request["fields"] | {"max_output_tokens": entry["fields"]["max_output_tokens"]}
        if fields != entry["fields"]:
            self.cache.put(cache_key(fields), entry | {"fields": fields, "media": request["media"]})
        return self.recall(call)

    def refuse_if_out(self, key: str) -> None:
        if run := self.cache.run_awaiting(key):
            folder = shlex.quote(str(run))
            raise Failure(
                FailureKind.BAD_CONFIG,
                f"A batch job of {run} has some of these requests, and they would be paid for twice. Collect it first "
                f"with `apieval run --out {folder}`, or give it up with `apieval cancel {folder} --abandon`.",
            )

    def expect(self, calls: Iterable[Call]) -> None:
        """One call of each question that is to come, so that shared media is uploaded and cached once."""
        self._users.update(call.shown for call in calls)

    async def done_with(self, call: Call) -> None:
        self._users[call.shown] -= 1
        if not self._users[call.shown]:
            await self.uploads.delete(call.shown)

    def has_answered(self, question_id: str, repeat: int) -> None:
        """Only the judge is left for this question. A client that asks in batches must not wait for it."""

    async def close(self) -> None:
        self._pacer.close()
        self.claims.release_all()
        if not self.signal.aborted:
            await self.uploads.delete_all()

    async def ask(self, call: Call, on_attempt: Callable[[], None], *, waits_out_limits: bool = True) -> Step:
        """Raises `Failure`, `MediaError` or `CapReached`."""
        # Questions that make the same call take turns, and all but the first find it in the cache. So do other runs.
        async with self._turns.setdefault(key := self.model.key(call), anyio.Lock()):
            try:
                while not self.claims.take(key):
                    self.silence.reason = "another run is asking the same questions. Wait for it, or add --no-cache."
                    await anyio.sleep(_CLAIM_POLL_S)
                if step := self.recall(call):
                    self.silence.end()
                    return step
                self.refuse_if_out(key)
                for _ in range(_STORE_TRIES):
                    with suppress(Gone):
                        async with self.prepared(call) as media:
                            request = self.request(call, media)
                            if step := self.recall_same(call, request):
                                self.silence.end()
                                return step
                            return await self._ask(call, media, request, on_attempt, waits_out_limits)
            finally:
                self.claims.release(key)
                self._outage.leave(key)
        raise MediaError(FRAMES_VANISH)

    async def count(self, call: Call, media: Prepared) -> Usage | None:
        """Sends a request that checks the server. It is paid for like any other, and never stored."""
        request = self.request(call, media) | {"is_check": True}
        try:
            return (await self._ask(call, media, request, lambda: None, waits_out_limits=True)).reply.usage
        finally:
            self._outage.leave(request["key"])

    async def _ask(
        self,
        call: Call,
        media: Prepared,
        request: RequestRecord,
        on_attempt: Callable[[], None],
        waits_out_limits: bool,
    ) -> Step:
        reused = self._users[call.shown] > 1 or call.shown in self._warm or call.purpose == "description"

        async def attempt() -> Step:
            body, uri = await self.body(call, media, reused)
            try:
                async with self._replicas.chosen(call, request) as server:
                    reservation, paced_at = await self._reserve_and_pace(request)
                    on_attempt()
                    entry, reply = await self._send(server, request, body, reservation, paced_at)
                    self._replicas.answered(request, reply.usage)
                return Step(call, request["key"], entry, reply, cached=False)
            except Failure as failure:
                self.silence.failed(failure.message)
                if failure.kind is FailureKind.UPLOAD_GONE and uri:
                    await self.uploads.expired(call.shown, uri)
                raise

        async with AsyncExitStack() as held:
            dear_to_write = self._provider.charges_cache_writes and request["tokens"][1] >= PREFIX_WORTH_WAITING_FOR
            if reused and dear_to_write and call.shown not in self._warm:
                # Sent together, each would pay to write the prefix and none would read it.
                first = await held.enter_async_context(AsyncExitStack())
                await first.enter_async_context(self._turns.setdefault(call.shown, anyio.Lock()))
                if call.shown in self._warm:
                    await first.aclose()
            await held.enter_async_context(self.slots.limiter)
            if not self._is_uploaded(media):
                await held.enter_async_context(self._bytes.holding(media.size_bytes))
            step = await with_retries(attempt, self.spec.limits.attempts, self.retried, paced=waits_out_limits)
            self._warm.add(call.shown)
            return step

    def prepared(self, call: Call) -> AbstractAsyncContextManager[Prepared]:
        if not (call.segments or call.images):
            return nullcontext(Prepared({"kind": "none", "frames": 0}))
        return self._preparer.of_call(call)

    def sizes(self, call: Call) -> Sequence[Size]:
        """Of the frames that it will show, without decoding any."""
        clips = self._videos.clips(call.segments)
        return lay_out(clips, options_for(self.model, clips)).sizes if clips else [one.size for one in call.images]

    def sound_s(self, call: Call) -> float:
        return seconds_of_sound(self._videos.clips(call.segments), self.model.media)

    def request(self, call: Call, media: Prepared) -> RequestRecord:
        fields, record = self.model.key_fields(call), cast(MediaRecord, media.record)
        tokens = self.model.tokens_with(record, call.text, bool(call.answer_format))
        bound = self.model.bound(tokens.most, call)
        request: RequestRecord = {
            "id": call.question_id,
            "key": cache_key(fields),
            "fields": fields,
            "media": record,
            "tokens": tokens,
            "bound": usage_record(bound),
            "worst_usd": self.tariff.worst(bound) or 0.0,
        }
        if sound := sound_s(record):
            request["sound_tokens"] = self._provider.sound_tokens(sound).likely
        if media.picks:
            request["sent_key"] = sent_key(fields, media)
        return request

    async def body(self, call: Call, media: Prepared, reused: bool = False) -> tuple[bytes, str | None]:
        """With the address of the upload that it refers to, if any."""
        if self._is_uploaded(media):
            try:
                video = await self.uploads.uploaded(call.shown, media)
            except Failure as failure:
                # The pacer knows nothing of uploads, so their rate limits are waited out by backing off.
                failure.kind = FailureKind.TRANSIENT if failure.kind is FailureKind.THROTTLED else failure.kind
                raise
            parts = media.load(uploaded=video)
            return self._provider.body(self.model.request(call, parts, media.preface, reused)), video.uri

        def make() -> bytes:
            parts, looked_at = media.load(lazily=True), media.load_looks(lazily=True)
            return self._provider.body(self.model.request(call, parts, media.preface, reused, looked_at))

        if media.size_bytes < _SMALL_BODY_BYTES:
            return make(), None
        return await anyio.to_thread.run_sync(make, limiter=self._one_large_body), None

    def _is_uploaded(self, media: Prepared) -> bool:
        return bool(media.video) and self._provider.needs_upload(media.size_bytes)

    async def _reserve_and_pace(self, request: RequestRecord) -> tuple[SpendLine, float]:
        """Pacing comes last, or requests that had waited for money would leave together."""
        key, bound = request["key"], Usage(**request["bound"])
        while True:
            await self._outage.wait_for_turn(key)
            # In turn, as the pacer needs. A kill during a pause then leaves only one reservation that was never sent.
            async with self._leaving:
                if not self._outage.admits(key):
                    continue
                reservation = await self.budget.reserve(self.tariff, key, bound)
                request["worst_usd"] = reservation["usd"] or 0.0
                try:
                    paced_at = await self._pacer.wait(self._weight(request))
                    if self.signal.stopped:
                        await anyio.sleep_forever()
                except BaseException:
                    self.budget.settle(reservation)
                    raise
                # While it waited, an outage may have begun, or a reply may have disproved the bound.
                if self._outage.admits(key) and (self.tariff.worst(bound) or 0.0) <= request["worst_usd"]:
                    return reservation, paced_at
                self.budget.settle(reservation)

    def _weight(self, request: RequestRecord) -> int:
        return request["tokens"][1] + min(request["bound"]["output_tokens"], self.model.likely_output)

    async def _send(
        self, server: Provider, request: RequestRecord, body: bytes, reservation: SpendLine, paced_at: float
    ) -> tuple[CacheEntry, Reply]:
        sent_at = anyio.current_time()
        with self.signal.in_flight():
            try:
                raw, response = await server.send(body)
                entry, reply, bill = self.take_in(request, raw, latency_s=round(anyio.current_time() - sent_at, 3))
            except Failure as failure:
                self.settle(reservation, self.tariff.bill(request, failure, "standard"))
                if failure.kind is FailureKind.TRANSIENT:
                    self._outage.failed(request["key"], failure.uncertain)
                elif failure.kind is FailureKind.THROTTLED:
                    self._throttled(failure, paced_at, request["tokens"][1])
                raise
            self.settle(reservation, bill)
            self._outage.answered()
            self._pacer.throttle.answered(headroom(response.headers), self._weight(request))
            self.slots.widen()
            return entry, reply
        # A second interrupt has given this reply up, and cancels this wait too.
        await anyio.sleep_forever()
        raise AssertionError

    def take_in(
        self, request: RequestRecord, raw: Json, tier: Tier | None = None, latency_s: float | None = None
    ) -> tuple[CacheEntry, Reply, Bill]:
        """Reads, prices, checks and stores a response, live or from a batch job."""
        entry = CacheEntry(
            id=request["id"],
            fields=request["fields"],
            response=raw,
            media=request["media"],
            cost_usd=None,
            latency_s=latency_s,
            tier=tier or "standard",
            warnings={},
        )
        if self._provider.self_hosted:
            entry |= {"weights": self.model.reported_weights, "received": time.time()}
        try:
            reply = self._provider.read(raw)
        except Failure as failure:
            if failure.kind is FailureKind.UNREADABLE and not request.get("is_check"):
                self._keep_unreadable(request, entry, failure)
            raise
        bill = self.tariff.bill(request, reply, tier or reply.tier)
        entry |= {"cost_usd": None if bill.unknown else bill.usd, "tier": tier or reply.tier}
        if request.get("is_check"):
            # Its one token says nothing of how the server treats thoughts.
            reply = Reply("truncated", "", reply.model, reply.usage)
        if fault := self.check.review(entry, reply):
            self._keep_evidence(request, entry, fault)
            raise Rejected(fault.kind, fault.message, bill=bill)
        self.silence.end()
        if request.get("is_check"):
            return entry, reply, bill
        if is_empty(reply):
            if not self._was_empty(entry):
                self._store(request, entry)
                raise Rejected(FailureKind.UNREADABLE, "an empty reply, which may be the server's doing", bill=bill)
            checks.confirm_empty(entry, reply)
        self._store(request, entry)
        return entry, reply, bill

    def _was_empty(self, entry: CacheEntry) -> bool:
        earlier = self.cache.get(entry["fields"])
        with suppress(Failure):
            return earlier is not None and is_empty(self._provider.read(earlier["response"]))
        return False

    def _keep_evidence(self, request: RequestRecord, entry: CacheEntry, fault: Failure) -> None:
        if loss := self.check.loss:
            try:
                if loss not in self.cache.losses(request["fields"]):
                    self.cache.note_loss(request["fields"], loss)
            except OSError as error:
                self.signal.disk_failed(error)
        # A whole job is paid for by now. Its entries name the fault, so only --trust-server will use them.
        if entry["tier"] == "batch" and fault.kind is FailureKind.BAD_CONFIG:
            self._store(request, entry)

    def _keep_unreadable(self, request: RequestRecord, entry: CacheEntry, failure: Failure) -> None:
        """It was paid for, and a later release may read it. Only the first is worth a retry."""
        if self.cache.get(entry["fields"]):
            failure.kind = FailureKind.BAD_REQUEST
        path = self.cache.path(request["key"])
        failure.message += f". The response is kept in {path}, which a newer apieval may be able to read."
        self._store(request, entry)

    def _store(self, request: RequestRecord, entry: CacheEntry) -> None:
        try:
            self.cache.put(request["key"], entry, request.get("sent_key"))
        except OSError as error:
            # A batch job keeps its results until they are on disk. A live answer may still reach the ledger.
            if entry["tier"] == "batch":
                raise
            self.signal.disk_failed(error)

    def settle(self, reservation: SpendLine, *bills: Bill) -> None:
        try:
            self.budget.settle(reservation, *bills)
        except OSError as error:
            self.signal.disk_failed(error)
        self.progress.spent_usd = self.budget.own.known if self.tariff.prices else None

    def retried(self) -> None:
        self.progress.retries += 1

    def _throttled(self, failure: Failure, paced_at: float, tokens: int) -> None:
        if failure.token_quota and tokens > failure.token_quota:
            failure.kind = FailureKind.BAD_REQUEST
            failure.message = f"it needs about {tokens:,} tokens, and the quota is {failure.token_quota:,} a minute"
        elif (failure.wait_s or 0) > max(self.stall_s, 120):
            failure.kind = FailureKind.QUOTA
            failure.message += f" The server asks for a wait of {failure.wait_s:.0f} s."
        else:
            self._pacer.throttle.refused(paced_at, anyio.current_time(), failure.wait_s)
