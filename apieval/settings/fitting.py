"""The defaults and refusals that depend on the provider and the questions. They give a run's effective settings."""

from collections.abc import Iterator
from dataclasses import fields
from fnmatch import fnmatchcase
from typing import Any, cast

from apieval.answers.judging import is_free_text, may_be_judged, needs_judge, way_on
from apieval.answers.marking import KINDS, check_parser
from apieval.benchmarks import prompts
from apieval.benchmarks.examples import read_examples
from apieval.benchmarks.names import tasks_named
from apieval.client.showing import rates
from apieval.core.config import DEFAULT_FPS, DEFAULT_MAX_FRAMES, RunConfig
from apieval.core.fields import flag
from apieval.core.observer import Observer
from apieval.core.question import Benchmark, question_fields
from apieval.core.rows import Row
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.settings import strategies
from apieval_providers.base import Provider
from apieval_providers.contract import AnswerFormat, Frames, ModelOptions, Request, Tool, asking
from apieval_providers.function import Function
from apieval_providers.in_process import Plugin

TIMEOUT_S, SLOW_TIMEOUT_S = 600.0, 1800.0


def model_options(spec: RunSpec, self_hosted: bool) -> ModelOptions:
    """A field of `ModelOptions` takes the setting of its name."""
    settings: dict[str, Any] = vars(spec.asking) | vars(spec.access) | vars(spec.limits)
    slow = self_hosted or spec.limits.tier == "flex"
    settings["timeout_s"] = spec.limits.timeout or (SLOW_TIMEOUT_S if slow else TIMEOUT_S)
    return ModelOptions(**{item.name: settings[item.name] for item in fields(ModelOptions) if item.name in settings})


def chosen_tasks(benchmark: Benchmark, spec: RunSpec) -> set[str]:
    return tasks_named(spec.selection.task, {task: benchmark.aliases.get(task, ()) for task in benchmark.counts})


def as_given(spec: RunSpec, benchmark: Benchmark) -> dict[str, Any]:
    """The fields of a `RunConfig` that need no provider. A run that continues keeps the prompts that it stored."""
    given, inputs, earlier = spec.asking, spec.inputs, spec.earlier or RunConfig()
    used = {question.template for question in benchmark.questions}
    templates = {name: text for name, text in benchmark.templates.items() if name in used}
    custom = _custom_prompts(spec, benchmark) if inputs.prompt else earlier.custom_prompts
    examples = earlier.examples
    if inputs.examples:
        examples = read_examples(inputs.examples, benchmark, custom, given.option_label)
    return vars(given) | {
        "benchmark": benchmark.name,
        "split": benchmark.split,
        "weights": inputs.revision,
        "without_audio": bool(benchmark.defaults.get("audio")) and not given.audio,
        "fps": None if given.frames or given.strategy == "agentic" else given.fps or DEFAULT_FPS,
        "probe_seed": spec.selection.seed if given.probe else None,
        "system": (given.system or "").strip() or None,
        "prompts": templates | strategies.TEMPLATES.get(given.strategy, {}) | earlier.prompts,
        "custom_prompts": custom,
        "examples": examples,
    }


def fitted(spec: RunSpec, benchmark: Benchmark, provider: Provider) -> RunConfig:
    if refusals := list(strategies.refusals(spec, provider)):
        raise ApievalError("\n".join(refusals))
    frames, most = spec.asking.frames, _most_frames(benchmark, provider)
    by_strategy = strategies.filled_in(spec, most)
    most = most and most - by_strategy.get("look_frames", 0)
    if frames and most and frames > most and spec.origins["frames"] == "benchmark":
        frames = most
        provider.notes.append(f"{provider.model} takes only {frames} frames. This benchmark usually gets more.")
    by_provider: dict[str, Any] = {
        "model": provider.model,
        "endpoint": None if provider.server else provider.endpoint,
        "server": provider.server,
        "effort": provider.effort,
        "max_output_tokens": provider.max_output_tokens,
        "extra_body": provider.options.extra_body,
        "media": provider.media,
        "frames": frames,
        "max_frames": None if frames else spec.asking.max_frames or min(DEFAULT_MAX_FRAMES, most or DEFAULT_MAX_FRAMES),
        "resolution": provider.resolution,
        **_time_labels(spec, benchmark, provider.media),
    }
    config = RunConfig(**as_given(spec, benchmark) | by_provider | by_strategy)
    if refusals := [*_refusals(spec, config, provider, most), *_unfit_for_the_questions(spec, config, benchmark)]:
        raise ApievalError("\n".join(refusals))
    # These raise now, and not half-way through, if --extra-body clashes with a field that some request of ours has.
    for form in [None, *([AnswerFormat("AB"), AnswerFormat("AB", 2)] if config.constrain else [])]:
        provider.body(Request(asking("", Frames([b""], 1)), config.max_output_tokens, form, system=config.system))
    if provider.options.offers_tools:
        for must_answer in (False, True):
            provider.body(Request(asking(""), 1, tools=[Tool("", "", {})], must_answer=must_answer))
    return config


