"""Reading one span of time from a reply, in seconds. docs/reading-answers.md has an example of each rule."""

import re
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from apieval.answers.reading.parts import answer_markers
from apieval.answers.reading.parts.quantities import Quantity, quantities, respelt
from apieval.answers.reading.parts.units import SECOND
from apieval.answers.reading.text import CONCLUDING, GIVING_UP, Reading, readable, sentence_before, words

_ROUGHLY = r"(?:(?:about|around|approximately|roughly|the|second|t ?=|~) ?)*"
_MARK = r"(?: mark)?[\])>\"']? ?"
_TO = re.compile(rf"(?i){_MARK},? ?(?:[-–—−~→到至]+|\.\.+|(?:up )?(?:to|until|till)|through) ?{_ROUGHLY}[\[(<\"']?")
_AND = re.compile(rf"(?i){_MARK}and {_ROUGHLY}")
_BETWEEN = re.compile(r"(?i)\bbetween (?:\w+ ){0,2}~?$")
_COMMA = re.compile(r"[\"']?[,;]\s?[\"']?")
_OPENING = re.compile(r"(?:\A|[\[(<{])\s?[\"']?\Z")
_CLOSING = re.compile(r"[\"']?\s?(?:[\])>}]|\.?\Z)")
_START = re.compile(r"(?i)(?<![a-z])(?:start|begin|began|onset|from|开始)(?:(?!\bend)[^\d.]){0,80}\Z")
_END = re.compile(r"(?i)(?<![a-z])(?:end|stop|finish|conclud|complet|offset|until|till|to\W+\Z|结束)[^\d.]{0,60}\Z")
_LASTS = re.compile(r"(?i)\b(?:last(?:s|ed|ing)?|duration|continu\w+ for)\b[^\d.]{0,25}\Z")
_NOT_A_TIME = re.compile(r"(?i)\b(?:frames?|images?|steps?|not(?: from| between| at| in)?) #?[\[(]?$")
_OF_THE_VIDEO = re.compile(r"(?i)\b(?:video|clip|frames) (?:runs|spans?|lasts|covers?|ranges?)\b[^,]*$")
_FROM_THE_START = re.compile(r"(?i)\b(from|at|between) the (?:very )?(?:start|beginning)(?: of the (?:video|clip))?")


class _Found(NamedTuple):
    span: tuple[float, float]
    sentence: str


def read_span(reply: str, question: str) -> Reading:
    rule, span = _read(readable(reply), question)
    return Reading(span and sorted(span), rule)


def span_alone(text: str) -> list[float] | None:
    """The two times as they stand, if the text says nothing else."""
    text = _prepared(text)
    times = quantities(text)
    if len(times) != 2 or not (found := _spans(text)):
        return None
    rest = text[: times[0].start] + text[times[0].end : times[1].start] + text[times[1].end :]
    others = set(words(rest)) - {"from", "to", "between", "and", "until", "start", "end", "s", "seconds", "="}
    return None if others else list(found[0].span)


def _read(text: str, question: str) -> tuple[str | None, tuple[float, float] | None]:
    if marked := answer_markers.marked_answer(text):
        rule, answer = marked
        # A list of lists looks like an answer in double brackets.
        if (span := _read(answer, question)[1]) or rule != "boxed":
            return rule, span
    for statement in answer_markers.statements(text):
        if found := _spans(_prepared(statement.partition("\n\n")[0])):
            return "stated", found[0].span
    found = _spans(text := _prepared(text))
    if not found or GIVING_UP.search(text[text.rfind(found[-1].sentence) :]):
        return None, None
    if len({one.span for one in found}) == 1:
        return "only", found[0].span
    if CONCLUDING.search(found[-1].sentence):
        return "closing", next(one.span for one in found if one.sentence == found[-1].sentence)
    # Of spans that tell the video's story, the answer is the one about the question. Of equals, it is the first.
    asked = {word[:4] for word in words(question) if len(word) > 3}
    return "best", max(found, key=lambda one: len(asked & {word[:4] for word in words(one.sentence)})).span


def _prepared(text: str) -> str:
    # The comma of [2,8] is no decimal comma.
    text = re.sub(r"([\[(][\d.:]+),(?=[\d.:]+[\])])|(\.\d+),(?=\d)", r"\1\2, ", text)
    text = re.sub(r"(?<=[\da-z]) ?-(?=\d)", " - ", text)
    return respelt(_FROM_THE_START.sub(r"\1 0 s", text) if not re.search(r"(?i)\bfrom \d", text) else text)


def _spans(text: str) -> list[_Found]:
    found: list[_Found] = []
    times = [time for time in quantities(text) if time.value >= 0 and time.converted(SECOND) is not None]
    used = None
    for first, second in pairwise(times):
        before, after = text[max(0, first.start - 100) : first.start], text[second.end : second.end + 200]
        if first is used or _NOT_A_TIME.search(before) or re.match(r"(?i) (?:frames?|times|people)\b", after):
            continue
        lead = sentence_before(text, first.start)
        if not _OF_THE_VIDEO.search(lead) and (span := _span(first, second, text)):
            used = second
            found.append(_Found(span, lead + text[first.start : second.end] + re.split(r"\.\s|\n", after)[0]))
    return found


def _span(first: Quantity, second: Quantity, text: str) -> tuple[float, float] | None:
    before, gap = text[max(0, first.start - 100) : first.start], text[first.end : second.start]
    start, end = _seconds(first), _seconds(second)
    if (
        _TO.fullmatch(gap)
        or (_AND.fullmatch(gap) and _BETWEEN.search(before))
        or (_COMMA.fullmatch(gap) and _OPENING.search(before) and _CLOSING.match(text, second.end))
    ):
        # "1 to 2 minutes" names its unit once.
        return float(_seconds(first._replace(unit=first.unit or second.unit))), float(end)
    if _START.search(before) and _END.search(gap):
        return float(start), float(end)
    if _START.search(before) and _LASTS.search(gap):
        return float(start), float(start + end)
    if re.search(r'"end\w*": ?"?$', before) and re.search(r'^[^{}]*"start\w*": ?"?$', gap):
        return float(end), float(start)
    return None


def _seconds(time: Quantity) -> Fraction:
    return time.value * (time.unit or SECOND).size
