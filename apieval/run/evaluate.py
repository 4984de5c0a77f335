"""A run from start to end: plan it, forecast it, ask what is left, and score it."""

from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from apieval.answers.marking import with_mark
from apieval.benchmarks.load import load
from apieval.client.client import ModelClient, recall
from apieval.client.money.budget import Budget
from apieval.client.money.tariff import Tariff
from apieval.client.pace.stop import Stop, StopSignal
from apieval.client.server_check import TRUSTED
from apieval.core.call import Call, Step
from apieval.core.observer import Forecast, Observer
from apieval.core.question import Benchmark, Question
from apieval.core.records import Sweep
from apieval.core.rows import Row
from apieval.run import like, named_models, replay
from apieval.run.ask.against import Against
from apieval.run.ask.pending import PendingQuestion
from apieval.run.ask.recorder import Recorder
from apieval.run.ask.runner import Runner
from apieval.run.ask.stopping import StopRules
from apieval.run.ask.strategy import strategy_for
from apieval.run.connect import open_model
from apieval.run.corrections import corrected
from apieval.run.defaults import with_defaults
from apieval.run.judge import check_judge, open_judge, settings_of_judge
from apieval.run.plan.forecast import forecast
from apieval.run.plan.preflight import check_annotations, checked_plan, read_videos
from apieval.run.plan.remaining import Plan, make_plan
from apieval.run.preview import Preview, preview_planned
from apieval.run.record import RUNS, new_record, reconcile, warn_of_changes
from apieval.run.shared_engine import SharedEngine
from apieval.run.unlabelled import check_labels
from apieval.run.workspace import open_workspace
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.score import Score
from apieval.scoring.sequential import Verdict
from apieval.settings.fields import Settings
from apieval.storage import run_folder
from apieval.storage.batch_log import BatchLog
from apieval.storage.cassette import Cassette
from apieval.storage.jsonlog import JsonLog
from apieval.storage.summaries import Summarised
from apieval_providers.base import Provider


@dataclass(frozen=True)
class Result:
    """After a dry run, `run` and `score` are None."""

    run: run_folder.Run | None
    score: Score | None
    # What was left to ask at the start, and what is left now.
    forecast: Forecast
    remaining: Forecast
    # Why the run ended early, if it did.
    stopped: Stop | None = None
    # The folder that the run is in, or would be in.
    out: Path | None = None
    # How it differs from the run that `against` names.
    against: Verdict | None = None


