"""A model behind the user's own OpenAI-compatible server."""

import copy
import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import httpx2

from apieval_providers.catalogue import families
from apieval_providers.contract import (
    Failure,
    FailureKind,
    Json,
    Limits,
    ModelOptions,
    Reply,
    Request,
    Response,
    Size,
    Unreachable,
    Unsupported,
)
from apieval_providers.credentials import Secrets, find_key
from apieval_providers.json_values import dig
from apieval_providers.local import ollama
from apieval_providers.wire import servers, thoughts, verdict
from apieval_providers.wire.chat import AnyChat, bearer
from apieval_providers.wire.extra_body import merged
from apieval_providers.wire.failures import CHANGE_THE_SETTING
from apieval_providers.wire.http import add_headers, checked_url, same_origin, with_version

DEFAULT_URL = "http://127.0.0.1:8000/v1"
# Under these, SGLang's sampling of a video picks every frame.
SGLANG_VIDEO = {"fps": 1000, "max_frames": 10_000}
SGLANG_KEEP_ALL = f"--mm-process-config '{json.dumps({'video': SGLANG_VIDEO}, separators=(',', ':'))}'"
# Its processors for other models sample by rules of their own, such as always 32 frames.
_SGLANG_VIDEO_MODELS = ("qwen", "intern_s2", "interns2")
VLLM_DECODE_BYTES = 715_827_880
# The first clue that an error holds gives its remedy. These are about every request:
_SETUP_REMEDIES = {
    "--trust-request-mm-kwargs": "Restart vLLM with --trust-request-mm-kwargs, or use --media frames.",
    "--enable-auto-tool-choice": "Restart vLLM with those flags, or leave out --strategy look-closer.",
    "requires --jinja": "Restart llama-server with --jinja, or leave out --strategy look-closer.",
    "does not support tools": "Serve a model that does, or leave out --strategy look-closer.",
    "At most 0 video": "The model, or the server as it was started, takes no video. Use --media frames.",
}
# And these about a request that is too large:
_LIMIT_REMEDIES = {
    "encoder cache size": "Raise the server's --max-num-batched-tokens, or lower --max-frames or --max-pixels.",
    "may be provided in one prompt": "Raise the server's --limit-mm-per-prompt, or lower --max-frames.",
    "exceeds limit": "Raise the server's --limit-mm-data-per-request, or lower --max-frames.",
    "maximum model length": "Raise the server's --max-model-len, or lower --max-frames or --max-pixels.",
    "maximum context length": (
        "Raise the server's --max-model-len (vLLM) or --context-length (SGLang), "
        "or lower --max-output-tokens, --max-frames or --max-pixels."
    ),
    "available context size": "Raise llama-server's --ctx-size, or lower --max-frames or --max-pixels.",
    "MAX_MEDIA": f"Raise that variable on the server (it is {VLLM_DECODE_BYTES:,} unless set), or lower --max-pixels.",
}
# Signs in a reply that the server does not keep thoughts and answers apart.
LOST_MARKERS = "The server drops the markers that end the model's thoughts, so the answer cannot be told from them."
ONLY_REASONING = "A reply ended normally, and the server filed all of it as reasoning."
PARSER_REMEDY = (
    "A reasoning parser does that to a model that does not think. "
    "Give --effort none, or restart the server without --reasoning-parser."
)
ESCAPED_NEWLINES = "The server leaves the model's line breaks as a literal \\n, so the answer cannot be read."


