"""A metric's value and interval: over the questions that were asked, or estimated for the whole of their tasks."""

from collections import Counter
from collections.abc import Iterable, Mapping

from apieval.core.question import MACRO, MICRO, Metric
from apieval.scoring import statistics
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.statistics import Interval, Point


def leading(run: MarkedRun) -> dict[str, Metric]:
    """The headline, macro and micro. The headline is often one of the other two."""
    return {metric.name: metric for metric in (run.metrics[0], MACRO, MICRO)}


def weights_of(metric: Metric, sizes: Mapping[str, int]) -> Mapping[str, float]:
    return {group: metric.weights.get(group, 1) for group in sizes} if metric.mean_over else sizes


def sizes_of(points: Iterable[Point]) -> Counter[str]:
    return Counter(point.task for point in points)


def measure(run: MarkedRun, metric: Metric, questions: Iterable[str]) -> Interval | None:
    points = run.points(questions, metric).values()
    return statistics.accuracy(points, weights_of(metric, sizes_of(points))) if points else None


def estimate(run: MarkedRun, metric: Metric, questions: Iterable[str]) -> Interval | None:
    if not (points := run.points(questions, metric).values()):
        return None
    recorded = {found["name"]: found["counts"] for found in run.record["benchmark"].get("metrics", [])}
    by_task = recorded.get(metric.name) or {task: {task: size} for task, size in run.record["full_counts"].items()}
    sizes = sum((Counter(by_task.get(task)) for task in run.tasks), Counter[str]())
    weights = weights_of(metric, sizes)
    found = statistics.accuracy(points, weights, sizes)
    # A group with no answer yet could score anything.
    seen = sum(weights[group] for group in sizes_of(points)) / sum(weights.values())
    return Interval(found.value, found.low * seen, 100 - (100 - found.high) * seen)
