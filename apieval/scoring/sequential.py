"""The difference that two full runs would show, from a growing sample: an interval that survives repeated looks."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from apieval.scoring.statistics import Point, moments

# Below these, the variance is too rough for a normal bound.
FEWEST_QUESTIONS, FEWEST_VIDEOS = 100, 30
_ALPHA, _GROWTH = 0.05, 1.08
# The bound is tightest at this many questions, or at half of a smaller benchmark.
_TUNED_FOR = 400
# Robbins' normal mixture is tightest when the information is about this many times its parameter.
_TIGHTEST_AT = 8.2
# Rare disagreements may not have been seen yet, so the variance is at least that of this many videos that flip.
_IMAGINED_VIDEOS = 4


@dataclass(frozen=True)
class Verdict:
    """The difference is this run minus the other, in points. `verdict` is None until it is sure."""

    verdict: Literal["better", "worse", "same"] | None
    difference: float
    low: float
    high: float
    questions: int


def looks(videos: Sequence[object]) -> Iterator[int]:
    """The sample sizes at which to look, given each question's video in the order of asking."""
    due, seen = FEWEST_QUESTIONS, set[object]()
    for size, video in enumerate(videos):
        if size >= due and len(seen) >= FEWEST_VIDEOS and video not in seen:
            yield size
            due = math.ceil(size * _GROWTH)
        seen.add(video)
    yield len(videos)


def decide(gains: Sequence[Point], weights: Mapping[str, float], sizes: Mapping[str, int], margin: float) -> Verdict:
    """`gains` are paired differences on a random sample of whole videos. `sizes` counts each group's questions."""
    found = moments(gains, weights, sizes)
    asked, total = Counter(point.task for point in gains), sum(sizes.values())
    half = 0.0
    if len(gains) < total:
        per_video = Counter(point.video for point in gains).values()
        imagined = _IMAGINED_VIDEOS * found.unit_variance * sum(count**2 for count in per_video) / len(gains) ** 2
        half = _boundary(len(gains), total, len(per_video)) * math.sqrt(max(found.variance, imagined))
    # A group with no answer yet could differ by anything.
    seen = sum(weights[group] for group in asked) / sum(weights.values())
    ends = (max(-1.0, found.mean - half) * seen - (1 - seen), min(1.0, found.mean + half) * seen + (1 - seen))
    # Rounded, so that gains which cancel out leave no trace of a sign.
    difference, low, high = (round(100 * value, 9) + 0.0 for value in (found.mean, *ends))
    same = -margin <= low and high <= margin
    return Verdict(
        "better" if low > 0 else "worse" if high < 0 else "same" if same else None, difference, low, high, len(gains)
    )


def _boundary(size: int, total: int, videos: int) -> float:
    """In standard errors. Drawn without replacement, a mean moves like Brownian motion at time n / (N - n)."""
    tuned = min(_TUNED_FOR, total / 2)
    time = _TIGHTEST_AT * (size / (total - size)) / (tuned / (total - tuned))
    z = math.sqrt((1 + 1 / time) * math.log((1 + time) / _ALPHA**2))
    # The first term of Student's correction, for a variance that few videos give.
    return z + (z**3 + z) / (4 * max(1, videos - 1))
