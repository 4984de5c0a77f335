"""The one scorer: from finished questions to a metric's value, its breakdown and a paired difference."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from apieval.core.cells import folded
from apieval.core.question import MICRO, Metric
from apieval.errors import ApievalError
from apieval.scoring import statistics
from apieval.scoring.statistics import Difference, Interval, Point

TASK = "task"


class Answer(NamedTuple):
    """A finished question. `value` and `extras` are means over its repeats."""

    id: str
    task: str
    video: str
    tags: Mapping[str, str]
    value: float
    extras: Mapping[str, float]
    # How many of its repeats were correct.
    correct: int
    chance: float | None
    # In words, all that could make another run mark the same reply differently. Empty for the default rules.
    marking: str


class Sample(NamedTuple):
    """What one metric counts of some answers, by question."""

    metric: Metric
    points: dict[str, Point]


def sample_of(answers: Iterable[Answer], metric: Metric) -> Sample:
    by_task = metric.mean_over in (None, TASK) and not metric.where
    points = {}
    for answer in answers:
        group = answer.task if by_task else metric.group_of(answer.task, answer.tags)
        value = answer.value if metric.of == "value" else answer.extras.get(metric.of)
        if group is not None and value is not None:
            points[answer.id] = Point(group, answer.video, value)
    return Sample(metric, points)


def weights_of(metric: Metric, sizes: Mapping[str, int]) -> Mapping[str, float]:
    return {group: metric.weights.get(group, 1) for group in sizes} if metric.mean_over else sizes


def _sizes(sample: Sample) -> Counter[str]:
    return Counter(point.task for point in sample.points.values())


def _pooled(samples: Sequence[Sample]) -> tuple[list[Point], Mapping[str, float]]:
    """Each sample weighs the same."""
    if len(samples) == 1:
        return list(samples[0].points.values()), weights_of(samples[0].metric, _sizes(samples[0]))
    points: list[Point] = []
    pooled_weights: dict[str, float] = {}
    for place, sample in enumerate(samples):
        weights = weights_of(sample.metric, _sizes(sample))
        whole = sum(weights.values())
        pooled_weights |= {f"{place} {group}": weight / whole for group, weight in weights.items()}
        points += [Point(f"{place} {group}", (place, video), value) for group, video, value in sample.points.values()]
    return points, pooled_weights


def mean_of(samples: Sequence[Sample]) -> Interval:
    return statistics.accuracy(*_pooled(samples))


def measure(answers: Iterable[Answer], metric: Metric) -> Interval | None:
    sample = sample_of(answers, metric)
    return mean_of([sample]) if sample.points else None


def estimate(answers: Iterable[Answer], metric: Metric, sizes: Mapping[str, int]) -> Interval | None:
    """Of a population with `sizes` questions in each of the metric's groups."""
    sample = sample_of(answers, metric)
    if not sample.points:
        return None
    weights = weights_of(metric, sizes)
    found = statistics.accuracy(sample.points.values(), weights, sizes)
    # A group with no answer yet could score anything.
    seen = sum(weights[group] for group in _sizes(sample)) / sum(weights.values())
    return Interval(found.value, found.low * seen, 100 - (100 - found.high) * seen)


def chance(answers: Sequence[Answer], metric: Metric) -> float | None:
    """The chance of the choices alone is no baseline for a score that also covers open questions."""
    if metric.of != "value":
        return None
    sample, guesses = sample_of(answers, metric), defaultdict(list)
    for answer in answers:
        if answer.id in sample.points:
            if answer.chance is None:
                return None
            guesses[sample.points[answer.id].task].append(answer.chance)
    weights = weights_of(metric, _sizes(sample))
    return 100 * fmean(map(fmean, guesses.values()), [weights[group] for group in guesses]) if guesses else None


def gains(before: Sample, after: Sample) -> Sample:
    """On the questions that both have."""
    points = {
        question: Point(group, video, after.points[question].value - value)
        for question, (group, video, value) in before.points.items()
        if question in after.points
    }
    return Sample(before.metric, points)


def difference(gained: Sequence[Sample]) -> Difference:
    return statistics.difference(*_pooled(gained))


def marked_differently(first: Mapping[str, str], second: Mapping[str, str]) -> str | None:
    """Each has `Answer.marking` by question. Returns a question on which they disagree."""
    return next((question for question, rules in first.items() if second.get(question, rules) != rules), None)


def breakdown(answers: Iterable[Answer], by: str) -> dict[str, list[Answer]]:
    """By task, or by each value of a tag."""
    parts = defaultdict(list)
    for answer in answers:
        if (label := answer.task if by == TASK else answer.tags.get(by)) is not None:
            parts[label].append(answer)
    return dict(parts)


def of_a_part(headline: Metric) -> Metric:
    """A breakdown shows what the headline measures, as a mean over the part's questions."""
    return replace(MICRO, of=headline.of)


def spellings_of(by: str, tags: Iterable[str]) -> list[str]:
    """What `--by` names: the task, or a tag in each way that it is spelt."""
    names = [TASK, *sorted(set(tags))]
    if found := [name for name in names if folded(name) == folded(by.strip())]:
        return found
    raise ApievalError(
        f"--by {by}: these questions can be broken down by {', '.join(names)}. "
        "A column with long or mostly different values counts only if a TOML file lists it in `tags`."
    )
