"""The sheets of an XLSX file, as grids of values.

calamine reads the values. It lays out a whole sheet in memory, and says nothing of formats, errors or formulas,
so the file's XML is first searched for its size, and afterwards for the cells that show other than their value.
"""

import re
import string
import zipfile
import zlib
from collections.abc import Iterator
from datetime import date, time, timedelta
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

from apieval.benchmarks.tables.table import DateCell, require_within_limits
from apieval.core.cells import Unreadable, folded, plain
from apieval.errors import ApievalError
from apieval.files import LARGEST_INPUT_BYTES

Grid = list[list[Any]]
_FILLED_CELL = re.compile(rb"""r=["']([A-Za-z]+\d+)["'][^<>/]*>""")
_SHARED_TEXT = re.compile(rb""" t=["']s["'][^<>]*>\s*<[\w:]+>\s*(\d+)""")
_CELL = re.compile(rb"<(?:\w+:)?c( [^<>/]*)>(.*?)</(?:\w+:)?c>", re.DOTALL)
_ATTRIBUTE = re.compile(rb""" (\w+)=["']([^"']*)""")
_FORMULA, _VALUE = re.compile(rb"f(?<=[<:]f)[ >/]"), re.compile(rb"<(?:\w+:)?v>([^<]+)")
_ERROR = re.compile(rb""" t=["']e["']""")
_UNPLACED_CELL = re.compile(rb"c(?<=[<:]c)(?! r=)(?=[\s/>])(?![^<>]*\sr=)")
# Beyond Z299999. The cells up to there are within the limits.
_FAR_CELL = re.compile(rb"""r=["'](?![A-Z][12]?\d{1,5}["'])[A-Za-z]""")
_ROW_NUMBER = re.compile(rb"""row\s[^<>]*?\br=["'](\d+)""")
# Of a part that is parsed into a tree, which takes many times its size.
_LARGEST_INDEX_BYTES = 16 * 2**20
_LETTERS, _DIGITS = string.ascii_uppercase.encode(), string.digits.encode()
_STANDARD_FORMATS = {"9": "0%", "10": "0.00%", "20": "h:mm"}
# Formats that change what a value says: 0.5 as 50%, 7 as 007, and a typed 1:30 as an hour and a half.
_TELLING_FORMAT = re.compile(r"0(\.0+)?%|00+|\[?hh?\]?:mm")


