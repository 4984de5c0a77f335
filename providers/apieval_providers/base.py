"""What every provider does: make a body, send it once, read the response, and name a failure."""

import io
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import anyio
import httpx2
import pybase64
from pydantic_core import PydanticSerializationError, to_json

from apieval_providers import failures, streaming, verdict
from apieval_providers.batches import BatchApi
from apieval_providers.contract import (
    Failure,
    FailureKind,
    Frames,
    Json,
    Limits,
    ModelOptions,
    Reply,
    Request,
    Response,
    Size,
    Tier,
    Tokens,
    Unsupported,
    Upload,
    Usage,
    Video,
)
from apieval_providers.extra_body import asks_for_dearer_service, merged, refuse_reserved
from apieval_providers.http import network_failures
from apieval_providers.wire import SHAPE_ERRORS, parsed, storable

# Shorter keys are placeholders such as "EMPTY", and masking those would garble replies.
_SHORTEST_SECRET = 8
# Random, so that no prompt holds it.
_STAND_IN = os.urandom(18)


class Provider(ABC):
    """Making one is pure and needs no key. It never sleeps, retries, caches or scores."""

    name: ClassVar[str]
    key_variables: ClassVar[tuple[str, ...]]
    # The provider's name in genai-prices.
    price_list: ClassVar[str | None] = None
    tiers: Sequence[Tier] = ("standard",)
    needs_key = True
    # The fields of a response that hold its content and its usage.
    _content_field: ClassVar[str]
    _usage_field: ClassVar[str] = "usage"

    model: str
    endpoint: str
    media = "frames"
    resolution: str | None = None
    limits = Limits()
    # The kind of a local server. It stands in the cache key in place of the address.
    server: str | None = None
    concurrency = 32
    # The token formula comes from the provider's documentation for this very model.
    tokens_verified = False
    # Writing to the provider's prompt cache costs extra, so it is asked for only when media is reused.
    charges_cache_writes = False
    # The factor on the listed price that the host or location implies.
    surcharge = 1.0
    # It talks to the user's own server, which `--serve` can start.
    self_hosted = False
    # Set by `connect`, on a provider that has a batch tier.
    batches: BatchApi

    def __init__(self, options: ModelOptions) -> None:
        self.options = options
        self.effort = options.effort
        self.max_output_tokens = options.max_output_tokens or self._default_output_limit()
        # Effort and media settings in the API's own spelling.
        self.sent: Json = {}
        self.notes: list[str] = []
        self._key = ""
        # What a live request adds to its body, to be answered in a stream.
        self._stream_fields: Json = {"stream": True}
        refuse_reserved(options.extra_body)
        if asks_for_dearer_service(options.extra_body):
            self.notes.append("--extra-body asks for a service that costs more than the listed price. Give --price.")

    @property
    def most_surcharge(self) -> float:
        """The largest factor that could apply, until a reply shows its own."""
        return self.surcharge

    @classmethod
    async def discover(cls, options: ModelOptions, http: httpx2.AsyncClient) -> ModelOptions:
        """Fill in what only the server can say."""
        return options

    def connect(self, http: httpx2.AsyncClient) -> None:
        """Find the key and load the SDK. A run that has nothing to send never calls this."""
        self.http, self._key = http, find_key(self.key_variables)
        if not self._key and self.needs_key:
            variables = " or ".join(sorted(self.key_variables))
            raise Unsupported(f"No key for {self.name}. Set {variables}, or estimate without one: --dry-run.")

    def body(self, request: Request) -> bytes:
        """The media is spliced into the finished JSON, which would otherwise scan it and hold three copies."""
        blobs: Sequence[bytes] = ()
        if isinstance(media := request.media, Frames):
            blobs, media = media.jpegs, replace(media, jpegs=[_STAND_IN] * len(media.jpegs))
        elif isinstance(media, Video) and not media.uri:
            blobs, media = [media.data], replace(media, data=_STAND_IN)
        fields = merged(self._body(replace(request, media=media)), self.options.extra_body)
        if self.options.tier != "batch":
            fields |= self._stream_fields
        try:
            text = to_json(fields)
        except PydanticSerializationError:
            text = to_json(storable(fields))
        start, *rest = text.split(pybase64.b64encode(_STAND_IN))
        body = io.BytesIO()
        body.write(start)
        for blob, following in zip(blobs, rest, strict=True):
            body.writelines((pybase64.b64encode(blob), following))
        return body.getvalue()

    async def send(self, body: bytes) -> tuple[Json, Response]:
        """One attempt: the raw JSON of a success, or a `Failure`."""
        # The client's own time-out is for each read, which a server that sends keep-alive bytes never reaches.
        with network_failures(), anyio.move_on_after(self.options.timeout_s):
            response = await streaming.receive(await self._open(body), self._assembly(), self.max_output_tokens)
            return self.accept(response), response
        raise Failure(
            FailureKind.TRANSIENT, f"no complete response in {self.options.timeout_s:g} s (--timeout)", uncertain=True
        )

    def accept(self, response: Response) -> Json:
        """The raw JSON to store: a success, or a content filter's block, which is an outcome too."""
        response = response._replace(text=self._masked(response.text))
        raw = parsed(response.text)
        if not 200 <= response.status < 300:
            error = failures.error_object(response)
            if error and failures.block_reason(error, response.status):
                return {"error": error}
            raise self.failure(response)
        if not isinstance(raw, dict):
            raise verdict.outage(f"HTTP {response.status} with a body that is not JSON")
        if error := failures.error_in(raw):
            if not failures.block_reason(error):
                raise self._failure_inside(raw, error, response.headers)
            # This tells it from a request that was turned away, which is free.
            return raw | {"status": "failed"}
        return raw

    def read(self, raw: Json) -> Reply:
        """The model's outcome, or a `Failure` if the response holds none."""
        raw = storable(raw)
        usage = self._usage(raw.get(self._usage_field))
        if error := failures.error_in(raw):
            if not (reason := failures.block_reason(error)):
                raise self._failure_inside(raw, error, {})
            charge = self._charge(raw) if usage or raw.get("status") == "failed" else 0.0
            return Reply("refused", "", None, usage, reason, charge_usd=charge)
        try:
            reply = self._read(raw)
            model = reply.model if isinstance(reply.model, str) else None
            return verdict.judged(replace(reply, model=model, usage=usage, charge_usd=self._charge(raw)))
        except SHAPE_ERRORS as odd:
            familiar = not raw or self._content_field in raw or self._usage_field in raw
            hollow = familiar and not raw.get(self._content_field) and not (usage and usage.output_tokens)
            failure = verdict.empty() if hollow else verdict.unreadable(f"unknown shape: {odd!r}")
        except Failure as named:
            failure = named
        # No output at all beside a failure is more likely a placeholder than the bill.
        failure.usage = usage if usage and usage.output_tokens else None
        failure.response = raw if failure.kind is FailureKind.UNREADABLE else None
        raise failure

    def failure(self, response: Response) -> Failure:
        response = response._replace(text=self._masked(response.text))
        failure = failures.classify(response)
        failure.status = response.status
        # Details in an unknown shape leave the general reading as it is.
        with suppress(*SHAPE_ERRORS):
            self._refine(failure, failures.error_object(response) or {}, response.status)
        # OpenAI echoes a bad key with its middle starred out.
        failure.message = re.sub(r"\bsk-[\w*-]{6,}", "[key]", failure.message)
        return failure

    def _failure_inside(self, raw: Json, error: Json, headers: Mapping[str, str]) -> Failure:
        """The server had taken the request, so the work may be billed."""
        failure = self.failure(Response(failures.status_of(error, 502), headers, json.dumps({"error": error})))
        failure.message = re.sub(r"^HTTP \d+", "the response ended in an error", failure.message)
        usage = self._usage(raw.get(self._usage_field))
        failure.uncertain, failure.usage = True, usage if usage and usage.output_tokens else None
        return failure

    @abstractmethod
    def tokens(self, sizes: Sequence[Size], audio_s: float) -> Tokens:
        """Input tokens for frames of these sizes."""

    def check(self, sizes: Sequence[Size]) -> None:  # noqa: B027
        """Raise `Unsupported` if the provider would reject or shrink frames of these sizes."""

    def needs_upload(self, size_bytes: int) -> bool:
        """The three upload steps are called only on a provider that says yes here."""
        return False

    async def start_upload(self, data: bytes, mime: str) -> Upload:
        raise NotImplementedError

    async def poll_upload(self, name: str) -> Upload:
        raise NotImplementedError

    async def delete_upload(self, name: str) -> None:
        raise NotImplementedError

    @abstractmethod
    def _body(self, request: Request) -> Json: ...

    @abstractmethod
    async def _open(self, body: bytes) -> httpx2.Response:
        """Sends the request, and returns the response unread."""

    @abstractmethod
    def _assembly(self) -> streaming.Assembly: ...

    @abstractmethod
    def _read(self, raw: Json) -> Reply:
        """What the response says, taken at its word and without usage. `read` then judges it."""

    @abstractmethod
    def _usage(self, counts: Any) -> Usage | None: ...

    def _charge(self, raw: Json) -> float | None:
        return None

    @abstractmethod
    def _refine(self, failure: Failure, error: Json, status: int) -> None:
        """Correct the general reading of an error with what this provider's error object says."""

    async def _open_at(self, url: str, body: bytes, headers: Mapping[str, str]) -> httpx2.Response:
        return await self.http.send(self.http.build_request("POST", url, content=body, headers=headers), stream=True)

    def _default_output_limit(self) -> int:
        if self.effort == "none":
            return 1024
        return 32_768 if self.effort in ("high", "xhigh", "max") else 16_384

    def _masked(self, text: str) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_SECRET else text

    def _require(self, flag: str, value: Any, allowed: Collection[str]) -> None:
        if value is not None and value not in allowed:
            remedy = f"It takes {', '.join(allowed)}." if allowed else f"Leave {flag} out."
            raise Unsupported(f"{self.model} on {self.server or self.name} cannot honour {flag} {value}. {remedy}")

    def _refuse_temperature_while_thinking(self, can_stop: bool) -> None:
        if self.options.temperature not in (None, 1):
            remedy = "Leave it out, or use --effort none." if can_stop else "Leave it out."
            raise Unsupported(f"{self.model} takes no --temperature but 1 while it thinks. {remedy}")

    def _refuse_audio(self) -> None:
        if self.options.audio:
            raise Unsupported("--audio needs --provider gemini with --media video. Leave it out.")


def find_key(variables: Sequence[str]) -> str:
    for variable in variables:
        if key := os.environ.get(variable, "").strip():
            if not re.fullmatch(r"[!-~]+", key):
                raise Unsupported(f"{variable} holds a space or a character that no key has. Copy the key again.")
            return key
    return ""


def earlier_turns(request: Request) -> list[Json]:
    """The examples as messages, in the form that all APIs but Gemini's take."""
    return [
        {"role": role, "content": text}
        for example in request.examples
        for role, text in zip(("user", "assistant"), example, strict=True)
    ]


def base64(data: bytes) -> str:
    return pybase64.b64encode_as_string(data)


def given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
