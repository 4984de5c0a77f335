"""What each strategy adds to a run's settings, and what cannot go with it."""

from collections.abc import Iterator

from apieval.core.fields import flag
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.files import Json
from apieval_providers.base import Provider
from apieval_providers.wire.http_provider import HttpProvider

DEFAULT_TURNS, DEFAULT_LOOK_FRAMES = 5, 128
# Those that a strategy needs besides the benchmark's own.
TEMPLATES = {
    "describe-first": {
        "describe": (
            "List what happens in this video, in order. "
            "Write one numbered line for each clip or event, with fewer than ten words on a line."
        ),
        "described": "{prompt}\n\nYour notes on the video:\n{description}\n\n{last_line}",
    },
    "look-closer": {
        "look_closer": (
            "If these frames are not enough, call get_frames to see more of any span. "
            "You may do so in up to {turns} turns, for {frames} frames in all and at most {share} a call. "
            "When you know the answer, give it and make no call.\n\n{prompt}"
        )
    },
}
# The settings that a strategy decides: the one value that each may have, if any, and why.
_DECIDED: dict[str, dict[str, tuple[object, str]]] = {
    "look-closer": {
        "media": ("frames", "its tool shows frames as images"),
        "timestamps": (True, "the model needs each frame's time"),
        "constrain": (False, "a constraint leaves no room for a tool call"),
    },
    "agentic": {
        "media": ("video", "Gemini navigates a native video"),
        "timestamps": (False, "a video has its own clock"),
        "seek": ("exact", "the model chooses the frames"),
        "spacing": ("middles", "the model chooses the frames"),
        **dict.fromkeys(["fps", "fps_rule", "frames", "max_frames"], (None, "the model chooses the frames")),
    },
}
_PROBES_OF_FRAMES = ("text-only", "single-frame", "shuffle", "reverse")


def defaults_under(strategy: str | None, defaults: Json) -> Json:
    """A benchmark's defaults, without those that the strategy decides."""
    decided = _DECIDED.get(strategy or defaults.get("strategy", ""), {})
    return {name: value for name, value in defaults.items() if name not in decided}


def filled_in(spec: RunSpec, most_images: int | None) -> Json:
    """The strategy's own fields of a `RunConfig`. A limit on images holds for all turns together."""
    asking = spec.asking
    if asking.strategy == "agentic":
        return {"max_frames": None}
    if asking.strategy != "look-closer":
        return {}
    frames = asking.look_frames or min(DEFAULT_LOOK_FRAMES, most_images // 2 if most_images else DEFAULT_LOOK_FRAMES)
    if most_images and frames >= most_images:
        raise ApievalError(f"--look-frames {frames} leaves no room in the {most_images} images of a request. Lower it.")
    turns = asking.max_turns or DEFAULT_TURNS
    return {"max_turns": turns, "look_frames": frames, "timestamps": True, "span_timestamps": False}


def refusals(spec: RunSpec, provider: Provider) -> Iterator[str]:
    asking, strategy = spec.asking, spec.asking.strategy
    if strategy != "look-closer":
        for name in ("max_turns", "look_frames"):
            if getattr(asking, name):
                yield f"{flag(name)} is for --strategy look-closer. Add that, or leave it out."
    elif not isinstance(provider, HttpProvider):
        yield "--strategy look-closer needs an API's tool calls, which a function or a plug-in lacks. Leave it out."
    if strategy == "agentic" and provider.name != "gemini":
        yield f"--strategy agentic is a mode of --provider gemini. For {provider.name}, use --strategy look-closer."
    elif strategy == "agentic" and spec.cap is not None:
        way_on = "Add --yes" if spec.has_default_cap else "Use --yes in place of --max-cost, in a new folder,"
        yield (
            "--strategy agentic lets Gemini read as much of a video as it likes, so no cap can be kept, not even "
            f"the default one. {way_on} to run with no cap, or use --strategy look-closer."
        )
    for name, (needed, why) in _DECIDED.get(strategy, {}).items():
        if spec.chose(name) and (value := getattr(asking, name)) != needed:
            given = flag(f"no_{name}") if value is False else flag(name) if value is True else f"{flag(name)} {value}"
            yield f"--strategy {strategy} cannot go with {given}, as {why}. Leave one out."
    if strategy == "describe-first" and asking.probe == "text-only":
        yield f"--strategy {strategy} has nothing to describe under --probe text-only."
    elif strategy in _DECIDED and asking.probe in _PROBES_OF_FRAMES:
        yield f"--strategy {strategy} would let the model see what --probe {asking.probe} takes away. Leave one out."
