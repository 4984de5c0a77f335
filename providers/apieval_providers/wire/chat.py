"""Chat Completions, as local servers, gateways and OpenRouter speak it."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import anyio
import httpx2

from apieval_providers.base import HOSTED_WAV_S
from apieval_providers.catalogue.models import hears, tokens_of_any_model
from apieval_providers.contract import (
    AnswerFormat,
    Frames,
    Json,
    Limits,
    ModelOptions,
    Outcome,
    Reply,
    Request,
    Response,
    Size,
    Sound,
    Tokens,
    ToolResult,
    ToolUse,
    Unsupported,
    Usage,
    Video,
)
from apieval_providers.json_values import SHAPE_ERRORS, dig, parsed
from apieval_providers.wire import servers, verdict
from apieval_providers.wire.assemblies import ChatAssembly, chat_text, with_limit_as_ending
from apieval_providers.wire.bodies import base64, given, grammar, json_schema, regex, tool_use
from apieval_providers.wire.extra_body import merged
from apieval_providers.wire.failures import is_from_litellm
from apieval_providers.wire.http_provider import HttpProvider
from apieval_providers.wire.servers import Server
from apieval_providers.wire.usage import counted

# Servers have finish reasons of their own, and gateways pass on the makers'. The first pattern that is found counts.
_OUTCOMES: dict[str, Outcome] = {
    r"length|max_|limit|context|repetition|continuation": "truncated",
    r"filter|refus|sensitive|safety|block|prohibited|recitation|guardrail|spii": "refused",
    r"stop|eos|end_|^complete|^finish": "answered",
}
# Where local servers, OpenRouter and LiteLLM keep a model's thoughts, and look for them in an earlier turn.
_THOUGHT_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks")
_GAVE_UP = re.compile(r"error|abort|cancel|timeout|insufficient_system_resource", re.IGNORECASE)


class Chat(HttpProvider):
    _content_field = "choices"

    def __init__(self, options: ModelOptions, model: str, endpoint: str, dialect: Server) -> None:
        super().__init__(options)
        self.model, self.endpoint, self._dialect = model, endpoint, dialect
        self.concurrency = dialect.concurrency
        self.sampling = dialect.sampling
        self.media = options.media or "frames"
        self.limits = Limits(video=dialect.video or "mp4", wav_s=math.inf if self.self_hosted else HOSTED_WAV_S)
        name = self.server or self.name
        self._require("--resolution", options.resolution, ())
        if dialect.sound is None or options.report.get("hearing") is False:
            self._refuse_audio(f"{model} on this server ({name})")
        if not (self.self_hosted or hears(model.rpartition("/")[2])):
            self._refuse_audio(model)
        if self.media == "video" and dialect.video is None:
            raise Unsupported(f"This server ({name}) {dialect.no_video}. Use --media frames.")
        if options.constrain and dialect.constraint is None:
            raise Unsupported(f"This server ({name}) ignores constraints. Leave --constrain out, or use vLLM.")
        if dialect.thinking == "switch" and options.effort not in (None, "none", "on"):
            self.effort = "on"
            self.notes.append(f"{name} has no thinking levels: --effort {options.effort} is sent and recorded as `on`.")
        elif dialect.thinking in ("reasoning_effort", "reasoning") and options.effort == "on":
            raise Unsupported(f"This server ({name}) needs a level, such as --effort medium.")
        self._thinking = self._thinking_fields()
        self.sent = dict(self._thinking)

    def _thinking_fields(self) -> Json:
        if self.effort is None:
            return {}
        match self._dialect.thinking:
            case "reasoning":
                return {"reasoning": {"effort": self.effort}}
            case "reasoning_effort":
                return {"reasoning_effort": self.effort}
        level = None if self.effort in ("none", "on") else self.effort
        return given(chat_template_kwargs={"enable_thinking": self.effort != "none"}, reasoning_effort=level)

    def tokens(self, sizes: Sequence[Size]) -> Tokens:
        return tokens_of_any_model(sizes)

    def _body(self, request: Request) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system else []
        body = given(
            model=self._asked_as,
            messages=[*system, *self._messages(request)],
            # Ollama ignores the newer `max_completion_tokens`; every server obeys this.
            max_tokens=request.max_output_tokens,
            temperature=self.options.temperature,
            top_p=self.options.top_p,
            top_k=self.options.top_k,
            seed=request.seed,
        )
        frames = next((part for part in request.media if isinstance(part, Frames)), None)
        if self.media == "video" and self._dialect.video == "list" and frames:
            # Without both, vLLM keeps the first 32 frames and takes them as 1 fps.
            body["media_io_kwargs"] = {"video": {"num_frames": -1, "fps": frames.rate}}
        if request.tools:
            body["tools"] = [{"type": "function", "function": vars(tool)} for tool in request.tools]
            body["tool_choice"] = "none" if request.must_answer else "auto"
        if request.answer_format:
            body |= self._constraint(request.answer_format)
        return merged(body, self._thinking)

    def _results(self, results: Sequence[ToolResult]) -> list[Json]:
        texts = [{"role": "tool", "tool_call_id": result.call.id, "content": result.text} for result in results]
        return [*texts, *self._frames_after(results)]

    def _image(self, data: bytes, mime: str) -> Json:
        return {"type": "image_url", "image_url": {"url": f"data:{mime};base64,{base64(data)}"}}

    def _video(self, video: Video) -> Json:
        return {"type": "video_url", "video_url": {"url": f"data:{video.mime};base64,{base64(video.data)}"}}

    def _sound(self, sound: Sound) -> Json:
        if self._dialect.sound == "audio_url":
            return {"type": "audio_url", "audio_url": {"url": f"data:{sound.mime};base64,{base64(sound.data)}"}}
        return {"type": "input_audio", "input_audio": {"data": base64(sound.data), "format": sound.format}}

    def _frames(self, frames: Frames) -> Iterator[Json]:
        if self.media == "video":
            url = "data:video/jpeg;base64," + ",".join(map(base64, frames.jpegs))
            yield {"type": "video_url", "video_url": {"url": url}}
        else:
            yield from super()._frames(frames)

    def _constraint(self, form: AnswerFormat) -> Json:
        match self._dialect.constraint:
            case "structured_outputs" if form.length is None:
                return {"structured_outputs": {"choice": list(form.symbols)}}
            case "structured_outputs":
                return {"structured_outputs": {"regex": regex(form)}}
            case "regex":
                return {"regex": regex(form)}
            case "grammar":
                return {"grammar": grammar(form)}
        schema = {"name": "answer", "strict": True, "schema": json_schema(form)}
        return {"response_format": {"type": "json_schema", "json_schema": schema}}

    async def _open(self, body: bytes, streamed: bool) -> httpx2.Response:
        return await self._open_at(f"{self.endpoint}/chat/completions", body, bearer(self._key))

    def _assembly(self) -> ChatAssembly:
        return ChatAssembly(says_done=self._dialect.says_done)

    def accept(self, response: Response) -> Json:
        if response.status == 200 and '"error"' in response.text and isinstance(raw := parsed(response.text), dict):
            with suppress(*SHAPE_ERRORS):
                response = response._replace(text=json.dumps(with_limit_as_ending(raw)))
        return super().accept(response)

    def _read(self, raw: Json) -> Reply:
        choice = raw["choices"][0]
        reason = choice.get("finish_reason") or None
        # A gateway may call any ending `stop`, and give the maker's own word beside it.
        endings = [reason or "", str(choice.get("native_finish_reason") or "")]
        if gave_up := next(filter(_GAVE_UP.search, endings), None):
            raise verdict.outage(f"the server gave up (finish_reason {gave_up})")
        message = choice["message"] or {}
        text = chat_text(message.get("content") or message.get("refusal") or "")
        thoughts = message.get("reasoning") or message.get("reasoning_content")
        outcome = "refused" if message.get("refusal") else _outcome(*filter(None, endings))
        if message.get("tool_calls") and outcome in ("answered", None):
            return Reply("answered", text, raw.get("model"), None, reason, thoughts, tool_use=_tool_use(message, text))
        if reason in ("tool_calls", "function_call") and not text:
            raise (
                verdict.unreadable("its tool call is missing") if self.options.offers_tools else verdict.called_a_tool()
            )
        if outcome is None and not text:
            raise verdict.unreadable(f"finish_reason {reason}")
        # Each server has finish reasons of its own, so a new one does not void a text.
        doubts = () if outcome else (f"Some replies ended with the unknown finish_reason {reason}, and may be cut.",)
        return Reply(outcome or "answered", text, raw.get("model"), None, reason, thoughts, warnings=doubts)

    def _usage(self, counts: Any) -> Usage | None:
        return counted(
            [dig(counts, "prompt_tokens")],
            [dig(counts, "completion_tokens")],
            total=dig(counts, "total_tokens"),
            thinking=dig(counts, "completion_tokens_details", "reasoning_tokens") or dig(counts, "reasoning_tokens"),
            cache_read=dig(counts, "prompt_tokens_details", "cached_tokens"),
            cache_write=dig(counts, "prompt_tokens_details", "cache_write_tokens"),
            audio=dig(counts, "prompt_tokens_details", "audio_tokens"),
        )


class AnyChat(Chat):
    """A server that may not stream as OpenAI's does."""

    def __init__(self, options: ModelOptions, model: str, endpoint: str, dialect: Server) -> None:
        super().__init__(options, model, endpoint, dialect)
        self._stream_fields["stream_options"] = {"include_usage": True}
        self._may_be_litellm = dialect.may_be_proxy
        self._looking = anyio.Lock(fast_acquire=True)
        # Streaming is off for now, to see whether a plain response has the usage that a stream lacked.
        self._on_trial = False
        self._counts_unstreamed = True

    async def send(self, body: bytes) -> tuple[Json, Response]:
        """Knowing LiteLLM beforehand saves the stream that `_check_route` would turn down."""
        async with self._looking:
            if self._may_be_litellm:
                self._streams &= not await servers.is_litellm(self.http, self.endpoint)
                self._may_be_litellm = False
        return await super().send(body)

    def _check_route(self, raw: Json, response: Response, streamed: bool) -> None:
        super()._check_route(raw, response, streamed)
        if raw.get("choices") and not raw.get("usage") and not is_from_litellm(response):
            if streamed and self._streams and self._counts_unstreamed:
                self._streams = False
                self._on_trial = True
            elif not streamed and self._on_trial:
                self._streams = True
                self._on_trial = self._counts_unstreamed = False


def _tool_use(message: Json, text: str) -> ToolUse:
    calls, repeated = [], []
    for number, call in enumerate(message["tool_calls"]):
        function = call.get("function") or {}
        call_id, name = call.get("id") or f"call_{number}", function.get("name") or ""
        arguments = function.get("arguments") or "{}"
        calls.append((call_id, name, arguments))
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, sort_keys=True)
        # A server reads them again for its chat template, and rejects the request if it cannot.
        function = {"name": name, "arguments": arguments if isinstance(parsed(arguments), dict) else "{}"}
        signatures = {field: call[field] for field in ("extra_content", "provider_specific_fields") if call.get(field)}
        repeated.append({"id": call_id, "type": "function", "function": function} | signatures)
    thoughts = {field: message[field] for field in _THOUGHT_FIELDS if message.get(field)}
    return tool_use(calls, [{"role": "assistant", "content": text, "tool_calls": repeated} | thoughts])


def _outcome(*endings: str) -> Outcome | None:
    if not endings:
        return "answered"
    said = "\n".join(endings).lower()
    return next((outcome for pattern, outcome in _OUTCOMES.items() if re.search(pattern, said)), None)


def bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}
