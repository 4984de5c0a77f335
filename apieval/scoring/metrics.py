"""The one scorer: from finished questions to a metric's value, its breakdown and a paired difference."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from statistics import fmean
from typing import NamedTuple

from apieval.core.cells import folded
from apieval.core.groups import REDUCERS, Membership
from apieval.core.question import MICRO, TASK, Metric, Tags, values_of
from apieval.errors import ApievalError
from apieval.scoring import statistics
from apieval.scoring.repeats import MAJORITY, tie_breaks
from apieval.scoring.statistics import Difference, Interval, Point


class Answer(NamedTuple):
    """A finished question. `value` and `extras` are means over its repeats."""

    id: str
    task: str
    # Where groups link videos, one stands for them all.
    video: str
    tags: Tags
    value: float
    extras: Mapping[str, float]
    # How many of its repeats were correct.
    correct: int
    chance: float | None
    # In words, all that could make another run mark the same reply differently. Empty for the default rules.
    marking: str
    groups: Mapping[str, Membership] = {}
    # With repeats or a group: "value" and each extra, in every repeat. Groups are scored repeat by repeat.
    by_repeat: Mapping[str, Sequence[float]] = {}

    def measured(self, name: str) -> float | None:
        return self.value if name == "value" else self.extras.get(name)


class Sample(NamedTuple):
    """What one metric counts of some answers, by question."""

    metric: Metric
    # A group's point has the id of its first question, which `members` maps to the ids of all.
    points: dict[str, Point]
    members: Mapping[str, Sequence[str]] = {}

    def behind(self, point: str) -> Sequence[str]:
        return self.members.get(point, [point])

    @property
    def questions(self) -> list[str]:
        return [question for point in self.points for question in self.behind(point)]


def sample_of(answers: Iterable[Answer], metric: Metric) -> Sample:
    members = {}
    if metric.group:
        groups = list(_whole_groups(answers, metric.group))
        members = {group[0].id: [answer.id for answer in group] for group in groups}
        values = [(group[0], _reduced(group, metric)) for group in groups]
    else:
        values = [(answer, answer.measured(metric.of)) for answer in answers]
    by_task = metric.mean_over in (None, TASK) and not metric.where
    points = {}
    for answer, value in values:
        stratum = answer.task if by_task else metric.stratum_of(answer.task, answer.tags)
        if stratum is not None and value is not None:
            points[answer.id] = Point(stratum, answer.video, value)
    return Sample(metric, points, members)


def _whole_groups(answers: Iterable[Answer], tag: str) -> Iterator[list[Answer]]:
    """A group that lacks an answer has no score."""
    groups: dict[tuple[str, int], dict[int, Answer]] = defaultdict(dict)
    for answer in answers:
        if tag in answer.groups:
            name, place, size = answer.groups[tag]
            groups[name, size][place] = answer
    for (_, size), found in groups.items():
        if len(found) == size:
            yield [found[place] for place in sorted(found)]


def _reduced(group: Sequence[Answer], metric: Metric) -> float | None:
    series = []
    for answer in group:
        if (value := answer.measured(metric.of)) is None:
            return None
        series.append(answer.by_repeat.get(metric.of, [value]))
    shape = str(group[0].tags.get("shape"))
    cases = tie_breaks(series) if metric.of == MAJORITY else zip(*series, strict=False)
    return fmean(REDUCERS[metric.reduce](values, shape) for values in cases)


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


def in_one_repeat(answers: Iterable[Answer], metric: Metric, repeat: int) -> Interval | None:
    """Of a run with several."""
    found = ((answer, answer.by_repeat[metric.of][repeat]) for answer in answers if metric.of in answer.by_repeat)
    return measure((answer._replace(value=value, by_repeat={}) for answer, value in found), replace(metric, of="value"))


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
    if metric.of != "value" or (metric.group and metric.reduce != "all"):
        return None
    sample, guesses = sample_of(answers, metric), defaultdict(list)
    chances = {answer.id: answer.chance for answer in answers if answer.chance is not None}
    if not chances.keys() >= set(sample.questions):
        return None
    for name, point in sample.points.items():
        guesses[point.task].append(prod(chances[question] for question in sample.behind(name)))
    weights = weights_of(metric, _sizes(sample))
    return 100 * fmean(map(fmean, guesses.values()), [weights[group] for group in guesses]) if guesses else None


def gains(before: Sample, after: Sample) -> Sample:
    """On the questions that both have."""
    points = {
        question: Point(group, video, after.points[question].value - value)
        for question, (group, video, value) in before.points.items()
        if question in after.points
    }
    return Sample(before.metric, points, before.members)


def difference(gained: Sequence[Sample]) -> Difference:
    return statistics.difference(*_pooled(gained))


def marked_differently(first: Mapping[str, str], second: Mapping[str, str]) -> str | None:
    """Each has `Answer.marking` by question. Returns a question on which they disagree."""
    return next((question for question, rules in first.items() if second.get(question, rules) != rules), None)


def breakdown(answers: Iterable[Answer], by: str) -> dict[str, list[Answer]]:
    """By task, or by each value of a tag. A question with several values counts in each."""
    parts = defaultdict(list)
    for answer in answers:
        for label in values_of(by, answer.task, answer.tags):
            parts[label].append(answer)
    return dict(parts)


def of_a_part(headline: Metric, answers: Iterable[Answer], by: str) -> Metric:
    """A breakdown shows what the headline measures: over its groups, or over questions if `by` would part a group."""
    by_question = replace(MICRO, of=headline.of)
    if not (tag := headline.group):
        return by_question
    labels = {(a.groups[tag][0], frozenset(values_of(by, a.task, a.tags))) for a in answers if tag in a.groups}
    keeps_groups = len(labels) == len({name for name, _ in labels})
    return replace(by_question, group=tag, reduce=headline.reduce) if keeps_groups else by_question


def spellings_of(by: str, tags: Iterable[str]) -> list[str]:
    """What `--by` names: the task, or a tag in each way that it is spelt."""
    names = [TASK, *sorted(set(tags))]
    if found := [name for name in names if folded(name) == folded(by.strip())]:
        return found
    raise ApievalError(
        f"--by {by}: these questions can be broken down by {', '.join(names)}. "
        "A column with long or mostly different values counts only if a TOML file lists it in `tags`."
    )
