"""Chat Completions, as local servers and OpenRouter speak it."""

import json
import math
from collections.abc import Iterator, Sequence

from apieval_providers import constraints
from apieval_providers.base import Provider, base64, given, merged
from apieval_providers.contract import (
    AnswerFormat,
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
    Video,
)
from apieval_providers.http import as_response
from apieval_providers.servers import Server
from apieval_providers.thoughts import split_thoughts

# Through --extra-body, these would overrule the output limit or change the shape of the response.
_RESERVED_FIELDS = {"max_completion_tokens", "n", "stream"}


class Chat(Provider):
    def __init__(self, options: ModelOptions, model: str, endpoint: str, dialect: Server) -> None:
        super().__init__(options)
        self.model, self.endpoint, self._dialect = model, endpoint, dialect
        self.concurrency = dialect.concurrency
        self.media = options.media or "frames"
        self.limits = Limits(video=dialect.video or "mp4")
        name = self.server or self.name
        self._require("--resolution", options.resolution, ())
        self._refuse_audio()
        if reserved := sorted(_RESERVED_FIELDS & options.extra_body.keys()):
            raise Unsupported(
                f"--extra-body may not set `{reserved[0]}`: a request gets one whole reply, within --max-output-tokens."
            )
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

    def tokens(self, sizes: Sequence[Size], audio_s: float) -> Tokens:
        # Any model may be behind the server: most take a token for about 28 px squared, some a fixed number.
        patches = [math.ceil(width / 28) * math.ceil(height / 28) for width, height in sizes]
        least = sum(min(8, count // 8) for count in patches)
        return Tokens(least, sum(patches), sum(max(1200, 2 * count) for count in patches))

    def _body(self, request: Request) -> Json:
        content = [*self._media_parts(request.media), {"type": "text", "text": request.text}]
        body = given(
            model=self.model,
            messages=[{"role": "user", "content": content}],
            # Ollama ignores the newer `max_completion_tokens`; every server obeys this.
            max_tokens=request.max_output_tokens,
            temperature=self.options.temperature,
        )
        if self.media == "video" and self._dialect.video == "list" and request.media:
            # Without both, vLLM keeps the first 32 frames and takes them as 1 fps.
            body["media_io_kwargs"] = {"video": {"num_frames": -1, "fps": request.media.rate}}
        if request.answer_format:
            body |= self._constraint(request.answer_format)
        return merged(body, self._thinking)

    def _media_parts(self, media: Frames | Video | None) -> Iterator[Json]:
        if isinstance(media, Video):
            yield {"type": "video_url", "video_url": {"url": f"data:{media.mime};base64,{base64(media.data)}"}}
        elif media and self.media == "video":
            url = "data:video/jpeg;base64," + ",".join(map(base64, media.jpegs))
            yield {"type": "video_url", "video_url": {"url": url}}
        elif media:
            for index, jpeg in enumerate(media.jpegs):
                if media.labels:
                    yield {"type": "text", "text": media.labels[index]}
                yield {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{base64(jpeg)}"}}

    def _constraint(self, form: AnswerFormat) -> Json:
        match self._dialect.constraint:
            case "structured_outputs" if form.length is None:
                return {"structured_outputs": {"choice": list(form.symbols)}}
            case "structured_outputs":
                return {"structured_outputs": {"regex": constraints.regex(form)}}
            case "regex":
                return {"regex": constraints.regex(form)}
            case "grammar":
                return {"grammar": constraints.grammar(form)}
        schema = {"name": "answer", "strict": True, "schema": constraints.json_schema(form)}
        return {"response_format": {"type": "json_schema", "json_schema": schema}}

    async def _post(self, body: bytes) -> Response:
        headers = {"content-type": "application/json"} | bearer(self._key)
        return as_response(await self.http.post(f"{self.endpoint}/chat/completions", content=body, headers=headers))

    def _read(self, raw: Json) -> Reply:
        choice = (raw.get("choices") or [{}])[0]
        if error := raw.get("error") or choice.get("error"):
            # OpenRouter reports a backend's failure inside a 200.
            code = error.get("code")
            failure = self.failure(Response(code if isinstance(code, int) else 502, {}, json.dumps({"error": error})))
            failure.usage = _usage(raw.get("usage"))
            raise failure
        message, reason, usage = choice["message"], choice.get("finish_reason"), _usage(raw.get("usage"))
        upstream = str(choice.get("native_finish_reason") or reason)
        if reason in ("error", "abort") or "error" in upstream.lower():
            raise Failure(
                FailureKind.TRANSIENT, f"the server gave up (finish_reason {upstream})", uncertain=True, usage=usage
            )
        text = message.get("content") or message.get("refusal") or ""
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        thoughts = message.get("reasoning") or message.get("reasoning_content") or ""
        # A server without a reasoning parser leaves the thoughts in the text.
        text, inline = split_thoughts(text)
        thoughts += inline
        outcome: Outcome = "truncated" if reason == "length" else "answered"
        if reason == "content_filter" or message.get("refusal"):
            outcome = "refused"
        # A model that chooses to say nothing still stops, and a hosted one is billed a token for that.
        said_nothing = reason is not None and (self.server or (usage and usage.output_tokens))
        if outcome == "answered" and not (text or thoughts or said_nothing):
            raise Failure(
                FailureKind.TRANSIENT, "an empty response, with no sign that a model ran", uncertain=True, usage=usage
            )
        charge = (raw.get("usage") or {}).get("cost")
        charge_usd = None if charge is None else float(charge)
        return Reply(outcome, text, raw.get("model"), usage, reason, thoughts.strip() or None, charge_usd=charge_usd)


def bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def _usage(counts: Json | None) -> Usage | None:
    if not counts:
        return None
    cache, output = counts.get("prompt_tokens_details") or {}, counts.get("completion_tokens_details") or {}
    return Usage(
        input_tokens=int(counts["prompt_tokens"]),
        output_tokens=int(counts.get("completion_tokens") or 0),
        thinking_tokens=output.get("reasoning_tokens") or counts.get("reasoning_tokens") or 0,
        cache_read_tokens=cache.get("cached_tokens") or 0,
        cache_write_tokens=cache.get("cache_write_tokens") or 0,
    )
