"""Answers that are lists: lettered options in order, or the positions of clips."""

import math
import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any

from apieval.answers.kinds.choice import letter_of, rotation
from apieval.answers.kinds.kind import AnswerKind, Mark, Parser
from apieval.answers.reading import strict
from apieval.answers.reading.lists import Wanted, read_list
from apieval.answers.reading.text import Reading
from apieval.core.cells import RowError, as_text
from apieval.core.question import LETTERS, Question
from apieval.core.rows import Row
from apieval_providers.contract import AnswerFormat

_ASKS_FOR_A_SET = re.compile(r"(?i)\b(?:all that appl|(?:select|choose|pick|mark) all\b|one or more\b|more than one\b)")
_ASKS_FOR_AN_ORDER = re.compile(r"(?i)\b(?:order|sequen|chronolog)")


class AboutClips(AnswerKind):
    """A kind whose right answer follows from the order of a question's clips."""

    @abstractmethod
    def reordered(self, question: Question, dice: Random) -> Question | None:
        """The question with its clips in a new order and the answer for that, or None if that answer is not known."""


class Order(AboutClips):
    prompt = (
        "Question: {question}\nChoices:\n{options}\n"
        "Answer with {count} of these letters, in order, separated by commas inside square brackets."
    )
    lettered = True
    strict_readers = strict.SEQUENCE

    def fits(self, answer: Any, options: Sequence[str]) -> bool:
        return bool(options and answer) and isinstance(answer, list)

    def check_guess(self, answer: Any, question: str) -> None:
        if _ASKS_FOR_A_SET.search(question) and not _ASKS_FOR_AN_ORDER.search(question):
            raise RowError(
                "the question asks for all the right options, and apieval marks a list of options only by its order. "
                "If the order counts, set `kind` to sequence"
            )

    def gold(self, answer: Any, options: Sequence[str]) -> list[str]:
        return [letter_of(as_text(item, "answer"), options) for item in answer]

    def read(self, reply: str, row: Row, parser: Parser) -> Reading:
        return self.strict_reading(reply, row, parser) or read_list(
            reply, Wanted(len(row["gold"]), options=row["options"])
        )

    def meaning(self, answer: Any, row: Row) -> Any:
        texts = dict(zip(LETTERS, row["options"], strict=False))
        return answer and [texts.get(letter, (letter,)) for letter in answer]

    def mark(self, reading: Reading, row: Row) -> Mark:
        predicted = self.meaning(reading.prediction, row)
        gold = self.meaning(row["gold"], row)
        return Mark(*reading, float(predicted == gold), _partial_matches(predicted or [], gold))

    def chance(self, row: Row) -> float:
        # The actions that a sequence lies between cannot be in it.
        return _chance(len(row["options"]) - len(row["asked"]), row["gold"])

    def constraint(self, question: Question) -> AnswerFormat:
        return AnswerFormat(list(LETTERS[: len(question.options)]), len(question.gold))

    def rotated(self, question: Question, shift: int) -> Question:
        options, moved = rotation(question.options, shift)
        return replace(question, options=options, gold=[moved[letter] for letter in question.gold])

    def reordered(self, question: Question, dice: Random) -> Question | None:
        if question.asked:
            return _backwards(question)
        if len(question.gold) != len(question.segments):
            return None
        order = _every_clip_moved(len(question.segments), dice)
        return replace(_in_order(question, order), gold=[question.gold[old] for old in order])


class Positions(AboutClips):
    strict_readers = strict.POSITIONS

    def read(self, reply: str, row: Row, parser: Parser) -> Reading:
        return self.strict_reading(reply, row, parser) or read_list(reply, Wanted(len(row["gold"]), asked=row["asked"]))

    def chance(self, row: Row) -> float:
        return _chance(len(row["options"]), row["gold"])

    def constraint(self, question: Question) -> AnswerFormat:
        return AnswerFormat(list(question.options), len(question.gold))

    def reordered(self, question: Question, dice: Random) -> Question | None:
        if not all(place in range(1, len(question.segments) + 1) for place in question.gold):
            return None
        order = self._new_order(question, dice)
        return replace(_in_order(question, order), gold=[order.index(place - 1) + 1 for place in question.gold])

    def _new_order(self, question: Question, dice: Random) -> list[int]:
        return _every_clip_moved(len(question.segments), dice)


class Position(Positions):
    """Stored as a list of one, and asked for as a bare number."""

    strict_readers = strict.POSITION

    def constraint(self, question: Question) -> AnswerFormat:
        return AnswerFormat(list(question.options))

    def _new_order(self, question: Question, dice: Random) -> list[int]:
        """Only the odd clip moves, since the others may form a pattern."""
        odd = question.gold[0] - 1
        order = [clip for clip in range(len(question.segments)) if clip != odd]
        order.insert(dice.choice(order), odd)
        return order


def _every_clip_moved(count: int, dice: Random) -> list[int]:
    order = list(range(count))
    while any(new == old for new, old in enumerate(order)):
        dice.shuffle(order)
    return order


def _in_order(question: Question, order: Sequence[int]) -> Question:
    return replace(question, segments=tuple(question.segments[old] for old in order))


def _backwards(question: Question) -> Question:
    """The actions between two others stay between them when the clips play last to first, and those two swap."""
    first, second = question.asked
    return replace(
        question,
        text=question.text.replace(f'"{first}" and "{second}"', f'"{second}" and "{first}"'),
        gold=question.gold[::-1],
        segments=question.segments[::-1],
        fields={**question.fields, "first": second, "second": first},
        asked=[second, first],
    )


def _chance(choices: int, gold: Sequence[Any]) -> float:
    """Of a guess of the right length, without repeats unless the answer has them."""
    return 1 / (math.perm(choices, len(gold)) if len(set(gold)) == len(gold) else int(choices ** len(gold)))


def _partial_matches(predicted: Sequence[Any], gold: Sequence[Any]) -> dict[str, float]:
    """The shares of the gold items that are in place, in the longest common subsequence, and anywhere."""
    in_place = sum(a == b for a, b in zip(predicted, gold, strict=False))
    anywhere = sum(item in predicted for item in gold)
    longest = [0] * (len(gold) + 1)
    for item in predicted:
        before = longest.copy()
        for index, wanted in enumerate(gold):
            longest[index + 1] = before[index] + 1 if item == wanted else max(longest[index], before[index + 1])
    return {"pm": in_place / len(gold), "lm": longest[-1] / len(gold), "om": anywhere / len(gold)}
