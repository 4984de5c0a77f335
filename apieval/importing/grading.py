"""Having a judge grade another tool's replies. It is a run in which every question already has its answer."""

import tempfile
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import cast

from apieval.answers.judging import judge_prompt
from apieval.answers.kinds.kind import Parser
from apieval.client.client import ModelClient, recall
from apieval.client.model import Model
from apieval.client.money.budget import Budget
from apieval.client.money.tariff import Tariff
from apieval.client.pace.stop import Stop, StopSignal
from apieval.core.call import Call, Step
from apieval.core.observer import Forecast, Observer
from apieval.core.question import Question
from apieval.core.records import CacheEntry, Row
from apieval.importing import imported_run
from apieval.importing.predictions import Predictions
from apieval.media.store.videos import Videos
from apieval.run.ask.pending import PendingQuestion
from apieval.run.ask.recorder import Recorder
from apieval.run.ask.runner import Runner
from apieval.run.ask.stopping import StopRules
from apieval.run.ask.strategy import next_verdict
from apieval.run.judge import judge_record, open_judge, settings_of_judge
from apieval.run.ledger_replies import LedgerReplies
from apieval.run.plan.forecast import forecast
from apieval.run.plan.selection import fair_order
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.score import Score
from apieval.settings.fields import Settings
from apieval.storage import run_folder
from apieval.storage.cache import ResponseCache, cache_folder
from apieval_providers.contract import Reply


@dataclass(frozen=True)
class Graded:
    """After a dry run, `marks` and `score` are None."""

    # What is left to ask.
    remaining: Forecast
    marks: MarkedRun | None = None
    score: Score | None = None
    stopped: Stop | None = None


@dataclass(eq=False)
class _Answered(PendingQuestion):
    """Its first step is the other tool's, and `row` is all that is known of that."""

    row: Row = field(kw_only=True)

    def _answered(self, model: Model, step: Step) -> Row:
        own = super()._answered(model, step)
        return self.row | cast(Row, {name: value for name, value in own.items() if name in ("attempts", "warnings")})


async def grade(
    predictions: Predictions, settings: Settings, parser: Parser, observer: Observer, signal: StopSignal
) -> Graded:
    of_judge, benchmark = settings_of_judge(settings), predictions.benchmark
    async with AsyncExitStack() as stack:
        out = settings.out or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="apieval-")))
        judge = await stack.enter_async_context(open_judge(of_judge, benchmark, observer))
        run = stack.enter_context(imported_run.opened(out, predictions, observer.warn, writing=not settings.dry_run))
        shared = cache_folder(None)
        cache = ResponseCache(out / "cache" if judge.weights_unknown else shared)
        # The client wants these, though a judge is shown no video.
        videos = await stack.enter_async_context(Videos.open(shared))

        # In a fair order, so that the estimate holds if the cap stops the judge.
        record = run.record
        questions = [q for q in fair_order(benchmark.questions, 0, evenly=True) if q.task in record["selected_counts"]]
        record["order"] = [(question.id, question.task, place) for place, question in enumerate(questions)]
        record["judge"] = judge_record(replace(judge, judge=judge, judges_unparsed=settings.judge_unparsed))
        record["max_cost"] = settings.max_cost
        in_ledger = LedgerReplies((row for row in run.earlier_rows if "judge" in row), judge)

        def stored(call: Call) -> Step | None:
            return in_ledger.recall(call) or recall(judge, cache, call)

        settled, pending = list[Row](), list[PendingQuestion]()
        for question in (question for question in questions if question.id in predictions.rows):
            row = predictions.rows[question.id]
            if not (prompt := judge_prompt(row, unparsed=settings.judge_unparsed, parser=parser)):
                settled.append(row)
            elif (one := _awaiting_verdict(question, row, prompt, judge)).follow(stored):
                pending.append(one)
            else:
                settled.append(one.final_row(judge))
        if not pending and not any("judge" in row for row in settled):
            advice = " With --judge-unparsed, it reads unclear choices." * (not settings.judge_unparsed)
            observer.note(f"No reply needs a judge.{advice}")
        # Questions that fail for good must not stand in the way of the others.
        failed = {row["id"] for row in run.earlier_rows if row["status"] == "failed" and "judge" in row}
        pending.sort(key=lambda one: one.question.id in failed)

        tariff = Tariff(of_judge, judge.provider, "judge", needs_prices=bool(pending))
        budget, marked = Budget(out, settings, tariff), MarkedRun(record, settled, parser)
        estimate = partial(forecast, run=marked, cached=0, model=judge, videos=videos, tariffs=[tariff], budget=budget)
        if pending and not settings.dry_run:
            judge.connect()
        observer.forecast(at_start := estimate(pending))
        if settings.dry_run:
            return Graded(at_start)

        if tariff.prices and (rates := tariff.record()) not in record["prices"]:
            record["prices"] = [*record["prices"], rates]
        run.write(settled, {one.question.id: one.outcome_keys(judge) for one in pending})
        recorder = Recorder(marked, run.ledger, observer)
        if pending:
            client = ModelClient(judge, of_judge, tariff, budget, cache, videos, signal, recorder.progress)
            rules = StopRules(signal, marked, recorder.progress, None, None)
            await Runner([client], recorder, rules, observer).run(pending, out)

        record["stopped"] = signal.stopped and signal.stopped._asdict()
        try:
            run_folder.write_record(out, record)
        except OSError as error:
            signal.disk_failed(error)
        marks = run_folder.marked(saved := run_folder.Run(out), parser)
        left = [one for one in pending if not recorder.has_outcome(one.question.id, 0)]
        return Graded(estimate(left), marks, run_folder.score_with_cost(saved, marks), signal.stopped)


def _awaiting_verdict(question: Question, row: Row, prompt: str, judge: Model) -> PendingQuestion:
    strategy = partial(next_verdict, prompt, judge.config.max_output_tokens)
    reply = Reply("answered", row["reply"] or "", None, None)
    entry = cast(CacheEntry, dict.fromkeys(["media", "tier", "cost_usd", "latency_s"]))
    answer = Step(Call(question.id, "", (), 0), row["key"], entry, reply)
    return _Answered(question, 0, strategy, [answer], row=row)
