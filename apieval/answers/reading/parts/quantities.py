"""Finding the numbers in a text, in digits or words, each with its unit. Which is the answer is left to the readers."""

import re
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from apieval.answers.reading.parts.units import SECOND, UNIT, Unit, unit_named

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_SMALL.split())}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_TIMES = {"once": 1, "twice": 2, "thrice": 3}
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fifth": 5, "tenth": 10}

_DIGIT, _SCALE, _PART = "|".join(_SMALL.split()[:10]), "|".join(_SCALES), "|".join(_PARTS)
_BELOW_100 = rf"(?:(?:{'|'.join(_TENS.split())})(?:[ -](?:{_DIGIT}))?|{'|'.join(_SMALL.split())})\b"
_QUANTITY = rf"""(?aix) (?<![a-z\d_]) (?<!\d[.,:/])
    (?P<minus> (?<![\d%°)\]-])(?<!\d\ )[-−] | minus\  | negative\ )?
    (?: (?P<clock> \d{{1,3}}(?::[0-5]\d){{1,2}}(?:\.\d{{1,6}})? )
      | (?:(?P<whole>\d{{1,9}})\ )? (?P<above>\d{{1,9}}) [/⁄] (?P<below>[1-9]\d{{0,8}})
      | (?P<digits> [1-9]\d{{0,2}}(?:[,\ ]\d{{3}}){{1,5}}(?:\.\d{{1,20}})?
                  | [1-9]\d{{0,2}}(?:\.\d{{3}}){{1,5}},\d{{1,2}} | \d{{1,18}},\d{{1,2}}(?![.,]\d) | 0,\d{{3,9}}
                  | (?:\d{{1,18}}(?:\.\d{{1,20}})?|(?<!\.)\.\d{{1,20}})(?:e[+-]?\d{{1,2}})? )
        (?:\ (?P<scale>{_SCALE})\b)?
      | (?:(?P<parts>a|{_DIGIT})[ -]|(?=half)) (?P<part>{_PART})s?\b (?:(?:\ of)?\ an?(?=\ {UNIT}))?
      | (?P<words> (?:{_BELOW_100}|a(?=\ (?:{_SCALE})\b))
                   (?:[ -](?:{_SCALE})\b(?:(?:\ and)?[ -]{_BELOW_100})?){{0,6}} )
        (?:\ point(?P<decimals>(?:\ (?:{_DIGIT})\b){{1,9}}))?
      | (?P<times>{"|".join(_TIMES)})\b
    ) (?![.,:/]?\d)
    (?P<half>\ and\ a\ half)?
    (?: [ -]?(?P<unit>{UNIT}) (?P<half_after>\ and\ a\ half)? | (?![a-z]) )"""
# Other ways to write a quantity, and the way that the pattern knows.
_RESPELT = [
    (r"(\d)' ?(\d{1,2})(?:\"|'')", r"\1 ft \2 inches"),
    (r"(?<=\d)m ?(?=\d\d?(?:\.\d+)?s\b)", " min "),
    (r"(?<=\d)(h|min|ft)(?=\d\d?[a-z])", r"\1 "),
    (r"(?<=\d)s?-(?=\d)", " - "),
    (r"(?<=\d) ?(?:[x×]|\\times) ?10\^\{?(-?\d\d?)\}?", r"e\1"),
    (r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r" \1/\2"),
    (r"\{,\}", ","),
    (r"\\%", "%"),
]


class Quantity(NamedTuple):
    value: Fraction
    unit: Unit | None
    # Where it stands in the text.
    start: int
    end: int

    def converted(self, unit: Unit | None) -> Fraction | None:
        """None if it measures something else. A bare number is taken to be in `unit`."""
        if not (unit and self.unit):
            return self.value
        return self.value * self.unit.size / unit.size if self.unit.measures == unit.measures else None


def spaced_fractions(text: str) -> str:
    """For use before a text is normalised, which would make "1½" eleven halves."""
    return re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)


def respelt(text: str) -> str:
    for pattern, replacement in _RESPELT:
        text = re.sub(pattern, replacement, text)
    return text


def quantities(text: str) -> list[Quantity]:
    found: list[Quantity] = []
    for match in _pattern().finditer(text):
        unit = SECOND if match["clock"] else _unit(match["unit"].lower()) if match["unit"] else None
        value = _value(match) + Fraction(bool(match["half"] or match["half_after"]), 2)
        quantity = Quantity(-value if match["minus"] else value, unit, *match.span())
        if found and (whole := _joined(found[-1], quantity, text)):
            found[-1] = whole
        else:
            found.append(quantity)
    return found


def as_json(value: Fraction) -> int | float:
    return int(value) if value.denominator == 1 else float(value)


# Compiling takes longer than a command that reads no numbers should wait.
@cache
def _pattern() -> re.Pattern[str]:
    return re.compile(_QUANTITY)


_unit = cache(unit_named)


def _joined(first: Quantity, second: Quantity, text: str) -> Quantity | None:
    """ "1 minute and 30 seconds" is one quantity. "2 m, 200 cm" and "between 1 m and 120 cm" are not."""
    rest = second.converted(first.unit) if first.unit and second.unit else None
    if rest is None or not 0 <= rest < 1 or first.unit == second.unit:
        return None
    links = (" ",) if text[: first.start].lower().endswith("between ") else (" ", " and ")
    if text[first.end : second.start] not in links:
        return None
    return first._replace(value=first.value + rest, end=second.end)


def _value(match: re.Match[str]) -> Fraction:
    if clock := match["clock"]:
        return sum((Fraction(part) * 60**place for place, part in enumerate(reversed(clock.split(":")))), Fraction())
    if match["below"]:
        return int(match["whole"] or 0) + Fraction(int(match["above"]), int(match["below"]))
    if digits := match["digits"]:
        if re.search(r",\d\d?$|^0,", digits):
            digits = digits.replace(".", "").replace(",", ".")
        return Fraction(re.sub("[, ]", "", digits)) * _SCALES.get((match["scale"] or "").lower(), 1)
    if match["part"]:
        return Fraction(_VALUES.get((match["parts"] or "").lower(), 1), _PARTS[match["part"].lower()])
    if match["times"]:
        return Fraction(_TIMES[match["times"].lower()])
    decimals = "".join(str(_VALUES[word]) for word in (match["decimals"] or "").lower().split())
    return Fraction(f"{_from_words(match['words'].lower())}.{decimals}0")


def _from_words(text: str) -> int:
    total = group = 0
    for word in re.split("[ -]", text):
        if word not in _SCALES:
            group += _VALUES.get(word, 0)
        elif _SCALES[word] < 1000:
            group = (group or 1) * _SCALES[word]
        else:
            total = total + (group or 1) * _SCALES[word]
            group = 0
    return total + group
