"""What functions and plug-ins share: the request goes to somebody's Python code, and its reply is stored as JSON."""

import io
import pickle
from abc import abstractmethod
from collections.abc import Sequence

from apieval_providers import public
from apieval_providers.base import Provider
from apieval_providers.catalogue.models import tokens_of_any_model
from apieval_providers.contract import Failure, FailureKind, Frames, Json, Reply, Request, Response, Size, Tokens
from apieval_providers.json_values import storable
from apieval_providers.wire import verdict
from apieval_providers.wire.failures import MESSAGE_LIMIT
from apieval_providers.wire.usage import counted


class InProcess(Provider):
    def tokens(self, sizes: Sequence[Size], audio_s: float) -> Tokens:
        return tokens_of_any_model(sizes)

    def body(self, request: Request) -> bytes:
        # These bytes go straight to `send`. They are never stored, and nobody else's are ever loaded.
        return pickle.dumps(request)

    async def send(self, body: bytes) -> tuple[Json, Response]:
        raw = storable(await self._answer(pickle.loads(body)))
        return raw | {"text": self.secrets.out_of_body(raw["text"])}, Response(200, {}, "")

    def read(self, raw: Json) -> Reply:
        if not isinstance(text := raw.get("text"), str):
            raise verdict.unreadable("it has no text")
        usage = counted([raw.get("input_tokens")], [raw.get("output_tokens")])
        reply = Reply("truncated" if raw.get("truncated") else "answered", text, self.model, usage, "returned")
        # Code that returns has finished, so an empty text is its answer and no outage.
        return verdict.judged(reply) if text.strip() else reply

    @abstractmethod
    async def _answer(self, request: Request) -> Json:
        """The fields of a `public.Reply`, or a `Failure`."""

    def _failure(self, what: str, kind: FailureKind = FailureKind.BAD_REQUEST, *, uncertain: bool = False) -> Failure:
        return Failure(kind, self.secrets.out_of_message(storable(what))[:MESSAGE_LIMIT], uncertain)


def shown(request: Request) -> public.Request:
    """This decodes every frame, so it does not belong on the event loop."""
    from PIL import Image

    media = next((part for part in request.media if isinstance(part, Frames)), Frames([], 1))
    count = len(media.jpegs)
    return public.Request(
        text=request.text,
        frames=[Image.open(io.BytesIO(jpeg)).convert("RGB") for jpeg in media.jpegs],
        times=list(media.times or ((index + 0.5) / media.rate for index in range(count))),
        labels=list(media.labels or [""] * count),
        system=request.system,
        examples=request.examples,
    )


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
