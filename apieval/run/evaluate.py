"""A run from start to end: plan it, forecast it, ask what is left, and score it."""

import tempfile
from collections.abc import Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from apieval.benchmarks import registry
from apieval.client.batch import BatchRunner
from apieval.client.books import Books, recall
from apieval.client.budget import Budget
from apieval.client.live import LiveRunner
from apieval.client.pricing import open_budget
from apieval.client.session import Session
from apieval.client.stop import Stop, StopSignal
from apieval.client.uploads import Uploads
from apieval.core.question import Benchmark, Question, raise_problems
from apieval.core.settings import Settings
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.media.index import VideoIndex
from apieval.media.pool import DecoderPool
from apieval.media.preparer import Preparer
from apieval.media.store import FrameStore
from apieval.run import like, plan
from apieval.run.forecast import Forecast, Forecaster
from apieval.run.jobs import Call, PendingQuestion, Steps
from apieval.run.observer import Observer
from apieval.run.record import RUNS, default_folder, new_record, reconcile
from apieval.run.resolve import look_of
from apieval.run.selection import select
from apieval.run.target import Target, open_target
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.score import Score
from apieval.storage import cassette, run_folder
from apieval.storage.batch_log import BatchLog
from apieval.storage.cache import ResponseCache, cache_folder
from apieval.storage.jsonlog import JsonLog
from apieval_providers.contract import Reply

_SKIP_ADVICE = "To run the other questions as a partial result, add --skip-missing."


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
    control: StopSignal | None = None,
    benchmark: Benchmark | None = None,
    root: Path = RUNS,
    sweep: Json | None = None,
) -> Result:
    """`root` holds the default folder, and `sweep` says what the run is one of."""
    observer = observer or Observer()
    settings = like.applied(settings, observer)
    tape = cassette.Cassette(settings.replay) if settings.replay else None
    settings = tape.completed(settings) if tape else settings
    benchmark = benchmark or registry.load(settings.benchmark, settings.data, settings.videos)
    for warning in filter(None, [*benchmark.warnings, None if benchmark.problems else benchmark.count_warning()]):
        observer.warn(warning)
    if benchmark.problems or (settings.serve and not tape and not settings.skip_missing):
        # No run can start, or an engine would take minutes to: tell now of all that is known to be missing.
        chosen = select(benchmark, settings, lambda _: True).values() if benchmark.questions else []
        lacking = [plan.missing(q, s, benchmark) for q in chosen for s in q.segments if s.path is None]
        raise_problems([*benchmark.problems, *lacking], "" if benchmark.problems else _SKIP_ADVICE)
    async with AsyncExitStack() as stack:
        target = await stack.enter_async_context(open_target(settings, benchmark, observer, tape))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="apieval-")))
        pool = await stack.enter_async_context(DecoderPool(settings.decode_timeout))
        if settings.out or not tape:
            out = settings.out or default_folder(settings, target.setup, root)
        else:
            out = scratch / "run" if settings.dry_run else Path(tempfile.mkdtemp(prefix="apieval-replay-"))
        evaluation = _Evaluation(settings, benchmark, target, out, scratch, pool, observer, stack)
        return await evaluation.run(control or StopSignal(), sweep)


