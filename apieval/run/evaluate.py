"""A run from start to end: plan it, forecast it, ask what is left, and score it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from apieval.client.pace.stop import Stop
from apieval.core.config import RunConfig
from apieval.core.observer import Forecast
from apieval.core.spec import RunSpec
from apieval.run.context import Context
from apieval.run.plan.fetching import NotFetched
from apieval.run.planning import plan_work, read_on_demand
from apieval.run.preview import preview_planned
from apieval.run.published import Published, beside
from apieval.run.sitting import Sitting
from apieval.run.workspace import open_workspace
from apieval.scoring.score import Score
from apieval.scoring.sequential import Verdict
from apieval.storage.run_folder import Run


@dataclass(frozen=True)
class Result:
    """After a dry run, `run` and `score` are None. So they are for several benchmarks, whose results are `runs`."""

    run: Run | None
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
    runs: Sequence["Result"] = ()
    # After a dry run, the effective settings.
    config: RunConfig | None = None
    # The figure that --like names, or else one that is known for the model.
    published: Published | None = None


async def evaluate(spec: RunSpec, context: Context) -> Result:
    try:
        return await _evaluate(spec, context)
    except NotFetched as lacking:
        if not context.observer.agrees_to_fetch(lacking.offer):
            raise
    return await _evaluate(spec.with_limits(fetch=True), context)


async def _evaluate(spec: RunSpec, context: Context) -> Result:
    async with open_workspace(spec, context) as space:
        work = await plan_work(space, context)
        sitting = Sitting(space, work, context)
        estimate = sitting.estimate()
        if spec.limits.dry_run:
            read = partial(read_on_demand, space)
            for question_id, show in context.previews.items():
                show(await preview_planned(question_id, work.plan, read, space.model, space.videos))
            published = beside(space, len(work.questions))
            return Result(None, None, estimate, estimate, out=space.out, config=space.model.config, published=published)
        await sitting.ask()
        await sitting.have_marked()
        run, score = sitting.write_up()
        ending = (sitting.remaining(), context.signal.stopped, space.out, sitting.verdict())
        return Result(run, score, estimate, *ending, published=beside(space, len(work.questions), score))
