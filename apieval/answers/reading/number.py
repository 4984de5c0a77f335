"""Reading one number from a reply: a clear answer, or nothing."""

import re
from fractions import Fraction
from itertools import pairwise

from apieval.answers.reading.parts import answer_markers
from apieval.answers.reading.parts.quantities import Quantity, as_json, quantities, respelt, spaced_fractions
from apieval.answers.reading.parts.units import Unit
from apieval.answers.reading.text import (
    CONCLUDING,
    GIVING_UP,
    Reading,
    ends_of,
    lines,
    plain,
    readable,
    sentences,
    words,
)

_ROUGHLY = r"(?:about|around|approx(?:imately|\.)?|roughly|nearly|exactly|only|[~≈])"
_NOTHING_ELSE = re.compile(rf"(?i)[\W_]*(?:{_ROUGHLY} ?)?\0(?: times?)?[\W_]*")
# Before or after a number, these show that it is a label, a moment, a bound or no number at all.
_BEFORE_ASIDE = re.compile(
    r"(?i)(?:\b(?:frames?|images?|steps?|clips?|scenes?|figure|option|question|not|than|least|most|up to|over|under"
    r"|instead of)|n't|#|[<>≤≥]) ?(?:be )?$"
)
_BEFORE_A_MOMENT = re.compile(r"(?i)\b(?:frames?|timestamps?) (?:at |number )?(?:\d+(?:,? and |,? or |, | to | - ))*$")
_AFTER_ASIDE = re.compile(r"(?i)[ -](?:(?:\w+ )?(frame|image|screenshot|scene)s?|(fps|group(?= of)))\b|\+")
_BEFORE_PRONOUN = re.compile(r"(?i)\b(?:the|this|that|which|each|any|no|every|another|other|at|first|last|\w+er) $")
_AFTER_PRONOUN = re.compile(
    r"(?i) (?:of|another|can|could|might|would|must|the|he|she|they|it|you|we|I|again|more"
    r"|(?!building|painting|thing)\w+ing (?:in|on|at|by|next|behind|near|an?|the))\b"
)
_ONE_OF_A_PAIR = re.compile(r"[^.\n\d]{1,100}\b(?:and|while|,) ?(?:the other|another)\b")
# A number in such a clause counts only a part.
_OF_A_PART = re.compile(
    r"(?i)\b(?:(?:some|other|most|each|every|certain) (?:of the )?(?:scenes?|frames?|shots?|times)|others|sometimes)\b"
)
_CLAUSE_END = re.compile(r"[.;!?]\s|\n|, | (?=(?:but|while|whereas)\b)")
_ADDS_MORE = re.compile(r"(?i)\b(?:another|also|additional\w*|as well|more(?! than)|plus|later|then)\b")
_BREAKS_DOWN = re.compile(r"(?i)[:(–—]| - |\b(?:including|namely|of (?:whom|which)|consisting|comprising)\b")
_BOLD = re.compile(r"\*\*([^*\n]{1,60})\*\*(?!:)")
_ANYWHERE = r"(?: (?:appears?|appeared|are|is|visible|present|in|the|this|video|room))*\.?$"
_DECLINES = re.compile(rf"{GIVING_UP.pattern}|\b(?:difficult|hard) to (?:\w+ )?(?:count|determine|say|tell|give)")
_NEVERTHELESS = re.compile(
    r"(?i)\b(?:but|however|although|though|while|still|estimate\w*|guess|approximately|about|total)\b"
)
_PEOPLE = "people|person|character|individual|human"
_FUNCTION_WORDS = {"how", "many", "much", "what", "the", "are", "there", "this", "that", "these", "does", "did", "was"}
_FUNCTION_WORDS |= {"were", "have", "has", "video", "image", "picture", "number", "and", "with", "for", "you", "can"}
_LIST_MARK = re.compile(r"(?m)^\d\d?[.)] (?=\D)")
# Two numbers with this between them are a range, a doubt or a sum, and neither is the answer.
_LINK = re.compile(r"(?i),? ?(?:[-–—~+x×/^]|\\times|to|by|or)(?: maybe| possibly| perhaps)? ?|, (?:maybe|possibly) ")
_RESULT = re.compile(r"=|(?<=\S) ?(?:≈|\\approx)|\b(?:for|making|giving) a total of\b")
_COUNTED = re.compile(r"(?i)\b(?:how many|number of) (?:different |distinct )?([a-z]+?)(?:e?s)?\b( and\b)?")
# The same measure in two units, once rounded, differs by less than this share.
_ROUNDING = Fraction(1, 10)


