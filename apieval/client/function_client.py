"""Asking a Python function: in batches whose order and make-up never depend on timing, and with frames on demand.

Ranks of a training that share weights must make the same calls, so the questions are dealt into batches beforehand.
A batch has its turn once the one before it is done, and is sent when each of its questions has a call ready.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Lock
from typing import Any

import anyio

from apieval.client.client import FRAMES_VANISH, NO_MEMORY, ModelClient
from apieval.client.pace.pacing import Slots
from apieval.client.showing import Showing
from apieval.core.call import Call, Step
from apieval.core.rows import CacheEntry
from apieval.errors import MediaError
from apieval.files import Json
from apieval.media.store.frames import Gone
from apieval.media.store.preparer import Prepared
from apieval.media.store.videos import Videos
from apieval_providers import public
from apieval_providers.contract import Failure, FailureKind, Request
from apieval_providers.function import OWN_LOADER, Function, on_demand

# With these, the video file would show what the probe takes away.
_PROBES_OF_FRAMES = ("text-only", "single-frame", "shuffle", "reverse")
_DECODED = {"frames", "times", "labels", "audio", "images"}


@dataclass(eq=False)
class _Seat:
    """One call in a batch."""

    call: Call
    on_attempt: Callable[[], None]
    # These two stay as they are until the video is decoded.
    media: Prepared = field(default_factory=lambda: Prepared({"kind": "none", "frames": 0}))
    body: Request | None = None
    decoded: public.Request | None = None
    # The fields of its request that the function has read.
    read: set[str] = field(default_factory=set)
    outcome: Step | Failure | MediaError | None = None


@dataclass(eq=False)
class _Round:
    """One call of the function. A batch has several if its questions have several steps."""

    seats: list[_Seat] = field(default_factory=list)
    full: anyio.Event = field(default_factory=anyio.Event)
    done: anyio.Event = field(default_factory=anyio.Event)
    has_begun: bool = False


@dataclass(eq=False)
class _Batch:
    # By id and repeat, the questions that may still ask, with the call that each has ready.
    members: dict[tuple[str, int], _Seat | None]
    may_decode: anyio.Event = field(default_factory=anyio.Event)
    turn: anyio.Event = field(default_factory=anyio.Event)
    round: _Round = field(default_factory=_Round)

    def close_round_if_full(self) -> None:
        if self.members and all(self.members.values()):
            self.round.seats = list(filter(None, self.members.values()))
            self.round.full.set()
            self.round = _Round()
            self.members = dict.fromkeys(self.members)


class FunctionClient(ModelClient):
    """A function is free and is never retried, so nothing is reserved and nobody waits for another run."""

    _provider: Function

    def __init__(self, *arguments: Any, open_videos: Callable[[], AbstractAsyncContextManager[Videos]]) -> None:
        """`open_videos` gives a store and decoders for another thread."""
        super().__init__(*arguments)
        self._open_videos = open_videos
        self._size = self.spec.limits.batch_size or 1
        self._batches_at_once = self.slots.most
        # By this, the runner starts questions ahead of their turn.
        self.slots = Slots(self._batches_at_once * self._size, 1)
        self._batch_of: dict[tuple[str, int], _Batch] = {}
        self._coming: deque[_Batch] = deque()
        self._running: list[_Batch] = []
        # Once the function has read frames, later ones are decoded ahead. Decoding must not use up its `timeout`.
        self._decodes_ahead = bool(self.spec.limits.timeout)
        self._decoding_now = Lock()

    def expect(self, calls: Iterable[Call]) -> None:
        members = [_member(call) for call in calls if call.model == "main"]
        for start in range(0, len(members), self._size):
            self._coming.append(batch := _Batch(dict.fromkeys(members[start : start + self._size])))
            self._batch_of |= dict.fromkeys(batch.members, batch)
        self._give_turns()

    async def done_with(self, call: Call) -> None:
        if call.model == "main":
            self.has_answered(*_member(call))

    def has_answered(self, question_id: str, repeat: int) -> None:
        if batch := self._batch_of.pop((question_id, repeat), None):
            del batch.members[question_id, repeat]
            batch.close_round_if_full()
            self._give_turns()

    def _give_turns(self) -> None:
        self._running = [batch for batch in self._running if batch.members]
        while self._coming and len(self._running) < self._batches_at_once:
            if (batch := self._coming.popleft()).members:
                self._running.append(batch)
                batch.may_decode.set()
                batch.turn.set()

    async def ask(self, call: Call, on_attempt: Callable[[], None], *, waits_out_limits: bool = True) -> Step:
        batch = self._batch_of[_member(call)]
        while True:
            seat = await self._seat(call, on_attempt, batch)
            ours = batch.round
            batch.members[_member(call)] = seat
            batch.close_round_if_full()
            await ours.full.wait()
            with self.signal.in_flight():
                if not ours.has_begun:
                    await self._play(ours)
                await ours.done.wait()
            if isinstance(seat.outcome, Exception):
                raise seat.outcome
            if seat.outcome:
                return seat.outcome

    async def _seat(self, call: Call, on_attempt: Callable[[], None], batch: _Batch) -> _Seat:
        """Returns in the batch's turn, so that a broken video also fails at the same point every time."""
        seat = _Seat(call, on_attempt)
        if not self._decodes_ahead:
            await batch.may_decode.wait()
        if self._decodes_ahead:
            await self._decode(seat, until=batch.turn)
        await batch.turn.wait()
        if isinstance(seat.outcome, Exception):
            raise seat.outcome
        async with self._leaving:
            await self._pacer.wait(self.model.tokens(call.text, False, self.sizes(call), 0).likely)
        return seat

    async def _decode(self, seat: _Seat, until: anyio.Event | None = None) -> None:
        """The frames wait on disk `until` they are needed."""
        for _ in range(2):
            try:
                async with self.prepared(seat.call) as media:
                    if until:
                        await until.wait()
                    seat.body = self._provider.body(self.model.request(seat.call, media.load(), media.preface))
                    seat.media = media
            except Gone:
                continue
            except (MediaError, MemoryError) as error:
                seat.outcome = error if isinstance(error, MediaError) else MediaError(NO_MEMORY)
            return
        seat.outcome = MediaError(FRAMES_VANISH)

    async def _play(self, this: _Round) -> None:
        this.has_begun = True
        try:
            if not self.signal.stopped:
                await self._call(this.seats)
        finally:
            this.done.set()

    async def _call(self, seats: Sequence[_Seat]) -> None:
        for seat in seats:
            seat.on_attempt()
        requests = [self._request(seat, seats) for seat in seats]
        started = anyio.current_time()
        outcomes = await self._provider.answer(requests, as_list=bool(self.spec.limits.batch_size))
        latency_s = round(anyio.current_time() - started, 3)
        has_broken_video = any(seat.outcome for seat in seats)
        for seat, outcome in zip(seats, outcomes, strict=True):
            if seat.outcome:
                continue
            if not isinstance(outcome, Failure):
                seat.outcome = self._step(seat, outcome, latency_s)
            elif not has_broken_video:
                # Otherwise it is asked again, without the question whose frames could not be read.
                self.silence.failed(outcome.message)
                seat.outcome = outcome
        if not self._decodes_ahead and any(seat.body or isinstance(seat.outcome, MediaError) for seat in seats):
            self._decodes_ahead = True
            for batch in self._coming:
                batch.may_decode.set()

    def _step(self, seat: _Seat, raw: Json, latency_s: float) -> Step | Failure:
        probe = self.model.config.probe
        if "videos" in seat.read and "frames" not in seat.read and probe != "text-only":
            if probe in _PROBES_OF_FRAMES:
                advice = "Give the model `request.frames`, or leave out `probe`."
                return Failure(FailureKind.BAD_CONFIG, f"The {probe} probe leaves `request.videos` empty. {advice}")
            raw = raw | {OWN_LOADER: True}
        ignored = {name for name in ("audio", "images") if seat.media.record.get(name)} - seat.read
        if "frames" in seat.read and ignored:
            advice = "Give it to the model" + (", or set `audio=False`." if "audio" in ignored else ".")
            return Failure(FailureKind.BAD_CONFIG, f"The function did not read `request.{min(ignored)}`. {advice}")
        request = self.request(seat.call, seat.media)
        # Its answer may rest on the question's id, so it serves no other call.
        request.pop("sent_key", None)
        try:
            entry, reply, _ = self.take_in(request, raw, latency_s=latency_s)
        except Failure as failure:
            return failure
        return Step(seat.call, request["key"], entry, reply, cached=False)

    def _was_empty(self, entry: CacheEntry) -> bool:
        """Code that returns has finished, so one empty reply is enough."""
        return True

    def _request(self, seat: _Seat, seats: Sequence[_Seat]) -> public.Request:
        call = seat.call
        clips = [] if self.model.config.probe in _PROBES_OF_FRAMES else self._videos.clips(call.segments)
        known = replace(
            self._provider.decoded(self.model.request(call, [])),
            id=call.question_id,
            task=call.task,
            videos=[public.Clip(clip.path.absolute(), clip.start, clip.end) for clip in clips],
            max_output_tokens=None,
        )
        return on_demand(partial(self._field, seat, seats, known))

    def _field(self, seat: _Seat, seats: Sequence[_Seat], known: public.Request, name: str) -> Any:
        """Runs where the function reads it: on any thread, and perhaps after the run."""
        seat.read.add(name)
        # Subtitles that follow the last frame open the prompt.
        if name not in _DECODED and not (name == "text" and seat.call.subtitles):
            return getattr(known, name)
        with self._decoding_now:
            if seat.body is None and not isinstance(seat.outcome, MediaError):
                # The run's own loop may be the very thread that is reading.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(anyio.run, self._decode_apart, seats).result()
        if seat.body is None:
            raise MediaError(str(seat.outcome))
        seat.decoded = seat.decoded or self._provider.decoded(seat.body)
        return getattr(seat.decoded, name)

    async def _decode_apart(self, seats: Sequence[_Seat]) -> None:
        async with self._open_videos() as fresh, anyio.create_task_group() as tasks:
            videos = copy(self._videos)
            videos.store, videos.pool = fresh.store, fresh.pool
            apart = copy(self)
            apart._preparer = Showing(self.model, videos)
            for seat in seats:
                if seat.body is None:
                    tasks.start_soon(apart._decode, seat)


def _member(call: Call) -> tuple[str, int]:
    return call.question_id, call.repeat
