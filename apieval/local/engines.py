"""The command that starts each engine with flags that fit a run, and the fingerprint of the weights that it loads."""

import json
import math
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from apieval.core.identity import weights_hash
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.files import Json
from apieval_providers.catalogue import families
from apieval_providers.local.server import SGLANG_KEEP_ALL, SGLANG_VIDEO

ENGINES = ("vllm", "sglang", "transformers")
_INSTALL = {
    "vllm": "Install it (`pip install vllm`), or name an environment that has it with --engine-env.",
    # It pins an older openai package than ours.
    "sglang": "Run `pip install sglang` in an environment of its own, and name that with --engine-env.",
    "transformers": "Install it (`pip install '.[local]'`), or name an environment that has it with --engine-env.",
}
_RESERVED = {
    "--host": "apieval picks a free loopback port",
    "--port": "apieval picks a free loopback port",
    "--served-model-name": "the model is asked for by its --model",
    "--api-key": "the command is recorded. For vLLM, set VLLM_API_KEY",
    "--hf-token": "the command is recorded. Set HF_TOKEN",
}
_SPLITS = {"tensor": "tp", "data": "dp", "pipeline": "pp"}
# By default vLLM refuses a request that decodes to more than 512 frames of about 900x500. 0 is no limit.
_VLLM_MEDIA_LIMITS = ("VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES", "VLLM_MAX_MEDIA_PREPROCESSING_BYTES")


class MediaNeeds(NamedTuple):
    """The most that one request holds."""

    images: int
    videos: int


def find_engine(spec: RunSpec) -> tuple[str, Path]:
    if spec.asking.server not in (None, *ENGINES):
        raise ApievalError(
            f"--serve starts {', '.join(ENGINES)}. Start {spec.asking.server} yourself and give --base-url."
        )
    own = [str(Path(sys.executable).parent), os.environ.get("PATH", "")]
    places = [str(spec.access.engine_env / "bin"), str(spec.access.engine_env)] if spec.access.engine_env else own
    wanted = [spec.asking.server] if spec.asking.server else ENGINES
    for name in wanted:
        if program := shutil.which(name, path=os.pathsep.join(places)):
            return name, Path(program).absolute()
    raise ApievalError(
        f"--serve found no {' or '.join(wanted)} in {spec.access.engine_env or 'this environment'}. "
        f"{_INSTALL[wanted[0]]}"
    )


def engine_arguments(spec: RunSpec) -> list[str]:
    try:
        return shlex.split(spec.access.engine_args or "")
    except ValueError as error:
        raise ApievalError(f"--engine-args: {error}. Quote it as you would in a shell.") from None


