"""A table, with one writer for each format. Other people's text stays text in each of them."""

import csv
import io
import math
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from apieval.report.text.latex import latex_text
from apieval.text import inert

_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
MISSING = "--"
# In characters: what fits across a page at a size that can still be read.
_PAGE_WIDTH = 105
_FIGURE_WIDTH = len("50.0±5.0")


class Figure(NamedTuple):
    """A score, which each format sets in its own way."""

    value: str = MISSING
    # Half the width of its interval.
    error: str = ""
    bold: bool = False
    marks: str = ""


Cell = str | Figure


@dataclass
class Table:
    header: list[str]
    rows: Sequence[Sequence[Cell]]
    # Rows that sum up the others.
    footer: Sequence[Sequence[Cell]] = ()
    notes: list[str] = field(default_factory=list)
    # More columns for CSV alone, which programs read: by name, a number for each row and each row of the footer.
    numbers: dict[str, list[str]] = field(default_factory=dict)
    # The places of the columns that hold words. The others end flush on the right.
    left: Sequence[int] = (0,)
    # For each column, a heading that it shares with its neighbours.
    groups: Sequence[str] = ()

    def column(self, place: int) -> list[Cell]:
        return [row[place] for row in (*self.rows, *self.footer)]

    def heading(self, place: int) -> str:
        group = self.groups[place] if self.groups else ""
        return f"{group}: {self.header[place]}" if group else self.header[place]


def _flat(text: str) -> str:
    return " ".join(inert(text).split())


def _blocks(widths: Sequence[int], room: float) -> list[list[int]]:
    """The places of the columns, in the fewest even groups that each fit beside the first column."""
    places = list(range(1, len(widths)))
    blocks = [places]
    for count in range(2, len(places) + 1):
        # Beside very long names, more blocks would help little.
        if all(sum(widths[place] + 2 for place in block) <= max(room - widths[0], room / 2) for block in blocks):
            break
        size = -(-len(places) // count)
        blocks = [places[start : start + size] for start in range(0, len(places), size)]
    return [[0, *block] for block in blocks]


def to_terminal(table: Table, room: float = math.inf) -> str:
    """Never cut: a number that does not fit the window must still be there to copy."""
    from rich.cells import cell_len

    columns = []
    for place in range(len(table.header)):
        texts = [_flat(table.heading(place)), *_terminal_cells(table.column(place))]
        width = max(map(cell_len, texts))
        is_left = place in table.left or any(isinstance(cell, Figure) for cell in table.column(place))
        spaces = [" " * (width - cell_len(text)) for text in texts]
        columns.append([text + space if is_left else space + text for text, space in zip(texts, spaces, strict=True)])
    widths = [cell_len(column[0]) for column in columns]
    parts = []
    for block in _blocks(widths, room):
        header, *lines = ("  ".join(line).rstrip() for line in zip(*(columns[place] for place in block), strict=True))
        rule = "-" * (sum(widths[place] + 2 for place in block) - 2)
        if table.footer:
            lines.insert(len(table.rows), rule)
        parts.append("\n".join([header, rule, *lines]))
    if table.notes:
        parts.append(inert("\n".join(table.notes)))
    return "\n\n".join(parts)


def _terminal_cells(cells: Sequence[Cell]) -> Iterator[str]:
    figures = [cell for cell in cells if isinstance(cell, Figure)]
    digits = max((len(figure.value) for figure in figures), default=0)
    error_digits = max((len(figure.error) for figure in figures), default=0)
    for cell in cells:
        if isinstance(cell, str):
            yield _flat(cell)
        else:
            error = f" ± {cell.error:>{error_digits}}" if cell.error else ""
            yield f"{cell.value:>{digits}}{error} {'*' if cell.bold else ''}{cell.marks}".rstrip()


def csv_text(cell: Cell) -> str:
    text = _flat(cell if isinstance(cell, str) else cell.value)
    if text == MISSING:
        return ""
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.startswith(tuple("=+-@")) and not _NUMBER.fullmatch(text) else text


def to_csv(table: Table) -> str:
    """Notes get a column, so that a partial score cannot be copied out without them."""
    rows = [*table.rows, *table.footer]
    more = {"notes": [" ".join(table.notes)] * len(rows)} if table.notes else {}
    more |= table.numbers
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(csv_text, [*table.header, *more]))
    for place, row in enumerate(rows):
        writer.writerow(map(csv_text, [*row, *(column[place] for column in more.values())]))
    return buffer.getvalue()


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*<>\[\]|&~$]|(?<!\w)_|_(?!\w)", lambda found: f"\\{found[0]}", _flat(text))