class _Evaluation:
    def __init__(
        self,
        settings: Settings,
        benchmark: Benchmark,
        target: Target,
        out: Path,
        scratch: Path,
        pool: DecoderPool,
        observer: Observer,
        stack: AsyncExitStack,
    ) -> None:
        self.settings, self.benchmark, self.out, self.pool, self.observer = settings, benchmark, out, pool, observer
        self._stack, self._locked = stack, False
        if out.is_file():
            raise ApievalError(f"--out {out} is a file. Give a folder.")
        if settings.record:
            cassette.require_writable(settings.record)
        if out.exists():
            self._lock()
        self.earlier = run_folder.read_record(out)
        if self.earlier is None and (out / run_folder.LEDGER).exists():
            raise ApievalError(f"{out} has a ledger but no {run_folder.RECORD}. Restore that, or give another --out.")
        setup, self.redo = reconcile(out, self.earlier, settings, target)
        self.target, self.provider = replace(target, setup=setup), target.provider
        self.steps = Steps(setup, target.sent, [setup.max_output_tokens, *(r["max_output_tokens"] for r in self.redo)])
        self.look = look_of(setup, self.provider)
        self.shared = scratch if settings.no_cache or target.cassette else cache_folder(settings.cache_dir)
        self.weights_unknown = bool(setup.server) and not setup.weights and not target.cassette
        self.cache = ResponseCache(out / "cache" if settings.no_cache or self.weights_unknown else self.shared)
        self.ledger = JsonLog(out / run_folder.LEDGER)

    def _lock(self) -> None:
        if not self._locked and not self.settings.dry_run:
            self._stack.enter_context(run_folder.sole_writer(self.out))
            self._locked = True

    async def run(self, control: StopSignal, sweep: Json | None) -> Result:
        settings = self.settings
        todo = await self._plan()
        open_jobs = BatchLog(self.out).unfinished()
        has_work = bool(todo.pending or open_jobs)
        budget = open_budget(self.out, settings, self.provider, needs_prices=has_work)
        if has_work and budget.cap is None and (before := (self.earlier or {}).get("max_cost")) is not None:
            self.observer.warn(f"This run had --max-cost {before:g} before, and now has no cap.")
        record = new_record(self.earlier, settings, self.benchmark, self.target, todo, self.redo)
        record["sweep"] = sweep or record["sweep"]
        forecast = self._forecast(todo.pending, MarkedRun(record, []), todo, budget)
        if has_work and not settings.dry_run:
            self.target.connect()
        self.observer.forecast(forecast)
        if settings.dry_run:
            return Result(None, None, forecast, forecast)
        self._lock()
        if run_folder.read_record(self.out) != self.earlier:
            raise ApievalError(f"Another apieval has just written to {self.out}. Run the command again.")
        if budget.tariff.prices and (rates := budget.tariff.prices.record(settings.tier)) not in record["prices"]:
            record["prices"] = [*record["prices"], rates]
        run_folder.write_record(self.out, record)
        books = Books(
            self.steps, self.cache, self.ledger, MarkedRun(record, []), control, self.observer, settings.precision
        )
        books.open(todo.kept, todo.free)
        if has_work:
            await self._ask(todo.pending, budget, books, bool(open_jobs))
        record["stopped"] = control.stopped and control.stopped._asdict()
        try:
            run_folder.write_record(self.out, record)
            if settings.record:
                self._record_cassette(settings.record, record, todo)
        except OSError as error:
            books.disk_failed(error)
        left = [job for job in todo.pending if not books.has_outcome(job)]
        remaining = self._forecast(left, books.sheet, replace(todo, kept=[], free=[]), budget)
        run = run_folder.Run(self.out)
        return Result(run, run_folder.score_of(run), forecast, remaining, control.stopped)

    async def _plan(self) -> plan.Plan:
        settings, tape = self.settings, self.target.cassette
        rows = run_folder.read_rows(self.ledger)
        remembered = {segment["name"]: segment["sha256"] for row in rows for segment in row["segments"]}
        remembered |= tape.videos if tape else {}

        def usable(question: Question) -> bool:
            return not settings.skip_missing or all(s.path or s.name in remembered for s in question.segments)

        questions = select(self.benchmark, settings, usable)
        catalog = VideoIndex(self.shared / "videos")
        hashes = plan.hashes_by_name(questions.values(), catalog, remembered)
        todo = plan.make_plan(questions, settings.repeats, hashes, rows, self.steps, self._recall)
        if len(todo.pending) > 200:
            self.observer.note(f"Checking the videos of {len(todo.pending):,} questions.")
        problems = await plan.check_videos(todo.pending, self.benchmark, catalog, self.pool)
        if not settings.skip_missing:
            raise_problems([problem for found in problems.values() for problem in found], _SKIP_ADVICE)
        todo.drop(set(problems))
        plan.require_questions(todo, bool(settings.shard))
        if settings.skip_missing and (absent := sum(not usable(q) for q in self.benchmark.questions) + len(problems)):
            self.observer.note(f"{absent:,} questions of the benchmark lack a usable video and are left out.")
        if self.weights_unknown and todo.kept:
            self.observer.warn(
                f"{len(todo.kept):,} answers are from before this start, and nothing shows that the server still has "
                "the same weights. If they have changed, name them with --revision."
            )
        return todo

    def _recall(self, job: PendingQuestion, call: Call) -> tuple[Json, Reply] | None:
        if tape := self.target.cassette:
            return tape.play(call, job.question.id, self.provider)
        return recall(self.cache, self.provider, call)

    def _forecast(self, pending: list[PendingQuestion], sheet: MarkedRun, todo: plan.Plan, budget: Budget) -> Forecast:
        for row in (*todo.kept, *todo.free) if pending else ():
            sheet.add(row)
        sample = [m.row for task in sheet.tasks for q in sheet.finished_prefix(task) for m in sheet.marked[q].values()]
        total = len(todo.questions) * self.settings.repeats
        return Forecaster(self.provider, self.steps, self.look, budget.tariff).forecast(
            pending,
            sample if pending else [],
            questions=total,
            done=total - len(pending) - len(todo.free),
            cached=len(todo.free),
            spent_usd=None if budget.own.unpriced else budget.own.committed,
            cap_usd=budget.cap,
            left_usd=budget.left,
        )

    async def _ask(self, pending: list[PendingQuestion], budget: Budget, books: Books, open_jobs: bool) -> None:
        settings = self.settings
        store = FrameStore(settings.frame_dir or self.shared / "frames", settings.frame_store_gb * 1e9)
        uploads = Uploads(self.provider)
        session = Session(
            settings, self.provider, self.look, Preparer(self.look, store, self.pool), budget, books, uploads
        )
        session.settled()
        self.observer.start(books.progress)
        try:
            with budget.writing():
                # Jobs that are out are collected whatever the tier is now, or their questions would be paid for twice.
                if settings.tier == "batch" or open_jobs:
                    pending = await BatchRunner(session, self.out, pending).run()
                if settings.tier != "batch":
                    await LiveRunner(session, pending).run()
        finally:
            self.observer.finish()
            if not books.control.aborted:
                await uploads.delete_all()
        if uploads.left_behind:
            self.observer.warn(f"Could not delete {', '.join(uploads.left_behind)}. The provider does after 48 hours.")

    def _record_cassette(self, path: Path, record: Json, todo: plan.Plan) -> None:
        entries: dict[str, Json] = {}

        def collect(job: PendingQuestion, call: Call) -> tuple[Json, Reply] | None:
            if stored := self._recall(job, call):
                entries.setdefault(call.key, stored[0] | {"id": job.question.id})
            return stored

        lacking = sum(plan.follow(job, self.steps, collect) is None for job in self._fresh_jobs(todo))
        cassette.write(path, self.settings, record, todo.hashes, entries.values())
        if lacking:
            self.observer.warn(f"{path} lacks {lacking:,} questions that are unanswered or no longer in the cache.")

    def _fresh_jobs(self, todo: plan.Plan) -> Iterator[PendingQuestion]:
        for question in todo.questions.values():
            hashes = tuple(todo.hashes[segment.name] for segment in question.segments)
            for repeat in range(self.settings.repeats):
                yield PendingQuestion(question, repeat, hashes, self.steps.output_limits[0])