def engine_options(spec: RunSpec) -> dict[str, str]:
    """Each flag in --engine-args, with the word that follows it. vLLM takes underscores for hyphens."""
    words, found = engine_arguments(spec), {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("-"):
            name, _, value = word.partition("=")
            found[name.replace("_", "-")] = value or following
    return found


def words_of(flags: Mapping[str, str], options: Mapping[str, str]) -> list[str]:
    """Those of `flags` that the user's own `options` leave to us."""
    return [word for name, value in flags.items() if name not in options for word in (name, value)]


def planned_report(spec: RunSpec) -> Json:
    """What an engine that we start will report of the settings that bear on ours."""
    family = families.of_checkpoint(spec.asking.model or "")
    resampled = {"model_type": family.title} if family.title and not family.sglang_video else {}
    return {"video": SGLANG_VIDEO, "family": family.title} | resampled


def lacking_consent(spec: RunSpec) -> str | None:
    """--trust-remote-code runs a publisher's code, so only the user may add it."""
    decided = {"--trust-remote-code", "--no-trust-remote-code"} & engine_options(spec).keys()
    if decided or not families.of_checkpoint(spec.asking.model or "").remote_code:
        return None
    arguments = f"{spec.access.engine_args or ''} --trust-remote-code".strip()
    return (
        f"{spec.asking.model} loads only with --trust-remote-code, which runs its publisher's code on this machine. "
        f"To allow that, give --engine-args={shlex.quote(arguments)}."
    )


def engine_flags(engine: str, spec: RunSpec, needs: MediaNeeds) -> list[str]:
    """What goes between `serve` and the address."""
    assert spec.asking.model
    options, video = engine_options(spec), needs.videos > 0
    if reserved := sorted(_RESERVED.keys() & options.keys()):
        raise ApievalError(f"--engine-args may not set {reserved[0]}: {_RESERVED[reserved[0]]}.")
    counts = json.dumps({"image": needs.images, "video": needs.videos}, separators=(",", ":"))
    match engine:
        case "vllm":
            flags = [spec.asking.model, "--limit-mm-per-prompt", counts, "--enable-prompt-tokens-details"]
            flags += [*_split(spec.access.gpus, options), *(["--trust-request-mm-kwargs"] if video else [])]
            flags += _family_flags(spec, options)
        case "sglang":
            flags = [
                "--model-path",
                spec.asking.model,
                "--limit-mm-data-per-request",
                counts,
                "--reasoning-parser",
                "auto",
            ]
            flags += [*_split(spec.access.gpus, options), *(shlex.split(SGLANG_KEEP_ALL) if video else [])]
        case _:
            if (spec.access.gpus or 1) > 1:
                raise ApievalError("--gpus needs vLLM or SGLang. transformers spreads a model by itself.")
            flags = [spec.asking.model]
    return flags


def protocol_flags(spec: RunSpec) -> dict[str, Mapping[str, str]]:
    """By the part of a published setting that they apply, vLLM's flags for a video. No protocol names a flag itself."""
    if not (spec.protocol and spec.asking.media == "video"):
        return {}
    known = families.of_checkpoint(spec.protocol.model).row_flags
    return {part: known[part] for part in spec.protocol.not_applied if part in known}


def _family_flags(spec: RunSpec, options: Mapping[str, str]) -> list[str]:
    family = families.of_checkpoint(spec.asking.model or "")
    flags = dict(family.vllm)
    if (tokens := spec.asking.video_tokens) and family.pixels_a_token and spec.asking.media == "video":
        # vLLM makes room for the largest video that its own budget allows.
        size = {"shortest_edge": 4096, "longest_edge": tokens * family.pixels_a_token}
        flags["--mm-processor-kwargs"] = json.dumps({"videos_kwargs": {"size": size}}, separators=(",", ":"))
    thinks_under_constraint = spec.asking.constrain and spec.asking.effort not in (None, "none")
    if family.reasoning_parser and (family.always_parsed or thinks_under_constraint):
        flags["--reasoning-parser"] = family.reasoning_parser
    elif thinks_under_constraint and "--reasoning-parser" not in options:
        raise ApievalError(
            "vLLM would constrain the first token, so the model could not think. "
            'Name its parser, as in --engine-args="--reasoning-parser qwen3".'
        )
    return words_of(flags, options)


def _split(gpus: int | None, options: dict[str, str]) -> list[str]:
    """The flag that uses the GPUs that the user's own split leaves over.

    Copies of a model that fits on one GPU are faster than its slices, but only the user knows that it fits.
    """
    if gpus is None:
        return []
    sizes = {
        way: int(value)
        for way, short in _SPLITS.items()
        for name, value in options.items()
        if re.fullmatch(f"--{way}-parallel-size|--?{short}(-size)?", name) and value.isdecimal()
    }
    left, odd = divmod(gpus, math.prod(sizes.values()) or 1)
    free = [way for way in ("tensor", "data") if way not in sizes]
    if odd or (left > 1 and not free):
        raise ApievalError(f"The parallel sizes in --engine-args do not fit --gpus {gpus}. Leave one of them out.")
    return [f"--{free[0]}-parallel-size", str(left)] if left > 1 else []


def engine_variables(engine: str) -> dict[str, str]:
    """Settings that have no flag. The user's own values win."""
    return {name: os.environ.get(name, "0") for name in _VLLM_MEDIA_LIMITS if engine == "vllm"}


def fingerprint(spec: RunSpec) -> str | None:
    """Of the weights on this machine and the arguments that they are loaded with. None if they cannot be found."""
    from huggingface_hub import try_to_load_from_cache

    assert spec.asking.model
    extra, options = engine_arguments(spec), engine_options(spec)
    folder = Path(spec.asking.model)
    weights: object
    if folder.exists():
        weights = _files_of(folder)
    else:
        try:
            config = try_to_load_from_cache(spec.asking.model, "config.json")
        except ValueError:
            return None
        # An argument that picks another revision or place makes the cached main branch a guess.
        if not isinstance(config, str) or any("revision" in word or "download-dir" in word for word in extra):
            return None
        weights = Path(config).parent.name
    # An argument may name a file, such as a chat template, that is edited under the same name.
    named = [_files_of(Path(value)) for value in options.values() if os.path.isfile(value)]  # noqa: PTH113
    return weights_hash(weights, extra, named)


def _files_of(place: Path) -> list[tuple[str, int, int]]:
    """Sizes and times stand in for hashing hundreds of gigabytes: saving a checkpoint again changes them."""
    files = [place] if place.is_file() else sorted(path for path in place.rglob("*") if path.is_file())
    return [(str(path.relative_to(place)), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
