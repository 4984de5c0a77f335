"""What the providers that speak HTTP share: sending a body, streamed or not, and judging what comes back."""

import json
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import anyio
import httpx2
from pydantic_core import to_json

from apieval_providers.catalogue import names, prices
from apieval_providers.contract import (
    Failure,
    FailureKind,
    Json,
    ModelOptions,
    Reply,
    Response,
    Unsupported,
    Usage,
)
from apieval_providers.json_values import SHAPE_ERRORS, dig, parsed, storable
from apieval_providers.wire import failures, streaming, verdict
from apieval_providers.wire.bodies import JsonBodies
from apieval_providers.wire.http import add_headers, as_response, network_failures, same_origin
from apieval_providers.wire.pieces import Ambiguous
from apieval_providers.wire.usage import charge

_ABOUT_STREAMS = re.compile(r"\bstream(ing|_options)?\b|include_usage", re.IGNORECASE)
_NOT_STREAMED = "The next attempt is not streamed."


class HttpProvider(JsonBodies):
    # The fields of a response that hold its content and its usage.
    _content_field: ClassVar[str]
    _usage_field: ClassVar[str] = "usage"
    # The factor on the listed price for keeping requests in one region.
    _regional = 1.0

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        # False once the server has rejected streams, or shown that its streams cannot be trusted.
        self._streams = True
        # A gateway has timed out on a request that was not streamed.
        self._needs_streams = False
        # Requests whose stream held no answer, by their hash. A gateway may have left the text out.
        self._unstreamed: set[int] = set()

    @property
    def may_drop_parts(self) -> bool:
        return not self._is_makers_own_api

    @property
    def surcharge(self) -> float:
        return self._regional * self._tier_factor({})

    def _tier_factor(self, raw: Json) -> float:
        """For a faster service, which --extra-body may ask for and a response may name."""
        return max(prices.tier_factor(self.model, fields) for fields in (self.options.extra_body, self._tier(raw)))

    def _tier(self, raw: Json) -> Json:
        """The service that a response names, in a request's spelling."""
        return {"service_tier": raw.get("service_tier"), "speed": dig(raw, "usage", "speed")}

    @property
    def _asked_as(self) -> str:
        return self.options.deployment or self.model

    def connect(self, http: httpx2.AsyncClient) -> None:
        super().connect(http)
        self.http = http
        add_headers(http, self.secrets.headers, self._is_own_host)

    def _is_own_host(self, url: httpx2.URL) -> bool:
        return same_origin(url, httpx2.URL(self.endpoint))

    async def send(self, body: bytes) -> tuple[Json, Response]:
        streamed = self._streams and not (self._unstreamed and hash(body) in self._unstreamed)
        try:
            response = await self._exchange(body if streamed else self._without_stream(body), streamed)
        except Ambiguous as doubt:
            self._streams = False
            raise verdict.outage(f"The stream cannot be trusted: {doubt}. {_NOT_STREAMED}") from None
        if streamed and _rejects_streams(response):
            self._streams = False
            said = self.failure(response).message.removesuffix(failures.CHANGE_THE_SETTING)
            raise Failure(FailureKind.TRANSIENT, f"{said} {_NOT_STREAMED}")
        if response.status in (504, 524) and not streamed and self._is_makers_own_api:
            self._streams = self._needs_streams = True
        raw = self.accept(response)
        with suppress(Failure, *SHAPE_ERRORS):
            if streamed and verdict.is_empty(self._read(raw)):
                self._unstreamed.add(hash(body))
        self._check_route(raw, response, streamed)
        return raw, response

    async def _exchange(self, body: bytes, streamed: bool) -> Response:
        # The client's own time-out is for each read, which a server that sends keep-alive bytes never reaches.
        with network_failures(), anyio.move_on_after(self.options.timeout_s):
            return await streaming.receive(await self._open(body, streamed), self._assembly(), self.max_output_tokens)
        raise verdict.outage(f"no complete response in {self.options.timeout_s:g} s (--timeout)")

    def _without_stream(self, body: bytes) -> bytes:
        # They are the body's last fields.
        fields = b"," + to_json(self._stream_fields)[1:]
        return body.removesuffix(fields) + b"}" if body.endswith(fields) else body

    def _check_route(self, raw: Json, response: Response, streamed: bool) -> None:
        """LiteLLM ends a cut stream that it translates as if it were whole, and leaves its charge out of others."""
        if not failures.is_from_litellm(response):
            return
        self._streams &= self._needs_streams
        if streamed and not self._is_makers_own_api and "event-stream" in response.headers.get("content-type", ""):
            failure = verdict.outage(f"LiteLLM would hide a cut in this stream. {_NOT_STREAMED}")
            failure.charge_usd = self._charge(raw)
            raise failure

    @property
    def _is_makers_own_api(self) -> bool:
        return self.name.replace("azure", "openai") == names.maker_of(self.model.rpartition("/")[2])

    def accept(self, response: Response) -> Json:
        """The raw JSON to store: a success, or a content filter's block, which is an outcome too."""
        response = response._replace(text=self.secrets.out_of_body(response.text))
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
        # LiteLLM states its charge in a stream's usage, and otherwise in a header.
        fee = parsed(response.headers.get("x-litellm-response-cost", ""))
        if fee and isinstance(counts := raw.get(self._usage_field), dict):
            counts.setdefault("cost", fee)
        return raw

    def read(self, raw: Json) -> Reply:
        raw = storable(raw)
        usage = self._usage(raw.get(self._usage_field))
        if error := failures.error_in(raw):
            if not (reason := failures.block_reason(error)):
                raise self._failure_inside(raw, error, {})
            fee = self._charge(raw) if usage or raw.get("status") == "failed" else 0.0
            return Reply("refused", "", None, usage, reason, charge_usd=fee)
        try:
            reply = self._read(raw)
            if reply.tool_use and not self.options.offers_tools:
                raise verdict.called_a_tool()
            model = reply.model if isinstance(reply.model, str) else None
            if reply.surcharge or self._tier_factor(raw) > 1:
                reply = replace(reply, surcharge=(reply.surcharge or self._regional) * self._tier_factor(raw))
            return verdict.judged(replace(reply, model=model, usage=usage, charge_usd=self._charge(raw)))
        except SHAPE_ERRORS as odd:
            familiar = not raw or self._content_field in raw or self._usage_field in raw
            hollow = familiar and not raw.get(self._content_field) and not (usage and usage.output_tokens)
            failure = verdict.empty() if hollow else verdict.unreadable(f"unknown shape: {odd!r}")
        except Failure as named:
            failure = named
        # No output at all beside a failure is more likely a placeholder than the bill.
        failure.usage = usage if usage and usage.output_tokens else None
        failure.charge_usd = self._charge(raw) if failure.usage else None
        failure.response = raw if failure.kind is FailureKind.UNREADABLE else None
        raise failure

    def failure(self, response: Response) -> Failure:
        response = response._replace(text=self.secrets.out_of_body(response.text))
        failure = failures.classify(response)
        failure.status = response.status
        # Details in an unknown shape leave the general reading as it is.
        with suppress(*SHAPE_ERRORS):
            self._refine(failure, failures.error_object(response) or {}, response.status)
        # OpenAI echoes a bad key with its middle starred out.
        failure.message = re.sub(r"\bsk-[\w*-]{6,}", "[key]", self.secrets.out_of_message(failure.message))
        return failure

    def _failure_inside(self, raw: Json, error: Json, headers: Mapping[str, str]) -> Failure:
        """The server had taken the request, so the work may be billed, unless it was turned away before any."""
        status = failures.status_of(error, 502)
        failure = self.failure(Response(status, headers, json.dumps({"error": error})))
        failure.message = re.sub(r"^HTTP \d+", "the response ended in an error", failure.message)
        usage = self._usage(raw.get(self._usage_field))
        worked = usage or raw.get(self._content_field) or streaming.failed_after_output(raw)
        failure.uncertain |= bool(worked) or status not in failures.TURNED_AWAY
        failure.usage = usage if usage and usage.output_tokens else None
        return failure

    @abstractmethod
    async def _open(self, body: bytes, streamed: bool) -> httpx2.Response:
        """Sends the request, and returns the response unread."""

    @abstractmethod
    def _assembly(self) -> streaming.Assembly: ...

    @abstractmethod
    def _read(self, raw: Json) -> Reply:
        """What the response says, taken at its word and without usage. `read` then judges it."""

    @abstractmethod
    def _usage(self, counts: Any) -> Usage | None: ...

    def _charge(self, raw: Json) -> float | None:
        return charge(raw.get(self._usage_field), free=self.model.endswith((":free", "/free")))

    @abstractmethod
    def _refine(self, failure: Failure, error: Json, status: int) -> None:
        """Correct the general reading of an error with what this provider's error object says."""

    async def _open_at(self, url: str, body: bytes, headers: Mapping[str, str]) -> httpx2.Response:
        headers = {"content-type": "application/json", **headers}
        return await self.http.send(self.http.build_request("POST", url, content=body, headers=headers), stream=True)

    async def fetch(self, method: str, url: str, **options: Any) -> httpx2.Response:
        """A whole response that is a success, or a `Failure`."""
        with network_failures():
            response = await self.http.request(method, url, **options)
        if not response.is_success:
            raise self.failure(as_response(response))
        return response

    def _refuse_temperature_while_thinking(self, efforts: Sequence[str]) -> None:
        if self.options.temperature not in (None, 1):
            remedy = "Leave it out, or use --effort none." if "none" in efforts else "Leave it out."
            raise Unsupported(f"{self.model} takes no --temperature but 1 while it thinks. {remedy}")


def _rejects_streams(response: Response) -> bool:
    if response.status not in (400, 422, 501):
        return False
    error = failures.error_object(response) or {}
    return error.get("param") == "stream" or bool(_ABOUT_STREAMS.search(failures.classify(response).message))
