"""A table's rows, and how large it may be once it is unpacked."""

from itertools import chain
from pathlib import Path
from typing import Any

from apieval.errors import ApievalError
from apieval.files import LARGEST_INPUT_BYTES

MOST_ROWS, MOST_CELLS = 500_000, 10_000_000
# Each row, after words that say where it stands.
Rows = list[tuple[str, Any]]


class SheetRows(list[tuple[str, Any]]):
    """Rows that a spreadsheet may have saved."""

    # What stands between the cells of a text file. XLSX has none.
    separator = ""


class DateCell(str):
    """An XLSX cell that holds a date, written out."""


def spellings(rows: Rows) -> dict[str, None]:
    """Every column's name, in each way that the rows spell it."""
    # A sheet's rows all have its header's names.
    telling = rows[:1] if isinstance(rows, SheetRows) else rows
    return dict.fromkeys(chain.from_iterable(row for _, row in telling if isinstance(row, dict)))


def require_within_limits(path: Path, *, rows: int = 0, cells: int = 0, size_bytes: int = 0) -> None:
    for found, limit, unit in (
        (rows, MOST_ROWS, "rows"),
        (cells, MOST_CELLS, "cells"),
        (size_bytes / 2**20, LARGEST_INPUT_BYTES // 2**20, "MB"),
    ):
        if found > limit:
            raise ApievalError(
                f"{path} holds more than {limit:,} {unit} once it is read, which is the limit. "
                "Delete what is not needed, such as stray cells far from the table, or split it."
            )
