"""Gemini's `generateContent`, on the Developer API or Vertex AI."""

import io
import json
import math
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import anyio
import httpx2

from apieval_providers.base import HOSTED_WAV_S
from apieval_providers.catalogue import models, names, prices
from apieval_providers.contract import (
    Failure,
    FailureKind,
    Json,
    Limits,
    ModelOptions,
    Outcome,
    Reply,
    Request,
    Response,
    Size,
    Sound,
    Tier,
    Tokens,
    ToolResult,
    ToolUse,
    Turn,
    Unsupported,
    Upload,
    Usage,
    Video,
)
from apieval_providers.hosted.gemini_batches import GeminiBatches
from apieval_providers.hosted.google_access import Access
from apieval_providers.json_values import dig
from apieval_providers.wire import verdict
from apieval_providers.wire.assemblies import GeminiAssembly
from apieval_providers.wire.bodies import base64, given, json_schema, tool_use
from apieval_providers.wire.http import advised_wait, network_failures
from apieval_providers.wire.http_provider import HttpProvider
from apieval_providers.wire.usage import counted

if TYPE_CHECKING:
    from google.genai import Client, types
    from google.genai.client import AsyncClient

# 20 MB a request is safe after base64, with room for the prompt and labels.
INLINE_BYTES = 14_500_000
FILE_BYTES = 2_000_000_000
RESOLUTIONS = ("low", "medium", "high")
AUDIO_TOKENS_A_SECOND = 32
# As MP3, this much nearly fills a request.
INLINE_SOUND_S = 50 * 60
_ROLES = {"user": "user", "assistant": "model"}
_BLOCKS = {"SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "LANGUAGE", "ESCALATION"}
_OUTCOMES: dict[str, Outcome] = {"STOP": "answered", "MAX_TOKENS": "truncated", "CONTINUATION": "truncated"}
_OUTAGES = (None, "FINISH_REASON_UNSPECIFIED", "OTHER", "MALFORMED_RESPONSE")
_REGIONAL_HOST = re.compile(r"//([\w-]+-aiplatform|aiplatform\.\w+\.rep)\.googleapis\.com")


class Gemini(HttpProvider):
    name = "gemini"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    price_list = "google"
    _content_field, _usage_field = "candidates", "usageMetadata"

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.model = (options.model or "gemini-3.5-flash-lite").removeprefix("models/")
        self._access = Access(options)
        self.vertex = self._access.vertex
        self.endpoint = self._access.endpoint
        self.tiers = ("standard",) if self.vertex else ("standard", "flex", "batch")
        self.needs_key = not self.vertex
        self._can = models.Gemini.of(self.model)
        self.tokens_verified = self._can.verified
        self.media = options.media or ("frames" if options.offers_tools else "video")
        self._navigates = options.strategy == "agentic"
        self.resolution = options.resolution or "high"
        self._require("--resolution", self.resolution, RESOLUTIONS)
        self._require("--effort", options.effort, self._can.efforts)
        if not self._can.obeys_temperature:
            self._require("--temperature", options.temperature, ())
        self.sampling = ("top_p", "top_k", "sampling_seed") if self._can.obeys_temperature else ("sampling_seed",)
        if self.media == "video":
            size = INLINE_BYTES if self.vertex else FILE_BYTES
            self.limits = Limits(media_bytes=size, video="source", navigates=self._navigates, video_rate=24)
        else:
            self.limits = Limits(images=3600, media_bytes=INLINE_BYTES)
        self.limits = replace(self.limits, sound_s=INLINE_SOUND_S, wav_s=HOSTED_WAV_S)
        self.sent = {"media_resolution": f"MEDIA_RESOLUTION_{self.resolution.upper()}"}
        if self.media == "video":
            self.sent["media_processing"] = "AGENTIC" if self._navigates else "STATIC"
        if options.effort and (self._can.thinks_by_budget or options.effort == "none"):
            self.sent["thinking_budget"] = models.THINKING_BUDGETS[options.effort]
        elif options.effort:
            self.sent["thinking_level"] = options.effort.upper()
        # The address asks for the stream.
        self._stream_fields = {}
        self._refuse_pause()
        self._sdk: Client | None = None
        self._loading = anyio.Lock()
        if self.vertex and ((self._access.location or "global") != "global" or _REGIONAL_HOST.search(self.endpoint)):
            self._regional = prices.REGIONAL_FACTOR
        if not self.vertex:
            self.notes += names.retirement_notes(self.model)
            self.notes += prices.missing_discount(self.price_list, self.model, options.tier)

    @property
    def address(self) -> str:
        return f"{self.endpoint} (location {self._access.location})" if self._access.location else self.endpoint

    def _is_own_host(self, url: httpx2.URL) -> bool:
        # Each of Vertex's locations has a host of its own.
        return super()._is_own_host(url) if self._access.base_url else url.host.endswith(".googleapis.com")

    def _refuse_pause(self) -> None:
        """Going on after a pause would bill the input again, beyond the request's reservation."""
        most = self._can.pauses_at and self._can.pauses_at[self.options.tier == "batch"]
        if most and self.max_output_tokens > most:
            raise Unsupported(
                f"{self.model} pauses after {most:,} output tokens on the {self.options.tier} tier, and apieval "
                f"does not continue it. Use --max-output-tokens {most}."
            )

    def connect(self, http: httpx2.AsyncClient) -> None:
        retired = None if self.vertex or self.options.deployment else names.retirement(self.model)
        if retired and retired.answered_by:
            raise Unsupported(
                f"The Gemini API has answered {self.model} with {retired.answered_by} since {retired.day}. "
                f"Use --model {retired.answered_by}, or Vertex AI."
            )
        super().connect(http)
        self._access.connect(self._key)
        self.batches = GeminiBatches(self._files_api, self._get, self.secrets, self._asked_as)

    def tokens(self, sizes: Sequence[Size]) -> Tokens:
        return self._image_tokens(len(sizes), video=self.media == "video")

    def picture_tokens(self, sizes: Sequence[Size]) -> Tokens:
        return self._image_tokens(len(sizes), video=False)

    def sound_tokens(self, seconds: float) -> Tokens:
        tokens = math.ceil(seconds * AUDIO_TOKENS_A_SECOND)
        return Tokens(0, tokens, tokens)

    def _image_tokens(self, count: int, *, video: bool) -> Tokens:
        each = (self._can.video_frame if video else self._can.image)[RESOLUTIONS.index(self.resolution or "high")]
        # The server may take a frame more than we count, and labels each with its time.
        most = (count + 2 * video) * (each + 20) * (1 if self.tokens_verified else 2) if count else 0
        least = count * each // 2 if video or not self._can.thinks_by_budget else count * 32
        return Tokens(least, count * each, most)

    def _text(self, text: str) -> Json:
        return {"text": text}

    def _image(self, data: bytes, mime: str) -> Json:
        return {"inlineData": {"mimeType": mime, "data": base64(data)}}

    def _sound(self, sound: Sound) -> Json:
        return {"inlineData": {"mimeType": f"audio/{sound.format}", "data": base64(sound.data)}}

    def _video(self, video: Video) -> Json:
        metadata: Json = {} if self._navigates else {"fps": video.rate}
        if video.offsets:
            metadata |= {"startOffset": f"{video.offsets[0]:.3f}s", "endOffset": f"{video.offsets[1]:.3f}s"}
        source: Json = (
            {"fileData": {"mimeType": video.mime, "fileUri": video.uri}}
            if video.uri
            else {"inlineData": {"mimeType": video.mime, "data": base64(video.data)}}
        )
        return source | given(
            videoMetadata=metadata or None, mediaProcessing="AGENTIC" if self._navigates else "STATIC"
        )

    def _message(self, turn: Turn, is_last: bool) -> Json:
        return {"role": _ROLES[turn.role], "parts": self._content(turn)}

    def _results(self, results: Sequence[ToolResult]) -> list[Json]:
        """A function's response can hold images, but no time beside each."""
        return [{"role": "user", "parts": list(map(_function_response, results))}, *self._frames_after(results)]

    def _body(self, request: Request) -> Json:
        thinking = given(thinkingLevel=self.sent.get("thinking_level"), thinkingBudget=self.sent.get("thinking_budget"))
        config = given(
            maxOutputTokens=request.max_output_tokens,
            temperature=self.options.temperature,
            topP=self.options.top_p,
            topK=self.options.top_k,
            seed=request.seed,
            mediaResolution=self.sent["media_resolution"],
            thinkingConfig=thinking or None,
        )
        if request.answer_format:
            config["responseMimeType"] = "application/json"
            config["responseJsonSchema"] = json_schema(request.answer_format)
        functions = [
            {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
            for tool in request.tools
        ]
        return given(
            systemInstruction={"parts": [{"text": request.system}]} if request.system else None,
            contents=self._messages(request),
            tools=[{"functionDeclarations": functions}] if functions else None,
            toolConfig={"functionCallingConfig": {"mode": "NONE"}} if request.must_answer else None,
            generationConfig=config,
            serviceTier="flex" if self.options.tier == "flex" else None,
            # Newer projects log requests unless told not to. Vertex has no such field.
            store=None if self.vertex or "store" in self.options.extra_body else False,
        )

    async def _open(self, body: bytes, streamed: bool) -> httpx2.Response:
        """Over plain HTTP: the SDK's calls would rebuild the body and hide the events."""
        method = "streamGenerateContent?alt=sse" if streamed else "generateContent"
        url = f"{self._access.model_url(self._asked_as)}:{method}"
        patience = {"x-server-timeout": str(math.ceil(self.options.timeout_s))}
        return await self._open_at(url, body, await self._access.headers() | patience)

    async def _get(self, resource: str) -> httpx2.Response:
        return await self.fetch("GET", self._access.url(resource), headers=await self._access.headers())

    def _assembly(self) -> GeminiAssembly:
        return GeminiAssembly()

    def _read(self, raw: Json) -> Reply:
        model, warnings = raw.get("modelVersion"), tuple(self._warnings(raw))
        if blocked := dig(raw, "promptFeedback", "blockReason"):
            return Reply("refused", "", model, None, str(blocked), warnings=warnings)
        candidate = raw["candidates"][0]
        if (reason := candidate.get("finishReason")) in _OUTAGES:
            raise verdict.outage(f"Gemini gave no answer (finishReason {reason})")
        if reason == "PUP_LIMITED_DISABLED":
            raise Failure(FailureKind.BAD_CONFIG, f"Google has limited this account ({reason}).", uncertain=True)
        parts = (candidate.get("content") or {}).get("parts") or []
        called = reason.endswith("_CALL") or (reason == "STOP" and any("functionCall" in part for part in parts))
        outcome = "refused" if reason.removeprefix("IMAGE_") in _BLOCKS else _OUTCOMES.get("STOP" if called else reason)
        if not outcome:
            raise verdict.unreadable(f"finishReason {reason}")
        text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
        thoughts = "".join(part.get("text", "") for part in parts if part.get("thought"))
        tier: Tier = "flex" if dig(raw, "usageMetadata", "serviceTier") == "flex" else "standard"
        use = _tool_use(parts) if called else None
        return Reply(outcome, text, model, None, reason, thoughts, tier, warnings=warnings, tool_use=use)

    def _tier(self, raw: Json) -> Json:
        counts = raw.get("usageMetadata")
        on_vertex = str(dig(counts, "trafficType")).removeprefix("ON_DEMAND_")
        return {"service_tier": dig(counts, "serviceTier") or on_vertex}

    def _warnings(self, raw: Json) -> Iterator[str]:
        if retired_on := dig(raw, "modelStatus", "retirementTime"):
            yield f"Google gives {str(retired_on)[:10]} as the day on which {self.model} is retired."
        elif (stage := dig(raw, "modelStatus", "modelStage")) in ("LEGACY", "DEPRECATED", "RETIRED"):
            yield f"Google marks {self.model} as {stage.lower()}, so it may soon be gone."
        if dig(raw, "candidates", 0, "finishReason") == "CONTINUATION":
            yield "Gemini paused some long replies, which count as truncated. apieval does not continue them."

    def _usage(self, counts: Any) -> Usage | None:
        details, thinking = dig(counts, "promptTokensDetails"), dig(counts, "thoughtsTokenCount")
        sound = [part for part in details if dig(part, "modality") == "AUDIO"] if isinstance(details, list) else []
        output = dig(counts, "candidatesTokenCount")
        return counted(
            [dig(counts, "promptTokenCount"), dig(counts, "toolUsePromptTokenCount")],
            # Gemini leaves out a count of zero.
            [0 if output is None else output, thinking],
            total=dig(counts, "totalTokenCount"),
            thinking=thinking,
            cache_read=dig(counts, "cachedContentTokenCount"),
            audio=dig(sound, 0, "tokenCount"),
        )

    def _refine(self, failure: Failure, error: Json, status: int) -> None:
        details = [detail for detail in error.get("details") or [] if isinstance(detail, dict)]
        said = failure.message.lower()
        if any(str(detail.get("reason")).startswith("API_KEY") for detail in details):
            failure.kind = FailureKind.BAD_CONFIG
            usual = "GEMINI_API_KEY, and GOOGLE_API_KEY, which wins over it"
            failure.message += f" Check {self.options.key_env or usual}."
        elif status in (400, 403, 404) and "file" in said and ("exist" in said or "active state" in said):
            failure.kind = FailureKind.UPLOAD_GONE
        elif error.get("status") == "FAILED_PRECONDITION" and "billing" in said:
            failure.kind = FailureKind.QUOTA
        elif status == 503 and self.options.tier == "flex":
            failure.kind = FailureKind.THROTTLED
        if status != 429:
            return
        for detail in details:
            failure.wait_s = advised_wait(detail.get("retryDelay")) or failure.wait_s
            for violation in detail.get("violations") or []:
                quota, value = violation.get("quotaId", ""), str(violation.get("quotaValue", ""))
                if "PerDay" in quota or value == "0":
                    failure.kind = FailureKind.QUOTA
                    failure.message = f"HTTP 429: the quota {quota} is spent."
                elif "Tokens" in quota and value.isdecimal():
                    failure.token_quota = int(value)

    def needs_upload(self, size_bytes: int) -> bool:
        return size_bytes > INLINE_BYTES

    async def start_upload(self, file: io.IOBase, mime: str) -> Upload:
        async with self._files_api() as sdk:
            return _upload(await sdk.files.upload(file=file, config={"mime_type": mime}))

    async def poll_upload(self, name: str) -> Upload:
        async with self._files_api() as sdk:
            return _upload(await sdk.files.get(name=name))

    async def delete_upload(self, name: str) -> None:
        async with self._files_api() as sdk:
            await sdk.files.delete(name=name)

    def _load_sdk(self) -> "Client":
        from google.genai import Client, types

        options = types.HttpOptions(
            base_url=self.endpoint,
            api_version=self._access.version,
            httpx_async_client=self.http,
            timeout=math.ceil(self.options.timeout_s * 1000),
            retry_options=types.HttpRetryOptions(attempts=1),
        )
        return Client(vertexai=False, api_key=self._key, http_options=options)

    @asynccontextmanager
    async def _files_api(self) -> AsyncIterator["AsyncClient"]:
        """The SDK, for uploads and batch jobs, with its errors as `Failure`. It takes seconds to load."""
        async with self._loading:
            self._sdk = self._sdk or await anyio.to_thread.run_sync(self._load_sdk)
        from google.genai.errors import APIError

        try:
            with network_failures():
                yield self._sdk.aio
        except APIError as error:
            response: Any = error.response
            text = getattr(response, "text", None) or json.dumps(error.details)
            raise self.failure(Response(error.code, getattr(response, "headers", {}), text)) from None
        except (ValueError, KeyError) as error:
            # The SDK's word for a body that is cut off, or an upload that stopped half-way.
            raise Failure(
                FailureKind.TRANSIENT, f"an unreadable response ({type(error).__name__})", uncertain=True
            ) from None


def _tool_use(parts: list[Json]) -> ToolUse:
    functions = [part["functionCall"] for part in parts if "functionCall" in part]
    calls = [(call.get("id") or "", call["name"], call.get("args") or {}) for call in functions]
    if not calls:
        # Gemini keeps a malformed call to itself.
        return tool_use([("", "", "")], [{"role": "model", "parts": [{"text": "(a malformed call)"}]}])
    return tool_use(calls, [{"role": "model", "parts": [part for part in parts if part != {"text": ""}]}])


def _function_response(result: ToolResult) -> Json:
    if not result.call.name:
        return {"text": result.text}
    response = {"output" if result.frames else "error": result.text}
    return {"functionResponse": given(id=result.call.id or None, name=result.call.name, response=response)}


def _upload(file: "types.File") -> Upload:
    state = file.state.name if file.state else "PROCESSING"
    error = f"Gemini could not process the video: {file.error.message if file.error else 'no reason given'}"
    return Upload(file.name or "", file.uri or "", state == "ACTIVE", error if state == "FAILED" else None)
