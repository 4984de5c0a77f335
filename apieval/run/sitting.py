"""One command's turn at a run's folder: what it may spend, what it asks, and what it leaves there."""

from collections.abc import Sequence
from functools import partial

import anyio

from apieval.answers.judging import may_be_judged
from apieval.answers.marking import with_mark
from apieval.client.client import ModelClient
from apieval.client.function_client import FunctionClient
from apieval.client.model import Model
from apieval.client.money.budget import Budget
from apieval.client.money.tariff import Tariff
from apieval.core.external import Figures
from apieval.core.observer import Forecast
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.run.ask.against import Against
from apieval.run.ask.pending import PendingQuestion
from apieval.run.ask.recorder import Recorder
from apieval.run.ask.runner import Runner
from apieval.run.ask.stopping import StopRules
from apieval.run.ask.strategy import strategy_for
from apieval.run.context import Context
from apieval.run.plan.forecast import forecast
from apieval.run.planning import Work, read_on_demand
from apieval.run.record import new_record, warn_of_unknown_weights, with_earlier_questions
from apieval.run.replay import record_cassette
from apieval.run.workspace import Workspace
from apieval.scoring.external import replies_hash
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.score import Score
from apieval.scoring.sequential import Verdict
from apieval.storage import run_folder
from apieval.storage.summaries import Summarised


