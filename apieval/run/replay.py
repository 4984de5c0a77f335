"""A run that a cassette answers, and recording one."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from apieval.benchmarks.examples import read_examples
from apieval.client.model import Model
from apieval.core.call import Call, Step
from apieval.core.config import RunConfig
from apieval.core.question import Benchmark, Question
from apieval.core.records import RunRecord
from apieval.core.rows import CacheEntry
from apieval.errors import ReplayMiss
from apieval.files import Json
from apieval.run.ask.pending import PendingQuestion
from apieval.run.ask.strategy import Strategy
from apieval.run.connect import provider_class
from apieval.run.named_models import judge_settings
from apieval.run.resolve import custom_prompts, same_named
from apieval.settings.fields import Settings
from apieval.storage import cassette
from apieval.storage.cassette import Cassette
from apieval_providers.contract import ModelOptions


def as_recorded(settings: Settings, tape: Cassette) -> Settings:
    """`settings`, choosing the recorded questions wherever it does not say."""
    recorded = tape.selection | {name: getattr(tape.config, name) for name in ("benchmark", "split", "probe")}
    return settings.changed(
        **{name: value for name, value in recorded.items() if name not in settings.model_fields_set}
    )


def recorded_model(settings: Settings, benchmark: Benchmark, tape: Cassette) -> Model:
    """With the recorded settings in place of today's defaults, so that only what the user gives can differ."""
    recorded, said = tape.config, settings.model_fields_set - {"benchmark"}
    given = {
        name: value for name, value in same_named(settings, RunConfig).items() if name in said and value is not None
    }
    given["split"] = benchmark.split
    if settings.fps or settings.frames:
        given = {"fps": None, "frames": None} | given
    if settings.revision:
        given["weights"] = settings.revision
    if settings.extra_body:
        given["extra_body"] = json.loads(settings.extra_body)
    if settings.system:
        given["system"] = settings.system.strip() or None
    if settings.examples:
        given["examples"] = read_examples(settings.examples, benchmark, custom_prompts(settings, benchmark))
    if settings.prompt:
        given["custom_prompts"] = custom_prompts(settings, benchmark)
    if settings.probe:
        given["probe_seed"] = settings.seed
    if recorded.effort == "on" and settings.effort != "none":
        given.pop("effort", None)
    if settings.redo:
        given.pop("max_output_tokens")
    if given.get("fps_rule", recorded.fps_rule) != recorded.fps_rule:
        raise ReplayMiss(f"{tape.path} was not recorded with --fps-rule {given['fps_rule']}.")
    if given.get("strategy", recorded.strategy) != recorded.strategy:
        raise ReplayMiss(f"{tape.path} was recorded with --strategy {recorded.strategy}.")
    templates = {name: benchmark.templates[name] for name in {question.template for question in benchmark.questions}}
    model = _reader(replace(recorded, **given, prompts=templates | recorded.prompts), recorded, tape.sent)
    _check_judge(settings, tape)
    if not tape.judge:
        return model
    judge = RunConfig.from_json(tape.judge["settings"])
    unparsed = tape.judge["unparsed"] or settings.judge_unparsed
    return replace(model, judge=_reader(judge, judge, tape.judge["sent"]), judges_unparsed=unparsed)


def _reader(config: RunConfig, recorded: RunConfig, sent: Json) -> Model:
    """Only its reading of responses is needed, so today's checks of settings cannot break an old replay."""
    return Model(provider_class(recorded.provider)(ModelOptions(model=recorded.model)), config, sent)


def _check_judge(settings: Settings, tape: Cassette) -> None:
    if settings.judge:
        recorded = tape.judge and tape.judge["settings"]["model"]
        if not recorded or judge_settings(settings).model not in (None, recorded):
            raise ReplayMiss(f"{tape.path} was recorded with {recorded or 'no model'} as its judge. Leave out --judge.")


def record_cassette(
    path: Path,
    settings: Settings,
    record: RunRecord,
    questions: Sequence[Question],
    strategy: Strategy,
    recall: Callable[[Call], Step | None],
) -> int:
    """Returns how many questions it lacks."""
    every = [
        PendingQuestion(question, repeat, strategy) for question in questions for repeat in range(settings.repeats)
    ]
    lacking = sum(pending.follow(recall) is not None for pending in every)
    entries: dict[str, CacheEntry] = {}
    for step in (step for pending in every for step in pending.steps):
        entries.setdefault(step.key, step.entry | {"id": step.call.question_id})
    selection = settings.model_dump(include=cassette.SELECTION, exclude_unset=True)
    videos = {segment.name: segment.sha256 for question in questions for segment in question.segments}
    cassette.write(path, selection, record, videos, entries.values())
    return lacking
