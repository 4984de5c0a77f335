"""A file of rows: JSON Lines, a JSON array, CSV, TSV, XLSX or parquet."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from apieval.benchmarks.tables import parquet, xlsx
from apieval.benchmarks.tables.table import MOST_CELLS, MOST_ROWS, Rows, SheetRows, require_within_limits
from apieval.core.cells import folded
from apieval.errors import ApievalError
from apieval.files import json_records, read_text

FORMATS = "CSV, TSV, XLSX, parquet, JSON or JSON Lines"
_GRIDS = (".csv", ".tsv")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".arrow", ".feather", ".pkl", ".zip", ".gz", ".docx", ".pdf")
_OPENS_AS_JSON = re.compile(r"\s*[\[{]")
_LONGEST_CELL = 2**24
_HEADER_WITHIN_ROWS = 50


def read_table(path: Path, expected: Collection[str], sheet: str | None = None) -> Rows:
    """The `expected` column names tell the header from a title, and the right sheet from the others."""
    suffix = path.suffix.lower()
    names = {folded(name) for name in expected}
    if suffix in _UNREAD:
        raise ApievalError(f"apieval cannot read {path}. Save it as {FORMATS}.")
    if suffix in (".xlsx", ".xlsm"):
        return _from_workbook(path, names, sheet)
    if suffix == ".parquet":
        return [(f"row {index}", row) for index, row in enumerate(parquet.read_rows(path))]
    text = read_text(path)
    if suffix in _GRIDS:
        return _from_csv(path, text, names)
    if "json" in suffix or _OPENS_AS_JSON.match(text):
        # An object or a list takes as much memory as several values.
        require_within_limits(path, cells=text.count(",") + 2 * (text.count("{") + text.count("[")))
        return _from_json(path, text, names)
    rows = _from_csv(path, text, names)
    if not (rows and len(rows[0][1]) > 1):
        raise ApievalError(f"{path} is neither JSON nor a table with a header. Save it as {FORMATS}.")
    return rows


def _from_json(path: Path, text: str, expected: set[str]) -> Rows:
    rows = list(islice(json_records(text, path), MOST_ROWS + 1))
    require_within_limits(path, rows=len(rows))
    is_grid = len(rows) > 1 and all(isinstance(row, list) for _, row in rows)
    has_header = is_grid and all(isinstance(name, str) for name in rows[0][1])
    return _under_header(path, rows, expected) if has_header else rows


def _from_workbook(path: Path, expected: set[str], wanted: str | None) -> Rows:
    sheets = xlsx.read_sheets(path, wanted)
    matches = {name: _best_fit(grid, expected)[0] for name, grid in sheets.items() if any(map(_filled, grid))}
    best = [name for name, count in matches.items() if count == max(matches.values())]
    if len(best) > 1 and matches[best[0]]:
        raise ApievalError(
            f"{path} has such a table on several sheets: {', '.join(best)}. Hide the others, or choose one with "
            "--split, or as `sheet` in a benchmark's TOML file."
        )
    if not best:
        return []
    return _under_header(path, ((f"sheet {best[0]}, row {n}", r) for n, r in enumerate(sheets[best[0]], 1)), expected)


def _from_csv(path: Path, text: str, expected: set[str]) -> Rows:
    csv.field_size_limit(_LONGEST_CELL)
    start = text.lstrip()[: 2**18]
    delimiter = max(",;\t", key=lambda sign: _best_fit(csv.reader(io.StringIO(start), delimiter=sign), expected))
    require_within_limits(path, cells=text.count(delimiter) + text.count("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=True)

    def lines() -> Iterator[tuple[str, list[str]]]:
        first = 1
        try:
            for cells in reader:
                yield f"line {first}", cells
                first = reader.line_num + 1
        except csv.Error as error:
            raise ApievalError(f"{path}, line {first}: {error}. Check the quotation marks from there on.") from None

    rows = _under_header(path, lines(), expected)
    rows.separator = delimiter
    return rows


def _filled(cells: Sequence[Any]) -> bool:
    for cell in cells:  # noqa: SIM110 (it runs for every row, and `any` takes three times as long)
        if not isinstance(cell, str) or cell.strip():
            return True
    return False


def _fit(cells: Sequence[Any], expected: set[str]) -> tuple[int, int]:
    """How much a row looks like the header: its expected names, then its width."""
    names = [name for cell in cells if (name := folded(str(cell).strip()))]
    return len(expected.intersection(names)), len(names)


def _best_fit(grid: Iterable[Sequence[Any]], expected: set[str]) -> tuple[int, int]:
    return max((_fit(cells, expected) for cells in islice(filter(_filled, grid), _HEADER_WITHIN_ROWS)), default=(0, 0))


def _under_header(path: Path, lines: Iterable[tuple[str, Sequence[Any]]], expected: set[str]) -> SheetRows:
    filled = (line for line in lines if _filled(line[1]))
    if not (top := list(islice(filled, _HEADER_WITHIN_ROWS))):
        return SheetRows()
    fits = [_fit(cells, expected) for _, cells in top]
    known, width = max(fits)
    # Without any expected name, the header is the first row that is too wide for a title.
    at = fits.index((known, width)) if known else next(n for n, fit in enumerate(fits) if 2 * fit[1] > width)
    header_place, header = top[at]
    names = _column_names(header, expected, f"{path}, {header_place}")
    rows = SheetRows()
    empty, most_rows = dict.fromkeys(names), min(MOST_ROWS, MOST_CELLS // len(names))
    for place, cells in chain(top[at + 1 :], filled):
        if _filled(cells[len(names) :]):
            raise ApievalError(
                f"{path}, {place}: more cells than the header has. Quote a text that holds the separator."
            )
        # Tables that were joined end to end repeat their header.
        if cells != header:
            row = empty.copy()
            row.update(zip(names, cells, strict=False))
            row.pop("", None)
            rows.append((place, row))
        if len(rows) > most_rows:
            require_within_limits(path, rows=len(rows), cells=len(rows) * len(names))
    return rows


def _column_names(header: Sequence[Any], expected: set[str], where: str) -> list[str]:
    names, seen = [], set()
    for number, cell in enumerate(header, 1):
        name = str(cell).strip()
        if name and folded(name) in seen:
            if folded(name) in expected:
                raise ApievalError(f"{where}: two columns are named `{name}`. Rename one.")
            name = f"{name} ({number})"
        seen.add(folded(name))
        names.append(name)
    return names
