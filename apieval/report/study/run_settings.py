"""A run's settings as a table sees them: in words, and with those that its benchmark chose told from the rest."""

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from apieval.benchmarks.spec import described, spec_of
from apieval.core.config import DEFAULT_FPS, DEFAULT_MAX_FRAMES, RunConfig
from apieval.errors import ApievalError
from apieval.files import digest
from apieval.report.study.privacy import bare_name, without_folders
from apieval.storage.summaries import Summarised
from apieval.text import plural

# These tell which questions were asked and in which words, so they belong to a column.
OF_THE_BENCHMARK = ("benchmark", "split", "prompts", "spacing")
# Their defaults depend on the model, so any value may be one.
OF_THE_MODEL = (
    "provider",
    "endpoint",
    "server",
    "deployment",
    "weights",
    "media",
    "resolution",
    "max_frames",
    "max_output_tokens",
)
# A benchmark that chooses a setting also decides these.
_FOLLOWS = {"max_frames": ("frames",), "sampling": ("frames", "fps")}
_PLAIN = vars(RunConfig("", "", "")) | {"sampling": (None, DEFAULT_FPS)}
# Some APIs take no more frames than these.
_LOW_PROVIDER_LIMITS = (50, 100)
_WORDS: dict[str, Callable[[Any], str]] = {
    "model": bare_name,
    "weights": bare_name,
    "provider": str,
    "server": str,
    # The address may be a private one.
    "endpoint": lambda address: f"endpoint {digest(address)[:6]}",
    "sampling": lambda pair: plural(pair[0], "frame") if pair[0] else f"{pair[1]:g} fps" if pair[1] else "",
    "fps_rule": "frame rate by length ({})".format,
    "media": lambda media: "native video" if media == "video" else "images",
    "max_frames": lambda count: f"at most {plural(count, 'frame')}",
    "max_pixels": "at most {:,} pixels".format,
    "size": lambda size: size.replace("x", "×"),
    "resolution": "{} resolution".format,
    "max_output_tokens": "output limit {:,}".format,
    "constrain": lambda _: "constrained decoding",
    "timestamps": lambda _: "time labels",
    "seek": "{} seeking".format,
    "audio": lambda _: "sound",
    "strategy": str,
    "probe": "{} probe".format,
    "probe_seed": "seed {}".format,
    "extra_body": lambda body: without_folders(json.dumps(body, ensure_ascii=False)),
    "custom_prompts": lambda prompts: f"own prompt {digest(prompts)[:6]}",
    "system": lambda text: f"system prompt {digest(text)[:6]}",
    "examples": lambda examples: f"{len(examples)}-shot {digest(examples)[:6]}",
}


class Value(NamedTuple):
    # Empty for a setting that is off or unset.
    words: str
    # Equal for equal values, which the words of two paths need not tell.
    identity: str
    # The benchmark's description gives this value.
    by_benchmark: bool
    # A run gets it, or may get it, without asking.
    plain: bool

    def agrees(self, other: "Value") -> bool:
        """Whether the same flags could have given both."""
        chosen = self.by_benchmark or other.by_benchmark
        defaults = (self.by_benchmark or self.plain) and (other.by_benchmark or other.plain)
        return self.identity == other.identity or (chosen and defaults)


UNSET = Value("", "None", False, True)


def values_of(run: Summarised) -> dict[str, Value]:
    """Every setting of a row, also those that this release does not know. One that is left out is `UNSET`."""
    stored = vars(RunConfig.from_json(run.record["settings"])) | run.record["settings"]
    defaults = _defaults(run)
    kept = {name for name, value in defaults.items() if _is_kept(name, stored.get(name), value)}
    values = {}
    for name, value in stored.items():
        if name in (*OF_THE_BENCHMARK, "fps"):
            continue
        if name == "frames":
            name, value = "sampling", (value, None if stored["fps_rule"] else stored["fps"])
        deciding = {name, *_FOLLOWS.get(name, ())}
        plain = _may_be_default(name, value) and deciding.isdisjoint(defaults)
        if value is None or value is False or (value == _PLAIN.get(name) and name not in ("media", "sampling")):
            words = f"no {_words(name, True)}" if value is False and defaults.get(name) else ""
            values[name] = Value(words, UNSET.identity, not deciding.isdisjoint(kept), plain)
        else:
            values[name] = Value(_words(name, value), repr(value), not deciding.isdisjoint(kept), plain)
    return values


def _may_be_default(name: str, value: Any) -> bool:
    if name == "max_frames":
        return value is None or value in _LOW_PROVIDER_LIMITS or value == DEFAULT_MAX_FRAMES
    return name in OF_THE_MODEL or value is False or value == _PLAIN.get(name)


def _is_kept(name: str, stored: Any, default: Any) -> bool:
    cut_to_fit = name in ("frames", "max_frames") and stored in _LOW_PROVIDER_LIMITS and stored < default
    return bool(stored == default or str(stored) == str(default).lower() or cut_to_fit)


def _words(name: str, value: Any) -> str:
    if name in _WORDS:
        return _WORDS[name](value)
    label = name.replace("_", " ")
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return label if value is True else f"{label} {text if len(text) <= 24 else digest(value)[:6]}"


def _defaults(run: Summarised) -> dict[str, Any]:
    """The settings that the run's benchmark chooses unless it is told otherwise."""
    record = run.record
    source = (record.get("source") or {}).get("benchmark")
    given = (_described_defaults(source) if source else None) or spec_of(record["benchmark"]).defaults
    defaults = ({"timestamps": True} if run.summary.needs_times else {}) | dict(given)
    if record["settings"].get("media") == "video":
        # It has its own clock.
        defaults.pop("timestamps", None)
    return defaults


@cache
def _described_defaults(source: str) -> Mapping[str, Any] | None:
    try:
        return spec.defaults if (spec := described(source)) else None
    except ApievalError:
        return None
