"""The little that a list, a table or a figure needs of a run, so that a hundred runs are quick to show."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from apieval.answers.marking import KINDS
from apieval.core.question import Metric
from apieval.core.rows import OUTCOMES, Row
from apieval.scoring import metrics, statistics
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.statistics import Interval, Point


@dataclass(frozen=True)
class Summary:
    # None until every selected question has the model's outcome.
    headline: Interval | None
    finished: bool
    # Of questions times repeats: those with the model's outcome, and those that failed.
    outcomes: int
    failed: int
    cost_usd: float | None
    # The models that graded replies.
    judges: list[str]
    # Some question asks for times, so a run labels its frames unless it is told not to.
    needs_times: bool
    # What replies showed to be amiss.
    warnings: list[str]


class Answer(NamedTuple):
    """A finished question. The values are means over its repeats."""

    id: str
    task: str
    video: str
    tags: Mapping[str, str]
    value: float
    # What the headline measures, which is `value` unless it names one of a mark's extras.
    headline_value: float | None
    chance: float | None


def answers_of(run: MarkedRun) -> list[Answer]:
    answers, measure = [], run.metrics[0].of
    for question in (question for task in run.tasks for question in run.finished(task)):
        repeats = run.marked[question]
        row, first = repeats[0]
        value, extra = first.value, first.extras.get(measure)
        if run.repeats > 1:
            value = sum(mark.value for _, mark in repeats.values()) / run.repeats
            total = sum(mark.extras.get(measure, mark.value) for _, mark in repeats.values())
            extra = None if extra is None else total / run.repeats
        headline, chance = value if measure == "value" else extra, KINDS[row["kind"]].chance(row)
        answers.append(Answer(question, row["task"], row["video"], row.get("tags", {}), value, headline, chance))
    return answers


def points_of(answers: Iterable[Answer], metric: Metric) -> dict[str, Point]:
    """By question. The metric is of marks' values, or of what the headline measures."""
    plain, points = metric.mean_over in (None, "task") and not metric.where, {}
    for question, task, video, tags, value, headline_value, _ in answers:
        group = task if plain else metric.group_of(task, tags)
        measured = value if metric.of == "value" else headline_value
        if group is not None and measured is not None:
            points[question] = Point(group, video, measured)
    return points


def summarise(run: MarkedRun, answers: list[Answer]) -> Summary:
    finished, rows = 0 < len(answers) == len(run.record["order"]), [row for row, _ in run.rows()]
    points = points_of(answers, run.metrics[0]).values() if finished and run.labelled else None
    weights = metrics.weights_of(run.metrics[0], metrics.sizes_of(points or ()))
    failed = sum(row["status"] == "failed" for row in rows)
    return Summary(
        headline=statistics.accuracy(points, weights) if points else None,
        finished=finished,
        outcomes=len(rows) - failed,
        failed=failed,
        cost_usd=answers_cost(rows),
        judges=sorted({row["judge"]["model"] for row in rows if row.get("judge")}),
        needs_times=any(KINDS[kind].needs_times for kind in {row["kind"] for row in rows}),
        warnings=list(
            {kind: text for row in rows if "warnings" in row for kind, text in row["warnings"].items()}.values()
        ),
    )


def answers_cost(rows: Iterable[Row]) -> float | None:
    """What the answers cost when they were first asked, whichever run paid. None if any had no price."""
    costs: dict[str, float | None] = {}
    for row in rows:
        if row["status"] in OUTCOMES:
            costs[row["key"]] = row["cost_usd"]
        if "description_key" in row:
            costs[row["description_key"]] = row["description_cost_usd"]
        if "judge" in row and row["judge"]["reply"] is not None:
            costs[row["judge"]["key"]] = row["judge"]["cost_usd"]
    known = [cost for cost in costs.values() if cost is not None]
    return round(sum(known), 9) if len(known) == len(costs) else None
