"""A run from start to end: plan it, forecast it, ask what is left, and score it."""

import tempfile
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from apieval.answers.marking import with_mark
from apieval.benchmarks.load import load
from apieval.client.budget import Budget
from apieval.client.client import ModelClient, recall
from apieval.client.model import Model
from apieval.client.stop import Stop, StopSignal
from apieval.client.tariff import Tariff
from apieval.core.call import Call, Step
from apieval.core.observer import Forecast, Observer
from apieval.core.question import Benchmark
from apieval.core.records import Row, Sweep
from apieval.core.settings import Settings
from apieval.errors import ApievalError
from apieval.media.index import VideoIndex
from apieval.media.pool import DecoderPool
from apieval.media.store import FrameStore
from apieval.media.videos import Videos
from apieval.run import like, named_models, replay
from apieval.run.against import Against
from apieval.run.connect import open_model
from apieval.run.defaults import with_defaults
from apieval.run.forecast import forecast
from apieval.run.judge import check_judge, open_judge, settings_of_judge
from apieval.run.plan import make_plan
from apieval.run.preflight import check_annotations, checked_plan, read_videos
from apieval.run.preview import Preview, preview_planned
from apieval.run.record import RUNS, default_folder, new_record, reconcile, warn_of_changes
from apieval.run.recorder import Recorder
from apieval.run.runner import Runner
from apieval.run.stopping import StopRules
from apieval.run.strategy import strategy_for
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.score import Score
from apieval.scoring.sequential import Verdict
from apieval.storage import cassette, run_folder
from apieval.storage.batch_log import BatchLog
from apieval.storage.cache import ResponseCache, cache_folder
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
) -> Result:
    """`root` holds the default folder, `sweep` says what the run is one of, and `provider` stands for --provider.

    `name` is for its row in a table. A dry run gives each of `previews` the request of the question with that id.
    """
    observer, signal = observer or Observer(), signal or StopSignal()
    settings = like.applied(named_models.expanded(settings), observer)
    if tape := cassette.Cassette(settings.replay) if settings.replay else None:
        settings = replay.as_recorded(settings, tape)
    benchmark = benchmark or load(settings.benchmark, settings.data, settings.videos, settings.column, settings.answers)
    settings = settings if tape else with_defaults(settings, benchmark)
    check_annotations(benchmark, settings, observer)
    async with AsyncExitStack() as stack:
        # Whom to ask, and where the run lives.
        of_judge = settings_of_judge(settings) if settings.judge and not tape else None
        if tape:
            model = replay.recorded_model(settings, benchmark, tape)
        else:
            judge = await stack.enter_async_context(open_judge(of_judge, benchmark, observer)) if of_judge else None
            model = await stack.enter_async_context(open_model(settings, benchmark, observer, provider))
            model = replace(model, judge=judge, judges_unparsed=settings.judge_unparsed)
        check_judge(benchmark, settings, model, observer)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="apieval-")))
        if settings.out or not tape:
            out = settings.out or default_folder(settings, model.config, root)
        else:
            out = scratch / "run" if settings.dry_run else Path(tempfile.mkdtemp(prefix="apieval-replay-"))
        _check_paths(out, settings)
        if locked := out.exists() and not settings.dry_run:
            stack.enter_context(run_folder.sole_writer(out))
        earlier = run_folder.read_record(out)
        config, redo = reconcile(out, earlier, settings, model.config, tape)
        model, limits = (
            replace(model, config=config),
            [config.max_output_tokens, *(r["max_output_tokens"] for r in redo)],
        )
        shared = scratch if settings.no_cache or tape else cache_folder(settings.cache_dir)

        def cache_of(asked: Model) -> ResponseCache:
            return ResponseCache(out / "cache" if settings.no_cache or asked.weights_unknown else shared)

        def stored(call: Call) -> Step | None:
            return recall(model, tape or cache_of(model.asked(call)), call)

        pool = await stack.enter_async_context(DecoderPool(settings.decode_timeout))
        frames = FrameStore(settings.frame_dir or shared / "frames", settings.frame_store_gb * 1e9)
        videos = Videos(VideoIndex(shared / "videos"), frames, pool)

        # What is left to ask.
        rows = run_folder.read_rows(ledger := JsonLog[Row](out / run_folder.LEDGER))
        planner = partial(
            make_plan, repeats=settings.repeats, rows=rows, model=model, output_limits=limits, recall=stored
        )
        # A batch job and a cassette hold every question's key, so they need all hashes first.
        later = not (tape or settings.record or settings.tier == "batch" or BatchLog(out).unfinished())
        recorded = tape.videos if tape else {}
        plan = await checked_plan(
            benchmark, settings, model, videos, rows, recorded, planner, observer, may_read_later=later
        )
        read = partial(read_videos, benchmark=benchmark, model=model, videos=videos)

        # What it will cost.
        has_work = bool(plan.pending or BatchLog(out).unfinished())
        asked = [(model, settings, ""), *([(model.judge, of_judge, "judge")] if model.judge and of_judge else [])]
        tariffs = [Tariff(own, one.provider, role, needs_prices=has_work) for one, own, role in asked]
        budget = Budget(out, settings, *tariffs)
        record = new_record(earlier, settings, benchmark, model, plan)
        if earlier:
            warn_of_changes(earlier, record, plan, model.weights_unknown and not tape, observer)
        record |= {"redo": redo, "replay": tape.origin if tape else None, "sweep": sweep or record["sweep"]}
        record["name"] = name or (settings._named_in[1] if settings._named_in else (earlier or {}).get("name"))
        marked = MarkedRun(record, [*plan.kept, *plan.free])
        against = Against(settings, marked, plan.questions.values(), out) if settings.against else None
        at_start = forecast(plan.pending, marked, len(plan.free), model, videos, tariffs, budget)
        if has_work and not settings.dry_run:
            for one, _, _ in asked:
                one.connect()
        observer.forecast(at_start)
        if settings.dry_run:
            for question_id, show in previews.items():
                show(await preview_planned(question_id, plan, read, model, videos))
            return Result(None, None, at_start, at_start, out=out)

        # Ask it.
        if not locked:
            stack.enter_context(run_folder.sole_writer(out))
        if run_folder.read_record(out) != earlier:
            raise ApievalError(f"Another apieval has just written to {out}. Run the command again.")
        for tariff in tariffs:
            if tariff.prices and (rates := tariff.record()) not in record["prices"]:
                record["prices"] = [*record["prices"], rates]
        run_folder.write_record(out, record)
        ledger.append(*(with_mark(*marked.marked[row["id"]][row["repeat"]]) for row in plan.free))
        recorder = Recorder(marked, ledger, observer)
        rules = StopRules(signal, marked, recorder.progress, settings.precision, against)
        rules.after_answer()
        if has_work:
            clients = [
                ModelClient(one, own, tariff, budget, cache_of(one), videos, signal, recorder.progress)
                for (one, own, _), tariff in zip(asked, tariffs, strict=True)
            ]
            await Runner(clients, recorder, rules, observer, read).run(plan.pending, out)

        # Write it up.
        record["stopped"] = signal.stopped and signal.stopped._asdict()
        try:
            run_folder.write_record(out, record)
            questions, strategy = list(plan.questions.values()), strategy_for(model, limits)
            if (path := settings.record) and (
                lacking := replay.record_cassette(path, settings, record, questions, strategy, stored)
            ):
                observer.warn(f"{path} lacks {lacking:,} questions that are unanswered or no longer in the cache.")
        except OSError as error:
            signal.disk_failed(error)
        left = [one for one in plan.pending if not recorder.has_outcome(one.question.id, one.repeat)]
        # A video that proved damaged has nothing to estimate.
        left = [one for one in left if all(map(videos.opens, one.question.segments))]
        remaining = forecast(left, marked, 0, model, videos, tariffs, budget)
        for row in plan.superseded:
            if row["repeat"] not in marked.marked[row["id"]]:
                marked.add(row)
        run = run_folder.Run(out)
        Summarised(run, marked).store_in_folder()
        return Result(
            run,
            run_folder.score_with_cost(run, marked),
            at_start,
            remaining,
            signal.stopped,
            out,
            against.standing() if against else None,
        )


def _check_paths(out: Path, settings: Settings) -> None:
    if out.is_file():
        raise ApievalError(f"--out {out} is a file. Give a folder.")
    if (out / run_folder.LEDGER).exists() and not (out / run_folder.RECORD).exists():
        raise ApievalError(f"{out} has a ledger but no {run_folder.RECORD}. Restore that, or give another --out.")
    if settings.record:
        cassette.require_writable(settings.record)