def read_sheets(path: Path, wanted: str | None) -> dict[str, Grid]:
    """The visible sheets, or the wanted one. A grid starts at the cell A1."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(path) as archive:
            require_within_limits(path, size_bytes=sum(member.file_size for member in archive.infolist()))
            parts = _sheet_parts(archive, path, wanted)
            sheets = {name: archive.read(part) for name, part in parts.items()}
            _check_size(archive, path, list(sheets.values()))
            formats = _telling_formats(archive)
            with CalamineWorkbook.from_path(path) as book:
                grids = {name: _grid(book.get_sheet_by_name(name), path) for name in parts}
            for name, xml in sheets.items():
                _show_as_on_screen(grids[name], xml, formats)
            return grids
    except (
        *(CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError),
        *(OSError, EOFError, LookupError, ValueError, RuntimeError),
    ) as error:
        raise ApievalError(
            f"Cannot read {path} as XLSX ({error}). Check the path, or save it again, without a password."
        ) from None


def _tree(archive: zipfile.ZipFile, name: str) -> ElementTree.Element:
    if archive.getinfo(name).file_size > _LARGEST_INDEX_BYTES:
        raise ValueError(f"its {name} is over {_LARGEST_INDEX_BYTES // 2**20} MB")
    return ElementTree.fromstring(archive.read(name))


def _sheet_parts(archive: zipfile.ZipFile, path: Path, wanted: str | None) -> dict[str, str]:
    """For each sheet to read, its file in the archive."""
    links = _tree(archive, "xl/_rels/workbook.xml.rels")
    targets = {link.get("Id"): str(PurePosixPath("/xl", link.attrib["Target"]))[1:] for link in links}
    sheets = _tree(archive, "xl/workbook.xml").findall("{*}sheets/{*}sheet")
    parts = {}
    for sheet in sheets:
        name, link = sheet.attrib["name"], next((v for key, v in sheet.items() if key.endswith("}id")), None)
        chosen = folded(name) == folded(wanted) if wanted else sheet.get("state", "visible") == "visible"
        if chosen and "chartsheets/" not in targets[link]:
            parts[name] = targets[link]
    if wanted and not parts:
        raise ApievalError(f"{path} has no sheet {wanted}. It has {', '.join(s.attrib['name'] for s in sheets)}.")
    return parts


def _check_size(archive: zipfile.ZipFile, path: Path, sheets: list[bytes]) -> None:
    shared = b"".join(archive.read(name) for name in archive.namelist() if name.lower() == "xl/sharedstrings.xml")
    require_within_limits(path, cells=shared.count(b"si>") // 2)
    lengths = list(map(len, re.split(rb"</(?:\w+:)?si>", shared)))
    cells = text_bytes = 0
    for xml in sheets:
        filled = xml.count(b"c>")
        require_within_limits(path, rows=xml.count(b"row>"), cells=cells + filled)
        # The exact extent takes a second to find, and matters only if it could pass the limit.
        small = len(sheets) == 1 and not (_FAR_CELL.search(xml) or _UNPLACED_CELL.search(xml))
        height, width = (0, 0) if small else _extent(xml)
        cells += height * width
        # A text is stored once, and copied for each cell that holds it.
        if max(lengths) * filled > LARGEST_INPUT_BYTES:
            text_bytes += sum(lengths[int(found[1])] for found in _SHARED_TEXT.finditer(xml))
        require_within_limits(path, rows=height, cells=cells, size_bytes=text_bytes)


def _extent(xml: bytes) -> tuple[int, int]:
    """The last row and column of a sheet that hold a value."""
    places = b" ".join(_FILLED_CELL.findall(xml)).upper()
    columns, rows = set(places.translate(None, _DIGITS).split()), set(places.translate(None, _LETTERS).split())
    height, width = max(map(int, rows), default=0), max(map(_column_number, columns), default=0)
    if not _UNPLACED_CELL.search(xml):
        return height, width
    # Some programs name no cell's place: each then follows the one before it.
    lines = xml.split(b"row>")
    height = max(height, len(lines) // 2, *map(int, _ROW_NUMBER.findall(xml)))
    return height, width + max(line.count(b"<c") + line.count(b":c") for line in lines)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters[:8])))


def _grid(sheet: Any, path: Path) -> Grid:
    grid: Grid = sheet.to_python(skip_empty_area=False)
    for row in grid:
        row[:] = [value if type(value) is str else _typed(value) for value in row]
    # A cell that is merged downwards speaks for each of its rows.
    merged = sheet.merged_cell_ranges or ()
    require_within_limits(path, cells=sum(min(bottom - top, len(grid)) for (top, _), (bottom, _) in merged))
    for (top, left), (bottom, _) in merged:
        for row in grid[top + 1 : bottom + 1]:
            row[left : left + 1] = grid[top][left : left + 1]
    return grid


def _typed(value: Any) -> Any:
    if type(value) is float:
        return _rounded(value)
    return DateCell(plain(value)) if isinstance(value, date) else value


@lru_cache(4096)
def _rounded(value: float) -> float:
    """A spreadsheet keeps every number as a float, and shows 15 digits of it."""
    return int(value) if value.is_integer() else float(f"{value:.15g}")


def _telling_formats(archive: zipfile.ZipFile) -> dict[bytes, str]:
    """By the number of a cell's style."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = _tree(archive, "xl/styles.xml")
    own = {f.get("numFmtId", ""): f.get("formatCode", "") for f in styles.iterfind("{*}numFmts/{*}numFmt")}
    codes = [(_STANDARD_FORMATS | own).get(xf.get("numFmtId", ""), "") for xf in styles.iterfind("{*}cellXfs/{*}xf")]
    codes = [code.partition(";")[0].lower() for code in codes]
    return {b"%d" % style: code for style, code in enumerate(codes) if _TELLING_FORMAT.fullmatch(code)}


def _telling_cells(xml: bytes, formats: dict[bytes, str]) -> Iterator[re.Match[bytes]]:
    """Those with an error, a formula or one of these formats."""
    styled = [re.compile(rb""" s=["'](?:%s)["']""" % b"|".join(formats))] if formats else []
    starts = {xml.rfind(b"<", 0, found.start()) for pattern in (_ERROR, *styled) for found in pattern.finditer(xml)}
    # A formula is the first element in its cell.
    starts |= {xml.rfind(b"<", 0, xml.rfind(b"<", 0, found.start())) for found in _FORMULA.finditer(xml)}
    return filter(None, (_CELL.match(xml, start) for start in starts))


def _show_as_on_screen(grid: Grid, xml: bytes, formats: dict[bytes, str]) -> None:
    for cell in _telling_cells(xml, formats):
        attributes = dict(_ATTRIBUTE.findall(cell[1]))
        place = attributes.get(b"r", b"A0").upper()
        row, column = int(place.lstrip(_LETTERS)) - 1, _column_number(place.rstrip(_DIGITS)) - 1
        if not (0 <= row < len(grid) and column < len(grid[row])):
            continue
        name, kind = place.decode(), attributes.get(b"t")
        if kind == b"e" and (error := _VALUE.search(cell[2])):
            grid[row][column] = Unreadable(f"the error {error[1].decode()} (cell {name})")
        elif kind != b"str" and _FORMULA.search(cell[2]) and not _VALUE.search(cell[2]):
            grid[row][column] = Unreadable(f"a formula that no spreadsheet program has worked out (cell {name})")
        elif code := formats.get(attributes.get(b"s", b"")):
            grid[row][column] = _formatted(grid[row][column], code)


def _formatted(value: Any, code: str) -> Any:
    if type(value) in (int, float) and code.endswith("%"):
        return f"{value * 100:.12g}%"
    if type(value) is int and code.isdigit():
        return str(value).zfill(len(code))
    if isinstance(value, time) and not (value.second or value.microsecond):
        return f"{value.hour}:{value.minute:02}"
    if isinstance(value, timedelta) and not value.total_seconds() % 60:
        return "{}:{:02}".format(*divmod(int(value.total_seconds()) // 60, 60))
    return value
