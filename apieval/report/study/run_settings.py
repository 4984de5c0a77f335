"""A run's settings as a table sees them: in words, and with those that its benchmark chose told from the rest."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from apieval.core.config import RENAMED, RunConfig
from apieval.core.fields import MEDIA, SETTINGS
from apieval.files import digest
from apieval.report.study.privacy import bare_name, public_value
from apieval.scoring.summary import Summary
from apieval.storage.summaries import Summarised
from apieval.text import plural

# These tell which questions were asked and in which words, so they belong to a column.
OF_THE_BENCHMARK = ("benchmark", "split", "prompts", "circular")
# These depend on the model, so they tell rows apart only among runs of one model.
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
# How many frames there are, and how large.
OF_THE_FRAMES = (
    "sampling",
    *(name for name, one in SETTINGS.items() if one.about.heading == MEDIA and one.type is not bool),
)
ANSWERED_AS, PROTOCOL = "answered_as", "protocol"
# A protocol chooses for each benchmark, as the benchmark itself does, but it is one model that it names.
_WHICH_MODEL = ("provider", "model", "deployment", "weights", "endpoint", "server")
# A row's name says this even where all rows have it.
WITHOUT_AUDIO = "without_audio"
# The settings that decide a value, where those are not just its own.
_DECIDED_BY = {"max_frames": ("max_frames", "frames"), "sampling": ("frames", "fps", "fps_rule")}
# A benchmark may switch these on, so it is worth saying that a user switched one off.
_SWITCHES = ("timestamps", "subtitles")
# Another tool takes these from its own description of each benchmark.
_OF_A_TOOLS_TASK = ("max_output_tokens", "temperature")
_PLAIN = vars(RunConfig())
# What a server may add to a model's name or leave off it: a publisher, a date, a revision or a file's ending.
_AROUND_A_NAME = re.compile(r".*/|@.*|-(\d{4}-\d\d-\d\d|\d{8}|\d{3,4})$|:latest$|\.gguf$")
_WORDS: dict[str, Callable[[Any], str]] = {
    "model": bare_name,
    "weights": bare_name,
    "provider": str,
    "server": str,
    # The address may be a private one.
    "endpoint": lambda address: f"endpoint {digest(address)[:6]}",
    "sampling": lambda pair: plural(pair[0], "frame") if pair[0] else f"{pair[1]:g} fps" if pair[1] else "",
    "fps_rule": "frame rate by length ({})".format,
    "max_frames": lambda count: f"at most {plural(count, 'frame')}",
    "max_pixels": "at most {:,} pixels".format,
    "spacing": "{} spacing".format,
    "patch": "sides in multiples of {}".format,
    "video_tokens": "at most {:,} tokens a video".format,
    "frame_tokens": "at most {:,} tokens a frame".format,
    "min_frame_tokens": "at least {:,} tokens a frame".format,
    "image_format": str.upper,
    "size": lambda size: size.replace("x", "×"),
    "resolution": "{} resolution".format,
    "max_output_tokens": "output limit {:,}".format,
    "constrain": lambda _: "constrained decoding",
    "timestamps": lambda _: "time labels",
    "span_timestamps": lambda _: "time labels for questions about spans",
    "seek": "{} seeking".format,
    "audio": lambda _: "sound",
    WITHOUT_AUDIO: lambda _: "no sound",
    "strategy": str,
    "max_turns": "at most {} turns".format,
    "look_frames": lambda count: f"at most {plural(count, 'more frame')} on request",
    "replies_from": "replies from {}".format,
    "probe": "{} probe".format,
    "probe_seed": "seed {}".format,
    "extra_body": lambda body: json.dumps(public_value(body), ensure_ascii=False),
    "custom_prompts": lambda prompts: f"own prompt {digest(prompts)[:6]}",
    "system": lambda text: f"system prompt {digest(text)[:6]}",
    "examples": lambda examples: f"{len(examples)}-shot {digest(examples)[:6]}",
    PROTOCOL: "like {}".format,
    ANSWERED_AS: lambda names: f"answered as {' and '.join(names)}",
}


class Value(NamedTuple):
    # Empty for a setting that is off or unset.
    words: str
    # Equal for equal values, which the words of two paths need not tell.
    identity: str
    by_benchmark: bool
    by_user: bool
    # The model and the benchmark. One such pair has only one default.
    subject: tuple[str, ...] = ()

    def agrees(self, other: "Value") -> bool:
        """Whether the same flags could have given both."""
        by_default = (self.by_benchmark or other.by_benchmark) and not (self.by_user or other.by_user)
        return self.identity == other.identity or (by_default and self.subject != other.subject)


UNSET = Value("", "None", False, False)


def values_of(run: Summarised) -> dict[str, Value]:
    """Every setting of a row, also those that this release does not know. One that is left out is `UNSET`."""
    stored: dict[str, Any] = _PLAIN | run.record["settings"] | {ANSWERED_AS: answered_as(run) or None}
    origins = {RENAMED.get(name, name): origin for name, origin in run.record["origins"].items()}
    origins |= {name: "benchmark" for name, by in origins.items() if by == "protocol" and name not in _WHICH_MODEL}
    stored[PROTOCOL], origins[PROTOCOL] = protocol_name(run), "benchmark"
    # Unless they are asked for, only questions about times switch labels on.
    origins = {name: "benchmark" for name in ("timestamps", "span_timestamps") if stored.get(name)} | origins
    if stored["replies_from"]:
        origins |= dict.fromkeys(_OF_A_TOOLS_TASK, "benchmark")
    values = {}
    for name, value in stored.items():
        if name in (*OF_THE_BENCHMARK, "fps"):
            continue
        if name == "frames":
            name, value = "sampling", (value, None if stored["fps_rule"] else stored["fps"])
        sources = {origins[setting] for setting in _DECIDED_BY.get(name, [name]) if setting in origins}
        by_benchmark, by_user = sources == {"benchmark"}, bool(sources - {"benchmark"})
        if name == "media" and value:
            words, identity = media_in_words(value, run.summary), value
        elif value is None or value is False or value == _PLAIN.get(name):
            words = f"no {_words(name, True)}" if name in _SWITCHES and by_user and sources != {"cassette"} else ""
            identity = UNSET.identity
        else:
            words, identity = _words(name, value), repr(value)
        values[name] = Value(words, identity, by_benchmark, by_user, (stored["model"], stored["benchmark"]))
    return values


def protocol_name(run: Summarised) -> str | None:
    protocol = run.record.get("protocol")
    return f"{protocol['name']} {protocol.get('variant', '')}".strip() if protocol else None


def media_in_words(media: str, summary: Summary) -> str:
    """A video is native only if the server chose its frames."""
    if media != "video":
        return "images"
    forms = {"native video": summary.native, "frames joined into a video": summary.joined}
    return " or ".join(words for words, answers in forms.items() if answers) or "video"


def answered_as(run: Summarised) -> list[str]:
    """The models that the server named, if any of them is not the one that was asked for."""

    def stem(name: str) -> str:
        return _AROUND_A_NAME.sub("", name.rstrip("/").lower())

    settings, served = run.record["settings"], run.summary.served_as
    asked = {stem(name) for name in (settings["model"], settings.get("deployment")) if name}
    return [bare_name(name) for name in served] if set(map(stem, served)) - asked else []


def _words(name: str, value: Any) -> str:
    if name in _WORDS:
        return _WORDS[name](value)
    label = name.replace("_", " ")
    text = f"{value:g}" if isinstance(value, float) else str(public_value(value, name))
    return label if value is True else f"{label} {text if len(text) <= 32 else digest(value)[:6]}"
