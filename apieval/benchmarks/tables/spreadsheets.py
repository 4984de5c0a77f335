"""Cells that a spreadsheet or a locale changed: each is read as it was typed, or refused with the cause."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from apieval.benchmarks.tables.table import DateCell, Rows, SheetRows
from apieval.core.cells import SPREADSHEET_ERRORS, InputRow, RowError, shown

NUMBER_FIELDS = ("start", "end", "tolerance", "frame_rate", "fps")
# As Excel writes the two values in German, French, Spanish, Portuguese, Italian, Dutch, Swedish, Polish and Russian.
_TRUTHS = {
    **dict.fromkeys(["WAHR", "VRAI", "VERDADERO", "VERDADEIRO", "VERO", "WAAR", "SANT", "PRAWDA", "ИСТИНА"], "true"),
    **dict.fromkeys(["FALSCH", "FAUX", "FALSO", "ONWAAR", "FALSKT", "FAŁSZ", "ЛОЖЬ"], "false"),
}
_MONTH = (
    "(?:jan|janv|ene|gen|feb|fev|févr|mar|mär|mrz|mars|mrt|apr|avr|abr|may|mai|mag|mei|jun|juin|giu|jul|juil|lug|aug"
    "|août|ago|sep|sept|set|oct|okt|ott|out|nov|dec|dez|déc|dic)"
)
# How a CSV file keeps a typed 1-2 or 10-15: 02-Jan, Oct-15, 01. Feb or Okt 15.
_MADE_A_DATE = re.compile(rf"\d\d?(?:-|\. ){_MONTH}\.?(?:-\d\d)?|{_MONTH}\.?-\d\d|(?:okt|dez|mrz) \d\d", re.IGNORECASE)
_LONGEST_CHANGED = len("2026-01-02 00:00:00")
# A typed 25:30, which Excel takes for hours.
_MADE_HOURS = re.compile(r"(2[4-9]|[3-9]\d|[1-9]\d\d):(\d\d):00")
# A number with its unit, or a span.
_NUMERIC = re.compile(r"[+-]?\d[\d.,]*(?: ?[-–] ?\d[\d.,]*)?(?: ?[^\d\s,.]\S{0,11})?")
_GROUP_OR_DECIMALS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}([.,])\d{3}(?![\d.,])")
_DECIMALS = re.compile(r"(?<![\d.,])(?:\d+([.,])\d+|\d{1,3}(?:\.\d{3})+(,)\d+|\d{1,3}(?:,\d{3})+(\.)\d+)(?![\d.,])")


class TypedCells:
    """For one table. Its unmistakable numbers, such as 2,5, say what 1,250 means."""

    def __init__(self, rows: Rows, numbers: Mapping[str, Iterable[Any]]) -> None:
        """`numbers` has the cells of each field that may hold numbers."""
        self._separator = rows.separator if isinstance(rows, SheetRows) else None
        signs = {field: _decimal_signs(cells) for field, cells in numbers.items()}
        # A column that is text keeps its points when a spreadsheet gives the others commas.
        self._signs = {field: own or set().union(*signs.values()) for field, own in signs.items()}

    def restore(self, row: InputRow) -> None:
        """All but the answer."""
        cells = row.fields
        for name in NUMBER_FIELDS:
            if type(cell := cells.get(name)) is str and (":" in cell or "," in cell):
                if hours := _MADE_HOURS.fullmatch(cell.strip()):
                    raise RowError(
                        f"`{name}` is {hours[0]}, which is how a spreadsheet saves a typed {hours[1]}:{hours[2]}. "
                        "Write it in seconds"
                    )
                if "," in cell and self._has_decimal_commas(name):
                    cells[name] = self._with_points(cell, name)
        if self._separator is not None:
            _refuse_an_error(cells.get("question"), "question")
            if isinstance(options := cells.get("candidates"), list):
                for option in options:
                    if isinstance(option, str) and len(option) <= _LONGEST_CHANGED:
                        _refuse_an_error(option, "candidates")
                        self._refuse_a_date(option, "candidates", "Format the cells as text, and type it again")

    def answer(self, cell: Any, kind: str | None) -> Any:
        """Of a row without options."""
        if isinstance(cell, list):
            return type(cell)(self.answer(item, kind) for item in cell)
        if not isinstance(cell, str):
            return cell
        _refuse_an_error(cell, "answer")
        if kind != "text":
            self._refuse_a_date(cell, "answer", "Format the cell as text and type it again, or set `kind` to text")
            cell = self._with_points(cell, "answer")
        return cell if self._separator is None else _TRUTHS.get(cell.strip(), cell)

    def _has_decimal_commas(self, field: str) -> bool:
        return self._signs[field] == {","} and self._separator in (";", "\t")

    def _with_points(self, cell: str, name: str) -> str:
        if not (found := _GROUP_OR_DECIMALS.search(cell)) or not _NUMERIC.fullmatch(cell.strip()):
            return cell
        if found[1] == "," and self._has_decimal_commas(name):
            return cell.replace(",", ".")
        # Spreadsheets separate cells by semicolons where the comma is the decimal sign.
        if "," in self._signs[name] or (self._separator == ";" and not self._signs[name]):
            whole, _, rest = found[0].partition(found[1])
            raise RowError(
                f"`{name}` {shown(cell)} could have decimals or thousands, since this file may use a decimal comma. "
                f"Write {whole}.{rest}0 or {whole}{rest}"
            )
        return cell

    def _refuse_a_date(self, cell: Any, name: str, remedy: str) -> None:
        if type(cell) is DateCell or (self._separator and type(cell) is str and _MADE_A_DATE.fullmatch(cell.strip())):
            raise RowError(
                f"`{name}` holds the date {cell}. A spreadsheet makes a date of a typed 1-2 or 3/4. {remedy}"
            )


def _decimal_signs(cells: Iterable[Any]) -> set[str]:
    texts = {cell.strip() for cell in cells if type(cell) is str and len(cell) < 40}
    clear = (_GROUP_OR_DECIMALS.sub("", text) for text in texts if _NUMERIC.fullmatch(text))
    return {"".join(signs) for text in clear for signs in _DECIMALS.findall(text)}


def _refuse_an_error(cell: Any, name: str) -> None:
    if type(cell) is str and cell[:1] == "#" and cell in SPREADSHEET_ERRORS:
        raise RowError(f"`{name}` holds the error {cell}")
