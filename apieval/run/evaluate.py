"""A run from start to end: plan it, forecast it, ask what is left, and score it."""

import tempfile
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from apieval.benchmarks.load import load
from apieval.client.budget import Budget
from apieval.client.client import ModelClient, recall
from apieval.client.stop import Stop, StopSignal
from apieval.client.tariff import Tariff
from apieval.core.observer import Forecast, Observer
from apieval.core.question import Benchmark, Question, raise_problems
from apieval.core.records import Row, Sweep
from apieval.core.settings import Settings
from apieval.errors import ApievalError
from apieval.media.index import VideoIndex
from apieval.media.pool import DecoderPool
from apieval.media.store import FrameStore
from apieval.media.videos import Videos
from apieval.run import like, named_models, replay
from apieval.run.connect import open_model
from apieval.run.forecast import forecast
from apieval.run.plan import SKIP_ADVICE, Plan, check_videos, make_plan, missing, with_hashes
from apieval.run.record import RUNS, default_folder, new_record, reconcile
from apieval.run.recorder import Recorder
from apieval.run.runner import Runner
from apieval.run.selection import select
from apieval.run.stopping import StopRules
from apieval.run.strategy import strategy_for
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.score import Score
from apieval.storage import cassette, run_folder
from apieval.storage.batch_log import BatchLog
from apieval.storage.cache import ResponseCache, cache_folder
from apieval.storage.jsonlog import JsonLog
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


async def evaluate(
    settings: Settings,
    observer: Observer | None = None,
    signal: StopSignal | None = None,
    benchmark: Benchmark | None = None,
    root: Path = RUNS,
    sweep: Sweep | None = None,
    provider: type[Provider] | None = None,
) -> Result:
    """`root` holds the default folder, `sweep` says what the run is one of, and `provider` stands for --provider."""
    observer, signal = observer or Observer(), signal or StopSignal()
    settings = like.applied(named_models.expanded(settings), observer)
    if tape := cassette.Cassette(settings.replay) if settings.replay else None:
        settings = replay.as_recorded(settings, tape)
    benchmark = benchmark or load(settings.benchmark, settings.data, settings.videos, settings.column, settings.answers)
    _check_annotations(benchmark, settings, observer)
    async with AsyncExitStack() as stack:
        # Whom to ask, and where the run lives.
        if tape:
            model = replay.recorded_model(settings, benchmark, tape)
        else:
            model = await stack.enter_async_context(open_model(settings, benchmark, observer, provider))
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
        weights_unknown = bool(config.server) and not config.weights and not tape
        cache = ResponseCache(out / "cache" if settings.no_cache or weights_unknown else shared)
        stored = partial(recall, model, tape or cache)
        pool = await stack.enter_async_context(DecoderPool(settings.decode_timeout))
        frames = FrameStore(settings.frame_dir or shared / "frames", settings.frame_store_gb * 1e9)
        videos = Videos(VideoIndex(shared / "videos"), frames, pool)

        # What is left to ask.
        rows = run_folder.read_rows(ledger := JsonLog[Row](out / run_folder.LEDGER))
        hashes = {s["name"]: s["sha256"] for row in rows for s in row["segments"]} | (tape.videos if tape else {})
        questions = _chosen(benchmark, settings, videos, hashes)
        plan = make_plan(questions, settings.repeats, rows, model, limits, stored)
        await _check_videos(plan, benchmark, settings, videos, hashes, observer)
        if weights_unknown and plan.kept:
            observer.warn(
                f"{len(plan.kept):,} answers are from before this start, and nothing shows that the server still has "
                "the same weights. If they have changed, name them with --revision."
            )

        # What it will cost.
        has_work = bool(plan.pending or BatchLog(out).unfinished())
        tariff = Tariff(settings, model.provider, needs_prices=has_work)
        budget = Budget(out, settings, tariff)
        if has_work and budget.cap is None and earlier and earlier["max_cost"] is not None:
            observer.warn(f"This run had --max-cost {earlier['max_cost']:g} before, and now has no cap.")
        record = new_record(earlier, settings, benchmark, model, plan)
        record |= {"redo": redo, "replay": tape.origin if tape else None, "sweep": sweep or record["sweep"]}
        marked = MarkedRun(record, [*plan.kept, *plan.free])
        at_start = forecast(plan.pending, marked, len(plan.free), model, videos, tariff, budget)
        if has_work and not settings.dry_run:
            model.connect()
        observer.forecast(at_start)
        if settings.dry_run:
            return Result(None, None, at_start, at_start)

        # Ask it.
        if not locked:
            stack.enter_context(run_folder.sole_writer(out))
        if run_folder.read_record(out) != earlier:
            raise ApievalError(f"Another apieval has just written to {out}. Run the command again.")
        if tariff.prices and (rates := tariff.prices.record(settings.tier)) not in record["prices"]:
            record["prices"] = [*record["prices"], rates]
        run_folder.write_record(out, record)
        ledger.append(*plan.free)
        recorder = Recorder(marked, ledger, observer)
        rules = StopRules(signal, marked, recorder.progress, settings.precision)
        rules.after_answer()
        if has_work:
            client = ModelClient(model, settings, tariff, budget, cache, videos, signal, recorder.progress)
            await Runner(client, recorder, rules, observer).run(plan.pending, out)

        # Write it up.
        record["stopped"] = signal.stopped and signal.stopped._asdict()
        try:
            run_folder.write_record(out, record)
            asked, strategy = list(plan.questions.values()), strategy_for(config, limits)
            if (path := settings.record) and (
                lacking := replay.record_cassette(path, settings, record, asked, strategy, stored)
            ):
                observer.warn(f"{path} lacks {lacking:,} questions that are unanswered or no longer in the cache.")
        except OSError as error:
            signal.disk_failed(error)
        left = [one for one in plan.pending if not recorder.has_outcome(one.question.id, one.repeat)]
        run = run_folder.Run(out)
        remaining = forecast(left, marked, 0, model, videos, tariff, budget)
        return Result(run, run_folder.score_of(run), at_start, remaining, signal.stopped)


