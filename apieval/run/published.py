"""The published figure that stands beside a run, and each way in which the run differs from it."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from apieval.benchmarks.spec import built_in
from apieval.core.config import RunConfig
from apieval.core.fields import SETTINGS
from apieval.core.protocol import Protocol
from apieval.core.spec import RunSpec
from apieval.local.engines import protocol_flags
from apieval.run.workspace import Workspace
from apieval.scoring.score import Score
from apieval.settings import protocols
from apieval.settings.like import closest, in_flags
from apieval.settings.protocols import plain

# These say where a model is asked, which a source need not.
_OF_THE_ROUTE = ("provider", "model", "server", "deployment")
# What a source leaves open unless it states one of these settings.
_OPEN_WITHOUT = {
    "the frames": ("fps", "fps_rule", "frames"),
    "the frame size": ("size", "max_pixels", "frame_tokens", "video_tokens", "resolution"),
    "whether the model thinks": ("effort",),
    "the temperature": ("temperature",),
    "the output limit": ("max_output_tokens",),
    "how replies were read": ("parser",),
}


@dataclass(frozen=True)
class Published:
    name: str
    # Percentages by metric, as published and in this run. `ours` is empty until the run has a score.
    scores: dict[str, float]
    ours: dict[str, float]
    # The published settings in a few words.
    settings: str
    source: str
    by: str
    seen_in: str
    # For a run without --like: the command that takes those settings. The two lists are then empty.
    command: str | None = None
    differs: list[str] = field(default_factory=list)
    may_differ: list[str] = field(default_factory=list)


def beside(space: Workspace, questions: int, score: Score | None = None) -> Published | None:
    """For a run of so many `questions`. A dry run has no score."""
    spec, config = space.spec, space.model.config
    protocol = spec.protocol or _known(spec, config)
    # No published figure is of circular evaluation.
    if config.circular or not (protocol and protocol.scores):
        return None
    facts = (protocol.described, protocol.source, protocol.by, protocol.seen_in)
    figures = (protocol.title, protocol.scores, _ours(protocol, score) if score else {})
    if not spec.protocol:
        command = shlex.join(["apieval", "run", "--like", protocol.name, "--benchmark", protocol.benchmark])
        variant = {name: protocol.settings[name] for name in ("split", "subtitles") if protocol.settings.get(name)}
        return Published(*figures, *facts, command=f"{command} {in_flags(variant)}".strip())
    official = space.benchmark.official_counts or space.benchmark.counts
    is_whole = score.complete if score else questions == sum(official.values())
    differs = [*_differences(protocol, spec, config), *([] if is_whole else ["it is not the whole benchmark"])]
    return Published(*figures, *facts, differs=differs, may_differ=list(_doubts(protocol, space)))


def _known(spec: RunSpec, config: RunConfig) -> Protocol | None:
    if not (benchmark := built_in(spec.inputs.benchmark)):
        return None
    rows = [row for row in protocols.of_model(config.model) if row.benchmark == benchmark.name]
    rows = [row for row in rows if row.settings.get("split", config.split) == config.split]
    return closest(rows, {"subtitles": config.subtitles, "effort": config.effort or "none"}) if rows else None


def _ours(protocol: Protocol, score: Score) -> dict[str, float]:
    every = (score.intervals or {}) | score.metrics
    same = {name: every[name] for name in protocol.scores if name in every}
    headline = {score.headline.name: score.headline} if score.headline else {}
    return {name: round(found.value, 2) for name, found in (same or headline).items()}


def _differences(protocol: Protocol, spec: RunSpec, config: RunConfig) -> Iterator[str]:
    if spec.origins.get("prompt") != "protocol":
        yield "the prompt is " + ("yours" if config.custom_prompts else "apieval's own")
    if plain(config.model) not in (plain(protocol.name), plain(protocol.model)):
        yield f"the model is {config.model}"
    here = {**vars(spec.selection), **vars(spec.marking), **vars(config)}
    for name, value in protocol.settings.items():
        if name in here and name not in _OF_THE_ROUTE and here[name] != value:
            ours = "nothing" if here[name] is None else in_flags({name: here[name]})
            yield f"{ours} stands in place of {in_flags({name: value})}"
    added = {
        name: here[name]
        for name, origin in spec.origins.items()
        if SETTINGS[name].role == "asking" and origin not in ("protocol", "benchmark", "default")
        if name not in (*protocol.settings, *_OF_THE_ROUTE) and here[name] is not None
    }
    # These may be long, and a request's extra fields may hold a secret.
    added |= dict.fromkeys(added.keys() & {"system", "extra_body"}, True)
    if config.examples and spec.origins.get("examples") != "protocol":
        added["examples"] = True
    if added:
        yield f"the source does not state {in_flags(added)}"
    applied = protocol_flags(spec) if spec.access.serve and config.server == "vllm" else {}
    yield from (f"it lacks {part}" for part in protocol.not_applied if part not in applied)


def _doubts(protocol: Protocol, space: Workspace) -> Iterator[str]:
    stated, origins = set(protocol.settings), space.spec.origins
    if protocol.native_size:
        stated.add("size")
    yield from (words for words, names in _OPEN_WITHOUT.items() if not stated.intersection(names))
    has_subtitles = any(part.subtitle_file for question in space.benchmark.questions for part in question.segments)
    if has_subtitles and "subtitles" not in stated:
        yield "whether subtitles were shown"
    if space.benchmark.split and "split" not in stated:
        yield "the split"
    yield from protocol.unknown
    assumed = {name: value for name, value in protocol.assumed.items() if origins.get(name) == "protocol"}
    if assumed := {name: value for name, value in assumed.items() if name not in stated}:
        yield f"what is assumed ({in_flags(assumed)})"
