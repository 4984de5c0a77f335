"""Reading one span of time from a reply, in seconds."""

import re
from fractions import Fraction
from typing import NamedTuple

from apieval.answers.reading.parts import answer_markers
from apieval.answers.reading.parts.quantities import quantities
from apieval.answers.reading.parts.times import Time, times, unit_of_all, with_usual_times
from apieval.answers.reading.text import CONCLUDING, GIVING_UP, Reading, lines, readable, sentence_before, words

_ROUGHLY = r"(?:(?:about|around|approximately|roughly|the|second|t ?=|~) ?)*"
_MARK = r"(?: mark)?[\])>\"']? ?"
_TO = re.compile(rf"(?i){_MARK},? ?(?:[-–—−~→到至]+|\.\.+|(?:up )?(?:to|until|till)|through) ?{_ROUGHLY}[\[(<\"']? ?")
_AND = re.compile(rf"(?i){_MARK}and {_ROUGHLY}")
_BETWEEN = re.compile(r"(?i)\bbetween (?:\w+ ){0,2}~?$")
_COMMA = re.compile(r"[\"']?[,;]\s?[\"']?")
_OPENING = re.compile(r"(?:\A|[\[(<{])\s?[\"']?\Z")
_CLOSING = re.compile(r"[\"']?\s?(?:[\])>}]|\.?\Z)")
_NO_MOMENT = re.compile(
    r"(?i)\b(?:not(?: from| between| at| in)?|every"
    r"|(?:lasts|lasting|takes|duration(?: of| is|:))(?: for)?(?: about| around)?) [\[(]?$"
)
_EXTENT_OF_THE_VIDEO = re.compile(r"(?i)\b(?:video|clip|frames) (?:runs|spans?|lasts|covers?|ranges?)\b[^,]*$")
_ENDS_OF_THE_VIDEO = re.compile(r"(?i)\b(?:video|clip) (?:starts|begins)\b[^,]*$")
_NAMES_THE_SPAN = re.compile(
    r"(?i)\b(?:span|interval|segment|moment|range|period|window|timestamps?)(?: \w+){0,8}(?: is|:) (?:\w+ ){0,2}\[?$"
)

Span = tuple[float, float]


class _Stretch(NamedTuple):
    """One time, or two that a dash or a word joins."""

    first: Time
    last: Time


class _Found(NamedTuple):
    span: Span
    sentence: str
    # Fields of an object outweigh labels, labels outweigh prose, and prose outweighs the video's own start and end.
    weight: int


def read_span(reply: str, question: str) -> Reading:
    text = readable(reply)
    rule, span = _read(text, question, unit_of_all(text))
    return Reading(span and sorted(span), rule)


def span_alone(text: str) -> list[float] | None:
    """The two times as they stand, if the text says nothing else."""
    text = with_usual_times(text)
    both = quantities(text)
    if len(both) != 2 or not (found := _spans(text, None)):
        return None
    rest = text[: both[0].start] + text[both[0].end : both[1].start] + text[both[1].end :]
    others = set(words(rest)) - {"from", "to", "between", "and", "until", "start", "end", "s", "seconds", "="}
    return None if others else list(found[0].span)


def _read(text: str, question: str, unit: str | None) -> tuple[str | None, Span | None]:
    if marked := answer_markers.marked_answer(text):
        rule, answer = marked
        # A list of lists looks like an answer in double brackets, and its key may name a unit.
        if rule != "boxed" or "\\boxed" in text:
            return rule, _read(answer, question, unit)[1]
    for statement in answer_markers.statements(text):
        if found := _spans(with_usual_times(statement.partition("\n\n")[0]), unit):
            return "stated", found[0].span
    text = with_usual_times(text)
    every = _spans(text, unit)
    if not every or GIVING_UP.search(text[text.rfind(every[-1].sentence) :]):
        return None, None
    if len({one.span for one in every}) == 1:
        return "only", every[0].span
    alone = [] if unit else [line for line in lines(text) if len(line) < 60 and span_alone(line)]
    for line in (lines(text)[-1], lines(text)[0]):
        # Where several lines hold only a span, they are a list or headings.
        if line in alone and len(alone) == 1 and (span := span_alone(line)):
            return "set-apart", (span[0], span[1])
    most = max(one.weight for one in every)
    if most < 3 and CONCLUDING.search(every[-1].sentence):
        return "closing", next(one.span for one in every if one.sentence == every[-1].sentence)
    # Of spans that tell the video's story, the answer is the one about the question. Of equals, it is the first.
    asked = {word[:4] for word in words(question) if len(word) > 3}
    found = [one for one in every if one.weight == most]
    return "best", max(found, key=lambda one: len(asked & {word[:4] for word in words(one.sentence)})).span


