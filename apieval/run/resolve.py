"""From what the user typed to a run's effective settings, or to the reasons why they cannot be honoured."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import fields
from fnmatch import fnmatchcase
from typing import Any

from apieval.answers.marking import KINDS
from apieval.benchmarks import prompts
from apieval.benchmarks.examples import read_examples
from apieval.client.showing import rates
from apieval.core.config import DEFAULT_FPS, DEFAULT_MAX_FRAMES, RunConfig
from apieval.core.question import Benchmark
from apieval.errors import ApievalError
from apieval.media.plan.layout import JPEG_QUALITY
from apieval.run.ask import strategy
from apieval.run.defaults import labels_times
from apieval.run.plan.selection import chosen_tasks
from apieval.settings.fields import Settings
from apieval_providers.base import Provider
from apieval_providers.contract import AnswerFormat, Frames, ModelOptions, Request, asking

TIMEOUT_S, SLOW_TIMEOUT_S = 600.0, 1800.0


def same_named(settings: Settings, target: type) -> dict[str, Any]:
    return {item.name: getattr(settings, item.name) for item in fields(target) if item.name in Settings.model_fields}


def model_options(settings: Settings, defaults: Mapping[str, Any], self_hosted: bool) -> ModelOptions:
    """A field that is not set here takes the setting of its name."""
    resolved = {
        "media": settings.media or defaults.get("media"),
        "extra_body": json.loads(settings.extra_body or "{}"),
        "timeout_s": settings.timeout or (SLOW_TIMEOUT_S if self_hosted or settings.tier == "flex" else TIMEOUT_S),
    }
    return ModelOptions(**same_named(settings, ModelOptions) | resolved)


def fixed_frames(settings: Settings, defaults: Mapping[str, Any]) -> int | None:
    return settings.frames or (
        None if settings.fps or settings.fps_rule or settings.max_frames else defaults.get("frames")
    )


def resolve(settings: Settings, benchmark: Benchmark, provider: Provider) -> RunConfig:
    frames = fixed_frames(settings, benchmark.defaults)
    if frames and not settings.frames and frames > (provider.limits.images or frames):
        frames = provider.limits.images
        provider.notes.append(f"{provider.model} takes only {frames} frames. This benchmark usually gets more.")
    most = min(DEFAULT_MAX_FRAMES, provider.limits.images or DEFAULT_MAX_FRAMES)
    used = {question.template for question in benchmark.questions}
    resolved = {
        "benchmark": benchmark.name,
        "split": benchmark.split,
        "model": provider.model,
        "endpoint": None if provider.server else provider.endpoint,
        "server": provider.server,
        "weights": settings.revision,
        "effort": provider.effort,
        "max_output_tokens": provider.max_output_tokens,
        "extra_body": provider.options.extra_body,
        "media": provider.media,
        "fps": None if frames else settings.fps or DEFAULT_FPS,
        "frames": frames,
        "max_frames": None if frames else settings.max_frames or most,
        "spacing": benchmark.defaults.get("spacing", "middles"),
        "resolution": provider.resolution,
        "jpeg_quality": JPEG_QUALITY,
        "probe_seed": settings.seed if settings.probe else None,
        "prompts": {name: text for name, text in benchmark.templates.items() if name in used}
        | strategy.TEMPLATES.get(settings.strategy, {}),
        "timestamps": labels_times(settings, benchmark, provider.media),
        "system": (settings.system or "").strip() or None,
        "examples": read_examples(settings.examples, benchmark, custom_prompts(settings, benchmark))
        if settings.examples
        else None,
        "custom_prompts": custom_prompts(settings, benchmark),
    }
    config = RunConfig(**same_named(settings, RunConfig) | resolved)
    if refusals := [*_refusals(settings, config, provider), *_unfit_for_the_questions(settings, config, benchmark)]:
        raise ApievalError("\n".join(refusals))
    # These raise now, and not half-way through, if --extra-body clashes with a field that some request of ours has.
    for form in [None, *([AnswerFormat("AB"), AnswerFormat("AB", 2)] if config.constrain else [])]:
        provider.body(Request(asking("", Frames([b""], 1)), config.max_output_tokens, form, system=config.system))
    return config


def custom_prompts(settings: Settings, benchmark: Benchmark) -> dict[str, str]:
    templates = prompts.read_templates(settings.prompt) if settings.prompt else {}
    tasks = benchmark.official_counts or benchmark.counts
    for pattern in templates:
        if not any(pattern in own for own in strategy.TEMPLATES.values()) and not any(
            fnmatchcase(t.casefold(), pattern.casefold()) for t in tasks
        ):
            raise ApievalError(f"{settings.prompt} has a template for `{pattern}`. The tasks are {', '.join(tasks)}.")
    return templates


def _refusals(settings: Settings, config: RunConfig, provider: Provider) -> Iterator[str]:
    """Why these settings cannot be honoured."""
    limits = provider.limits
    if not provider.server and (settings.server or settings.revision):
        yield f"--server and --revision are for --provider local, not {provider.name}."
    if settings.trust_server and not provider.self_hosted:
        yield f"--trust-server is for --provider local. A run on {provider.name} is never stopped for such signs."
    if settings.tier not in provider.tiers:
        yield f"{provider.name} has no {settings.tier} tier here. It has {', '.join(provider.tiers)}."
    if limits.images and (count := config.frames or config.max_frames or 0) > limits.images:
        name = "--frames" if config.frames else "--max-frames"
        yield f"{name} {count} is over the {limits.images} frames that {config.model} takes. Lower it."
    if config.audio and (config.frames or config.probe not in (None, "rotate-options")):
        yield "--audio needs the video as it is: give --fps, and no probe of frames."
    if config.probe == "text-only" and strategy.looks_first(config.strategy):
        yield f"--strategy {config.strategy} has nothing to describe under --probe text-only."
    if config.media != "video":
        return
    if config.timestamps:
        yield "--timestamps labels frames, and a video has its own clock. Use --media frames."
    if config.seek == "keyframe" and limits.video == "source":
        yield f"--seek keyframe picks frames, and {provider.name} picks its own from native video. Use --media frames."
    if limits.video_rate and (fps := max(rate for _, rate in rates(config))) > limits.video_rate:
        remedy = limits.video_rate_remedy or "Lower it, or use --media frames."
        yield f"--fps {fps:g} is over the {limits.video_rate:g} that this video input keeps. {remedy}"
    if limits.paired_frames and (config.frames or 0) % 2:
        yield "This server reads video frames in pairs. Give an even --frames."


def _unfit_for_the_questions(settings: Settings, config: RunConfig, benchmark: Benchmark) -> Iterator[str]:
    examples = {(question.kind, question.task): question for question in benchmark.questions}.values()
    unfit = [question for question in examples if config.constrain and not KINDS[question.kind].constraint(question)]
    if free := [question.kind for question in unfit if question.task in chosen_tasks(benchmark, settings)]:
        yield f"--constrain cannot hold a {free[0]} answer to a form. Leave it out, or choose tasks with --task."
    if config.subtitles and not any(s.subtitle_file for question in benchmark.questions for s in question.segments):
        yield f"{benchmark.name} has no subtitles. Leave out --subtitles, or name their files in a column `subtitles`."
    if config.probe == "rotate-options" and not any(KINDS[question.kind].lettered for question in examples):
        yield "--probe rotate-options needs questions with lettered options, and there are none."
