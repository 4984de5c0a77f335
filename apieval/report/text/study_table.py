"""A study as a table: for the terminal, Markdown, LaTeX, a spreadsheet or a program."""

import csv
import io
import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from apieval.files import Json
from apieval.report.study.grid import Cell, Column, Study, StudyRow
from apieval.report.text.latex import latex_text
from apieval.report.text.methods import methods_paragraph
from apieval.report.text.table import markdown_text
from apieval.text import inert

MARKDOWN_OPENING, LATEX_OPENING = "<!-- Written by apieval table. -->", "% Written by apieval table."
# In characters: what fits across a page at a size that can still be read.
_PAGE_WIDTH = 105
_CELL_WIDTH = len("50.0±5.0")


class _Printed(NamedTuple):
    """A column with a cell, or none, for each row."""

    column: Column
    cells: list[Cell | None]


def _printed(study: Study) -> list[_Printed]:
    columns = [_Printed(column, [row.cells.get(column.name) for row in study.rows]) for column in study.columns]
    return [*columns, _Printed(study.total, [row.total for row in study.rows])] if study.total else columns


def _heading(study: Study, column: Column) -> str:
    return f"{column.group}: {column.title}" if column.group and len(study.benchmarks) > 1 else column.title


def _figures(cell: Cell) -> tuple[str, str]:
    """The score, and half the width of its interval."""
    assert cell.score
    return f"{cell.score.value:.1f}", f"{(cell.score.high - cell.score.low) / 2:.1f}"


def _is_bold(study: Study, cell: Cell) -> bool:
    return cell.best and len(study.rows) > 1


def _notes(study: Study, bold: str) -> Iterator[tuple[str, str]]:
    """Each is a mark, or none, and a sentence."""
    sentences = ["Scores are percentages, ± half the width of the 95% interval."]
    if len(study.rows) > 1:
        sentences.append(
            f"{bold} marks the best of a column and all that a paired test cannot tell from it (p ≥ 0.05)."
        )
    if study.total and len(study.benchmarks) > 1:
        sentences.append("The average weighs each benchmark equally.")
    if any(cell is None for _, cells in _printed(study) for cell in cells):
        sentences.append("A dash means not measured.")
    yield "", " ".join(sentences)
    yield from ((caveat.symbol, f"{caveat.name.capitalize()}: {caveat.explanation}") for caveat in study.caveats)
    yield from (("", note) for note in study.notes)


