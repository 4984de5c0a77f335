"""A study as a table: for the terminal, Markdown, LaTeX, a spreadsheet or a program."""

import math
import re
import textwrap
from collections.abc import Sequence

from apieval.files import Json
from apieval.report.study.cells import Cell
from apieval.report.study.columns import Column
from apieval.report.study.grid import Study, StudyRow
from apieval.report.study.published import PublishedRow
from apieval.report.text.latex import latex_text
from apieval.report.text.methods import methods_paragraph
from apieval.report.text.table import Figure, Table, markdown_text, to_csv, to_latex, to_markdown, to_terminal
from apieval.scoring.score import rounded

_MARKDOWN_OPENING, _LATEX_OPENING = "<!-- Written by apieval table. -->", "% Written by apieval table."
# What a file begins with. Excel reads CSV as UTF-8 only after a byte order mark.
FILE_OPENINGS = {"latex": "", "markdown": f"{_MARKDOWN_OPENING}\n\n", "csv": "\ufeff"}
SIGNATURE = re.compile(f'{_LATEX_OPENING}|{_MARKDOWN_OPENING}|(\ufeff)?name,.* best"?,notes\n'.encode())
_WIDEST_PARAGRAPH = 100
_PUBLISHED_NOTE = (
    "Published rows are their sources' figures, with other prompts and perhaps other settings. "
    "They have no interval, and are not ranked or tested. `apieval table --json --published` gives each source."
)
Published = Sequence[PublishedRow]


def _columns(study: Study) -> dict[Column, dict[str, Cell]]:
    return {column: study.cells_of(column) for column in filter(None, [*study.columns, study.total])}


def _label(row: PublishedRow) -> str:
    return f"{row.name} (published)"


def _table(study: Study, published: Published, first_heading: str, bold: str) -> Table:
    def figure(cell: Cell | None) -> Figure:
        if not (cell and cell.score):
            return Figure(marks=cell.marks if cell else "")
        error = "" if cell.score.is_bare else f"{(cell.score.high - cell.score.low) / 2:.1f}"
        return Figure(f"{cell.score.value:.1f}", error, cell.best and len(study.rows) > 1, cell.marks)

    def given(row: PublishedRow, column: Column) -> Figure:
        return Figure(f"{row.scores[column]:.1f}") if column in row.scores else Figure()

    columns = {column: cells for column, cells in _columns(study).items() if cells}
    sentences = ["Scores are percentages, ± half the width of the 95% interval."]
    if len(study.rows) > 1:
        sentences.append(
            f"{bold} marks the best of a column and all that a paired test cannot tell from it (p ≥ 0.05)."
        )
    if study.total in columns and len(study.benchmarks) > 1:
        sentences.append("The average weighs each benchmark equally.")
    if any(len(cells) < len(study.rows) for cells in columns.values()):
        sentences.append("A dash means not measured.")
    grouped = len(study.benchmarks) > 1 and any(column.group for column in columns)
    notes = [" ".join(sentences), *(caveat.note for caveat in study.caveats), *study.notes]
    return Table(
        header=[first_heading, *(column.title for column in columns)],
        rows=[[row.name, *(figure(cells.get(row.name)) for cells in columns.values())] for row in study.rows],
        footer=[[_label(row), *(given(row, column) for column in columns)] for row in published],
        notes=[*notes, _PUBLISHED_NOTE] if published else notes,
        groups=["", *(column.group for column in columns)] if grouped else (),
    )


def _numbers(study: Study, published: Published) -> Table:
    """Every cell is a number or empty, but for the first and the last of a row."""

    def numbers(cell: Cell | None) -> list[str]:
        if not (cell and cell.score):
            return [""] * 4
        figures = ("" if math.isnan(number) else f"{number:.2f}" for number in vars(cell.score).values())
        return [*figures, str(int(cell.best))]

    def line(name: str) -> list[str]:
        cells = {column.name: cells.get(name) for column, cells in columns.items()}
        found = list(map(numbers, cells.values()))
        notes = [
            f"{key}: {', '.join(c.name for c in cell.caveats)}" for key, cell in cells.items() if cell and cell.caveats
        ]
        return [name, *(one[0] for one in found), *(number for one in found for number in one[1:]), "; ".join(notes)]

    columns = _columns(study)
    names = [column.name for column in columns]
    more = [f"{name} {part}" for name in names for part in ("low", "high", "best")]
    lines = [line(row.name) for row in study.rows]
    for row in published:
        scores = (f"{row.scores[column]:.2f}" if column in row.scores else "" for column in columns)
        sources = "; ".join(f"{column.name}: published in {one.source}" for column, one in row.sources.items())
        lines.append([_label(row), *scores, *("" for _ in more), sources])
    return Table(["name", *names, *more, "notes"], lines)


def for_terminal(study: Study, room: float, published: Published = ()) -> str:
    table, width = _table(study, published, "model", "*"), int(min(room, _WIDEST_PARAGRAPH))
    paragraphs = [*table.notes, "", methods_paragraph(study)]
    table.notes = [textwrap.fill(text, width, break_on_hyphens=False) for text in paragraphs]
    return to_terminal(table, room)


def for_file(study: Study, form: str, published: Published = ()) -> str:
    if form == "csv":
        return to_csv(_numbers(study, published))
    table = _table(study, published, "Model", "Bold")
    if form == "markdown":
        return f"{to_markdown(table)}\n{methods_for_file(study, form)}"
    # The methods paragraph is a comment, as it belongs elsewhere in a paper.
    return (
        f"{_LATEX_OPENING} It needs \\usepackage{{booktabs}}. With graphicx, it shrinks to fit the line.\n"
        f"{to_latex(table)}% For the methods section:\n% {latex_text(methods_paragraph(study))}\n"
    )


def methods_for_file(study: Study, form: str) -> str:
    paragraph = methods_paragraph(study)
    return f"{_LATEX_OPENING}\n{latex_text(paragraph)}\n" if form == "latex" else f"{markdown_text(paragraph)}\n"


def to_json(study: Study, published: Published = ()) -> Json:
    def cell(found: Cell) -> Json:
        figures = {name: found.score and rounded(getattr(found.score, name)) for name in ("value", "low", "high")}
        caveats, runs = [caveat.name for caveat in found.caveats], [str(run.path) for run in found.runs]
        return figures | {"best": found.best, "caveats": caveats, "runs": runs}

    def row(found: StudyRow) -> Json:
        cells = {column.name: cell(found.cells[column]) for column in study.columns if column in found.cells}
        total = {study.total.name: found.total and cell(found.total)} if study.total else {}
        return {"name": found.name, "cells": cells, **total}

    def given(found: PublishedRow) -> Json:
        cells = {
            column.name: {"value": found.scores[column], "settings": one.described}
            | {"source": one.source, "by": one.by, "seen_in": one.seen_in}
            for column, one in found.sources.items()
        }
        return {"name": found.name, "cells": cells}

    return {
        "rows": list(map(row, study.rows)),
        "published": list(map(given, published)),
        "columns": [column.name for column in study.columns],
        "metrics": {column.name: column.metric.name for column in study.columns},
        "caveats": {caveat.name: caveat.explanation for caveat in study.caveats},
        "notes": study.notes,
        "methods": methods_paragraph(study),
    }
