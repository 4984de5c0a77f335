"""The effective settings: everything that can change an answer, with the defaults filled in."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from fnmatch import fnmatchcase
from typing import Any

from apieval.benchmarks import prompts
from apieval.core.question import Benchmark
from apieval.core.settings import Settings, flag
from apieval.errors import ApievalError
from apieval.files import Json, digest
from apieval.media.layout import JPEG_QUALITY, MediaOptions
from apieval_providers.base import Provider
from apieval_providers.contract import ModelOptions, Request

DEFAULT_FPS = 2.0
DEFAULT_MAX_FRAMES = 512
TIMEOUT_S, SLOW_TIMEOUT_S = 600.0, 1800.0
_FLAGS = {"endpoint": "--base-url", "weights": "--revision", "custom_prompts": "--prompt", "probe_seed": "--seed"}


@dataclass(frozen=True)
class RunConfig:
    benchmark: str
    provider: str
    model: str
    # A hosted model is known by its endpoint; a local one by its server's kind and its weights.
    endpoint: str | None
    server: str | None
    weights: str | None
    effort: str | None
    max_output_tokens: int
    temperature: float | None
    constrain: bool
    extra_body: Json
    media: str
    fps: float | None
    frames: int | None
    max_frames: int | None
    max_pixels: int | None
    size: str | None
    spacing: str
    resolution: str | None
    timestamps: bool
    audio: bool
    jpeg_quality: int
    strategy: str
    probe: str | None
    probe_seed: int | None
    prompts: dict[str, str] = field(default_factory=dict)
    custom_prompts: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_json(cls, values: Json) -> "RunConfig":
        return cls(**{item.name: values[item.name] for item in fields(cls)})

    def folder_name(self, source: str | None) -> str:
        """`source` tells apart two question files of one name."""
        name = re.sub(r"[^\w.-]+", "_", f"{self.benchmark}-{self.model.rstrip('/').rpartition('/')[2]}")[:100]
        return f"{name}-{digest([asdict(self), source])[:8]}"

    def differences(self, other: "RunConfig") -> dict[str, str]:
        """For each setting that differs, words that say how `other` has it."""
        ours, theirs = asdict(self), asdict(other)
        return {
            name: f"{_FLAGS.get(name, flag(name))} is {ours[name]}, not {theirs[name]}"
            if "prompts" not in name
            else f"{_FLAGS.get(name, 'the default prompt')} differs"
            for name in ours
            if ours[name] != theirs[name]
        }


def wish_of(settings: Settings, benchmark: Benchmark) -> ModelOptions:
    slow = settings.provider == "local" or settings.tier == "flex"
    return ModelOptions(
        model=settings.model,
        base_url=settings.base_url,
        server=settings.server,
        effort=settings.effort,
        max_output_tokens=settings.max_output_tokens,
        temperature=settings.temperature,
        media=settings.media or benchmark.defaults.get("media"),
        resolution=settings.resolution,
        audio=settings.audio,
        constrain=settings.constrain,
        extra_body=json.loads(settings.extra_body or "{}"),
        tier=settings.tier,
        timeout_s=settings.timeout or (SLOW_TIMEOUT_S if slow else TIMEOUT_S),
    )


def resolve(settings: Settings, benchmark: Benchmark, provider: Provider, weights: str | None) -> RunConfig:
    by_rate = settings.fps or settings.max_frames
    frames = settings.frames or (None if by_rate else benchmark.defaults.get("frames"))
    most = min(DEFAULT_MAX_FRAMES, provider.limits.images or DEFAULT_MAX_FRAMES)
    used = {question.template for question in benchmark.questions}
    setup = RunConfig(
        benchmark=benchmark.name,
        provider=provider.name,
        model=provider.model,
        endpoint=None if provider.server else provider.endpoint,
        server=provider.server,
        weights=weights,
        effort=provider.effort,
        max_output_tokens=provider.max_output_tokens,
        temperature=settings.temperature,
        constrain=settings.constrain,
        extra_body=provider.options.extra_body,
        media=provider.media,
        fps=None if frames else settings.fps or DEFAULT_FPS,
        frames=frames,
        max_frames=None if frames else settings.max_frames or most,
        max_pixels=settings.max_pixels,
        size=settings.size,
        spacing=benchmark.defaults.get("spacing", "middles"),
        resolution=provider.resolution,
        timestamps=settings.timestamps,
        audio=settings.audio,
        jpeg_quality=JPEG_QUALITY,
        strategy=settings.strategy,
        probe=settings.probe,
        probe_seed=settings.seed if settings.probe else None,
        prompts={name: text for name, text in benchmark.templates.items() if name in used}
        | (prompts.DESCRIBE_FIRST if settings.strategy == "describe-first" else {}),
        custom_prompts=custom_prompts(settings, benchmark),
    )
    if refusals := list(_refusals(settings, setup, provider)):
        raise ApievalError("\n".join(refusals))
    # This raises now, and not at the first request, if --extra-body clashes with a field of ours.
    provider.body(Request("", None, setup.max_output_tokens))
    return setup


def custom_prompts(settings: Settings, benchmark: Benchmark) -> dict[str, str]:
    templates = prompts.read_templates(settings.prompt) if settings.prompt else {}
    tasks = benchmark.official_counts or benchmark.counts
    for pattern in templates:
        if pattern not in prompts.DESCRIBE_FIRST and not any(
            fnmatchcase(t.casefold(), pattern.casefold()) for t in tasks
        ):
            raise ApievalError(f"{settings.prompt} has a template for `{pattern}`. The tasks are {', '.join(tasks)}.")
    return templates


def _refusals(settings: Settings, setup: RunConfig, provider: Provider) -> Iterator[str]:
    """Why these settings cannot be honoured."""
    limits = provider.limits
    if not provider.server and (settings.server or settings.revision):
        yield f"--server and --revision are for --provider local, not {provider.name}."
    if settings.tier not in provider.tiers:
        yield f"{provider.name} has no {settings.tier} tier here. It has {', '.join(provider.tiers)}."
    if limits.images and (count := setup.frames or setup.max_frames or 0) > limits.images:
        name = "--frames" if setup.frames else "--max-frames"
        yield f"{name} {count} is over the {limits.images} frames that {setup.model} takes. Lower it."
    if setup.audio and (setup.frames or setup.probe not in (None, "rotate-options")):
        yield "--audio needs the video as it is: give --fps, and no probe of frames."
    if setup.probe == "text-only" and setup.strategy != "direct":
        yield "--strategy describe-first has nothing to describe under --probe text-only."
    if setup.media != "video":
        return
    if setup.timestamps:
        yield "--timestamps labels frames, and a video has its own clock. Use --media frames."
    if limits.video_rate and (setup.fps or 0) > limits.video_rate:
        remedy = limits.video_rate_remedy or "Lower it, or use --media frames."
        yield f"--fps {setup.fps:g} is over the {limits.video_rate:g} that this video input keeps. {remedy}"
    if limits.paired_frames and (setup.frames or 0) % 2:
        yield "This server reads video frames in pairs. Give an even --frames."


def look_of(setup: RunConfig, provider: Provider) -> MediaOptions:
    limits, video = provider.limits, setup.media == "video"
    form: Any = "none" if setup.probe == "text-only" else limits.video if video else "frames"
    spacing: Any = setup.spacing
    width, _, height = (setup.size or "").partition("x")
    return MediaOptions(
        form=form,
        fps=setup.fps,
        frames=setup.frames,
        max_frames=setup.max_frames or setup.frames or DEFAULT_MAX_FRAMES,
        max_pixels=setup.max_pixels,
        size=(int(width), int(height)) if setup.size else None,
        spacing=spacing,
        timestamps=setup.timestamps,
        audio=setup.audio,
        probe=setup.probe,
        seed=setup.probe_seed or 0,
        paired=video and limits.paired_frames,
        max_rate=limits.video_rate if video else None,
        max_bytes=limits.media_bytes,
    )
