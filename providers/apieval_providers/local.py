"""A model behind the user's own OpenAI-compatible server."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import httpx2

from apieval_providers import servers
from apieval_providers.chat import AnyChat, bearer
from apieval_providers.contract import (
    Failure,
    FailureKind,
    Json,
    Limits,
    ModelOptions,
    Size,
    Unreachable,
    Unsupported,
)
from apieval_providers.credentials import Secrets, find_key
from apieval_providers.failures import CHANGE_THE_SETTING
from apieval_providers.http import add_headers, checked_url, same_origin, with_version

DEFAULT_URL = "http://127.0.0.1:8000/v1"
# Under these, SGLang's sampling of a video picks every frame.
SGLANG_VIDEO = {"fps": 1000, "max_frames": 10_000}
SGLANG_KEEP_ALL = f"--mm-process-config '{json.dumps({'video': SGLANG_VIDEO}, separators=(',', ':'))}'"
# Its processors for other models sample by rules of their own, such as always 32 frames.
_SGLANG_VIDEO_MODELS = ("qwen", "intern_s2", "interns2")
VLLM_DECODE_BYTES = 715_827_880
_REMEDIES = {
    "--trust-request-mm-kwargs": "Restart vLLM with --trust-request-mm-kwargs, or use --media frames.",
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
        if options.report.get("truncates"):
            raise Unsupported("This server cuts prompts and output limits. Restart it without --allow-auto-truncate.")
        if self.server == "ollama":
            self.notes.append("Ollama cuts a prompt that passes OLLAMA_CONTEXT_LENGTH. Set that above your longest.")
        if self.server in ("vllm", "llama.cpp") and options.constrain and self.effort not in (None, "none"):
            self.notes.append("A constraint can leave the model no room to think. Check with `apieval doctor`.")

    @classmethod
    async def discover(cls, options: ModelOptions, http: httpx2.AsyncClient) -> ModelOptions:
        url = _address(options)
        variables = [options.key_env] if options.key_env else cls.key_variables
        add_headers(http, Secrets(headers=options.headers).headers, partial(same_origin, httpx2.URL(url)))
        try:
            report = await servers.describe(http, url, bearer(find_key(variables)), options.server, variables[0])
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
        return replace(options, model=options.model or listed[0], server=report["kind"], report=report)

    def check(self, sizes: Sequence[Size]) -> None:
        if sizes and self.options.report.get("vision") is False:
            remedy = "Restart llama-server with --mmproj." if self.server == "llama.cpp" else "Serve another model."
            raise Unsupported(f"{self.model} is loaded without vision. {remedy}")

    def _default_output_limit(self) -> int:
        # A server counts the whole limit against its context, so a small context gets a smaller one.
        wanted = 4096 if self.effort is None else super()._default_output_limit()
        context = self.options.report.get("context")
        return min(wanted, math.ceil(context / 4)) if isinstance(context, int) else wanted

    def _refine(self, failure: Failure, error: Json, status: int) -> None:
        for clue, remedy in _REMEDIES.items():
            if clue in failure.message:
                failure.message = f"{failure.message.removesuffix(CHANGE_THE_SETTING)} {remedy}"
        if status == 401:
            failure.message += f" It comes from {self.options.key_env or self.key_variables[0]}."
        if "image input is not supported" in failure.message:
            failure.kind, failure.uncertain = FailureKind.BAD_CONFIG, False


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


def _address(options: ModelOptions) -> str:
    return with_version(checked_url(options.base_url or DEFAULT_URL))