def read_number(reply: str, question: str, unit: Unit | None) -> Reading:
    """In `unit`, if there is one."""
    text = _LIST_MARK.sub("", respelt(readable(spaced_fractions(reply))))
    bold = [respelt(plain(part)) for part in _BOLD.findall(ends_of(reply))]
    rule, value = _Reader(question, unit, [part for part in bold if part in text and part[-1:] != ":"]).read(text)
    return Reading(None if value is None else as_json(value), rule)


def alone(text: str) -> Quantity | None:
    """The quantity, if the text says nothing else."""
    found = quantities(text)
    if len(found) == 1 and _NOTHING_ELSE.fullmatch(f"{text[: found[0].start]}\0{text[found[0].end :]}"):
        return None if re.search("[<>≤≥+]", text.replace(text[found[0].start : found[0].end], "")) else found[0]
    return None


class _Reader:
    def __init__(self, question: str, unit: Unit | None, bold: list[str]) -> None:
        self.unit = unit
        self.question = question.lower()
        self.bold = bold
        self.asked = _stems(next((part for part in reversed(sentences(self.question)) if "?" in part), self.question))
        counted = None if unit else _COUNTED.search(self.question)
        # A pattern for the name of what is counted. Of "men and women", only a total of people will do.
        self.counted = counted[1] if counted else None
        if counted and (counted[2] or re.fullmatch(_PEOPLE, counted[1])):
            self.counted = f"(?:{_PEOPLE})"

    def read(self, text: str) -> tuple[str | None, Fraction | None]:
        if self.counted:
            text = re.sub(rf"(?i)\ba single (?={self.counted})", "one ", text)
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
        if not numbered and self.counted and re.match(rf"(?i)(?:there \w+ )?no {self.counted}\w*{_ANYWHERE}", text):
            return "only", Fraction(0)
        if not numbered or GIVING_UP.search(_after_last_but(text[text.rfind(numbered[-1]) :])):
            return None, None
        # After declining, a number is an answer only if the reply offers it as one.
        if _DECLINES.search(text) and not (_NEVERTHELESS.search(text) or CONCLUDING.search(numbered[-1])):
            return None, None
        return self._in_prose(text, numbered)

    def _in_prose(self, text: str, numbered: list[str]) -> tuple[str | None, Fraction | None]:
        """`numbered` are the sentences that hold a possible answer."""
        if CONCLUDING.search(numbered[-1]) or re.search(r"(?i)\btotal\b", numbered[-1]):
            return "closing", self._one(numbered[-1])
        if (value := self._one(numbered[0] if len(numbered) == 1 else text)) is not None:
            return "only", value
        stressed = {self._one(part) for part in self.bold if self._candidates(part)}
        if len(stressed) == 1 and self._is_unlinked(value := stressed.pop(), text):
            return "stressed", value
        if (value := self._in_the_questions_words(numbered)) is not None:
            return "restated", value
        value = self._total_before_parts(text, numbered)
        return None if value is None else "leading", value

    def _is_unlinked(self, value: Fraction | None, text: str) -> bool:
        return all(found.converted(self.unit) != value for found in _linked(quantities(text), text))

    def _total_before_parts(self, text: str, numbered: list[str]) -> Fraction | None:
        """What follows a count usually says who or where each thing is, with smaller counts."""
        found = self._candidates(text)
        if not self.counted or len(found) < 2 or not self._is_count(total := found[0], text):
            return None
        parts = found[1:]
        first, *later = (len(self.asked & _stems(sentence)) for sentence in numbered)
        # The first count may only set the scene for one that is nearer to the question.
        if first < max(later, default=0):
            return None
        if not self._is_unlinked(total.value, text) or any(part.value > total.value for part in parts):
            return None
        counts = [part.value for part in parts if self._is_count(part, text)]
        for values in (counts, [part.value for part in parts]):
            if len(values) > 1 and sum(values) == total.value:
                return total.value
        gap = text[total.end : parts[0].start]
        set_off = _BREAKS_DOWN.search(text, total.end, parts[0].end + 9) or (
            len(sentences(f"{gap}.")) > 1 and not counts and first > max(later, default=0)
        )
        return total.value if set_off and not _ADDS_MORE.search(text[total.end : parts[-1].end + 12]) else None

    def _in_the_questions_words(self, numbered: list[str]) -> Fraction | None:
        """The number of the sentence that repeats the question, where the others are only working."""
        asked = self.asked
        shared = [len(asked & _stems(sentence)) for sentence in numbered]
        if max(shared) < max(2, 0.7 * len(asked)):
            return None
        best = [sentence for sentence, count in zip(numbered, shared, strict=True) if count == max(shared)]
        # Where things are taken away step by step, the last count is what is left.
        if asked & {"left", "rema"}:
            return self._one(best[-1])
        values = set(map(self._one, best))
        added = any(_ADDS_MORE.search(sentence) for sentence in numbered if sentence not in best)
        return values.pop() if len(values) == 1 and not added else None

    def _with_unit_field(self, answer: str, text: str) -> str:
        named = re.search(r'"units?": ?"([^"]{1,30})"', text)
        return f"{answer} {named[1]}" if named else answer

    def _is_count(self, found: Quantity, text: str) -> bool:
        """Whether the name of what was asked for follows it."""
        noun = rf"(?i) (?:(?!and|of)\w+ )?{self.counted}"
        return bool(self.counted and re.match(noun, text[found.end : found.end + 60]))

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
        counts = [one for one in found if self._is_count(one, text)]
        if len(counts) == 1 and len(sentences(text)) == 1:
            after = [text[one.end :] for one in found if one != counts[0]]
            if all(re.match(r" (?!more|other)[a-z]+[.,]?$", rest) for rest in after):
                return counts[0].value
        # "One man and one woman" are two things, though the numbers agree.
        if not self.unit and counts != found[:1] and _are_added(found, text):
            return None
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
        if own == "one" and _ONE_OF_A_PAIR.match(text, found.end):
            return True
        a_moment = _BEFORE_A_MOMENT.search(before) or (self.counted and before.endswith(" at ") and found.value > 99)
        if a_moment and own.isdigit() and not self._is_count(found, text):
            return True
        clause = _CLAUSE_END.split(text[max(0, found.start - 60) : found.start])[-1]
        if _OF_A_PART.search(clause + _CLAUSE_END.split(text[found.start : found.end + 60])[0]):
            return True
        # A measure is not "the two chairs".
        if self.unit and not found.unit and re.match(" [a-z]", after):
            return True
        # The question's own numbers, as in "the 2 players" or "lane 3".
        beside = [f"{own}{word}" for word in re.findall(r"^ \w+", after)]
        beside += [f"{word}{own}" for word in re.findall(r"\w\w\w+ $", before)]
        return any(re.search(rf"\b{re.escape(phrase.lower())}\b", self.question) for phrase in beside)


def _after_last_but(text: str) -> str:
    """In "I cannot be sure, but I count 3", the doubt is over."""
    rest = text.rpartition(" but ")[2]
    return rest if quantities(rest) else text


def _stems(text: str) -> set[str]:
    return {word[:4] for word in words(text) if len(word) > 2 and word not in _FUNCTION_WORDS}


def _are_added(found: list[Quantity], text: str) -> bool:
    before, after = text[: found[0].start], text[found[-1].end :]
    if re.search(r"(?i)\ban? \w+,? and $", before) or re.match(r" \w+(?: \w+)?,? and an? ", after):
        return True
    gaps = (text[first.end : second.start] for first, second in pairwise(found))
    return any(re.fullmatch(r"(?s) [a-z].*(?:\band|\balso|,|\n\W*)(?: \w+){0,2} ?", gap) for gap in gaps)


def _linked(found: list[Quantity], text: str) -> set[Quantity]:
    linked = set()
    for first, second in pairwise(found):
        gap = text[first.end : second.start]
        if _LINK.fullmatch(gap) or (gap == " and " and text[: first.start].lower().endswith("between ")):
            linked |= {first, second}
    return linked