def _most_frames(benchmark: Benchmark, provider: Provider) -> int | None:
    """A limit on images also counts a question's pictures."""
    if not provider.limits.images or provider.media != "frames":
        return provider.limits.images
    return provider.limits.images - max((len(question.images) for question in benchmark.questions), default=0)


def _time_labels(spec: RunSpec, benchmark: Benchmark, media: str) -> dict[str, bool]:
    """By default only questions that ask for times get labels. A video has its own clock, so it gets none."""
    origin = spec.origins.get("timestamps")
    if media != "frames":
        return {"timestamps": spec.asking.timestamps and origin != "benchmark"}
    needs = {KINDS[kind].needs_times for kind in {question.kind for question in benchmark.questions}}
    if spec.asking.timestamps or (origin is None and needs == {True}):
        return {"timestamps": True}
    return {"timestamps": False, "span_timestamps": True in needs and not spec.chose("timestamps")}


def _custom_prompts(spec: RunSpec, benchmark: Benchmark) -> dict[str, str]:
    path, tasks = spec.inputs.prompt, benchmark.official_counts or benchmark.counts
    assert path
    templates = prompts.read_templates(path)
    for pattern in templates:
        of_a_strategy = any(pattern in own for own in strategies.TEMPLATES.values())
        if not of_a_strategy and not any(fnmatchcase(task.casefold(), pattern.casefold()) for task in tasks):
            raise ApievalError(f"{path} has a template for `{pattern}`. The tasks are {', '.join(tasks)}.")
    return templates


def _refusals(spec: RunSpec, config: RunConfig, provider: Provider, most_frames: int | None) -> Iterator[str]:
    """Why these settings cannot be honoured."""
    limits = provider.limits
    if not provider.server and (spec.asking.server or spec.inputs.revision):
        yield f"--server and --revision are for --provider local, not {provider.name}."
    if spec.limits.batch_size and provider.name != Function.name:
        yield f"`batch_size` is for a model that is a Python function, not {provider.name}. Leave it out."
    if isinstance(provider, Plugin) and spec.selection.repeats > 1 and "seed" in config.extra_body:
        yield "A plug-in gets one --extra-body, so its `seed` would make --repeats copies of one sample. Leave it out."
    if spec.limits.tier not in provider.tiers:
        yield f"{provider.name} has no {spec.limits.tier} tier here. It has {', '.join(provider.tiers)}."
    if most_frames and (count := config.frames or config.max_frames or 0) > most_frames:
        beside = f" beside --look-frames {config.look_frames}" if config.look_frames else ""
        name = "--frames" if config.frames else "--max-frames"
        yield f"{name} {count} is over the {most_frames} frames that {config.model} takes{beside}. Lower it."
    for name in ("top_p", "top_k", "sampling_seed"):
        if getattr(config, name) is not None and name not in provider.sampling:
            yield f"{config.model} would not heed {flag(name)} here ({provider.server or provider.name}). Leave it out."
    if config.spacing == "qwen" and (config.frames or 0) % 2:
        yield "--spacing qwen takes frames in pairs. Give an even --frames."
    if (config.video_tokens or config.frame_tokens) and provider.name == "gemini":
        yield "Gemini's tokens do not depend on a frame's size. Use --resolution in place of a token budget."
    if config.media != "video":
        return
    if config.image_format != "jpeg":
        yield f"image_format {config.image_format} is for frames that go as images. Use --media frames."
    is_native = limits.video == "source" and config.fps
    if (
        is_native
        and config.spacing in ("ends", "starts")
        and spec.origins.get("spacing") in ("flag", "study", "protocol")
    ):
        yield f"--spacing picks frames, and {provider.name} picks its own from native video. Use --media frames."
    if config.timestamps:
        yield "--timestamps labels frames, and a video has its own clock. Use --media frames."
    if config.seek == "keyframe" and limits.video == "source":
        yield f"--seek keyframe picks frames, and {provider.name} picks its own from native video. Use --media frames."
    if limits.video_rate and (fps := max(rate for _, rate in rates(config))) > limits.video_rate:
        remedy = limits.video_rate_remedy or "Lower it, or use --media frames."
        yield f"--fps {fps:g} is over the {limits.video_rate:g} that this video input keeps. {remedy}"
    if limits.paired_frames and (config.frames or 0) % 2:
        yield "This server reads video frames in pairs. Give an even --frames."


