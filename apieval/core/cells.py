"""Reading annotation rows as people save them: any case in names, numbers for text, text for numbers."""

import ast
import json
import math
import os
import re
import struct
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

# What a row can say.
FIELDS = (
    *("video", "question", "candidates", "answer", "id", "task", "start", "end"),
    *("kind", "tolerance", "unit", "judge_question", "frame_rate"),
)
# A table can also name a file of subtitles, and pictures.
TABLE_FIELDS = (*FIELDS, "subtitles", "images")
# What a spreadsheet saves in place of a cell that it took for a faulty formula, in English, German, French and Spanish.
SPREADSHEET_ERRORS = (
    *("#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"),
    *("#NV", "#BEZUG!", "#WERT!", "#ZAHL!", "#NOM?", "#VALEUR!", "#NOMBRE!", "#¿NOMBRE?", "#¡VALOR!", "#¡REF!"),
)
BROKEN_CHARACTER = re.compile("[\0\ud800-\udfff]")
_LONGEST_S = 10**9
LONGEST_TEXT = 100_000
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# A decimal comma, unless it could set off thousands.
_DECIMAL_COMMA = re.compile(r"(0,\d+|\d+,(\d\d?|\d{4,}))( ?%)?|[\d:]+:\d\d,\d+")
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?)(\s+(?=['"]))?""")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)")


class RowError(Exception):
    pass


@dataclass(frozen=True)
class Unreadable:
    """A cell that has no value and is not empty, such as a spreadsheet's #REF!."""

    what: str

    def __str__(self) -> str:
        return self.what


class InputRow:
    def __init__(self, value: Any) -> None:
        if not isinstance(value, dict):
            raise RowError(f"expected an object with named fields, found {shown(value)}")
        fields: dict[str, Any] = {}
        for (name, key), item in zip(_keys(tuple(value)), value.values(), strict=True):
            if item.strip() if type(item) is str else not is_empty(item := plain(item)):
                if key in fields and fields[key] != item:
                    raise RowError(f"`{name}` is given twice, in different spellings")
                fields[key] = item
        self.fields = fields

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def get(self, name: str) -> Any:
        if name not in self.fields:
            raise RowError(f"`{name}` is missing or empty (the row has {', '.join(self.fields)[:200] or 'nothing'})")
        if type(cell := self.fields[name]) is Unreadable:
            raise RowError(f"`{name}` holds {cell}")
        return cell

    def text(self, name: str) -> str:
        return as_text(cell if type(cell := self.fields.get(name)) is str else self.get(name), name)

    def items(self, name: str) -> list[Any]:
        if not isinstance(items := as_list(self.get(name)), list) or not items:
            raise RowError(f"`{name}` must be a list with something in it, not {shown(items)}")
        return items

    def texts(self, name: str) -> list[str]:
        return [as_text(item, name) for item in self.items(name)]

    def whole_number(self, name: str, low: int, high: int) -> int:
        return as_whole_number(self.get(name), name, low, high)

    def decimal(self, name: str) -> str:
        """The text, with a point for a decimal comma."""
        return with_point(self.text(name))

    def positive_number(self, name: str) -> float:
        if not NUMBER.fullmatch(text := self.decimal(name)) or not 0 < float(text) < math.inf:
            raise RowError(f"`{name}` must be a number above 0, such as 2.5, not {shown(text)}")
        return float(text)

    def seconds(self, name: str) -> float | None:
        if (cell := self.fields.get(name)) is None:
            return None
        if type(cell) in (int, float) and 0 <= cell < _LONGEST_S:
            return float(round(cell, 6))
        return _seconds(self.text(name), name)

    def interval(self) -> tuple[float | None, float | None]:
        start, end = self.seconds("start"), self.seconds("end")
        if end is not None and end <= (start or 0):
            raise RowError(f"`end` ({end:g}) must come after `start` ({start or 0:g})")
        return start or None, end


def filled(pattern: str, row: InputRow, **values: str) -> str:
    """With each {name} replaced by that value, or else by the row's cell."""
    parts = _parts(pattern).copy()
    parts[1::2] = [values.get(name) or row.text(folded(name)) for name in parts[1::2]]
    return "".join(parts)


@lru_cache(256)
def _parts(pattern: str) -> list[str]:
    """Plain text and names, in turn."""
    return re.split(r"{([^{}]+)}", pattern)


@lru_cache(64)
def _keys(names: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(name, folded(name.strip())) for name in names]


def with_point(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    return text.replace(",", ".") if "," in text and _DECIMAL_COMMA.fullmatch(text) else text


@lru_cache(4096)
def _seconds(written: str, name: str) -> float:
    if NUMBER.fullmatch(text := with_point(written)) and 0 <= (seconds := round(float(text), 6)) < math.inf:
        return seconds
    if clock := _CLOCK.fullmatch(text):
        return float(clock[1] or 0) * 3600 + float(clock[2]) * 60 + float(clock[3])
    raise RowError(f"`{name}` must be seconds from the video's start, such as 4.5, not {shown(written)}")


@lru_cache(4096)
def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


@lru_cache(4096)
def loosely(label: str) -> str:
    """Equal for two labels that differ only in letter case, spacing or the form of their characters."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def is_empty(cell: Any) -> bool:
    """pandas writes an empty cell as null or NaN, and spreadsheets as "". The text "NA" is text."""
    return not cell.strip() if isinstance(cell, str) else cell is None or cell != cell


def plain(cell: Any, depth: int = 4) -> Any:
    """A value of NumPy, pandas, parquet or a spreadsheet, as JSON would hold it."""
    if cell is None or type(cell) in (str, int, float, bool) or not depth:
        return cell
    if isinstance(cell, Sequence) and not isinstance(cell, str | bytes):
        return [plain(item, depth - 1) for item in cell]
    if type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(cell, "tolist"):
        dtype = getattr(cell, "dtype", None)
        if getattr(dtype, "kind", "") in ("m", "M"):
            # As Python values, NumPy's times would be counts of nanoseconds.
            cell = cell.astype(f"{cell.dtype.kind}8[us]")
        width_bytes = {"float16": 2, "float32": 4}.get(str(dtype))
        return as_written(cell.tolist(), width_bytes) if width_bytes else plain(cell.tolist(), depth - 1)
    if isinstance(cell, timedelta) and cell >= timedelta():
        return f"{cell // timedelta(hours=1)}:{str(cell % timedelta(hours=1)).partition(':')[2]}"
    if isinstance(cell, datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, Decimal):
        return float(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="surrogateescape")
    return os.fspath(cell) if isinstance(cell, os.PathLike) else cell


def as_written(value: Any, width_bytes: int) -> Any:
    """The shortest decimal that a narrow float stands for: 24.3, and not 24.296875."""
    if isinstance(value, list):
        return [as_written(item, width_bytes) for item in value]
    if not isinstance(value, float) or not math.isfinite(value) or value.is_integer():
        return value
    code = "e" if width_bytes == 2 else "f"
    shorter = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    return next((short for short in shorter if struct.pack(code, short) == struct.pack(code, value)), value)


def as_list(cell: Any) -> Any:
    """The list that a text spells, in JSON or as pandas writes one. Any other cell stays as it is."""
    if not (isinstance(cell, str) and (text := cell.strip())[:1] == "[" and text[-1] == "]"):
        return cell
    return _literal(text, cell)


def as_object(cell: Any) -> Any:
    """The same for an object."""
    if not (isinstance(cell, str) and (text := cell.strip())[:1] == "{" and text[-1] == "}"):
        return cell
    return found if isinstance(found := _literal(text, cell), dict) else cell


def _literal(text: str, cell: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if len(text) > LONGEST_TEXT:
            return cell
    # NumPy writes ['a' 'b'], which Python would join into one text.
    text = _QUOTED.sub(lambda found: found[1] + ("," if found[2] else ""), text)
    try:
        with warnings.catch_warnings(action="ignore"):
            return plain(ast.literal_eval(text))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return cell


def shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return str(value) if isinstance(value, Unreadable) else json.dumps(value, ensure_ascii=False, default=str)[:80]


def as_text(value: Any, name: str) -> str:
    # Nearly every cell of a large table ends here.
    if type(value) is str and value.isprintable() and 0 < len(text := value.strip()) <= LONGEST_TEXT:
        return text
    if isinstance(value, str):
        text = value.strip().replace("\r\n", "\n")
    elif isinstance(value, (int, float)) and value == value:
        if isinstance(value, bool) or abs(value) == math.inf:
            return json.dumps(value)
        return str(value if value % 1 else int(value))
    else:
        raise RowError(f"`{name}` holds {shown(value)} where text belongs")
    if not text or len(text) > LONGEST_TEXT:
        raise RowError(f"`{name}` holds a text that is empty or over {LONGEST_TEXT:,} characters")
    if BROKEN_CHARACTER.search(text):
        raise RowError(f"`{name}` holds a broken character")
    return text


def as_whole_number(value: Any, name: str, low: int, high: int) -> int:
    text = as_text(value, name)
    if not NUMBER.fullmatch(text) or float(text) not in range(low, high + 1):
        raise RowError(f"`{name}` must be a whole number from {low} to {high}, not {shown(value)}")
    return int(float(text))