class Local(AnyChat):
    name = "local"
    # Not OPENAI_API_KEY: that one must not reach a server that is not OpenAI's.
    key_variables = ("LOCAL_API_KEY", "VLLM_API_KEY")
    needs_key = False
    self_hosted = True

    def __init__(self, options: ModelOptions) -> None:
        self.server = options.server or "plain"
        if options.model is None:
            raise Unsupported("Name the model with --model.")
        super().__init__(options, options.model, _address(options), servers.SERVERS[self.server])
        self._require("--deployment", options.deployment, ())
        if self.server == "sglang" and self.media == "video":
            self.limits = _sglang_video_limits(options.report)
            if options.patch:
                raise Unsupported("SGLang sizes a video's frames again, so --patch needs --media frames, or vLLM.")
        if options.report.get("truncates"):
            raise Unsupported("This server cuts prompts and output limits. Restart it without --allow-auto-truncate.")
        self.family = families.families().get(options.report.get("family", ""), families.UNKNOWN)
        self.limits = replace(self.limits, one_frame_video=self.family.one_frame_video)
        self.parser_flag = self._parser_flag()
        self.weights = _weights(options.report)
        self._context = ollama.Context(options.report, options.extra_body) if self.server == "ollama" else None
        if self._context:
            self._stream_fields = {"stream": True}
            # Ollama's OpenAI-compatible API ignored these, so its answers must not pass for ours.
            if heeded := sorted(options.extra_body.keys() - ollama.OLD_FIELDS):
                self.sent["heeded"] = heeded
        if self.server in ("vllm", "llama.cpp") and options.constrain and self.effort not in (None, "none"):
            self.notes.append("A constraint can leave the model no room to think. Check with `apieval doctor`.")

    @classmethod
    async def discover(cls, options: ModelOptions, http: httpx2.AsyncClient) -> ModelOptions:
        url = _address(options)
        variables = [options.key_env] if options.key_env else cls.key_variables
        add_headers(http, Secrets(headers=options.headers).headers, partial(_is_among, options))
        try:
            report = await servers.describe(http, url, bearer(find_key(variables)), options, variables[0])
        except httpx2.RequestError as error:
            raise Unreachable(
                f"No server answers at {url} ({str(error) or type(error).__name__}). "
                "Start one, give its --base-url, or add --serve."
            ) from None
        listed = report["models"]
        if options.model is None and len(listed) != 1:
            raise Unsupported(f"Choose a --model. The server at {url} lists {', '.join(listed) or 'none'}.")
        unchecked = options.model if listed and not servers.SERVERS[report["kind"]].checks_model_name else None
        # SGLang names an adapter as MODEL:ADAPTER.
        if unchecked and unchecked not in listed and not set(unchecked.rsplit(":", 1)) <= set(listed):
            raise Unsupported(
                f"The server has loaded {', '.join(listed)} and would answer as {unchecked}. Fix --model."
            )
        model, report = options.model or listed[0], options.report | report
        # A server may give its checkpoint another name.
        names = [name for name in (report["checkpoint"], model) if isinstance(name, str)]
        report["family"] = next(
            filter(None, (families.of_checkpoint(n, report.get("model_type")).title for n in names)), ""
        )
        return replace(options, model=model, server=report["kind"], report=report)

    def at(self, options: ModelOptions) -> "Local":
        replica = copy.copy(self)
        replica.options, replica.endpoint = options, _address(options)
        return replica

    def _is_own_host(self, url: httpx2.URL) -> bool:
        return _is_among(self.options, url)

    def check(self, sizes: Sequence[Size]) -> None:
        if sizes and self.options.report.get("vision") is False:
            remedy = "Restart llama-server with --mmproj." if self.server == "llama.cpp" else "Serve another model."
            raise Unsupported(f"{self.model} is loaded without vision. {remedy}")

    def _parser_flag(self) -> str:
        if self.server == "sglang":
            return "--reasoning-parser auto"
        if self.server == "llama.cpp":
            return "--reasoning-format deepseek"
        return f"--reasoning-parser {self.family.reasoning_parser or 'NAME'}"

    def _fields(self, request: Request) -> Json:
        fields = super()._fields(request)
        if self._context:
            return ollama.request(fields, self._context)
        if self.options.patch and self.server == "vllm" and self.media == "video" and request.media:
            # It would otherwise shrink the frames to a budget of its own, in silence.
            fields = merged(fields, {"mm_processor_kwargs": {"videos_kwargs": {"do_resize": False}}})
        hidden = self.server in ("vllm", "sglang") and self.family.thoughts in thoughts.SPECIAL_TOKENS
        return {"skip_special_tokens": False} | fields if hidden and self.effort != "none" else fields

    async def _open(self, body: bytes, streamed: bool) -> httpx2.Response:
        if not self._context:
            return await super()._open(body, streamed)
        return await self._open_at(f"{self.endpoint.removesuffix('/v1')}/api/chat", body, bearer(self._key))

    async def send(self, body: bytes) -> tuple[Json, Response]:
        try:
            raw, response = await super().send(body)
        except Failure as failure:
            if self._context and ollama.is_too_long(failure):
                raise self._context.outgrown(body) from None
            raise
        if self._context and ollama.ran_out_of_context(raw, body):
            raise self._context.outgrown(body)
        shared, used = self.options.report.get("shared_context"), dig(raw, "usage", "total_tokens")
        if shared and dig(raw, "choices", 0, "finish_reason") == "length" and isinstance(used, int) and used >= shared:
            remedy = _LIMIT_REMEDIES["available context size"]
            raise Failure(FailureKind.BAD_REQUEST, f"The reply was cut by the context of {shared:,} tokens. {remedy}")
        return raw, response

    def accept(self, response: Response) -> Json:
        return super().accept(ollama.as_chat_completion(response) if self._context else response)

    def _read(self, raw: Json) -> Reply:
        reply = super()._read(raw)
        signs = {
            LOST_MARKERS: thoughts.has_lost_its_markers(reply.text),
            ONLY_REASONING: reply.thoughts and verdict.is_empty(reply),
            ESCAPED_NEWLINES: reply.text.startswith("\\n"),
        }
        shown = [sign for sign, shows in signs.items() if shows and reply.outcome == "answered"]
        return replace(reply, warnings=(*reply.warnings, *shown))

    def _default_output_limit(self) -> int:
        # A server counts the whole limit against its context, so a small context gets a smaller one.
        wanted = 4096 if self.effort is None else super()._default_output_limit()
        context = self.options.report.get("context")
        return min(wanted, math.ceil(context / 4)) if isinstance(context, int) else wanted

    def _refine(self, failure: Failure, error: Json, status: int) -> None:
        remedies = _SETUP_REMEDIES | _LIMIT_REMEDIES
        if clue := next((clue for clue in remedies if clue in failure.message), None):
            failure.message = f"{failure.message.removesuffix(CHANGE_THE_SETTING)} {remedies[clue]}"
            if clue in _SETUP_REMEDIES:
                failure.kind, failure.uncertain = FailureKind.BAD_CONFIG, False
        if self._context and status in (404, 405) and "model" not in str(error):
            failure.message += " If only Ollama's /v1 can be reached, add --server plain."
        if status == 401:
            failure.message += f" It comes from {self.options.key_env or self.key_variables[0]}."
        if "image input is not supported" in failure.message:
            failure.kind, failure.uncertain = FailureKind.BAD_CONFIG, False


