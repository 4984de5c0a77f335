"""OpenAI's Responses API. Its SDK only carries our bytes: the typed calls would take five times the CPU."""

import math
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import httpx2

from apieval_providers.catalogue import models, names, prices
from apieval_providers.contract import (
    Failure,
    FailureKind,
    Json,
    Limits,
    ModelOptions,
    Outcome,
    Picture,
    Reply,
    Request,
    Size,
    Sound,
    Tier,
    Tokens,
    ToolResult,
    ToolUse,
    Unsupported,
    Usage,
)
from apieval_providers.hosted.openai_batches import OpenAIBatches
from apieval_providers.json_values import dig
from apieval_providers.wire import verdict
from apieval_providers.wire.assemblies import ResponsesAssembly
from apieval_providers.wire.bodies import base64, given, json_schema, tool_use
from apieval_providers.wire.http import as_response, checked_url, network_failure, network_failures
from apieval_providers.wire.http_provider import HttpProvider
from apieval_providers.wire.usage import counted

if TYPE_CHECKING:
    import openai


class OpenAI(HttpProvider):
    name = "openai"
    key_variables: Sequence[str] = ("OPENAI_API_KEY",)
    price_list = "openai"
    tiers: Sequence[Tier] = ("standard", "flex", "batch")
    limits = Limits(images=1500, media_bytes=380_000_000, sound_s=20 * 60)
    _content_field = "output"
    _retires_with_openai = True

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.model = options.model or "gpt-6-luna"
        self.endpoint = self._endpoint(options)
        self._can = models.OpenAI.of(self.model)
        self.tokens_verified = self._can.verified
        self.charges_cache_writes = self._can.cache_options
        self.resolution = options.resolution or self._can.best_detail
        self._require("--media", options.media, ["frames"])
        self._require("--resolution", self.resolution, dict.fromkeys(["low", "high", self._can.best_detail]))
        self._require("--effort", options.effort, self._can.efforts)
        if not models.hears(self.model):
            self._refuse_audio(self.model)
        self.sent = given(detail=self.resolution, reasoning_effort=options.effort)
        reasons = models.OpenAIReasoning.of(self.model)
        if reasons.when_asked and (options.effort != "none" if options.effort else reasons.by_default):
            self._refuse_temperature_while_thinking(self._can.efforts)
        else:
            self.sampling = ("top_p",)
        if (urlsplit(self.endpoint).hostname or "").endswith(".api.openai.com"):
            self._regional = prices.REGIONAL_FACTOR
        self._at_openai = f".{urlsplit(self.endpoint).hostname}".endswith(".api.openai.com")
        if self._retires_with_openai:
            self.notes += names.retirement_notes(self.model)
        if os.environ.get("OPENAI_CUSTOM_HEADERS") and not self._at_openai:
            self.notes.append(
                "OPENAI_CUSTOM_HEADERS goes only to OpenAI. For this host, use `headers` in apieval.toml."
            )
        self.notes += prices.missing_discount(self.price_list, self.model, options.tier)

    @staticmethod
    def _endpoint(options: ModelOptions) -> str:
        return checked_url(options.base_url or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1")

    def connect(self, http: httpx2.AsyncClient) -> None:
        super().connect(http)
        headers = {"authorization": f"Bearer {self._key}", "content-type": "application/json"}
        if self._at_openai:
            headers |= _account_headers()
        self._sdk = _transport(self.endpoint, self._key, headers, http)
        self.batches = OpenAIBatches(self._call, self.secrets)

    async def _request(self, method: str, path: str, **content: Any) -> httpx2.Response:
        """The response, whatever its status: an error may be a content filter's block, which is no failure."""
        from openai import APIConnectionError, APIStatusError

        try:
            with network_failures():
                response: httpx2.Response = await getattr(self._sdk, method)(path, cast_to=httpx2.Response, **content)
        except APIStatusError as error:
            return error.response
        except APIConnectionError as error:
            raise network_failure(error.__cause__ or error) from None
        return response

    async def _call(self, method: str, path: str, **content: Any) -> httpx2.Response:
        response = await self._request(method, path, **content)
        if not response.is_success:
            raise self.failure(as_response(response))
        return response

    def tokens(self, sizes: Sequence[Size]) -> Tokens:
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

    def _text(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

    def _image(self, data: bytes, mime: str) -> Json:
        url = f"data:{mime};base64,{base64(data)}"
        return {"type": "input_image", "image_url": url, "detail": self.resolution}

    def _sound(self, sound: Sound) -> Json:
        return {"type": "input_audio", "audio_url": f"data:{sound.mime};base64,{base64(sound.data)}"}

    def _results(self, results: Sequence[ToolResult]) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": result.call.id, "output": self._result_content(result)}
            for result in results
        ]

    def _body(self, request: Request) -> Json:
        messages = self._messages(request)
        # In a tool exchange, the API's own breakpoint moves on with each turn, and earlier turns stay as they were.
        marks_cache = self._can.cache_options and not request.tools
        if marks_cache and request.media_reused:
            # The pictures come last, and belong to one question.
            pictures = sum(isinstance(part, Picture) for part in request.turns[-1].parts)
            images = [part for part in messages[-1]["content"] if part["type"] == "input_image"][: -pictures or None]
            if images:
                images[-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
        body = given(
            model=self._asked_as,
            instructions=request.system or None,
            input=messages,
            max_output_tokens=request.max_output_tokens,
            store=False,
            temperature=self.options.temperature,
            top_p=self.options.top_p,
            reasoning={"effort": self.effort} if self.effort else None,
            prompt_cache_options={"mode": "explicit"} if marks_cache else None,
            # Left out, the tier is the project's own, which may be a dearer one than we reserve for.
            service_tier={"standard": "default", "flex": "flex"}.get(self.options.tier),
        )
        if request.tools:
            body["tools"] = [{"type": "function", **vars(tool), "strict": False} for tool in request.tools]
            body["tool_choice"] = "none" if request.must_answer else "auto"
        if request.answer_format:
            schema = json_schema(request.answer_format)
            body["text"] = {"format": {"type": "json_schema", "name": "answer", "strict": True, "schema": schema}}
        return body

    async def _open(self, body: bytes, streamed: bool) -> httpx2.Response:
        return await self._request("post", "/responses", content=body, stream=True)

    def _assembly(self) -> ResponsesAssembly:
        return ResponsesAssembly()

    def _read(self, raw: Json) -> Reply:
        reason = dig(raw, "incomplete_details", "reason") or raw["status"]
        if reason in (None, "failed", "cancelled", "queued", "in_progress"):
            raise verdict.outage(f"the response ended as {reason}")
        if reason not in ("completed", "max_output_tokens", "content_filter"):
            raise verdict.unreadable(f"it ended as {reason}")
        items = raw["output"]
        messages = [item for item in items if item["type"] == "message"]
        # Commentary is what the model says on its way to the answer.
        answers = [item for item in messages if item.get("phase") != "commentary" and _text_of([item])]
        called = any(item["type"] in ("function_call", "custom_tool_call") for item in items)
        use = _tool_use(items) if called and reason == "completed" else None
        if not answers and reason == "completed":
            answers = messages
        parts = [part for item in answers for part in item["content"] or []]
        outcome: Outcome = "truncated" if reason == "max_output_tokens" else "answered"
        if reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
            outcome = "refused"
        commentary = _text_of([item for item in messages if item not in answers])
        tier: Tier = "flex" if raw.get("service_tier") == "flex" else "standard"
        return Reply(outcome, _text_of(answers), raw.get("model"), None, reason, commentary, tier, tool_use=use)

    def _usage(self, counts: Any) -> Usage | None:
        return counted(
            [dig(counts, "input_tokens")],
            [dig(counts, "output_tokens")],
            total=dig(counts, "total_tokens"),
            thinking=dig(counts, "output_tokens_details", "reasoning_tokens"),
            cache_read=dig(counts, "input_tokens_details", "cached_tokens"),
            cache_write=dig(counts, "input_tokens_details", "cache_write_tokens"),
        )

    def _refine(self, failure: Failure, error: Json, status: int) -> None:
        if status == 429 and str(error.get("message")).startswith("Request too large"):
            failure.kind = FailureKind.BAD_REQUEST
        elif status == 400 and str(error.get("param")).endswith("detail"):
            failure.kind = FailureKind.BAD_CONFIG
            failure.message += " Choose another --resolution."
        elif status in (404, 405, 501) and not re.search("model|deployment", str(error), re.IGNORECASE):
            failure.kind, failure.uncertain = FailureKind.BAD_CONFIG, False
            failure.message += (
                f" --provider {self.name} needs {self.endpoint}/responses. "
                "For a gateway that has only /chat/completions, use --provider chat. "
                "For a model on your own server, use --provider local."
            )


def _tool_use(items: list[Json]) -> ToolUse:
    """Nothing is stored at OpenAI, so reasoning can go back only with its encrypted content."""
    unsigned = [item for item in items if item["type"] == "reasoning" and not item.get("encrypted_content")]
    repeated = [given(**item) for item in items if item not in unsigned]
    calls = [item for item in repeated if item["type"] == "function_call"]
    for call in calls if unsigned else ():
        # By its id, the API would ask for the reasoning that led to it.
        call.pop("id", None)
    return tool_use(((call.get("call_id", ""), call["name"], call.get("arguments")) for call in calls), repeated)


def _text_of(messages: list[Json]) -> str:
    """A gateway may list a message twice."""
    parts = (part for item in messages for part in item["content"] or [] if part["type"] != "reasoning_text")
    return "\n".join(dict.fromkeys(part.get("text") or part.get("refusal") or "" for part in parts))


def _transport(endpoint: str, key: str, headers: dict[str, str], http: httpx2.AsyncClient) -> "openai.AsyncOpenAI":
    import openai

    class AsyncOpenAI(openai.AsyncOpenAI):
        @property
        def default_headers(self) -> dict[str, str | openai.Omit]:
            """The SDK's own would send the organisation, project and headers of the environment to any host."""
            return {"user-agent": self.user_agent, **headers}

    return AsyncOpenAI(api_key=key, base_url=endpoint, http_client=http, timeout=http.timeout, max_retries=0)


def _account_headers() -> dict[str, str]:
    """From the variables that OpenAI's SDK reads."""
    named = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
    headers = {name: os.environ.get(variable, "") for name, variable in named.items()}
    lines = (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines())
    headers |= {name.strip().lower(): value for name, _, value in lines}
    if not all(text.isascii() for header in headers.items() for text in header):
        raise Unsupported("OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS may hold only ASCII. Mend them.")
    return {name: value.strip() for name, value in headers.items() if value.strip()}


def _patches(size: Size) -> int:
    return math.ceil(size[0] / 32) * math.ceil(size[1] / 32)


def _tiles(size: Size) -> int:
    scale = min(1, 2048 / max(size), 768 / min(size))
    return math.ceil(size[0] * scale / 512) * math.ceil(size[1] * scale / 512)
