"""Reading one number from a reply: a clear answer, or nothing. docs/reading-answers.md has an example of each rule."""

import re
from fractions import Fraction
from itertools import pairwise

from apieval.answers.reading.parts import answer_markers
from apieval.answers.reading.parts.quantities import Quantity, as_json, quantities, respelt, spaced_fractions
from apieval.answers.reading.parts.units import Unit
from apieval.answers.reading.text import CONCLUDING, GIVING_UP, Reading, lines, readable, sentences

_ROUGHLY = r"(?:about|around|approx(?:imately|\.)?|roughly|nearly|exactly|only|[~≈])"
_NOTHING_ELSE = re.compile(rf"(?i)[\W_]*(?:{_ROUGHLY} ?)?\0(?: times?)?[\W_]*")
# Before or after a number, these show that it is a label, a moment, a bound or no number at all.
_BEFORE_ASIDE = re.compile(
    r"(?i)(?:\b(?:frames?|images?|steps?|clips?|scenes?|figure|option|question|not|than|least|most|up to|over|under"
    r"|instead of)|n't|#|[<>≤≥]) ?(?:be )?$"
)
_AFTER_ASIDE = re.compile(r"(?i)[ -](?:(?:\w+ )?(frame|image|screenshot)s?|(fps))\b|\+")
_BEFORE_PRONOUN = re.compile(r"(?i)\b(?:the|this|that|which|each|any|no|every|another|other|at|first|last|\w+er) $")
_AFTER_PRONOUN = re.compile(r"(?i) (?:of|another|can|could|might|would|must|the|he|she|they|it|you|we|I|again|more)\b")
_LIST_MARK = re.compile(r"(?m)^\d\d?[.)] (?=\D)")
# Two numbers with this between them are a range, a doubt or a sum, and neither is the answer.
_LINK = re.compile(r"(?i),? ?(?:[-–—~+x×/^]|\\times|to|by|or)(?: maybe| possibly| perhaps)? ?|, (?:maybe|possibly) ")
_RESULT = re.compile(r"=|(?<=\S) ?(?:≈|\\approx)|\b(?:for|making|giving) a total of\b")
_COUNTED = re.compile(r"(?i)\b(?:how many|number of) (?:different |distinct )?([a-z]+?)(?:e?s)?\b")
# The same measure in two units, once rounded, differs by less than this share.
_ROUNDING = Fraction(1, 10)


def read_number(reply: str, question: str, unit: Unit | None) -> Reading:
    """In `unit`, if there is one."""
    text = _LIST_MARK.sub("", respelt(readable(spaced_fractions(reply))))
    rule, value = _Reader(question, unit).read(text)
    return Reading(None if value is None else as_json(value), rule)


def alone(text: str) -> Quantity | None:
    """The quantity, if the text says nothing else."""
    found = quantities(text)
    if len(found) == 1 and _NOTHING_ELSE.fullmatch(f"{text[: found[0].start]}\0{text[found[0].end :]}"):
        return None if re.search("[<>≤≥+]", text.replace(text[found[0].start : found[0].end], "")) else found[0]
    return None


