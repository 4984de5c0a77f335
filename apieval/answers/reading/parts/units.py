"""Units of measure: their names, their sizes, and the one that a question asks for."""

import re
from fractions import Fraction
from typing import NamedTuple


class Unit(NamedTuple):
    symbol: str
    measures: str
    size: Fraction


_METRE = "met(?:er|re)s?"
_LENGTHS = {
    "mm": ("0.001", f"milli{_METRE}|毫米"),
    "cm": ("0.01", f"centi{_METRE}|cms|厘米"),
    "m": ("1", f"{_METRE}|米"),
    "km": ("1000", f"kilo{_METRE}|公里"),
    "in": ("0.0254", "inch(?:es)?"),
    "ft": ("0.3048", "f(?:ee|oo)t"),
    "yd": ("0.9144", "yards?"),
    "mi": ("1609.344", "miles?"),
}
# By what they measure: each symbol's size, and a pattern for its other names.
_OTHERS = {
    "time": {
        "ms": ("0.001", "milliseconds?"),
        "s": ("1", "sec(?:ond)?s?|秒"),
        "min": ("60", "min(?:ute)?s?|分钟"),
        "h": ("3600", "h(?:ou)?rs?|小时"),
    },
    "mass": {
        "g": ("1", "grams?"),
        "kg": ("1000", "kilo(?:gram)?s?"),
        "oz": ("28.349523125", "ounces?"),
        "lb": ("453.59237", "lbs|pounds?"),
    },
    "volume": {"ml": ("0.001", "millilit(?:er|re)s?"), "l": ("1", "lit(?:er|re)s?")},
    "speed": {
        "m/s": ("1", f"{_METRE}(?: per |/)second"),
        "km/h": ("5/18", f"kp?m?h|kilo{_METRE}(?: per |/)hour"),
        "mph": ("0.44704", "miles(?: per | an |/)hour"),
    },
    "angle": {"°": ("1", "deg(?:ree)?s?")},
    "share": {"%": ("1", "per ?cent(?:age)?")},
}


def _names() -> dict[Unit, str]:
    """Areas and speeds come first, since their names begin with a length's."""
    names = {}
    for symbol, (size, name) in _LENGTHS.items():
        length = f"(?:{name}|{symbol})"
        area = rf"(?:square[ -]|sq\.? ?|平方){length}|{length}(?:\^?2|\^\{{2\}}| squared)"
        names[Unit(f"{symbol}2", "area", Fraction(size) ** 2)] = area
    for measures, units in {**_OTHERS, "length": _LENGTHS}.items():
        for symbol, (size, name) in units.items():
            names[Unit(symbol, measures, Fraction(size))] = f"{name}|{symbol}"
    return names


_NAMES = _names()
# The "in" of "3 in the room" is no inch.
UNIT = rf"(?!in[ ][a-z])(?-x:{'|'.join(_NAMES.values())})(?![a-z])"
SECOND = Unit("s", "time", Fraction(1))
_ASKED = rf"(?i)(?:\bin (?:units of )?|\bhow many |\bwhat |\bnearest |\()({UNIT})(?:(?! ?[\w(])|(?<=\w[st]|ge) (?!\d))"


def unit_named(name: str) -> Unit | None:
    name = name.strip().lower().replace("²", "2")
    return next((unit for unit, pattern in _NAMES.items() if re.fullmatch(pattern, name)), None)


def unit_asked_in(question: str) -> Unit | None:
    """From "in metres", "(cm)" or "how many seconds"."""
    named = re.findall(_ASKED, question.replace("²", "2"))
    return unit_named(named[-1]) if named else None
