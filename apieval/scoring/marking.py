"""Marking one ledger row: what its reply says, and how right that is."""

import math
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS
from typing import Any, Literal, NamedTuple

from apieval.answers.reading.choice import read_choice
from apieval.answers.reading.lists import Wanted, read_list, read_strictly
from apieval.answers.reading.text import Reading
from apieval.files import Json

Parser = Literal["standard", "strict"]
OUTCOMES = ("answered", "truncated", "refused")


class Mark(NamedTuple):
    prediction: Any
    rule: str | None
    correct: bool
    # Partial, longest-subsequence and orderless match, for sequences.
    partial: tuple[float, float, float] | None


def mark(row: Json, parser: Parser = "standard") -> Mark:
    # An unfinished reply has not chosen, and an error is not a reply.
    prediction, rule = read(row, parser) if row["status"] == "answered" else (None, None)
    predicted, gold = meaning(prediction, row), meaning(row["gold"], row)
    partial = partial_matches(predicted or [], gold) if row["kind"] == "sequence" else None
    return Mark(prediction, rule, predicted == gold, partial)


def read(row: Json, parser: Parser) -> Reading:
    reply, kind = row["reply"] or "", row["kind"]
    if kind == "choice":
        return read_choice(reply, row["options"])
    if parser == "strict":
        return read_strictly(reply, kind)
    if kind == "sequence":
        return read_list(reply, Wanted(len(row["gold"]), options=row["options"]))
    return read_list(reply, Wanted(len(row["gold"]), asked=row["asked"]))


def meaning(answer: Any, row: Json) -> Any:
    """An answer in its options' own words, so that either letter of a repeated candidate is right."""
    if answer is None or row["kind"] not in ("choice", "sequence"):
        return answer
    texts = dict(zip(LETTERS, row["options"], strict=False))
    return texts[answer] if row["kind"] == "choice" else [texts.get(letter, (letter,)) for letter in answer]


def partial_matches(predicted: Sequence[Any], gold: Sequence[Any]) -> tuple[float, float, float]:
    in_place = sum(a == b for a, b in zip(predicted, gold, strict=False))
    anywhere = sum(item in predicted for item in gold)
    longest = [0] * (len(gold) + 1)
    for item in predicted:
        before = longest.copy()
        for index, wanted in enumerate(gold):
            longest[index + 1] = before[index] + 1 if item == wanted else max(longest[index], before[index + 1])
    return in_place / len(gold), longest[-1] / len(gold), anywhere / len(gold)


def chance(row: Json) -> float:
    """Of a uniform guess; for a list, one of the right length, without repeats unless the answer has them."""
    options, gold = row["options"], row["gold"]
    if row["kind"] == "choice":
        return float(options.count(meaning(gold, row)) / len(options))
    # The actions that a sequence lies between cannot be in it.
    choices = len(options) - (len(row["asked"]) if row["kind"] == "sequence" else 0)
    return 1 / (math.perm(choices, len(gold)) if len(set(gold)) == len(gold) else int(choices ** len(gold)))
