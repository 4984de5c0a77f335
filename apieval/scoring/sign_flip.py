"""The sign-flip test: between equal models, each video was as likely to favour one as the other."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

# Enough for any 12 videos, and for thousands that weigh the same.
_MOST_SUMS = 4096
# The largest gain in whole units. Every number up to 16 divides it, so thirds and fifths add up to equal sums.
_UNITS = 720720 * 2**20
# A gain below this is what floats leave when a video's questions cancel out.
_NOISE = 1e-14


def p_value(gains: Iterable[float]) -> float:
    """The chance that the gains, each with a random sign, add up to at least as far from 0 as they do.

    The signs are counted exactly, largest gain first. Gains that would make too many sums are taken together as
    normal, which is safe because they are the smallest.
    """
    gains = [gain for gain in gains if abs(gain) > _NOISE]
    largest = max(map(abs, gains), default=0.0)
    units = [round(gain / largest * _UNITS) for gain in gains]
    # Rounding moved each gain by up to half a unit, which must not break a tie.
    observed = abs(sum(units)) - len(units)
    if observed <= 0:
        return 1.0
    chances, variance = {0: 1.0}, 0
    for size, count in sorted(Counter(map(abs, units)).items(), reverse=True):
        if len(chances) * (count + 1) <= _MOST_SUMS:
            chances = _with_flips(chances, size, count)
        else:
            variance += count * size**2
    if not variance:
        return min(1.0, math.fsum(chance for total, chance in chances.items() if abs(total) >= observed))
    scale = math.sqrt(2 * variance)
    # The sums are symmetric about 0, so one tail counts for both.
    return min(1.0, math.fsum(chance * math.erfc((observed - total) / scale) for total, chance in chances.items()))


def _with_flips(chances: dict[int, float], size: int, count: int) -> dict[int, float]:
    """The chance of each sum, after `count` more gains of plus or minus `size`."""
    after: dict[int, float] = defaultdict(float)
    ways, all_ways = 1, 2**count
    for plus in range(count + 1):
        step, step_chance = (2 * plus - count) * size, ways / all_ways
        for total, chance in chances.items():
            after[total + step] += chance * step_chance
        ways = ways * (count - plus) // (plus + 1)
    return after
