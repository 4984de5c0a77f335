"""Finding the times in a text, in seconds, each with the part that it is said to play: a start, an end or a length."""

import re
from fractions import Fraction
from typing import Literal, NamedTuple

from apieval.answers.reading.parts.quantities import Quantity, quantities, respelt
from apieval.answers.reading.parts.units import SECOND, Unit, unit_named

Role = Literal["start", "end", "both", "length"]

# Other ways to write a time, and the way that `quantities` knows. In order.
_RESPELT = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"(\d:\d\d:\d\d|(?<![\d:])\d\d:\d\d),(\d{3})(?![\d:])", r"\1.\2"),  # subtitles
        (r"([\[(][\d.:]+),(?=[\d.:]+[\])])|(\.\d+|:\d\d(?=,\d+:)),(?=\d)", r"\1\2, "),  # no decimal comma
        (r"(\d)['′] ?(\d\d?(?:\.\d+)?)(?:\"|''|′′)", r"\1 min \2 s"),
        (r"(?<=\d)h(?=\d)", " h "),
        (r"(?<=\d) ?(?:m(?![a-z])|分钟?)", " min "),
        (r"(?<=min )\s+|(?<=\dmin)(?=\d)", ""),
        (r"\b(minutes?|mins?|hours?),(?= \d\d?(?:\.\d+)? ?(?:s\b|sec))", r"\1"),
        (r"\b(\d+)(?:st|nd|rd|th)(?= (?:second|minute)|(?: (?:to|and)(?: the)? |-)\d+\w\w (?:second|minute))", r"\1"),
        (r"(?<![\w.] )\bminute (\d+)|(?:(?<=from )|(?<=to )|(?<=and )|(?<=at ))minute (\d+)", r"\1\2 min"),
        (r"\b(?:frame|image) #?\d+ ?\((?:at |t ?= ?|~)?([\d:.]+ ?s(?:ec\w*)?|\d+:[\d:.]+)\)", r"\1"),
        (r"</?(?:t|time|timestamp)>", " "),
        (r"(?<=[\da-z]) ?-(?=\d)", " - "),
        (r"(?<=[a-z\d]) +(?= )", ""),
    )
]
_FROM_THE_START = re.compile(
    r"(?i)\b(from|at|between|is) the (?:very )?(?:start|beginning)\b(?: of the (?:video|clip))?+"
    r"(?! time| of|,? \(?(?:(?:at|around|about|approximately) )*\d)"
)
_THE_FIRST = re.compile(r"(?i)\b(?:in|during|for|within) the first (?=\w+ (?:seconds|minutes))")
# A query that the reply repeats, whose words and numbers are not the model's.
_QUOTATION = re.compile(r'(?<=[a-z] )"[^"\n:]{15,}"')

