"""What `--extra-body` may add to a request."""

import zlib

from apieval_providers.contract import Json, Unsupported

# These change the response's shape or overrule the output limit. `merged` guards the limit's own field.
_RESERVED = (
    *("stream", "stream_options", "background", "background_options", "echo", "modalities", "response_modalities"),
    *("n", "n_cmpl", "best_of", "candidate_count", "use_beam_search", "continuation_token"),
    *("max_completion_tokens", "max_new_tokens", "n_predict", "num_predict"),
)
# Objects in which some API takes sampling settings.
_GROUPS = ("generation_config", "sampling_params", "options")


def refuse_reserved(extra: Json) -> None:
    for name, value in extra.items():
        if _folded(name) in map(_folded, _RESERVED):
            raise Unsupported(
                f"--extra-body may not set `{name}`: a request gets one whole reply, within --max-output-tokens."
            )
        if isinstance(value, dict) and _folded(name) in map(_folded, _GROUPS):
            refuse_reserved(value)


def merged(base: Json, extra: Json) -> Json:
    """`base` with the fields of `extra` added. A field that we set is recorded as sent, so it cannot be replaced."""
    result = dict(base)
    for spelt, value in extra.items():
        # To Gemini, `generation_config` is `generationConfig`, and would take the place of ours.
        name = next((ours for ours in base if _folded(ours) == _folded(spelt)), spelt)
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            result[name] = merged(result[name], value)
        elif name in base:
            raise Unsupported(f"--extra-body would replace `{name}`, which apieval sets. Use its own flag instead.")
        else:
            result[name] = value
    return result


def seed_of_repeat(seed: int, repeat: int) -> int:
    """Hashed, so that runs with neighbouring seeds share no sample. A negative seed asks a server for a random one."""
    return zlib.crc32(f"{seed} {repeat}".encode()) >> 1 if repeat and seed >= 0 else seed


def reseeded(extra: Json, repeat: int) -> Json:
    """With one seed, repeats would be copies of one sample."""
    result = dict(extra)
    for name, value in extra.items():
        if _folded(name) in ("seed", "samplingseed") and isinstance(value, int):
            result[name] = seed_of_repeat(value, repeat)
        elif isinstance(value, dict) and _folded(name) in map(_folded, _GROUPS):
            result[name] = reseeded(value, repeat)
    return result


def _folded(name: str) -> str:
    return name.replace("_", "").lower()