async def evaluate(
    settings: Settings,
    observer: Observer | None = None,
    signal: StopSignal | None = None,
    benchmark: Benchmark | None = None,
    root: Path = RUNS,
    sweep: Sweep | None = None,
    provider: type[Provider] | None = None,
    name: str | None = None,
    previews: Mapping[str, Callable[[Preview], None]] = {},
    engine: SharedEngine | None = None,
) -> Result:
    """`root` holds the default folder, `sweep` says what the run is one of, and `provider` stands for --provider.

    `name` is for its row in a table. A dry run gives each of `previews` the request of the question with that id.
    """
    observer, signal = observer or Observer(), signal or StopSignal()
    settings, benchmark, tape = _inputs(settings, benchmark, observer)
    async with AsyncExitStack() as stack:
        # Whom to ask, and where the run lives.
        of_judge = settings_of_judge(settings) if settings.judge and not tape else None
        if tape:
            model = replay.recorded_model(settings, benchmark, tape)
        else:
            judge = await stack.enter_async_context(open_judge(of_judge, benchmark, observer)) if of_judge else None
            model = await stack.enter_async_context(open_model(settings, benchmark, observer, provider, engine))
            model = replace(model, judge=judge, judges_unparsed=settings.judge_unparsed)
        check_judge(benchmark, settings, model, observer)
        space = await stack.enter_async_context(open_workspace(settings, model.config, root))
        out, earlier, videos = space.out, space.earlier, space.videos
        config, redo = reconcile(out, earlier, settings, model.config, tape)
        model = replace(model, config=config)
        limits = [config.max_output_tokens, *(step["max_output_tokens"] for step in redo)]

        # What is left to ask.
        rows = run_folder.read_rows(ledger := JsonLog[Row](out / run_folder.LEDGER))

        def stored(call: Call) -> Step | None:
            return recall(model, tape or space.cache_of(model.asked(call)), call)

        def planner(questions: dict[int, Question]) -> Plan:
            questions = {place: corrected(question, model, videos) for place, question in questions.items()}
            return make_plan(questions, settings.repeats, rows, model, limits, stored)

        async def read(pending: PendingQuestion) -> None:
            await read_videos(pending, benchmark, model, videos)
            pending.question = corrected(pending.question, model, videos)

        jobs_are_out = bool(BatchLog(out).unfinished())
        # A batch job and a cassette hold every question's key, so they need all hashes first.
        later = not (tape or settings.record or settings.tier == "batch" or jobs_are_out)
        plan = await checked_plan(
            benchmark,
            settings,
            model,
            videos,
            rows,
            tape.videos if tape else {},
            planner,
            observer,
            may_read_later=later,
        )
        record = new_record(earlier, settings, benchmark, model, plan)
        record |= {"redo": redo, "replay": tape.origin if tape else None, "sweep": sweep or record["sweep"]}
        record["name"] = name or (settings._named_in[1] if settings._named_in else (earlier or {}).get("name"))
        if earlier:
            warn_of_changes(earlier, record, plan, model.weights_unknown and not tape, observer)
        if model.trusted and TRUSTED not in record["warnings"]:
            record["warnings"] = [*record["warnings"], TRUSTED]
        marked = MarkedRun(record, [*plan.kept, *plan.free])
        against = Against(settings, marked, plan.questions.values(), out) if settings.against else None

        # What it will cost.
        has_work = bool(plan.pending) or jobs_are_out
        asked = [(model, settings, ""), *([(model.judge, of_judge, "judge")] if model.judge and of_judge else [])]
        tariffs = [Tariff(own, one.provider, role, needs_prices=has_work) for one, own, role in asked]
        budget = Budget(out, settings, *tariffs)
        at_start = forecast(plan.pending, marked, len(plan.free), model, videos, tariffs, budget)
        for one, _, _ in asked if has_work and not settings.dry_run else ():
            one.connect()
        observer.forecast(at_start)
        if settings.dry_run:
            for question_id, show in previews.items():
                show(await preview_planned(question_id, plan, read, model, videos))
            return Result(None, None, at_start, at_start, out=out)

        # Ask it.
        space.claim()
        rates = [tariff.record() for tariff in tariffs if tariff.prices]
        record["prices"] = [*record["prices"], *(new for new in rates if new not in record["prices"])]
        run_folder.write_record(out, record)
        ledger.append(*plan.withdrawn, *(with_mark(*marked.marked[row["id"]][row["repeat"]]) for row in plan.free))
        recorder = Recorder(marked, ledger, observer)
        rules = StopRules(signal, marked, recorder.progress, settings.precision, against)
        rules.after_answer()
        if has_work:
            clients = [
                ModelClient(one, own, tariff, budget, space.cache_of(one), videos, signal, recorder.progress)
                for (one, own, _), tariff in zip(asked, tariffs, strict=True)
            ]
            await Runner(clients, recorder, rules, observer, read).run(plan.pending, out)

        # Write it up.
        record["stopped"] = signal.stopped and signal.stopped._asdict()
        try:
            run_folder.write_record(out, record)
            if path := settings.record:
                questions, strategy = list(plan.questions.values()), strategy_for(model, limits)
                if lacking := replay.record_cassette(path, settings, record, questions, strategy, stored):
                    observer.warn(f"{path} lacks {lacking:,} questions that are unanswered or no longer in the cache.")
        except OSError as error:
            signal.disk_failed(error)
        left = [one for one in plan.pending if not recorder.has_outcome(one.question.id, one.repeat)]
        # A video that proved damaged has nothing to estimate.
        left = [one for one in left if (call := one.next_call()) and all(map(videos.opens, call.segments))]
        remaining = forecast(left, marked, 0, model, videos, tariffs, budget)
        verdict = against.standing() if against else None
        return Result(*_scored(out, marked, plan), at_start, remaining, signal.stopped, out, verdict)


def _inputs(
    settings: Settings, benchmark: Benchmark | None, observer: Observer
) -> tuple[Settings, Benchmark, Cassette | None]:
    """The settings with all that a named model, a published row, a cassette or the benchmark adds to them."""
    settings = like.applied(named_models.expanded(settings), observer)
    if tape := Cassette(settings.replay) if settings.replay else None:
        settings = replay.as_recorded(settings, tape)
    benchmark = benchmark or load(
        settings.benchmark, settings.data, settings.videos, settings.column, settings.answers, settings.split
    )
    settings = settings if tape else with_defaults(settings, benchmark)
    check_labels(benchmark, settings)
    check_annotations(benchmark, settings, observer)
    return settings, benchmark, tape


def _scored(out: Path, marked: MarkedRun, plan: Plan) -> tuple[run_folder.Run, Score]:
    """As `apieval score` would, without reading and marking the ledger again."""
    for row in plan.superseded:
        if row["repeat"] not in marked.marked[row["id"]]:
            marked.add(row)
    run = run_folder.Run(out)
    Summarised(run, marked).store_in_folder()
    return run, run_folder.score_with_cost(run, marked)
