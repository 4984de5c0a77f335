"""OpenAI's Responses API."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import httpx2

from apieval_providers import constraints, models
from apieval_providers.base import Provider, base64, given
from apieval_providers.contract import (
    Failure,
    FailureKind,
    Frames,
    Json,
    Limits,
    ModelOptions,
    Outcome,
    Reply,
    Request,
    Response,
    Size,
    Tokens,
    Unsupported,
    Usage,
)
from apieval_providers.http import as_response, checked_url, network_failure
from apieval_providers.openai_batches import OpenAIBatches

_SPENT = ("insufficient_quota", "credit_balance_exhausted", "spend_limit_exceeded", "usage_limit_exceeded")


class OpenAI(Provider):
    name = "openai"
    key_variables = ("OPENAI_API_KEY",)
    price_list = "openai"
    tiers = ("standard", "flex", "batch")
    limits = Limits(images=1500, media_bytes=380_000_000)

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.model = options.model or "gpt-6-luna"
        self.endpoint = checked_url(
            options.base_url or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
        )
        self._can = models.abilities(models.OPENAI, self.model)
        self.tokens_verified = self._can.verified
        self.charges_cache_writes = self._can.cache_options
        self.resolution = options.resolution or self._can.best_detail
        self._require("--media", options.media, ["frames"])
        self._require("--resolution", self.resolution, dict.fromkeys(["low", "high", self._can.best_detail]))
        self._require("--effort", options.effort, self._can.efforts)
        self._refuse_audio()
        self.sent = given(detail=self.resolution, reasoning_effort=options.effort)

    def connect(self, http: httpx2.AsyncClient) -> None:
        super().connect(http)
        import openai

        self.sdk = openai.AsyncOpenAI(
            api_key=self._key, base_url=self.endpoint, http_client=http, max_retries=0, timeout=http.timeout
        )
        self.batches = OpenAIBatches(self.sdk, self.sdk_failures)

    def tokens(self, sizes: Sequence[Size], audio_s: float) -> Tokens:
        if self._can.tiles:
            base, per_tile = self._can.tiles
            tiles = 0 if self.resolution == "low" else sum(map(_tiles, sizes))
            likely = most = base * len(sizes) + per_tile * tiles
        else:
            cap = {"low": 256, "high": self._can.patches[0]}.get(self.resolution or "", self._can.patches[1])
            patches = sum(min(cap, _patches(size)) for size in sizes)
            likely = math.ceil(patches * self._can.per_patch)
            most = likely if self.tokens_verified else math.ceil(patches * models.DEAREST_PATCH)
        return Tokens(0 if self.resolution == "low" else likely // 3, likely, most + 20 * len(sizes))

    def check(self, sizes: Sequence[Size]) -> None:
        cap = self._can.patches[1]
        for width, height in set(sizes):
            if self.resolution == "original" and _patches((width, height)) > cap:
                raise Unsupported(f"{self.model} cannot see {width}x{height} whole. Add --max-pixels {cap * 900}.")

    def _body(self, request: Request) -> Json:
        content: list[Json] = []
        if isinstance(frames := request.media, Frames):
            for index, jpeg in enumerate(frames.jpegs):
                if frames.labels:
                    content.append({"type": "input_text", "text": frames.labels[index]})
                url = f"data:image/jpeg;base64,{base64(jpeg)}"
                content.append({"type": "input_image", "image_url": url, "detail": self.resolution})
            if request.media_reused and self._can.cache_options:
                content[-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
        content.append({"type": "input_text", "text": request.text})
        body = given(
            model=self.model,
            input=[{"role": "user", "content": content}],
            max_output_tokens=request.max_output_tokens,
            store=False,
            temperature=self.options.temperature,
            reasoning={"effort": self.effort} if self.effort else None,
            prompt_cache_options={"mode": "explicit"} if self._can.cache_options else None,
            # Left out, the tier is the project's own, which may be a dearer one than we reserve for.
            service_tier={"standard": "default", "flex": "flex"}.get(self.options.tier),
        )
        if request.answer_format:
            schema = constraints.json_schema(request.answer_format)
            body["text"] = {"format": {"type": "json_schema", "name": "answer", "strict": True, "schema": schema}}
        return body

    async def _post(self, body: bytes) -> Response:
        with self.sdk_failures():
            return as_response(await self.sdk.post("/responses", cast_to=httpx2.Response, content=body))

    def _read(self, raw: Json) -> Reply:
        usage, status = _usage(raw.get("usage")), raw["status"]
        reason = (raw.get("incomplete_details") or {}).get("reason") or status
        if reason not in ("completed", "max_output_tokens", "content_filter"):
            error = raw.get("error") or {}
            code = error.get("code") or reason
            kind = FailureKind.BAD_REQUEST if "image" in code or "prompt" in code else FailureKind.TRANSIENT
            kind = FailureKind.THROTTLED if code == "rate_limit_exceeded" else kind
            message = f"the response ended as {code}: {error.get('message', '')}".rstrip(": ")
            raise Failure(kind, message, uncertain=kind is not FailureKind.THROTTLED, usage=usage)
        messages = [item for item in raw["output"] if item["type"] == "message"]
        parts = [part for item in messages for part in item["content"]]
        outcome: Outcome = "truncated" if reason == "max_output_tokens" else "answered"
        if reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
            outcome = "refused"
        text = "\n".join(part.get("text") or part.get("refusal") or "" for part in parts)
        flex = raw.get("service_tier") == "flex"
        return Reply(outcome, text, raw.get("model"), usage, reason, tier="flex" if flex else "standard")

    def _refine(self, failure: Failure, error: Json, status: int) -> None:
        if any(word in f"{error.get('type')} {error.get('code')}" for word in (*_SPENT, "billing_hard_limit")):
            failure.kind = FailureKind.QUOTA
        elif status == 429 and str(error.get("message")).startswith("Request too large"):
            failure.kind = FailureKind.BAD_REQUEST
        elif status == 400 and str(error.get("param")).endswith("detail"):
            failure.kind = FailureKind.BAD_CONFIG
            failure.message += " Choose another --resolution."

    @contextmanager
    def sdk_failures(self) -> Iterator[None]:
        import openai

        try:
            yield
        except openai.APIStatusError as error:
            raise self.failure(as_response(error.response)) from None
        except openai.APIConnectionError as error:
            raise network_failure(error.__cause__ or error) from None
        except (httpx2.RequestError, ValueError) as error:
            raise network_failure(error) from None


def _patches(size: Size) -> int:
    return math.ceil(size[0] / 32) * math.ceil(size[1] / 32)


def _tiles(size: Size) -> int:
    scale = min(1, 2048 / max(size), 768 / min(size))
    return math.ceil(size[0] * scale / 512) * math.ceil(size[1] * scale / 512)


def _usage(counts: Json | None) -> Usage | None:
    if not counts:
        return None
    cache = counts.get("input_tokens_details") or {}
    return Usage(
        input_tokens=int(counts["input_tokens"]),
        output_tokens=int(counts["output_tokens"]),
        thinking_tokens=(counts.get("output_tokens_details") or {}).get("reasoning_tokens") or 0,
        cache_read_tokens=cache.get("cached_tokens") or 0,
        cache_write_tokens=cache.get("cache_write_tokens") or 0,
    )
