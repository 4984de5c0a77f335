"""Which of a model's servers gets a request, and when that server has room for it."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

import anyio

from apieval.client.model import Model, frame_sizes, words_of
from apieval.client.pace.pacing import ByteGate
from apieval.core.call import Call
from apieval.core.rows import RequestRecord
from apieval.media.plan.clip import Size
from apieval_providers.base import Provider
from apieval_providers.contract import Failure, FailureKind, Unsupported, Usage
from apieval_providers.local.server import difference

# How long a replica that has failed gets no requests, while another can take them.
REST_S = 30.0


class _Replica:
    def __init__(self, provider: Provider) -> None:
        self.provider, self.in_flight, self.videos = provider, 0, 0
        self.failed_at: float | None = None
        # llama-server's slots share one context, and it crashes when they overfill it.
        self.context: int | None = provider.options.report.get("shared_context")
        self.room = ByteGate(self.context or 0)


class Replicas:
    """A hosted model, or a single server, is the only one."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._all = [_Replica(provider) for provider in (model.provider, *model.replicas)]
        # A video's questions stay on one replica, whose prefix cache has its frames.
        self._homes: dict[tuple[str, ...], _Replica] = {}
        # By frame size, the most tokens that a frame has taken.
        self._frame_tokens: dict[Size, float] = {}

    @asynccontextmanager
    async def chosen(self, call: Call, request: RequestRecord) -> AsyncIterator[Provider]:
        replica = await self._choose(tuple(segment.sha256 for segment in call.segments))
        replica.in_flight += 1
        try:
            async with (
                replica.room.holding(self._most_tokens(request, replica.context)) if replica.context else nullcontext()
            ):
                yield replica.provider
        except Failure as failure:
            if failure.kind is FailureKind.TRANSIENT and failure.status != 400:
                replica.failed_at = anyio.current_time()
            raise
        finally:
            replica.in_flight -= 1

    def answered(self, request: RequestRecord, usage: Usage | None) -> None:
        sizes = frame_sizes(request["media"]) if usage and self._all[0].context else []
        if usage and len(set(sizes)) == 1:
            self._frame_tokens[sizes[0]] = max(self._frame_tokens.get(sizes[0], 0), usage.input_tokens / len(sizes))

    def _most_tokens(self, request: RequestRecord, context: int) -> int:
        """Until a reply has shown what frames of its size take, a request goes alone."""
        frames = sum(self._frame_tokens.get(size, context) for size in frame_sizes(request["media"]))
        text = self._model.tokens(request["fields"]["prompt"] + words_of(request["media"]), False, [], 0).most
        return min(context, math.ceil(frames) + text + request["fields"]["max_output_tokens"])

    async def _choose(self, video: tuple[str, ...]) -> _Replica:
        if len(self._all) == 1:
            await self._require_same_weights(self._all[0])
            return self._all[0]
        working = [replica for replica in self._all if replica.failed_at is None]
        for replica in list(self._all):
            if replica.failed_at is not None and (not working or anyio.current_time() > replica.failed_at + REST_S):
                await self._try_again(replica)
        if not (working := [replica for replica in self._all if replica.failed_at is None]):
            raise Failure(FailureKind.TRANSIENT, "no replica answers with the model that the run began with")
        if (home := self._homes.get(video)) not in working or home is None:
            home = min(working, key=lambda replica: (replica.in_flight, replica.videos))
            home.videos += 1
            self._homes |= {video: home} if video else {}
        return home

    async def _require_same_weights(self, only: _Replica) -> None:
        """A local server that has failed may have been started again."""
        if only.failed_at is None or not only.provider.weights:
            return
        assert self._model.http
        try:
            now = await only.provider.discover(only.provider.options, self._model.http)
        except Unsupported as error:
            raise Failure(FailureKind.TRANSIENT, str(error)) from None
        if now.report.get("weights") != only.provider.options.report.get("weights"):
            message = "The server was started again with other weights. Repeat the command to ask those everything."
            raise Failure(FailureKind.BAD_CONFIG, message)
        only.failed_at = None

    async def _try_again(self, replica: _Replica) -> None:
        """It may have been started again with other weights."""
        replica.failed_at, provider = anyio.current_time(), replica.provider
        assert self._model.http
        try:
            now = await provider.discover(provider.options, self._model.http)
        except Unsupported:
            return
        if not difference(provider.options, now, trusted=self._model.trusted):
            replica.failed_at = None