class _Reader:
    def __init__(self, question: str, unit: Unit | None) -> None:
        self.unit, self.question = unit, question.lower()
        counted = None if unit else _COUNTED.search(self.question)
        self.counted = counted[1] if counted else None

    def read(self, text: str) -> tuple[str | None, Fraction | None]:
        if whole := alone(text):
            return "whole", whole.converted(self.unit)
        if marked := answer_markers.marked_answer(text):
            return marked[0], self.read(self._with_unit_field(marked[1], text))[1]
        for statement in answer_markers.statements(text):
            first = (sentences(statement) or [""])[0]
            if found := quantities(first):
                opens = alone(first[: found[0].end]) and not _linked(found, first)
                return "stated", self._one(first[: found[0].end] if opens else first)
        parts = sentences(text)
        ends = [alone(line) for line in (*lines(text)[-1:], *parts[:1])]
        if len(parts) > 1 and any(ends):
            # A last line that is only a number is the answer, unless the first was another.
            values = {end.converted(self.unit) for end in ends if end}
            return "set-apart", values.pop() if len(values) == 1 else None
        numbered = [part for part in parts if self._candidates(part)]
        if not numbered and self.counted and re.match(rf"(?i)there (?:are|is) no {self.counted}\w*\.?$", text):
            return "only", Fraction(0)
        if not numbered or GIVING_UP.search(text[text.rfind(numbered[-1]) :]):
            return None, None
        if CONCLUDING.search(numbered[-1]) or re.search(r"(?i)\btotal\b", numbered[-1]):
            return "closing", self._one(numbered[-1])
        if len(numbered) > 1 and self.counted and (first_count := self._counts(parts[0])):
            # What follows a count usually says where each thing is, with smaller counts.
            others = self._counts(text)[1:]
            if len(first_count) == 1 and sum(others) in (0, first_count[0]) and len(others) != 1:
                return "leading", self._one(parts[0])
        return "only", self._one(numbered[0] if len(numbered) == 1 else text)

    def _with_unit_field(self, answer: str, text: str) -> str:
        named = re.search(r'"units?": ?"([^"]{1,30})"', text)
        return f"{answer} {named[1]}" if named else answer

    def _counts(self, text: str) -> list[Fraction]:
        noun = rf"(?i) (?:\w+ )?{self.counted}"
        return [found.value for found in self._candidates(text) if re.match(noun, text[found.end : found.end + 60])]

    def _one(self, text: str) -> Fraction | None:
        """The value that every possible answer in the text agrees on."""
        if "\n" not in text:
            text = _RESULT.split(text)[-1]
        found = self._candidates(text)
        if not found or _linked(quantities(text), text) & set(found):
            return None
        if self.unit:
            found = [one for one in found if one.unit] or found
        # Beside a count of what was asked for, "1 table" is no answer.
        if self.counted and "\n" not in text and len(sentences(text)) == 1 and len(counts := self._counts(text)) == 1:
            after = [text[one.end :] for one in found if one.value != counts[0]]
            if all(re.match(r" [a-z]+[.,]?$", rest) and not re.match(" (?:more|other)", rest) for rest in after):
                return counts[0]
        best = next((one for one in found if one.unit == self.unit), found[0])
        value = best.converted(self.unit)
        for other in found:
            same = other.converted(self.unit or best.unit)
            slack = 0 if other.unit == best.unit else _ROUNDING
            if value is None or same is None or abs(same - value) > slack * abs(value):
                return None
        return value

    def _candidates(self, text: str) -> list[Quantity]:
        return [found for found in quantities(text) if not self._is_aside(found, text)]

    def _is_aside(self, found: Quantity, text: str) -> bool:
        before, after = text[max(0, found.start - 30) : found.start], text[found.end : found.end + 30]
        own = text[found.start : found.end].lower()
        if found.converted(self.unit) is None or (found.unit and self.counted) or _BEFORE_ASIDE.search(before):
            return True
        if (noun := _AFTER_ASIDE.match(after)) and (noun[1] or noun[2] or "+").lower() != self.counted:
            return True
        if own in ("one", "once", "half") and (_BEFORE_PRONOUN.search(before) or _AFTER_PRONOUN.match(after)):
            return True
        # A measure is not "the two chairs".
        if self.unit and not found.unit and re.match(" [a-z]", after):
            return True
        # The question's own numbers, as in "the 2 players" or "lane 3".
        beside = [f"{own}{word}" for word in re.findall(r"^ \w+", after)]
        beside += [f"{word}{own}" for word in re.findall(r"\w\w\w+ $", before)]
        return any(re.search(rf"\b{re.escape(phrase.lower())}\b", self.question) for phrase in beside)


def _linked(found: list[Quantity], text: str) -> set[Quantity]:
    linked = set()
    for first, second in pairwise(found):
        gap = text[first.end : second.start]
        if _LINK.fullmatch(gap) or (gap == " and " and text[: first.start].lower().endswith("between ")):
            linked |= {first, second}
    return linked
