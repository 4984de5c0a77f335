"""Reaching the judge: a second model, which sees text alone and shares the run's cap, cache and cassette."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from apieval.answers.judging import may_be_judged, needs_judge
from apieval.client.model import Model
from apieval.core.identity import stored_settings
from apieval.core.observer import Observer
from apieval.core.question import Benchmark
from apieval.core.records import JudgeRecord
from apieval.errors import ApievalError
from apieval.run.connect import open_model
from apieval.run.named_models import judge_settings
from apieval.run.plan.selection import chosen_tasks
from apieval.settings.fields import ModelSettings, PaceSettings, ServerSettings, Settings

# A named model may also have settings for questions and media, which mean nothing to a judge.
_OF_A_JUDGE = {*ModelSettings.model_fields, *ServerSettings.model_fields, *PaceSettings.model_fields, "price", "tier"}
_OF_THE_RUN = {"max_cost", "budget", "dry_run", "shard", "attempts", "timeout", "stall_timeout"}


def settings_of_judge(settings: Settings) -> Settings:
    named = judge_settings(settings)
    values = settings.model_dump(include=_OF_THE_RUN, exclude_unset=True)
    values |= named.model_dump(include=_OF_A_JUDGE - {"like", "constrain"}, exclude_unset=True)
    # A second round of batch jobs could take another day, to save little.
    judge = Settings(**values | ({"tier": "standard"} if named.tier == "batch" else {}))
    judge._named_in = named._named_in
    return judge


@asynccontextmanager
async def open_judge(settings: Settings, benchmark: Benchmark, observer: Observer) -> AsyncIterator[Model]:
    """`settings` are the judge's own."""
    # A verdict's key must not depend on the benchmark's frames.
    blank = replace(benchmark, name="judge", questions=[], defaults={})
    async with AsyncExitStack() as stack:
        try:
            judge = await stack.enter_async_context(open_model(settings, blank, observer))
        except ApievalError as error:
            raise ApievalError(f"--judge: {error}") from None
        yield judge


def judge_record(model: Model) -> JudgeRecord | None:
    if not model.judge:
        return None
    return {
        "settings": stored_settings(model.judge.config),
        "sent": model.judge.sent,
        "unparsed": model.judges_unparsed,
    }


def check_judge(benchmark: Benchmark, settings: Settings, model: Model, observer: Observer) -> None:
    chosen = chosen_tasks(benchmark, settings)
    questions = [question for question in benchmark.questions if question.task in chosen]
    if model.judge:
        if not any(may_be_judged(question, unparsed=model.judges_unparsed) for question in questions):
            observer.note("No selected question needs a judge. With --judge-unparsed, it reads unclear choices.")
    elif tasks := dict.fromkeys(question.task for question in questions if needs_judge(question.kind)):
        others = dict.fromkeys(question.task for question in questions if question.task not in tasks)
        raise ApievalError(
            f"Only a judge can mark the replies of {', '.join(tasks)}. Add --judge PROVIDER/MODEL"
            + (f", or leave them out with --task {','.join(others)}" if others else ".")
        )