_COUNTS_FRAMES = re.compile(
    r"""(?<![a-z])(?<!time[ _])(?:key|start|end)?(?:frames?|images?|pictures?|steps?|index|indices|idx)
        (?:[ _]?(?:numbers?|nums?|ind\w+|idx|ids?|ranges?|spans?|no\.|start|end|is|are|from|between|of))*
        [\ "':=\#>\[(]*\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_SEEN_IN_FRAMES = re.compile(r"(?i)\b(?:on|from|in|at) (?:the|these) (?:\w+ )?(?:frames|images): \[?\Z")
_CONTINUES = re.compile(r"(?i)[\s\"']*(?:[-–—~→,]|to|and|through|until)[\s\"']*")
_A_NOUN = re.compile(
    r"(?i)(?:\]? \((?:in )?frame| ?(?:st|nd|rd|th)\b"
    r"|[ -](?!(?:to|and|or|until|till|through|up|in|into|of|on|at|as|is|for|from|when|where|which|while|with|because"
    r"|since|after|before|but|so|then|mark|respectively|end\w*|start\w*|duration|stop|based|approximately|\w+ing)\b)(?-i:[a-z]{2}))"
)
_TIME_OF_DAY = re.compile(r"(?i) ?[ap]\.?m\b")
_UNIT_NAME = r"ms|millis(?:econds)?|min(?:ute)?s?|frames?"
_UNIT_IN_LABEL = re.compile(rf"(?i)(?:_|\((?:in )?|(?-i:(?<=[a-z])(?=M)))({_UNIT_NAME})\)?[\"']? ?[:=][\s\"'\[]*\Z")
_UNIT_OF_ALL = re.compile(rf"(?i)\bunits?[\"']? ?[:=] ?[\"']?({_UNIT_NAME})\b|\(in ({_UNIT_NAME})\)(?! ?[:=])")
_SAID_AGAIN = re.compile(r"(?i),? ?(?:\(|=|or|i\.e\.,?|that is,?) ?(?:(?:about|around|approximately|at|i\.e\.,?) |~)?")

_BEGINS = r"(?:start|begin(?:ning)?|onset)"
_LABEL = r"(?:[ _-]?(?:time|point|sec)|\w*(?: \([^()]*\))?[\"']? ?[:=>])"
# A label, such as "end time", outweighs a verb.
_BY_LABEL: dict[Role, str] = {
    "both": r"start\w*(?: time\w*)? ?(?:and|&|/) ?(?:the )?end\w*(?: time\w*)?",
    "start": rf"{_BEGINS}(?:ing)?{_LABEL}|(?:from|t_?0|t_?s)[\"']? ?[:=]",
    "end": rf"(?:end|stop|finish|offset)(?:ing)?{_LABEL}|(?:to|t_?e)[\"']? ?[:=]",
    "length": r"(?<!total.)(?<!video.)(?:duration|length)\w*[\"']? ?[:=]",
}
_BY_VERB: dict[Role, str] = {
    "start": r"start|begin|began|onset|commenc|from\W+(?:\w+ ){0,3}\Z|开始",
    "end": r"end(?:s|ed|ing)?\b|stop|finish|conclud|complet|(?:until|till|to(?= the|\W*\Z))\W+(?:\w+ ){0,3}\Z|结束",
    "length": r"last(?:s|ed|ing)\b(?! until)|(?:duration (?:of|is)|for) (?:about |around |approximately )?\Z|持续",
}
# The end of a sentence, or the next field of an object.
_OUT_OF_REACH = re.compile(r"""(?<!approx)[.!?]\s|。|(?<!:)\n\n(?=\w)|,\s*["'](?=\w+["']:)""")
_NEW_CLAUSE = re.compile(r"(?i)(?:[,;]|\band|\bthen) (?:at|by) (?:\w+ )?\Z")


class Time(NamedTuple):
    seconds: Fraction
    # None for a bare number.
    unit: Unit | None
    role: Role | None
    # Whether a label gave the role, as in "start time: 4".
    labelled: bool
    # Where it stands in the text.
    start: int
    end: int


def with_usual_times(text: str) -> str:
    for pattern, replacement in _RESPELT:
        text = pattern.sub(replacement, text)
    if not re.search(r"(?i)\bfrom \d", text):
        text = _THE_FIRST.sub("from 0 to ", _FROM_THE_START.sub(r"\1 0 s", text))
    return respelt(text)


def unit_of_all(text: str) -> str | None:
    """The unit that a reply names once for all its numbers."""
    found = _UNIT_OF_ALL.search(text)
    return found and (found[1] or found[2])


def times(text: str, unit_name: str | None = None) -> list[Time]:
    """Numbers of frames and of things are left out, and a time that is given twice counts once."""
    text = _QUOTATION.sub(_blanked, text)
    found: list[Time] = []
    previous: Quantity | None = None
    named = unit_name
    for quantity in quantities(text):
        before = text[max(0, quantity.start - 60) : quantity.start]
        # In "frames 3 to 7", the second number is what the first is.
        if not (previous and not previous.unit and _CONTINUES.fullmatch(text, previous.end, quantity.start)):
            named = _unit_named_before(before) or unit_name
        previous = quantity
        unit = quantity.unit or (_unit(named) if named else None)
        is_time = unit.measures == "time" if unit else not (named or _A_NOUN.match(text, quantity.end))
        if not is_time or quantity.value < 0 or _TIME_OF_DAY.match(text, quantity.end):
            continue
        seconds = quantity.value * (unit or SECOND).size
        after = found[-1].end if found else 0
        if found and found[-1].seconds == seconds and (again := _SAID_AGAIN.fullmatch(text, after, quantity.start)):
            closed = "(" in again[0] and text.startswith(")", quantity.end)
            found[-1] = found[-1]._replace(end=quantity.end + closed)
        else:
            role, labelled = _role(text[max(after, quantity.start - 300) : quantity.start])
            if role == "end" and text.startswith(" later", quantity.end):
                role = "length"
            found.append(Time(seconds, unit, role, labelled, quantity.start, quantity.end))
    return found


def _blanked(quotation: re.Match[str]) -> str:
    a_sentence = len(re.findall("[A-Za-z]+", quotation[0])) > 3 and not re.search(r"\d(?:\D{1,12})\d", quotation[0])
    return " " * len(quotation[0]) if a_sentence else quotation[0]


def _unit_named_before(before: str) -> str | None:
    if _COUNTS_FRAMES.search(before) and not _SEEN_IN_FRAMES.search(before):
        return "frames"
    in_label = _UNIT_IN_LABEL.search(before)
    return in_label and in_label[1]


def _unit(name: str) -> Unit | None:
    return unit_named("ms" if name.lower() == "millis" else name)


def _role(lead: str) -> tuple[Role | None, bool]:
    """From the words between the start of the sentence, or the time before, and this one."""
    lead = _OUT_OF_REACH.split(lead)[-1]
    if role := _last_role(_BY_LABEL, lead):
        return role, True
    # In "at 4 s she starts, and at 9 s she stops", each verb belongs to the time before it.
    return None if _NEW_CLAUSE.search(lead) else _last_role(_BY_VERB, lead), False


def _last_role(patterns: dict[Role, str], lead: str) -> Role | None:
    named = [
        (found.end(), -found.start(), role)
        for role, pattern in patterns.items()
        for found in re.finditer(rf"(?i)(?<![a-z/])(?:{pattern})", lead)
    ]
    return max(named)[2] if named else None