def _blocks(study: Study, width: float, width_of: Callable[[_Printed], int]) -> list[list[_Printed]]:
    """The columns in the fewest even groups that each fit beside the rows' names."""
    columns, room = _printed(study), width - max(len(row.name) for row in study.rows)
    for size in dict.fromkeys(-(-len(columns) // count) for count in range(1, len(columns) + 1)):
        blocks = [columns[start : start + size] for start in range(0, len(columns), size)]
        # Beside very long names, more blocks would help little.
        if all(sum(width_of(column) + 2 for column in block) <= max(room, width / 2) for block in blocks):
            break
    return blocks


def aligned(lines: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    """A header, a rule and rows. `right` are the places of the columns that end flush."""
    from rich.cells import cell_len

    lines = [[" ".join(inert(cell).splitlines()).replace("\t", " ") for cell in line] for line in lines]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(place: int, cell: str) -> str:
        space = " " * (widths[place] - cell_len(cell))
        return space + cell if place in right else cell + space

    header, *rows = ("  ".join(padded(*cell) for cell in enumerate(line)).rstrip() for line in lines)
    return [header, "-" * (sum(widths) + 2 * len(widths) - 2), *rows]


def to_terminal(study: Study, width: float) -> str:
    def texts(printed: _Printed) -> list[str]:
        figures = [_figures(cell) if cell and cell.score else ("--", "") for cell in printed.cells]
        digits, error_digits = (max(map(len, part)) for part in zip(*figures, strict=True))
        cells = [
            f"{value:>{digits}}{f' ± {error:>{error_digits}}' if error else ''}"
            + (f" {'*' * _is_bold(study, cell)}{cell.marks}" if cell else "")
            for cell, (value, error) in zip(printed.cells, figures, strict=True)
        ]
        return [_heading(study, printed.column), *map(str.rstrip, cells)]

    names = ["model", *(row.name for row in study.rows)]
    blocks = _blocks(study, width, lambda printed: max(map(len, texts(printed))))
    tables = ["\n".join(aligned(list(zip(names, *map(texts, block), strict=True)))) for block in blocks]
    return "\n\n".join([*tables, "\n".join(f"{mark} {note}".strip() for mark, note in _notes(study, "*"))])


def to_markdown(study: Study) -> str:
    def text(cell: Cell | None) -> str:
        marks = f" {cell.marks}" if cell and cell.marks else ""
        if not (cell and cell.score):
            return f"–{marks}"
        value, error = _figures(cell)
        return f"{f'**{value}**' if _is_bold(study, cell) else value} ± {error}{marks}"

    columns = [[markdown_text(_heading(study, column)), "---:", *map(text, cells)] for column, cells in _printed(study)]
    names = ["Model", "---", *(markdown_text(row.name) for row in study.rows)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in zip(names, *columns, strict=True))
    notes = [*(f"{mark} {note}" for mark, note in _notes(study, "Bold")), methods_paragraph(study)]
    return "\n\n".join([table, *map(markdown_text, notes)]) + "\n"


def to_latex(study: Study) -> str:
    """For the inside of a `table`. The methods paragraph is a comment, as it belongs elsewhere in a paper."""
    blocks = _blocks(study, _PAGE_WIDTH, lambda printed: max(_CELL_WIDTH, len(printed.column.title)))
    if stacked := len(blocks) > 1:
        blocks = _blocks(study, _PAGE_WIDTH, lambda printed: max(_CELL_WIDTH, *map(len, _stack(printed.column))))
    notes = [f"{_latex_marks(mark)}{latex_text(note)}" for mark, note in _notes(study, "Bold")]
    lines = [
        rf"{LATEX_OPENING} It needs \usepackage{{booktabs}}. With graphicx, it shrinks to fit the line.",
        r"\begingroup\centering\small",
    ]
    for block in blocks:
        lines += [
            r"\sbox0{%",
            *_tabular(study, block, stacked),
            r"}\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi",
            r"\usebox0\par\smallskip",
        ]
    lines += [r"\parbox{\linewidth}{\footnotesize\raggedright", *notes, r"\par}\par\endgroup"]
    return "\n".join([*lines, "% For the methods section:", f"% {latex_text(methods_paragraph(study))}"]) + "\n"


def _stack(column: Column) -> list[str]:
    """A long heading, as lines of a narrow column."""
    return textwrap.wrap(column.title.replace("_", " "), _CELL_WIDTH + 2, break_long_words=False) or [""]


def _tabular(study: Study, block: Sequence[_Printed], stacked: bool) -> Iterator[str]:
    def heading(column: Column) -> str:
        lines = r"\\".join(map(latex_text, _stack(column)))
        return rf"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{lines}\end{{tabular}}" if stacked else latex_text(column.title)

    yield rf"\begin{{tabular}}{{l{'r' * len(block)}}}"
    yield r"\toprule"
    groups = [(group, len(list(columns))) for group, columns in groupby(column.group for column, _ in block)]
    if len(study.benchmarks) > 1 and any(group for group, _ in groups):
        yield (
            "".join(rf" & \multicolumn{{{size}}}{{c}}{{{latex_text(group or '')}}}" for group, size in groups) + r" \\"
        )
        start = 2
        for _, size in groups:
            yield rf"\cmidrule(lr){{{start}-{start + size - 1}}}"
            start += size
    names = ["Model", *(latex_text(row.name) for row in study.rows)]
    columns = [[heading(column), *_latex_cells(study, cells)] for column, cells in block]
    header, *rows = (" & ".join(line) + r" \\" for line in zip(names, *columns, strict=True))
    yield from (header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}%")


def _latex_cells(study: Study, cells: Sequence[Cell | None]) -> Iterator[str]:
    """Invisible digits and marks keep the decimal points of a column in line."""
    digits = max((len(_figures(cell)[1]) for cell in cells if cell and cell.score), default=0)
    most_marks = max(len(cell.marks) if cell else 0 for cell in cells)
    room = rf"\hphantom{{{_latex_marks('0' * most_marks)}}}" if most_marks else ""
    for cell in cells:
        text = "--"
        if cell and cell.score:
            value, error = _figures(cell)
            padding = r"\phantom{0}" * (digits - len(error))
            text = rf"\textbf{{{value}}}" if _is_bold(study, cell) else value
            text += rf"{{\scriptsize\,$\pm$\,{error}{padding}}}"
        text += rf"\rlap{{{_latex_marks(cell.marks)}}}" if cell and cell.marks else ""
        yield text + room


def _latex_marks(marks: str) -> str:
    return rf"\textsuperscript{{{latex_text(marks)}}}" if marks else ""


def to_csv(study: Study) -> str:
    """Every cell is a number or empty, but for the first and the last of a row."""

    def text(words: str) -> str:
        flat = " ".join(inert(words).split())
        # A spreadsheet would run it as a formula.
        return f"'{flat}" if flat.startswith(tuple("=+-@")) else flat

    def numbers(cell: Cell | None) -> list[str]:
        if not (cell and cell.score):
            return [""] * 4
        return [*(f"{number:.2f}" for number in vars(cell.score).values()), str(int(cell.best))]

    printed, buffer = _printed(study), io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    names = [column.name for column, _ in printed]
    more = [f"{name} {part}" for name in names for part in ("low", "high", "best")]
    writer.writerow(map(text, ["name", *names, *more, "notes"]))
    for row, *cells in zip(study.rows, *(cells for _, cells in printed), strict=True):
        found = [numbers(cell) for cell in cells]
        notes = [
            f"{name}: {', '.join(caveat.name for caveat in cell.caveats)}"
            for name, cell in zip(names, cells, strict=True)
            if cell and cell.caveats
        ]
        rest = [number for cell in found for number in cell[1:]]
        writer.writerow([text(row.name), *(cell[0] for cell in found), *rest, text("; ".join(notes))])
    return buffer.getvalue()


def to_json(study: Study) -> Json:
    def cell(found: Cell) -> Json:
        figures = {name: found.score and round(getattr(found.score, name), 2) for name in ("value", "low", "high")}
        caveats, runs = [caveat.name for caveat in found.caveats], [str(run.path) for run in found.runs]
        return figures | {"best": found.best, "caveats": caveats, "runs": runs}

    def row(found: StudyRow) -> Json:
        cells = {column.name: cell(found.cells[column.name]) for column in study.columns if column.name in found.cells}
        total = {study.total.name: found.total and cell(found.total)} if study.total else {}
        return {"name": found.name, "cells": cells, **total}

    return {
        "rows": list(map(row, study.rows)),
        "columns": [column.name for column in study.columns],
        "caveats": {caveat.name: caveat.explanation for caveat in study.caveats},
        "notes": study.notes,
        "methods": methods_paragraph(study),
    }
