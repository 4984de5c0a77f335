"""Questions that a metric scores together, and the rules that make one score of theirs."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import takewhile
from statistics import fmean
from typing import TypeVar

T = TypeVar("T")
# A question's group: its name, the question's place in it from 0, and its size.
Membership = tuple[str, int, int]

# For each shape of a Video-MME-v2 group, its score for 0 to 4 right answers.
_SQUARES = (0, 1 / 16, 4 / 16, 9 / 16, 1)
VIDEOMME_V2_SHAPES = {
    "relevance": _SQUARES,
    "[1,2,3,4]": _SQUARES,
    "[1,[2,3],4]": (0, 1 / 12, 4 / 12, 7 / 12, 1),
    "[[1,2],3,4]": (0, 1 / 10, 2 / 10, 5 / 10, 1),
}


def _videomme_v2(values: Sequence[float], shape: str) -> float:
    """A chain of logic counts up to its first miss. Of two steps that stand side by side, either counts."""
    right = [value >= 1 for value in values]
    if shape == "relevance":
        return _SQUARES[sum(right)]
    if shape == "[1,[2,3],4]":
        right[1:3] = sorted(right[1:3], reverse=True)
    elif shape == "[[1,2],3,4]":
        right[:2] = sorted(right[:2], reverse=True)
    return VIDEOMME_V2_SHAPES[shape][len(list(takewhile(bool, right)))]


# Each takes the values of a group's questions in the table's order, and the group's tag `shape`.
REDUCERS: dict[str, Callable[[Sequence[float], str], float]] = {
    "mean": lambda values, _: fmean(values),
    "all": lambda values, _: min(values),
    "any": lambda values, _: max(values),
    "vote": lambda values, _: float(fmean(values) > 0.5),
    "videomme_v2": _videomme_v2,
}


def linked(items: Sequence[T], links: Callable[[T], Iterable[Hashable]]) -> list[list[T]]:
    """The sets of items that share a link, directly or through others. The order is kept."""
    leaders = list(range(len(items)))

    def leader(place: int) -> int:
        while leaders[place] != place:
            leaders[place] = leaders[leaders[place]]
            place = leaders[place]
        return place

    first_with: dict[Hashable, int] = {}
    for place, item in enumerate(items):
        for link in links(item):
            leaders[leader(place)] = leader(first_with.setdefault(link, place))
    sets = defaultdict(list)
    for place, item in enumerate(items):
        sets[leader(place)].append(item)
    return list(sets.values())
