"""Error bars for a weighted mean of task accuracies, with the questions on one video as a cluster."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

from apieval.scoring import sign_flip

SIGNIFICANCE = 0.05
_Z = 1.959964
# Student's 97.5% point where the series in `_student` is too rough.
_FEW_DEGREES = {1: 12.706, 2: 4.303, 3: 3.182}
# Tables show tenths of a point, so an end nearer to 0 than this would read as 0.0.
_VISIBLE = 0.00051


class Point(NamedTuple):
    """One question's result, averaged over its repeats."""

    task: str
    video: Hashable
    value: float


@dataclass(frozen=True)
class Interval:
    """A value with its 95% interval, in percentage points."""

    value: float
    # NaN for another tool's figure that has no interval.
    low: float
    high: float

    @property
    def is_bare(self) -> bool:
        return math.isnan(self.low)


@dataclass(frozen=True)
class Difference:
    """B minus A in percentage points, with its 95% interval and a two-sided p-value."""

    difference: float
    low: float
    high: float
    p_value: float


class Moments(NamedTuple):
    mean: float
    variance: float
    # Each video's part of the mean, when there is no population.
    by_video: list[float]
    # The variance of the mean of independent questions that each had variance 1.
    unit_variance: float
    degrees: int


def moments(points: Iterable[Point], weights: Mapping[str, float], population: Mapping[str, int] | None) -> Moments:
    by_task: dict[str, list[Point]] = defaultdict(list)
    for point in points:
        by_task[point.task].append(point)
    total_weight = sum(weights[task] for task in by_task)
    residuals: dict[Hashable, float] = defaultdict(float)
    raw: dict[Hashable, float] = defaultdict(float)
    mean = unit_variance = unmeasured = 0.0
    # For each task that has several videos: its part of the variance, and the degrees of freedom behind that.
    parts: list[tuple[float, float]] = []
    for task, members in by_task.items():
        size, videos = len(members), Counter(point.video for point in members)
        task_mean, weight = sum(point.value for point in members) / size, weights[task] / total_weight
        mean += weight * task_mean
        # Only the questions not yet asked are uncertain, when the aim is this benchmark's own full score.
        unasked = max(0.0, 1 - size / population[task]) if population else 1.0
        share = weight / size * math.sqrt(unasked)
        unit_variance += share**2 * size
        for point in members:
            raw[point.video] += share * point.value
        if len(videos) == 1:
            unmeasured += weight**2 * unasked / 4
            continue
        squares = sum(count**2 for count in videos.values())
        parts.append((share**2 * squares, max(1.0, size**2 / squares - 1)))
        for point in members:
            # A video pulls its task's mean towards itself, which would hide some of its spread.
            residuals[point.video] += share * (point.value - task_mean) / math.sqrt(1 - videos[point.video] / size)
    variance = sum(value**2 for value in residuals.values()) + unmeasured
    # Satterthwaite's rule: a small task that weighs much leaves few degrees of freedom.
    doubt = sum(part**2 / degrees for part, degrees in parts)
    degrees = round(sum(part for part, _ in parts) ** 2 / doubt) if doubt else 0
    return Moments(mean, variance, list(raw.values()), unit_variance, degrees)


def _student(degrees: int) -> float:
    if degrees < 1:
        return _Z
    return _FEW_DEGREES.get(degrees) or _Z + (_Z**3 + _Z) / (4 * degrees) + 2.9 / degrees**2 + 2.6 / degrees**3


def accuracy(
    points: Iterable[Point], weights: Mapping[str, float], population: Mapping[str, int] | None = None
) -> Interval:
    """Wilson's interval at the sample size that the clustered variance is worth."""
    mean, variance, _, unit_variance, degrees = moments(points, weights, population)
    if unit_variance == 0:
        return Interval(100 * mean, 100 * mean, 100 * mean)
    spread = mean * (1 - mean)
    if variance > 1e-15 and spread > 1e-15:
        size = spread / variance * (_Z / _student(degrees)) ** 2
    else:
        size = 1 / unit_variance
    centre = (mean + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    half = _Z * math.sqrt(max(0.0, spread) / size + _Z**2 / (4 * size**2)) / (1 + _Z**2 / size)
    return Interval(100 * mean, 100 * max(0.0, min(mean, centre - half)), 100 * min(1.0, max(mean, centre + half)))


def difference(points: list[Point], weights: Mapping[str, float]) -> Difference:
    """Of paired differences, weighted and clustered. The p-value places the interval's end on the side of 0."""
    mean, variance, by_video, unit_variance, degrees = moments(points, weights, None)
    p_value = sign_flip.p_value(by_video)
    # Imagined disagreements keep rare ones from looking certain. Four would swamp a handful of questions.
    imagined = min(4, max(1, len(points) / 6))
    margin = _student(degrees) * math.sqrt(variance + imagined * unit_variance / len(points))
    near, far = max(-1.0, _near_end(abs(mean), margin, p_value)), min(1.0, abs(mean) + margin)
    # Subtracted, since a negated 0.0 would print as -0.0.
    low, high = (near, far) if mean >= 0 else (-far, 0.0 - near)
    return Difference(100 * mean, 100 * low, 100 * high, p_value)


def _near_end(size: float, margin: float, p_value: float) -> float:
    """The lower end for a difference of +`size`. It is above 0 exactly when p < 0.05."""
    if p_value >= SIGNIFICANCE:
        return min(0.0, size - margin)
    # As in a score interval, the margin depends on the value that is tested. At `size` it is the measured one,
    # at 0 it is the one that the p-value implies, and in between it is interpolated.
    clear_of_zero = max(0.0, size * (1 + _Z / NormalDist().inv_cdf(max(p_value, 1e-300) / 2)))
    return max(size * clear_of_zero / (clear_of_zero + margin), min(_VISIBLE, size / 2))
