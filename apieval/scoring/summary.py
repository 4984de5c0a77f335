"""The little that a list, a table or a figure needs of a run, so that a hundred runs are quick to show."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from apieval.core.rows import Row, steps_of
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.statistics import Interval
from apieval.text import usd


@dataclass(frozen=True)
class Summary:
    # None until every selected question has the model's outcome.
    headline: Interval | None
    finished: bool
    # Of questions times repeats: those with the model's outcome, and those that failed.
    outcomes: int
    failed: int
    # Replies that need a judge and have no verdict.
    unjudged: int
    # What the answers cost when they were first asked, and how many calls that leaves out for want of a price.
    priced_usd: float
    unpriced: int
    # The judge and the parser that had a say in some mark, in words.
    markers: list[str]
    # The names under which the server answered.
    served_as: list[str]
    # Of the answers to a video: those whose frames the server chose, and those whose frames apieval chose and joined.
    native: int
    joined: int
    # What replies showed to be amiss.
    warnings: list[str]

    @property
    def cost_usd(self) -> float | None:
        return None if self.unpriced else self.priced_usd


@dataclass(frozen=True)
class PerQuestion:
    """The means of what the model under test took for one answer. Its judge is left out."""

    turns: float
    # Each counts once, however many turns sent it. None where the model chose them at the server.
    frames: float | None
    # When it was first asked, whichever run paid. None without a price.
    cost_usd: float | None

    def __str__(self) -> str:
        frames = "" if self.frames is None else f", {round(self.frames, 1):g} frames"
        cost = "" if self.cost_usd is None else f", {usd(self.cost_usd)}"
        return f"{round(self.turns, 1):g} {'turn' if round(self.turns, 1) == 1 else 'turns'}{frames}{cost}"


def per_question(rows: Iterable[Row]) -> PerQuestion | None:
    """None for the replies of another tool."""
    turns, frames, costs = [], [], []
    for row in rows:
        if row["status"] != "failed" and (media := row.get("media")):
            steps = [step for step in steps_of(row) if step["role"] != "verdict"]
            # A turn that was cut and asked again is paid for twice, and counts once.
            turns.append(1 + sum(step["status"] != "truncated" for step in steps[:-1]))
            frames.append(None if media.get("agentic") else media["frames"])
            costs += [step["cost_usd"] for step in steps]
    if not turns:
        return None
    return PerQuestion(
        turns=fmean(turns),
        frames=None if None in frames else sum(filter(None, frames)) / len(turns),
        cost_usd=None if None in costs else round(sum(filter(None, costs)) / len(turns), 9),
    )


def summarise(run: MarkedRun) -> Summary:
    rows = [row for row, _ in run.rows()]
    finished = run.is_answered and not run.awaits_figures
    failed = sum(row["status"] == "failed" for row in rows)
    costs = _costs(rows)
    videos = [media for row in rows if (media := row.get("media")) and media["kind"] == "video"]
    native = sum(media["times"] is None for media in videos)
    return Summary(
        headline=run.measure(run.metrics[0]) if finished else None,
        finished=finished,
        outcomes=len(rows) - failed,
        failed=failed,
        unjudged=len(run.unjudged()),
        priced_usd=round(sum(filter(None, costs)), 9),
        unpriced=costs.count(None),
        markers=sorted({words for row in rows for words in run.markers(row)}),
        served_as=sorted({name for row in rows if (name := row.get("model"))}),
        native=native,
        joined=len(videos) - native,
        warnings=warnings_of(rows),
    )


def warnings_of(rows: Iterable[Row]) -> list[str]:
    return list({kind: text for row in rows for kind, text in row.get("warnings", {}).items()}.values())


def _costs(rows: Iterable[Row]) -> list[float | None]:
    """Of each call when it was first made, whichever run paid."""
    costs = {step["key"]: step["cost_usd"] for row in rows for step in steps_of(row)}
    return list(costs.values())
