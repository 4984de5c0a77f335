"""One of several lettered options."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from apieval.answers.kind import AnswerKind, Parser
from apieval.answers.reading.choice import read_choice
from apieval.answers.reading.text import Reading
from apieval.core.cells import NUMBER, RowError, as_text, shown
from apieval.core.question import LETTERS, Question
from apieval.core.records import Row
from apieval_providers.contract import AnswerFormat


class Choice(AnswerKind):
    prompt = "Question: {question}\nChoices:\n{options}\nAnswer with the letter."
    lettered = True

    def fits(self, answer: Any, options: Sequence[str]) -> bool:
        return bool(options) and not isinstance(answer, list)

    def gold(self, answer: Any, options: Sequence[str]) -> str:
        return letter_of(as_text(answer, "answer"), options)

    def read(self, reply: str, row: Row, parser: Parser) -> Reading:
        return read_choice(reply, row["options"])

    def meaning(self, answer: Any, row: Row) -> Any:
        """The option's text, so that either letter of a repeated candidate is right."""
        return answer and row["options"][LETTERS.index(answer)]

    def chance(self, row: Row) -> float:
        return row["options"].count(self.meaning(row["gold"], row)) / len(row["options"])

    def constraint(self, question: Question) -> AnswerFormat:
        return AnswerFormat(list(LETTERS[: len(question.options)]))

    def rotated(self, question: Question, shift: int) -> Question:
        options, moved = rotation(question.options, shift)
        return replace(question, options=options, gold=moved[question.gold])


def rotation(options: Sequence[str], shift: int) -> tuple[list[str], dict[str, str]]:
    """The options in their new order, and the new letter for each old one."""
    moved = {LETTERS[index]: LETTERS[(index - shift) % len(options)] for index in range(len(options))}
    return [*options[shift:], *options[:shift]], moved


def letter_of(answer: str, candidates: Sequence[str], name: str = "answer") -> str:
    """The letter of the first candidate with this text. A digit is a text like any other, never a position."""
    if answer in candidates:
        return LETTERS[candidates.index(answer)]
    alike = {candidate for candidate in candidates if _loosely(candidate) == _loosely(answer)}
    if len(alike) == 1:
        return LETTERS[candidates.index(alike.pop())]
    hint = "; give a candidate's text, not its letter or position" if len(answer) <= 3 else ""
    raise RowError(f"`{name}` {shown(answer)} {'matches several' if alike else 'is not one of the'} candidates{hint}")


def _loosely(text: str) -> str | float:
    if NUMBER.fullmatch(text):
        return float(text)
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