def _check_annotations(benchmark: Benchmark, settings: Settings, observer: Observer) -> None:
    for warning in filter(None, [*benchmark.warnings, None if benchmark.problems else benchmark.count_warning()]):
        observer.warn(warning)
    if benchmark.problems or (settings.serve and not settings.replay and not settings.skip_missing):
        # No run can start, or an engine would take minutes to: tell now of all that is known to be missing.
        chosen = select(benchmark, settings, lambda _: True).values() if benchmark.questions else []
        lacking = [missing(q, s, benchmark) for q in chosen for s in q.segments if s.path is None]
        raise_problems([*benchmark.problems, *lacking], "" if benchmark.problems else SKIP_ADVICE)


def _check_paths(out: Path, settings: Settings) -> None:
    if out.is_file():
        raise ApievalError(f"--out {out} is a file. Give a folder.")
    if (out / run_folder.LEDGER).exists() and not (out / run_folder.RECORD).exists():
        raise ApievalError(f"{out} has a ledger but no {run_folder.RECORD}. Restore that, or give another --out.")
    if settings.record:
        cassette.require_writable(settings.record)


def _is_at_hand(question: Question, hashes: dict[str, str]) -> bool:
    return all(segment.path or segment.name in hashes for segment in question.segments)


def _chosen(benchmark: Benchmark, settings: Settings, videos: Videos, hashes: dict[str, str]) -> dict[int, Question]:
    chosen = select(benchmark, settings, lambda question: not settings.skip_missing or _is_at_hand(question, hashes))
    return dict(zip(chosen, with_hashes(chosen.values(), videos.index, hashes), strict=True))


async def _check_videos(
    plan: Plan, benchmark: Benchmark, settings: Settings, videos: Videos, hashes: dict[str, str], observer: Observer
) -> None:
    if len(plan.pending) > 200:
        observer.note(f"Checking the videos of {len(plan.pending):,} questions.")
    problems = await check_videos([pending.question for pending in plan.pending], benchmark, videos)
    if not settings.skip_missing:
        raise_problems([problem for found in problems.values() for problem in found], SKIP_ADVICE)
    plan.drop(problems)
    if not plan.questions and not settings.shard:
        raise ApievalError(
            "No selected question has its video. Check --data and --videos, or try `apieval data check`."
        )
    if settings.skip_missing and (
        absent := len(problems) + sum(not _is_at_hand(q, hashes) for q in benchmark.questions)
    ):
        observer.note(f"{absent:,} questions of the benchmark lack a usable video and are left out.")
