"""The command that starts each engine with flags that fit a run, and the fingerprint of the weights that it loads."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

from apieval.errors import ApievalError
from apieval.files import digest
from apieval.run.settings import Settings
from apieval.run.setup import DEFAULT_MAX_FRAMES
from apieval_providers.local import SGLANG_KEEP_ALL

ENGINES = ("vllm", "sglang", "transformers")
_INSTALL = {"vllm": "pip install vllm", "sglang": "pip install sglang", "transformers": "pip install '.[local]'"}


def find_engine(settings: Settings) -> tuple[str, Path]:
    if settings.server not in (None, *ENGINES):
        raise ApievalError(
            f"--serve starts {', '.join(ENGINES)}. Start {settings.server} yourself and give --base-url."
        )
    own = [str(Path(sys.executable).parent), os.environ.get("PATH", "")]
    places = [str(settings.engine_env / "bin"), str(settings.engine_env)] if settings.engine_env else own
    wanted = [settings.server] if settings.server else ENGINES
    for name in wanted:
        if program := shutil.which(name, path=os.pathsep.join(places)):
            return name, Path(program).absolute()
    raise ApievalError(
        f"--serve found no {' or '.join(wanted)} in {settings.engine_env or 'this environment'}. "
        f"Install it (`{_INSTALL[wanted[0]]}`), or name an environment that has it with --engine-env."
    )


def engine_arguments(settings: Settings) -> list[str]:
    try:
        return shlex.split(settings.engine_args or "")
    except ValueError as error:
        raise ApievalError(f"--engine-args: {error}. Quote it as you would in a shell.") from None


def engine_command(engine: str, program: Path, settings: Settings, port: int, most_frames: int | None) -> list[str]:
    assert settings.model
    extra, video = engine_arguments(settings), settings.media == "video"
    if owned := {"--host", "--port"} & {argument.partition("=")[0] for argument in extra}:
        raise ApievalError(f"--engine-args may not set {owned.pop()}: apieval picks a free loopback port.")
    frames = most_frames or DEFAULT_MAX_FRAMES
    counts = json.dumps({"image": 0 if video else frames, "video": int(video)}, separators=(",", ":"))
    gpus = settings.gpus or 1
    # Copies of a model that fits on one GPU are faster than its slices, but only the user knows that it fits.
    own_split = any("parallel-size" in argument or argument in ("-tp", "-dp", "--tp", "--dp") for argument in extra)
    split = ["--tensor-parallel-size", str(gpus)] if gpus > 1 and not own_split else []
    match engine:
        case "vllm":
            flags = [settings.model, "--limit-mm-per-prompt", counts, "--enable-prompt-tokens-details", *split]
            flags += ["--trust-request-mm-kwargs"] if video else []
        case "sglang":
            flags = ["--model-path", settings.model, "--limit-mm-data-per-request", counts, *split]
            flags += ["--reasoning-parser", "auto", *(shlex.split(SGLANG_KEEP_ALL) if video else [])]
        case _:
            if gpus > 1:
                raise ApievalError("--gpus needs vLLM or SGLang. transformers spreads a model by itself.")
            flags = [settings.model]
    return [str(program), "serve", *flags, "--host", "127.0.0.1", "--port", str(port), *extra]


def fingerprint(settings: Settings) -> str | None:
    """Of the weights on this machine and the arguments that they are loaded with. None if they cannot be found."""
    from huggingface_hub import try_to_load_from_cache

    assert settings.model
    extra = engine_arguments(settings)
    folder = Path(settings.model).expanduser()
    weights: object
    if folder.exists():
        weights = _files_of(folder)
    else:
        try:
            config = try_to_load_from_cache(settings.model, "config.json")
        except ValueError:
            return None
        # An argument that picks another revision or place makes the cached main branch a guess.
        if not isinstance(config, str) or any("revision" in word or "download-dir" in word for word in extra):
            return None
        weights = Path(config).parent.name
    return digest([weights, extra])[:16]


def _files_of(place: Path) -> list[tuple[str, int, int]]:
    """Sizes and times stand in for hashing hundreds of gigabytes: saving a checkpoint again changes them."""
    files = [place] if place.is_file() else sorted(path for path in place.rglob("*") if path.is_file())
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
