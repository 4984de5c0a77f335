"""One of several lettered options."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from apieval.answers.kinds.kind import SWITCH, JudgedKind, Mark, Option, Parser
from apieval.answers.reading import strict
from apieval.answers.reading.choice import read_choice
from apieval.answers.reading.parts.options import with_letters
from apieval.answers.reading.text import Reading
from apieval.answers.reading.verdicts import quoted, read_pick
from apieval.core.cells import NUMBER, RowError, as_text, loosely, shown
from apieval.core.question import LETTERS, Question
from apieval.core.rows import Row
from apieval.files import Json
from apieval_providers.contract import AnswerFormat

_JUDGE_PROMPT = """\
A model was asked a multiple-choice question about a video. Say which option its reply chooses. Do not answer the \
question yourself.

Question: {question}
{options}

{reply}

Write only the letter of the option that the reply chooses. Write the word none if it chooses no option, or several."""
_NAMES_LETTERS = re.compile(
    r"""(?i:options?|choices?|answers?|same\ as)\ \(?[A-Z]\b
      | ^(?i:(?:both|either|neither|only|all\ of)\ )?\(?[A-Za-z]\)?
        (?:(?:,?\ (?:and|or|nor)\ |\ ?[,&+/]\ ?)\(?[A-Za-z]\b\)?)+
        (?i:\ only|\ both|\ (?:is|are)\ (?:both\ |all\ )?(?:correct|true|right|wrong|false|incorrect))?\.?$""",
    re.VERBOSE,
)
_NAMES_THOSE_ABOVE = re.compile(
    r"(?i)\b(?:of|as) (?:the )?(?:above|preceding|foregoing)\b(?! \w)|^(?:all|none|both|neither) (?:of )?(?:the )?above"
    r"|\b(?:above|previous|preceding) (?:options?|choices?|answers?|statements?)|(?:option|choice|answer)s? above|^以上"
)


def _are_labels(value: Any) -> bool:
    if not isinstance(value, list) or not all(isinstance(label, str) and label.strip() for label in value):
        return False
    return 0 < len({label.split()[-1].lower() for label in value}) == len(value) <= len(LETTERS)


class Choice(JudgedKind):
    prompt = "Question: {question}\nChoices:\n{options}\nAnswer with the letter."
    lettered = True
    strict_readers = strict.CHOICE
    marking_options: ClassVar = {
        "twins": SWITCH,
        "labels": Option(_are_labels, 'a list of labels that end differently, such as ["Option 1", "Option 2"]'),
    }

    def fits(self, answer: Any, options: Sequence[str]) -> bool:
        return bool(options) and not isinstance(answer, list)

    def gold(self, answer: Any, options: Sequence[str]) -> str:
        return letter_of(as_text(answer, "answer"), options)

    def read(self, reply: str, row: Row, parser: Parser) -> Reading:
        if authors := self.strict_reading(reply, row, parser):
            return authors
        labels = row.get("marking", {}).get("labels")
        return read_choice(with_letters(reply, labels, row["options"]) if labels else reply, row["options"])

    def meaning(self, answer: Any, row: Row) -> Any:
        """The option's text, which stays the same in any order of the options."""
        return answer and row["options"][LETTERS.index(answer)]

    def mark(self, reading: Reading, row: Row) -> Mark:
        return Mark(*reading, float(reading.prediction in _right_letters(row)))

    def chance(self, row: Row) -> float:
        return len(_right_letters(row)) / len(row["options"])

    def constraint(self, question: Question) -> AnswerFormat | None:
        return AnswerFormat(list(question.marking.get("labels", LETTERS)[: len(question.options)]))

    def rotated(self, question: Question, shift: int) -> Question:
        options, moved = rotation(question.options, shift)
        return replace(question, options=options, gold=moved[question.gold])

    def judge_leads(self, row: Row) -> bool:
        return False

    def judge_prompt(self, row: Row) -> str:
        labels = row.get("marking", {}).get("labels", [])
        texts = [f"{label}: {text}" for label, text in zip(labels, row["options"], strict=False)]
        options = lettered_lines([*texts, *row["options"][len(texts) :]])
        return _JUDGE_PROMPT.format(question=row["question"], options=options, reply=quoted(row["reply"] or ""))

    def read_verdict(self, text: str, row: Row) -> Json | None:
        return read_pick(text, row["reply"] or "", row["options"])

    def judged(self, verdict: Json, row: Row) -> Mark:
        return self.mark(Reading(verdict["choice"], "judge"), row)


def lettered_lines(options: Sequence[str]) -> str:
    return "\n".join(f"{letter}. {text}" for letter, text in zip(LETTERS, options, strict=False))


def _right_letters(row: Row) -> list[str]:
    if row["gold"] is None:
        return []
    if not row.get("marking", {}).get("twins", True):
        return [row["gold"]]
    texts = dict(zip(LETTERS, row["options"], strict=False))
    return [letter for letter, text in texts.items() if text == texts[row["gold"]]]


def rotation(options: Sequence[str], shift: int) -> tuple[list[str], dict[str, str]]:
    """The options in their new order, and the new letter for each old one."""
    free = _movable(options)
    step = shift % len(free) or min(shift, 1) if free else 0
    old_places = list(range(len(options)))
    for place, old in zip(free, [*free[step:], *free[:step]], strict=True):
        old_places[place] = old
    return [options[old] for old in old_places], {LETTERS[old]: LETTERS[new] for new, old in enumerate(old_places)}


def _movable(options: Sequence[str]) -> list[int]:
    """The places among which options can move while "Both A and B" and "None of the above" keep their meaning."""
    free = set(range(len(options)))
    for place, text in enumerate(options):
        if _NAMES_THOSE_ABOVE.search(text):
            free -= set(range(place, len(options)))
        elif _NAMES_LETTERS.search(text):
            named = {LETTERS.index(letter) for letter in re.findall(r"\b[A-Z]\b", text.upper(), re.ASCII)}
            # Other letters belong to the question, as in "X and Y".
            if max(named, default=0) < len(options):
                free -= {place, *named}
    return sorted(free)


def letter_of(answer: str, candidates: Sequence[str], name: str = "answer") -> str:
    """The letter of the first candidate with this text. A digit is a text like any other, never a position."""
    if answer in candidates:
        return LETTERS[candidates.index(answer)]
    alike = {candidate for candidate in candidates if _value_of(candidate) == _value_of(answer)}
    if len(alike) == 1:
        return LETTERS[candidates.index(alike.pop())]
    hint = "; give a candidate's text, not its letter or position" if len(answer) <= 3 else ""
    raise RowError(f"`{name}` {shown(answer)} {'matches several' if alike else 'is not one of the'} candidates{hint}")


def _value_of(text: str) -> str | float:
    if NUMBER.fullmatch(text):
        return float(text)
    return loosely(text)
