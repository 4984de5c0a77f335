"""The sheets of an XLSX file, as grids of values.

calamine reads the values. It lays out a whole sheet in memory, and says nothing of formats, errors or formulas,
so the file's XML is first searched for its size, and afterwards for the cells that show other than their value.
"""

import re
import zipfile
import zlib
from datetime import time, timedelta
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

from apieval.benchmarks.limits import require_within_limits
from apieval.core.cells import Unreadable, folded
from apieval.errors import ApievalError

Grid = list[list[Any]]
_FILLED_CELL = re.compile(rb"""\sr=["']([A-Z]+)(\d+)["'][^<>/]*>""")
_SHARED_TEXT = re.compile(rb""" t=["']s["'][^<>]*>\s*<[\w:]+>\s*(\d+)""")
_CELL = re.compile(rb"<(?:\w+:)?c( [^<>/]*)>(.*?)</(?:\w+:)?c>", re.DOTALL)
_ATTRIBUTE = re.compile(rb""" (\w+)=["']([^"']*)""")
_FORMULA, _VALUE = re.compile(rb"<(?:\w+:)?f[ >/]"), re.compile(rb"<(?:\w+:)?v>([^<]+)")
_ERROR = re.compile(rb""" t=["']e["']""")
_UNPLACED_CELL = re.compile(rb"[<:]c(?=[\s/>])(?![^<>]*\sr=)")
_ROW_NUMBER = re.compile(rb"""row\s[^<>]*?\br=["'](\d+)""")
# Of a part that is parsed into a tree, which takes many times its size.
_LARGEST_INDEX_BYTES = 16 * 2**20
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
            _check_size(archive, path, list(parts.values()))
            formats = _telling_formats(archive)
            with CalamineWorkbook.from_path(path) as book:
                grids = {name: _grid(book.get_sheet_by_name(name), path) for name in parts}
            for name, part in parts.items():
                _show_as_on_screen(grids[name], archive.read(part), formats)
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


def _check_size(archive: zipfile.ZipFile, path: Path, parts: list[str]) -> None:
    shared = b"".join(archive.read(name) for name in archive.namelist() if name.lower() == "xl/sharedstrings.xml")
    require_within_limits(path, cells=shared.count(b"si>") // 2)
    lengths = list(map(len, re.split(rb"</(?:\w+:)?si>", shared)))
    cells = text_bytes = 0
    for part in parts:
        xml = archive.read(part)
        require_within_limits(path, rows=xml.count(b"row>"), cells=cells + xml.count(b"c>"))
        height, width = _extent(xml)
        cells += height * width
        # A text is stored once, and copied for each cell that holds it.
        text_bytes += sum(lengths[int(found[1])] for found in _SHARED_TEXT.finditer(xml))
        require_within_limits(path, rows=height, cells=cells, size_bytes=text_bytes)


def _extent(xml: bytes) -> tuple[int, int]:
    """The last row and column of a sheet that hold a value."""
    columns, rows = set(), set()
    for found in _FILLED_CELL.finditer(xml):
        columns.add(found[1])
        rows.add(found[2])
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
        for column, value in enumerate(row):
            # A spreadsheet keeps every number as a float, and shows 15 digits of it.
            if type(value) is float:
                row[column] = int(value) if value.is_integer() else float(f"{value:.15g}")
    # A cell that is merged downwards speaks for each of its rows.
    merged = sheet.merged_cell_ranges or ()
    require_within_limits(path, cells=sum(min(bottom - top, len(grid)) for (top, _), (bottom, _) in merged))
    for (top, left), (bottom, _) in merged:
        for row in grid[top + 1 : bottom + 1]:
            row[left : left + 1] = grid[top][left : left + 1]
    return grid


def _telling_formats(archive: zipfile.ZipFile) -> dict[bytes, str]:
    """By the number of a cell's style."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = _tree(archive, "xl/styles.xml")
    own = {f.get("numFmtId", ""): f.get("formatCode", "") for f in styles.iterfind("{*}numFmts/{*}numFmt")}
    codes = [(_STANDARD_FORMATS | own).get(xf.get("numFmtId", ""), "") for xf in styles.iterfind("{*}cellXfs/{*}xf")]
    plain = [code.partition(";")[0].lower() for code in codes]
    return {b"%d" % style: code for style, code in enumerate(plain) if _TELLING_FORMAT.fullmatch(code)}


def _show_as_on_screen(grid: Grid, xml: bytes, formats: dict[bytes, str]) -> None:
    if not (formats or _ERROR.search(xml) or _FORMULA.search(xml)):
        return
    for cell in _CELL.finditer(xml):
        attributes, place = dict(_ATTRIBUTE.findall(cell[1])), _FILLED_CELL.search(cell[0])
        if place is None:
            continue
        row, column = int(place[2]) - 1, _column_number(place[1]) - 1
        if row >= len(grid) or column >= len(grid[row]):
            continue
        name, kind = (place[1] + place[2]).decode(), attributes.get(b"t")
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
