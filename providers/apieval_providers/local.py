"""A model behind the user's own OpenAI-compatible server."""

import math
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

import httpx2

from apieval_providers import servers
from apieval_providers.base import find_key
from apieval_providers.chat import Chat, bearer
from apieval_providers.contract import Failure, Json, Kind, Limits, Size, Unreachable, Unsupported, Wish
from apieval_providers.http import checked_url

DEFAULT_URL = "http://127.0.0.1:8000/v1"
SGLANG_KEEP_ALL = """--mm-process-config '{"video":{"fps":1000,"max_frames":4096}}'"""
VLLM_DECODE_BYTES = 715_827_880
_REMEDIES = {
    "--trust-request-mm-kwargs": "Restart vLLM with --trust-request-mm-kwargs, or use --media frames.",
    "may be provided in one prompt": "Raise the server's --limit-mm-per-prompt, or lower --max-frames.",
    "maximum model length": "Raise the server's --max-model-len, or lower --max-frames or --max-pixels.",
    "maximum context length": "Raise the server's context, or lower --max-output-tokens, --max-frames or --max-pixels.",
    "available context size": "Raise llama-server's --ctx-size, or lower --max-frames or --max-pixels.",
    "MAX_MEDIA": f"Raise that variable on the server (it is {VLLM_DECODE_BYTES:,} unless set), or lower --max-pixels.",
}


class Local(Chat):
    name = "local"
    # Not OPENAI_API_KEY: that one must not reach a server that is not OpenAI's.
    key_variables = ("LOCAL_API_KEY", "VLLM_API_KEY")
    needs_key = False

    def __init__(self, wish: Wish) -> None:
        self.server = wish.server or "plain"
        if wish.model is None:
            raise Unsupported("Name the model with --model.")
        super().__init__(wish, wish.model, _address(wish), servers.SERVERS[self.server])
        if self.server == "sglang" and self.media == "video":
            video = wish.report.get("video") or {}
            self.limits = Limits(
                images=video.get("max_frames", 768),
                video_rate=video.get("fps", 2),
                video_rate_remedy=f"SGLang would sample the video again. Restart it with {SGLANG_KEEP_ALL}.",
                paired_frames=True,
            )
        if wish.report.get("truncates"):
            raise Unsupported("This server cuts long prompts in silence. Restart it without --allow-auto-truncate.")
        if self.server == "ollama":
            self.notes.append("Ollama cuts a prompt that passes OLLAMA_CONTEXT_LENGTH. Check with `apieval doctor`.")

    @classmethod
    async def discover(cls, wish: Wish, http: httpx2.AsyncClient) -> Wish:
        url = _address(wish)
        try:
            report = await servers.describe(http, url, bearer(find_key(cls.key_variables)), wish.server)
        except httpx2.RequestError as error:
            raise Unreachable(
                f"No server answers at {url} ({str(error) or type(error).__name__}). "
                "Start one, give its --base-url, or add --serve."
            ) from None
        listed = report["models"]
        if wish.model is None and len(listed) != 1:
            raise Unsupported(f"Choose a --model. The server at {url} lists {', '.join(listed) or 'none'}.")
        if wish.model and report["kind"] == "llama.cpp" and listed and wish.model not in listed:
            raise Unsupported(
                f"llama-server has loaded {', '.join(listed)} and would answer as {wish.model}. Fix --model."
            )
        return replace(wish, model=wish.model or listed[0], server=report["kind"], report=report)

    def check(self, sizes: Sequence[Size]) -> None:
        if sizes and self.wish.report.get("vision") is False:
            raise Unsupported("This llama-server has no vision model loaded. Restart it with --mmproj.")

    def _default_output_limit(self) -> int:
        # A server counts the whole limit against its context, so a small context gets a smaller one.
        wanted = 4096 if self.effort is None else super()._default_output_limit()
        context = self.wish.report.get("context")
        return min(wanted, math.ceil(context / 4)) if isinstance(context, int) else wanted

    def _refine(self, failure: Failure, error: Json, status: int) -> None:
        for clue, remedy in _REMEDIES.items():
            if clue in failure.message:
                failure.message = f"{failure.message.removesuffix(' Change the setting that it names.')} {remedy}"
        if "image input is not supported" in failure.message:
            failure.kind, failure.uncertain = Kind.SETUP, False


def _address(wish: Wish) -> str:
    url = checked_url(wish.base_url or DEFAULT_URL)
    return url if urlsplit(url).path else f"{url}/v1"
