"""A model that is somebody's Python code: a `public.Provider`, whose reply is stored as JSON."""

import inspect
import io
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import EntryPoint, entry_points
from typing import ClassVar

import anyio
import httpx2

from apieval_providers import public
from apieval_providers.base import Provider
from apieval_providers.catalogue.models import tokens_of_any_model
from apieval_providers.contract import (
    Failure,
    FailureKind,
    Frames,
    Json,
    ModelOptions,
    Picture,
    Reply,
    Request,
    Response,
    Size,
    Sound,
    Tokens,
    Unsupported,
    asking,
)
from apieval_providers.json_values import storable
from apieval_providers.wire import verdict
from apieval_providers.wire.failures import MESSAGE_LIMIT
from apieval_providers.wire.http import checked_url
from apieval_providers.wire.usage import counted

GROUP = "apieval.providers"
_ADD_TO_TAKES = 'If it passes on request.{0}, add "{0}" to its `takes`'


class InProcess(Provider):
    concurrency = 8

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.model = options.model or ""
        self.endpoint = checked_url(options.base_url) if options.base_url else ""
        self._require("--media", options.media, ["frames"])
        for name in ("effort", "resolution", "deployment"):
            self._require(f"--{name}", getattr(options, name), ())
        if options.constrain or options.headers:
            setting = "--constrain" if options.constrain else "`headers`"
            raise Unsupported(f"The plug-in {self.name} cannot honour {setting}. Leave it out.")

    def tokens(self, sizes: Sequence[Size]) -> Tokens:
        return tokens_of_any_model(sizes)

    def body(self, request: Request) -> Request:
        """With its frames read, as they may leave the store before it is sent."""
        media = [replace(part, jpegs=list(part.jpegs)) if isinstance(part, Frames) else part for part in request.media]
        return replace(request, turns=asking(request.text, *media, examples=request.examples))

    def _raw(self, reply: public.Reply) -> Json:
        raw: Json = {"text": self.secrets.out_of_body(storable(reply.text)), "truncated": bool(reply.truncated)}
        counts = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
        return raw | {name: count for name, count in counts.items() if isinstance(count, int)}

    def read(self, raw: Json) -> Reply:
        if not isinstance(text := raw.get("text"), str):
            raise verdict.unreadable("it has no text")
        usage = counted([raw.get("input_tokens")], [raw.get("output_tokens")])
        reply = Reply("truncated" if raw.get("truncated") else "answered", text, self.model, usage, "returned")
        # Code that returns has finished, so an empty text is its answer and no outage.
        return verdict.judged(reply) if text.strip() else reply

    def decoded(self, request: Request) -> public.Request:
        from PIL import Image

        media = next((part for part in request.media if isinstance(part, Frames)), Frames([], 1))
        count = len(media.jpegs)
        return public.Request(
            text=request.text,
            frames=[Image.open(io.BytesIO(jpeg)).convert("RGB") for jpeg in media.jpegs],
            times=list(media.times or ((index + 0.5) / media.rate for index in range(count))),
            labels=list(media.labels or [""] * count),
            audio=next((part.data for part in request.media if isinstance(part, Sound)), None),
            images=[
                Image.open(io.BytesIO(one.jpeg)).convert("RGB") for one in request.media if isinstance(one, Picture)
            ],
            system=request.system,
            examples=request.examples,
            max_output_tokens=request.max_output_tokens,
            temperature=self.options.temperature,
        )


class Plugin(InProcess):
    """A provider that another package adds. None is imported until a run names it."""

    # Several, if packages clash over the name.
    _entries: ClassVar[list[EntryPoint]]

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        if options.audio and "audio" not in self._load().takes:
            self._refuse_audio(f"The plug-in {self.name}", _ADD_TO_TAKES.format("audio"))

    @classmethod
    async def discover(cls, options: ModelOptions, http: httpx2.AsyncClient) -> ModelOptions:
        cls._load()
        if not options.model:
            raise Unsupported(f"--provider {cls.name} needs a --model.")
        return options

    @classmethod
    def _load(cls) -> type[public.Provider]:
        packages = " and ".join(sorted(entry.dist.name if entry.dist else entry.value for entry in cls._entries))
        if len(cls._entries) > 1:
            raise Unsupported(f"The packages {packages} each add --provider {cls.name}. Keep only one installed.")
        try:
            kind = cls._entries[0].load()
        except (Exception, SystemExit) as error:
            fault = f"cannot be loaded ({described(error)})"
        else:
            if isinstance(kind, type) and issubclass(kind, public.Provider) and not inspect.isabstract(kind):
                return kind
            fault = "is not a subclass of apieval.Provider with an `ask` method"
        raise Unsupported(f"--provider {cls.name} {fault}. Mend or reinstall the package {packages}.")

    def picture_tokens(self, sizes: Sequence[Size]) -> Tokens:
        if "images" not in self._load().takes:
            raise Unsupported(f"The plug-in {self.name} takes no pictures. {_ADD_TO_TAKES.format('images')}.")
        return super().picture_tokens(sizes)

    def connect(self, http: httpx2.AsyncClient) -> None:
        variable = self._load().key_env
        self.key_variables = [variable] if variable else []
        self.needs_key = bool(variable)
        super().connect(http)
        try:
            self._asked = self._load()(
                model=self.model,
                base_url=self.endpoint or None,
                key=self._key or None,
                extra_body=self.options.extra_body,
            )
        except Exception as error:
            said = self.secrets.out_of_message(described(error))
            raise Unsupported(f"--provider {self.name} could not start: {said}") from None

    async def send(self, body: Request) -> tuple[Json, Response]:
        request = await anyio.to_thread.run_sync(self.decoded, body)
        try:
            with anyio.fail_after(self.options.timeout_s):
                reply = await self._asked.ask(request)
        except Failure:
            raise
        except Exception as error:
            passing = isinstance(error, ConnectionError | TimeoutError)
            kind = FailureKind.TRANSIENT if passing else FailureKind.BAD_REQUEST
            raise self._failure(kind, f"{self.name} raised {described(error)}") from None
        if not (isinstance(reply, public.Reply) and isinstance(reply.text, str)):
            fault = f"The plug-in {self.name} must return an apieval.Reply whose text is a string."
            raise self._failure(FailureKind.BAD_CONFIG, fault)
        return self._raw(reply), Response(200, {}, "")

    def _failure(self, kind: FailureKind, what: str) -> Failure:
        # Nothing says how far a failed attempt got, so each may have been billed.
        return Failure(kind, self.secrets.out_of_message(storable(what))[:MESSAGE_LIMIT], uncertain=True)


def installed_plugins() -> dict[str, type[Plugin]]:
    entries: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=GROUP):
        entries.setdefault(entry.name.lower(), []).append(entry)
    return {name: type("Plugin", (Plugin,), {"name": name, "_entries": found}) for name, found in entries.items()}


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