def difference(one: ModelOptions, other: ModelOptions, *, trusted: bool) -> str | None:
    """Why two discovered servers are not replicas. If they are `trusted`, their weights may go by different names."""
    facts = {"models": "model", "kinds of server": "kind", "context lengths": "context", "video settings": "video"}
    facts |= {} if trusted else {"weights": "weights", "abilities to see": "vision"}
    for name, field in facts.items():
        ours, theirs = ((options.report | {"model": options.model}).get(field) for options in (one, other))
        if ours != theirs:
            return f"{one.base_url} and {other.base_url} have different {name}: {ours} and {theirs}."
    if other.report["models"] and one.model in one.report["models"] and one.model not in other.report["models"]:
        return f"{other.base_url} has {', '.join(other.report['models'])}, and not {one.model}."
    return None


def is_over_a_limit(failure: Failure) -> bool:
    """Whether the server refused a request for its size."""
    remedies = (*_LIMIT_REMEDIES.values(), ollama.SEND_LESS)
    return failure.kind is FailureKind.BAD_REQUEST and failure.message.endswith(remedies)


def _weights(report: Json) -> str | None:
    reported = report.get("weights")
    facts = [report.get("weights_folder"), *(reported if isinstance(reported, list) else [reported])]
    return " ".join(str(fact) for fact in facts if fact) or None


def _sglang_video_limits(report: Json) -> Limits:
    video, model_type = report.get("video") or {}, report.get("model_type")
    if model_type and not model_type.startswith(_SGLANG_VIDEO_MODELS):
        raise Unsupported(f"SGLang samples a video again for {model_type} models. Use --media frames, or vLLM.")
    remedy = f"SGLang would sample the video again. Restart it with {SGLANG_KEEP_ALL}."
    if "nframes" in video:
        raise Unsupported(remedy)
    return Limits(
        images=video.get("max_frames", 768),
        video_rate=video.get("fps", 2),
        video_rate_remedy=remedy,
        paired_frames=True,
    )


def _is_among(options: ModelOptions, url: httpx2.URL) -> bool:
    """The replicas share one HTTP client, and each gets the user's headers."""
    addresses = options.report.get("replicas") or [_address(options)]
    return any(same_origin(url, httpx2.URL(checked_url(address))) for address in addresses)


def _address(options: ModelOptions) -> str:
    return with_version(checked_url(options.base_url or DEFAULT_URL))
