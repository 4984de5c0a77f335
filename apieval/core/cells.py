"""Reading annotation rows as people save them: any case in names, numbers for text, text for numbers."""

import json
import math
import re
from typing import Any

from apieval.core.question import LETTERS

LONGEST_TEXT = 100_000
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)")


class RowError(Exception):
    pass


class InputRow:
    def __init__(self, value: Any) -> None:
        if not isinstance(value, dict):
            raise RowError(f"expected an object with named fields, found {shown(value)}")
        self.fields: dict[str, Any] = {}
        for name, item in value.items():
            # pandas writes an empty cell as null or NaN, and spreadsheets as "".
            if item is None or item != item or (isinstance(item, str) and not item.strip()):
                continue
            if self.fields.setdefault(name.strip().casefold(), item) != item:
                raise RowError(f"`{name}` is given twice, in different spellings")

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def get(self, name: str) -> Any:
        if name not in self.fields:
            raise RowError(f"`{name}` is missing or empty (the row has {', '.join(self.fields)[:200] or 'nothing'})")
        return self.fields[name]

    def text(self, name: str) -> str:
        return as_text(self.get(name), name)

    def items(self, name: str) -> list[Any]:
        if not isinstance(items := self.get(name), list) or not items:
            raise RowError(f"`{name}` must be a list with something in it, not {shown(items)}")
        return items

    def texts(self, name: str) -> list[str]:
        return [as_text(item, name) for item in self.items(name)]

    def whole_number(self, name: str, low: int, high: int) -> int:
        return as_whole_number(self.get(name), name, low, high)

    def candidates(self) -> list[str]:
        candidates = [" ".join(text.splitlines()) for text in self.texts("candidates")]
        if not 2 <= len(candidates) <= len(LETTERS):
            raise RowError(f"`candidates` must have 2 to {len(LETTERS)} items, not {len(candidates)}")
        return candidates

    def interval(self) -> tuple[float | None, float | None]:
        start, end = self._seconds("start"), self._seconds("end")
        if end is not None and end <= (start or 0):
            raise RowError(f"`end` ({end:g}) must come after `start` ({start or 0:g})")
        return start or None, end

    def _seconds(self, name: str) -> float | None:
        if name not in self:
            return None
        text = self.text(name)
        if clock := _CLOCK.fullmatch(text):
            return float(clock[1] or 0) * 3600 + float(clock[2]) * 60 + float(clock[3])
        if not NUMBER.fullmatch(text) or not 0 <= round(float(text), 6) < math.inf:
            raise RowError(f"`{name}` must be seconds from the video's start, such as 4.5, not {shown(text)}")
        return round(float(text), 6)


def shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return json.dumps(value, ensure_ascii=False)[:80]


def as_text(value: Any, name: str) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or isinstance(value, list | dict) or value != value:
        raise RowError(f"`{name}` holds {shown(value)} where text belongs")
    text = value.strip().replace("\r\n", "\n") if isinstance(value, str) else json.dumps(value)
    if not text or len(text) > LONGEST_TEXT:
        raise RowError(f"`{name}` holds a text that is empty or over {LONGEST_TEXT:,} characters")
    if re.search("[\0\ud800-\udfff]", text):
        raise RowError(f"`{name}` holds a broken character")
    return text


def as_whole_number(value: Any, name: str, low: int, high: int) -> int:
    text = as_text(value, name)
    if not NUMBER.fullmatch(text) or float(text) not in range(low, high + 1):
        raise RowError(f"`{name}` must be a whole number from {low} to {high}, not {shown(value)}")
    return int(float(text))