class Sitting:
    """Nothing is written before `ask`."""

    def __init__(self, space: Workspace, work: Work, context: Context) -> None:
        self._space, self._work, self._context = space, work, context
        self._pending = work.pending
        self._has_work = bool(self._pending) or work.jobs_are_out
        self._record = new_record(space, work, context.sweep)
        warn_of_unknown_weights(space, work, self._record, context.observer)
        # This refuses a trial that would spoil the folder, while nothing is spent.
        with_earlier_questions(self._record, space, work)
        self._marked = MarkedRun(self._record, [*work.plan.kept, *work.plan.free])
        self._cached = sum(map(self._marked.holds, work.plan.free))
        selection = space.spec.selection
        self._against = None
        if selection.against:
            self._against = Against(selection, self._marked, work.questions.values(), space.out)
        self._price()

    def estimate(self) -> Forecast:
        """Tells the observer, who may lift the default cap."""
        space, observer = self._space, self._context.observer
        found = self._forecast(self._pending, self._cached)
        if self._has_work and not space.spec.limits.dry_run:
            for model, _ in self._asked():
                if model is space.model or self._may_need_judge():
                    model.connect()
        observer.forecast(found)
        if space.spec.has_default_cap and found.passes_cap and observer.lifts_cap(found):
            space.spec = space.spec.with_limits(yes=True)
            self._price()
            return self._forecast(self._pending, self._cached)
        return found

    async def ask(self) -> None:
        space, record, signal = self._space, self._record, self._context.signal
        space.claim()
        rates = [tariff.record() for tariff in self._tariffs if tariff.prices]
        record["prices"] = [*record["prices"], *(new for new in rates if new not in record["prices"])]
        self._write_record()
        plan = self._work.plan
        free = (with_mark(row, self._marked.ledger_mark(row)) for row in plan.free)
        space.ledger.append(*plan.withdrawn, *free)
        self._recorder = recorder = Recorder(self._marked, space.ledger, self._context.observer)
        rules = StopRules(signal, self._marked, recorder.progress, space.spec.selection.precision, self._against)
        rules.after_answer()
        if not self._has_work:
            return
        clients = [
            self._client(model, spec, tariff)
            for (model, spec), tariff in zip(self._asked(), self._tariffs, strict=True)
        ]
        runner = Runner(clients, recorder, rules, self._context.observer, partial(read_on_demand, space))
        await runner.run(self._pending, space.out)

    async def have_marked(self) -> None:
        """By the benchmark's own tool, once every question has the model's outcome. It never sees a failure."""
        space, marked = self._space, self._marked
        harness = self._context.harness_of(space.benchmark.name)
        marked.take_figures()
        if not (harness and marked.is_answered and marked.awaits_figures):
            return
        rows = [row for row, _ in marked.rows()]
        replies = [
            {row["id"]: row["reply"] or "" for row in rows if row["repeat"] == repeat}
            for repeat in range(marked.repeats)
        ]
        figures = Figures(sha256=replies_hash(self._record, rows), metrics={}, failure=None)
        marking = partial(harness.figures, space.spec, replies, space.out, self._context.observer)
        try:
            figures["metrics"] = await anyio.to_thread.run_sync(marking, abandon_on_cancel=True)
        except ApievalError as error:
            figures["failure"] = str(error)
        self._record["figures"] = figures
        marked.take_figures()

    def write_up(self) -> tuple[run_folder.Run, Score]:
        """The score is that of `apieval score`, without reading and marking the ledger again."""
        signal, marked = self._context.signal, self._marked
        self._record["stopped"] = signal.stopped and signal.stopped._asdict()
        try:
            self._write_record()
            self._record_cassette()
        except OSError as error:
            signal.disk_failed(error)
        for row, found in MarkedRun(self._record, self._work.plan.superseded).rows():
            if row["repeat"] not in marked.marked[row["id"]]:
                marked.add(row, found)
        run = run_folder.Run(self._space.out)
        is_trial = (len(run.record["order"]), run.record["repeats"]) != (len(self._work.questions), self._work.repeats)
        if is_trial:
            self._context.observer.note(f"This score is of a trial. {run.path} keeps all the questions that it had.")
        else:
            Summarised(run, marked).store_in_folder()
        return run, run_folder.score_with_cost(run, marked)

    def remaining(self) -> Forecast:
        left = [one for one in self._pending if not self._recorder.has_outcome(one.question.id, one.repeat)]
        # A video that proved damaged has nothing to estimate.
        opens = self._space.videos.opens
        return self._forecast([one for one in left if (call := one.next_call()) and all(map(opens, call.segments))], 0)

    def verdict(self) -> Verdict | None:
        return self._against.standing() if self._against else None

    def _asked(self) -> list[tuple[Model, RunSpec]]:
        """The models that get requests. The judge is the last."""
        space = self._space
        asked = [] if space.replies else [(space.model, space.spec)]
        if space.model.judge and space.spec.judge:
            asked.append((space.model.judge, space.spec.judge))
        return asked or [(space.model, space.spec)]

    def _may_need_judge(self) -> bool:
        """If not, the judge needs no key."""
        unparsed = self._space.model.judges_unparsed
        return any(may_be_judged(question, unparsed=unparsed) for question in self._work.questions.values())

    def _client(self, model: Model, spec: RunSpec, tariff: Tariff) -> ModelClient:
        space, signal, progress = self._space, self._context.signal, self._recorder.progress
        kind = partial(FunctionClient, open_videos=space.open_videos) if model.is_function else ModelClient
        return kind(model, spec, tariff, self._budget, space.cache_of(model), space.videos, signal, progress)

    def _price(self) -> None:
        space = self._space
        self._tariffs = [
            Tariff(spec, model.provider, "" if model is space.model else "judge", needs_prices=self._has_work)
            for model, spec in self._asked()
        ]
        self._budget = Budget(space.out, space.spec, *self._tariffs)

    def _forecast(self, pending: Sequence[PendingQuestion], cached: int) -> Forecast:
        space = self._space
        return forecast(pending, self._marked, cached, space.model, space.videos, self._tariffs, self._budget)

    def _write_record(self) -> None:
        run_folder.write_record(self._space.out, with_earlier_questions(self._record, self._space, self._work))

    def _record_cassette(self) -> None:
        space = self._space
        if path := space.spec.paths.record:
            strategy = strategy_for(space.model)
            if lacking := record_cassette(path, self._record, [*self._work.questions.values()], strategy, space.stored):
                warning = f"{path} lacks {lacking:,} questions that are unanswered or no longer in the cache."
                self._context.observer.warn(warning)
