"""What a question's repeats, and under --circular its orders of the options, come to."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import prod
from random import Random
from statistics import fmean
from typing import Any

from apieval.answers.kinds.kind import Mark
from apieval.answers.marking import KINDS
from apieval.core.rows import Row

# The names of metrics, and of what they measure.
MAJORITY, ANY_RIGHT, USUAL_ORDER = "majority", "any_right", "usual_order"
IN_EVERY_ORDER = "right_in_every_order"
_MOST_TIE_BREAKS = 4096


def orders_of(record: Mapping[str, Any], question_id: str) -> int:
    """A row's `repeat` counts through the orders of the first repeat, then those of the second, and so on."""
    return int(record.get("orders", {}).get(question_id, 1))


def rows_expected(record: Mapping[str, Any]) -> int:
    """In a finished run."""
    return int(record["repeats"] * sum(orders_of(record, entry[0]) for entry in record["order"]))


def measured(mark: Mark, name: str) -> float:
    return mark.extras.get(name, mark.value)


def voted(replies: Iterable[tuple[Row, Mark]], measure: str) -> list[float]:
    """The worth of each answer that has the most votes. A reply in which no answer is found has no vote."""
    meanings: list[Any] = []
    ballots: list[list[float]] = []
    for row, mark in replies:
        if mark.prediction is not None:
            meaning = KINDS[row["kind"]].meaning(mark.prediction, row)
        elif mark.value:
            # A judge has accepted it.
            meaning = (row["reply"],)
        else:
            continue
        if meaning not in meanings:
            meanings.append(meaning)
            ballots.append([])
        ballots[meanings.index(meaning)].append(measured(mark, measure))
    most = max(map(len, ballots), default=0)
    return [fmean(votes) for votes in ballots if len(votes) == most] or [0.0]


def tie_breaks(votes: Iterable[Sequence[float]]) -> Iterable[Sequence[float]]:
    """Every way to take one winner from each of several votes, or a seeded sample if there are very many."""
    winners = [tied if len(set(tied)) > 1 else tied[:1] for tied in votes]
    if prod(map(len, winners)) <= _MOST_TIE_BREAKS:
        return product(*winners)
    dice = Random(0)
    return ([dice.choice(tied) for tied in winners] for _ in range(_MOST_TIE_BREAKS))