def _spans(text: str, unit: str | None) -> list[_Found]:
    stretches = _stretches(times(text, unit), text)
    found: list[_Found] = []
    used = None
    for stretch, following in zip(stretches, [*stretches[1:], None], strict=False):
        if stretch is used:
            continue
        first, last = stretch
        if partner := _partner(stretch, stretches, following, text):
            used = partner
            last = partner.last
            span = _between(stretch, partner)
        elif first is not last:
            span = first.seconds, last.seconds
        else:
            continue
        lead = sentence_before(text, first.start)
        if not (_NO_MOMENT.search(lead) or _EXTENT_OF_THE_VIDEO.search(lead)):
            sentence = lead + text[first.start : last.end] + re.split(r"\.\s|\n", text[last.end : last.end + 200])[0]
            found.append(_Found((float(span[0]), float(span[1])), sentence, _weight(first, lead)))
    return found


def _stretches(found: list[Time], text: str) -> list[_Stretch]:
    stretches: list[_Stretch] = []
    for time in found:
        first = stretches[-1].first if stretches else None
        if first and first is stretches[-1].last and _are_joined(first, time, text):
            # "1 to 2 minutes" names its unit once.
            if time.unit and not first.unit and first.seconds * time.unit.size <= time.seconds:
                first = first._replace(seconds=first.seconds * time.unit.size)
            stretches[-1] = _Stretch(first, time)
        else:
            stretches.append(_Stretch(time, time))
    return stretches


def _are_joined(first: Time, second: Time, text: str) -> bool:
    before = text[max(0, first.start - 100) : first.start]
    gap = text[first.end : second.start]
    if _AND.fullmatch(gap):
        return first.role == "both" or bool(_BETWEEN.search(before))
    if _COMMA.fullmatch(gap):
        opens = _OPENING.search(before) or first.role == "both"
        return bool(opens and _CLOSING.match(text, second.end))
    return bool(_TO.fullmatch(gap))


def _partner(stretch: _Stretch, stretches: list[_Stretch], following: _Stretch | None, text: str) -> _Stretch | None:
    """The end or the length that goes with a named start, or the start that goes with a named end."""
    first, last = stretch
    if first.role == "start" and first.labelled:
        # Times without a label may stand between the two, as in a reason for the start.
        later = (other for other in stretches if other.first.start > last.start and other.first.labelled)
        following = next(later, following)
    if not following:
        return None
    roles = first.role, following.first.role
    if roles == ("start", "end"):
        # "From 4 to 9 s" is whole, whatever ends later.
        is_whole = first is not last and text[: first.start].lower().endswith("from ") and not first.labelled
        # Nor is "ends after 3 s" an end that precedes its start.
        is_relative = following.last.seconds < first.seconds and not following.first.labelled
        return None if is_whole or is_relative else following
    if first is last and following.first is following.last:
        backwards = roles == ("end", "start") and following.first.seconds < first.seconds
        return (
            following
            if backwards or (roles == ("start", "length") and (following.first.unit or following.first.labelled))
            else None
        )
    return None


def _between(one: _Stretch, other: _Stretch) -> tuple[Fraction, Fraction]:
    if other.first.role == "length":
        return one.first.seconds, one.first.seconds + other.first.seconds
    start, end = (one, other) if one.first.role == "start" else (other, one)
    return start.first.seconds, end.last.seconds


def _weight(first: Time, lead: str) -> int:
    if _ENDS_OF_THE_VIDEO.search(lead):
        return 0
    if not first.labelled:
        return 2 if _NAMES_THE_SPAN.search(lead) else 1
    return 3 if re.search(r"""["'] ?: ?["']?$""", lead) else 2