def to_markdown(table: Table) -> str:
    def text(cell: Cell) -> str:
        if isinstance(cell, str):
            return markdown_text(cell)
        value = f"**{cell.value}**" if cell.bold else cell.value
        return " ".join(filter(None, [value, cell.error and f"± {cell.error}", cell.marks]))

    places = range(len(table.header))
    header = [markdown_text(table.heading(place)) for place in places]
    rule = ["---" if place in table.left else "---:" for place in places]
    rows = [list(map(text, row)) for row in (*table.rows, *table.footer)]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *rows))
    return "\n\n".join([grid, *map(markdown_text, table.notes)]) + "\n"


def to_latex(table: Table) -> str:
    """For the inside of a `table`. It uses booktabs and graphicx where they are loaded. Only `groups` need booktabs."""

    def blocks(heading_lines: Callable[[str], list[str]]) -> list[list[int]]:
        widths = []
        for place, heading in enumerate(table.header):
            cells = [len(cell) if isinstance(cell, str) else _FIGURE_WIDTH for cell in table.column(place)]
            widths.append(max([*cells, *map(len, heading_lines(heading))]))
        return _blocks(widths, _PAGE_WIDTH)

    stacked = len(blocks(lambda heading: [heading])) > 1
    lines = [
        r"\begingroup\centering\small",
        r"\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}\providecommand{\bottomrule}{\hline}",
    ]
    for block in blocks(_stack) if stacked else [list(range(len(table.header)))]:
        lines += [
            r"\sbox0{%",
            *_tabular(table, block, stacked),
            r"}\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi",
            r"\usebox0\par\smallskip",
        ]
    notes = map(latex_text, table.notes)
    return "\n".join([*lines, r"\parbox{\linewidth}{\footnotesize\raggedright", *notes, r"\par}\par\endgroup"]) + "\n"


def _stack(heading: str) -> list[str]:
    """A long heading, as lines of a narrow column."""
    return textwrap.wrap(heading.replace("_", " "), _FIGURE_WIDTH + 2, break_long_words=False) or [""]


def _tabular(table: Table, block: Sequence[int], stacked: bool) -> Iterator[str]:
    def heading(place: int) -> str:
        if not (stacked and place):
            return latex_text(table.header[place])
        lines = r"\\".join(map(latex_text, _stack(table.header[place])))
        return rf"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{lines}\end{{tabular}}"

    yield rf"\begin{{tabular}}{{{''.join('l' if place in table.left else 'r' for place in block)}}}"
    yield r"\toprule"
    if table.groups:
        spans = [(name, len(list(places))) for name, places in groupby(block[1:], lambda place: table.groups[place])]
        yield "".join(rf" & \multicolumn{{{size}}}{{c}}{{{latex_text(name)}}}" for name, size in spans) + r" \\"
        start = 2
        for _, size in spans:
            yield rf"\cmidrule(lr){{{start}-{start + size - 1}}}"
            start += size
    columns = [[heading(place), *_latex_cells(table.column(place))] for place in block]
    header, *lines = (" & ".join(line) + r" \\" for line in zip(*columns, strict=True))
    if table.footer:
        lines.insert(len(table.rows), r"\midrule")
    yield from (header, r"\midrule", *lines, r"\bottomrule", r"\end{tabular}%")


def _latex_cells(cells: Sequence[Cell]) -> Iterator[str]:
    """Invisible digits and marks keep the decimal points of a column in line."""
    figures = [cell for cell in cells if isinstance(cell, Figure)]
    digits = max((len(figure.error) for figure in figures), default=0)
    most_marks = max((len(figure.marks) for figure in figures), default=0)
    room = rf"\hphantom{{\textsuperscript{{{'0' * most_marks}}}}}" if most_marks else ""
    for cell in cells:
        if isinstance(cell, str):
            yield cell if cell == MISSING else latex_text(cell)
            continue
        text = rf"\textbf{{{cell.value}}}" if cell.bold else cell.value
        if cell.error:
            padding = r"\phantom{0}" * (digits - len(cell.error))
            text += rf"{{\scriptsize\,$\pm$\,{cell.error}{padding}}}"
        if cell.marks:
            text += rf"\rlap{{\textsuperscript{{{latex_text(cell.marks)}}}}}"
        yield text + room


FORMATS = {"csv": to_csv, "markdown": to_markdown, "latex": to_latex}
