"""How OpenAI-compatible chat servers differ, and how to tell them apart."""

from dataclasses import dataclass
from typing import Any, Literal

import httpx2

from apieval_providers.contract import Json, ModelOptions, Unsupported
from apieval_providers.json_values import dig


@dataclass(frozen=True)
class Server:
    # Our frames as a JPEG list, or joined into an MP4. None: it takes no video without sampling it again.
    video: Literal["list", "mp4"] | None = None
    # `switch` knows only on and off, `both` takes the switch and a level, the others a level.
    thinking: Literal["reasoning_effort", "reasoning", "switch", "both"] = "reasoning_effort"
    constraint: Literal["structured_outputs", "regex", "grammar", "json_schema"] | None = "json_schema"
    concurrency: int = 8
    no_video: str = "takes no video as it is"
    # False: whatever model a request names, the loaded one answers.
    checks_model_name: bool = True
    # False: its stream may simply close after the finish reason.
    says_done: bool = True
    may_be_proxy: bool = False
    # The sampling settings that it heeds.
    sampling: tuple[str, ...] = ("top_p", "top_k", "sampling_seed")
    # The type of its part for sound.
    sound: Literal["input_audio", "audio_url"] | None = "input_audio"


# OpenAI's Chat Completions has no top_k.
_STANDARD_SAMPLING = ("top_p", "sampling_seed")
SERVERS = {
    "vllm": Server("list", "both", "structured_outputs", 32),
    # It heeds a seed only if it was started for deterministic inference.
    "sglang": Server(
        "mp4", "both", "regex", 32, checks_model_name=False, sampling=("top_p", "top_k"), sound="audio_url"
    ),
    "llama.cpp": Server(None, "switch", "grammar", 4, "samples a video again, at its own --video-fps", False),
    "ollama": Server(concurrency=1, sound=None),
    "transformers": Server(
        None, "switch", None, 2, "drops a video or fails on it", says_done=False, sampling=_STANDARD_SAMPLING
    ),
    "plain": Server(
        no_video="is not known to keep every frame of a video (name it with --server)",
        says_done=False,
        may_be_proxy=True,
        sampling=_STANDARD_SAMPLING,
    ),
}
OPENROUTER = Server("mp4", "reasoning", concurrency=32)
GATEWAY = Server(concurrency=32, says_done=False, may_be_proxy=True, sampling=_STANDARD_SAMPLING)
_OWNERS = {"vllm": "vllm", "sglang": "sglang", "llamacpp": "llama.cpp"}
_PROBE_TIMEOUT_S = 10.0


async def describe(
    http: httpx2.AsyncClient, url: str, headers: dict[str, str], options: ModelOptions, key_env: str
) -> Json:
    """What the server at `url` reports: its kind, version, models and the settings that bear on ours.

    `weights` is whatever tells the model that is asked for from another of the same name.
    """
    root = url.removesuffix("/v1")

    async def get(path: str, sent: Json | None = None) -> Json:
        method = "POST" if sent else "GET"
        response = await http.request(method, path, json=sent, headers=headers, timeout=_PROBE_TIMEOUT_S)
        if response.status_code in (401, 403) and path.endswith("/models"):
            fault = "refuses the key" if headers else "wants a key"
            raise Unsupported(f"The server at {url} {fault}. Set {key_env} to the one that it was started with.")
        if response.status_code >= 500 and path.endswith("/models"):
            raise httpx2.RequestError(f"HTTP {response.status_code}; it may still be loading")
        try:
            body: Any = response.json() if response.is_success else {}
        except ValueError:
            return {}
        return body if isinstance(body, dict) else {}

    listed = [item for item in (await get(f"{url}/models")).get("data") or [] if isinstance(item, dict)]
    report: Json = {"models": [str(item.get("id")) for item in listed]}
    report["context"] = next((item.get("max_model_len") for item in listed), None)
    model = options.model or next(iter(report["models"]), "")
    card = next((item for item in listed if item.get("id") == model), {})
    report["weights"] = report["checkpoint"] = card.get("root")
    kind = options.server or next((_OWNERS.get(str(item.get("owned_by"))) for item in listed), None)
    if kind in (None, "ollama") and (version := (await get(f"{root}/api/version")).get("version")):
        kind, report["version"] = "ollama", version
    if kind is None and "/load_model" in (await get(f"{root}/openapi.json")).get("paths", {}):
        kind = "transformers"
    if kind == "vllm":
        report["version"] = (await get(f"{root}/version")).get("version")
    elif kind == "sglang":
        info = await get(f"{root}/server_info")
        report["version"], report["truncates"] = info.get("version"), info.get("allow_auto_truncate")
        report["video"] = (info.get("mm_process_config") or {}).get("video")
        loaded = await get(f"{root}/model_info")
        report["model_type"], report["vision"] = loaded.get("model_type"), loaded.get("has_image_understanding")
        report["hearing"] = loaded.get("has_audio_understanding")
        report["weights"] = [loaded.get("model_path"), loaded.get("weight_version")]
    elif kind == "llama.cpp":
        props = await get(f"{root}/props")
        report["version"], report["vision"] = props.get("build_info"), dig(props, "modalities", "vision")
        report["hearing"] = dig(props, "modalities", "audio")
        report["shared_context"] = _count(dig(props, "default_generation_settings", "n_ctx"))
        # Replicas may keep one file in different folders.
        report["weights_folder"], _, file = str(props.get("model_path") or "").replace("\\", "/").rpartition("/")
        report["weights"] = [file, dig(card, "meta", "n_params"), dig(card, "meta", "size")]
    elif kind == "ollama" and model:
        pages = [await get(f"{root}/api/{page}") for page in ("tags", "ps")]
        report |= _ollama_model(model, await get(f"{root}/api/show", {"model": model}), *pages)
    return report | {"kind": kind or "plain"}


async def is_litellm(http: httpx2.AsyncClient, url: str) -> bool:
    """By its health page, which needs no key and asks no model."""
    try:
        page = await http.get(f"{url.removesuffix('/v1')}/health/liveliness", timeout=_PROBE_TIMEOUT_S)
    except httpx2.RequestError:
        return False
    return page.is_success and "I'm alive!" in page.text


def _ollama_model(model: str, shown: Json, stored: Json, running: Json) -> Json:
    def entry(page: Json) -> Any:
        names = (model.lower(), f"{model.lower()}:latest")
        return next((item for item in page.get("models") or [] if str(dig(item, "name")).lower() in names), None)

    can, architecture = shown.get("capabilities"), dig(shown, "model_info", "general.architecture")
    return {
        "vision": "vision" in can if isinstance(can, list) else None,
        "longest_context": _count(dig(shown, "model_info", f"{architecture}.context_length")),
        "loaded_context": _count(dig(entry(running), "context_length")),
        "weights": dig(entry(stored), "digest"),
    }


def _count(value: Any) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