def _unfit_for_the_questions(spec: RunSpec, config: RunConfig, benchmark: Benchmark) -> Iterator[str]:
    examples = {(question.kind, question.task): question for question in benchmark.questions}.values()
    unfit = [question for question in examples if config.constrain and not KINDS[question.kind].constraint(question)]
    if free := [question.kind for question in unfit if question.task in chosen_tasks(benchmark, spec)]:
        yield f"--constrain cannot hold a {free[0]} answer to a form. Leave it out, or choose tasks with --task."
    if config.subtitles and not any(s.subtitle_file for question in benchmark.questions for s in question.segments):
        yield f"{benchmark.name} has no subtitles. Leave out --subtitles, or name their files in a column `subtitles`."
    has_field = any(prompts.places_subtitles(template) for template in config.custom_prompts.values())
    rules = {s.subtitle_file.rule for question in examples for s in question.segments if s.subtitle_file}
    if has_field and config.subtitles and config.media == "frames" and "interleaved" in rules:
        yield f"{benchmark.name}'s subtitles go among the frames. Take {{subtitles}} out of the --prompt template."
    rotating = {"--probe rotate-options": config.probe == "rotate-options", "--circular": config.circular}
    for name, is_given in rotating.items():
        if is_given and not any(KINDS[question.kind].lettered for question in examples):
            yield f"{name} needs questions with lettered options, and there are none."
    if all(rotating.values()):
        yield "--circular asks every rotation, so --probe rotate-options adds nothing. Leave one out."


def check_marking(spec: RunSpec, benchmark: Benchmark, observer: Observer, *, has_judge: bool, spends: bool) -> None:
    """Refuses what could not give a score, before anything is spent."""
    needing_a_score = {"--precision": spec.selection.precision, "--against": spec.selection.against}
    for name, value in (needing_a_score | {"--probe": spec.asking.probe, "--circular": spec.asking.circular}).items():
        if value and not benchmark.labelled:
            raise ApievalError(
                f"{name} needs a score, and these questions of {benchmark.name} have no public answers. "
                "Leave it out, or choose another --split."
            )
    chosen = chosen_tasks(benchmark, spec)
    questions = [question for question in benchmark.questions if question.task in chosen]
    check_parser(spec.marking.parser, (cast(Row, question_fields(question)) for question in questions))
    if has_judge:
        if not any(may_be_judged(question, unparsed=spec.marking.judge_unparsed) for question in questions):
            observer.note("No selected question needs a judge. With --judge-unparsed, it reads unclear choices.")
        return
    if not spends or not benchmark.labelled:
        return
    free_text = [] if spec.marking.judge else list(filter(is_free_text, questions))
    by_judge = [question for question in questions if needs_judge(question.kind)]
    # Among thousands of sentences, some will differ from the answer.
    if any(metric.of == "judge_score" for metric in benchmark.metrics):
        by_judge += free_text
    if tasks := dict.fromkeys(question.task for question in by_judge):
        others = dict.fromkeys(question.task for question in questions if question.task not in tasks)
        raise ApievalError(
            f"Only a judge can mark the replies of {', '.join(tasks)}. {way_on(one.kind for one in by_judge)}"
            + (f" Or leave them out with --task {','.join(others)}" if others else "")
        )
    if free_text:
        observer.note("A free-text reply that is not the answer will need --judge before there is a score.")
