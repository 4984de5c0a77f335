"""A table of text, and its forms for files. A cell stays text in each of them."""

import csv
import io
import re
from dataclasses import dataclass, field

from apieval.text import inert

_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?|--")
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "≤": r"$\le$",
    "×": r"$\times$",
}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"} | {"<": "$<$", ">": "$>$", "[": "{[}"}


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]
    # Rows that sum up the others.
    footer: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # More columns for CSV alone, which programs read: by name, a number for each row and each row of the footer.
    numbers: dict[str, list[str]] = field(default_factory=dict)

    def lines(self) -> list[list[str]]:
        return [[_flat(cell) for cell in row] for row in (self.header, *self.rows, *self.footer)]


def _flat(text: str) -> str:
    return " ".join(inert(text).split())


def to_csv(table: Table) -> str:
    """Notes get a column, so that a partial score cannot be copied out without them."""

    def cell(text: str) -> str:
        # A spreadsheet would run it as a formula.
        return f"'{text}" if text[:1] in tuple("=+-@") and not _NUMBER.fullmatch(text) else "" if text == "--" else text

    header, *rows = table.lines()
    notes = _flat(" ".join(table.notes))
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(cell, [*header, "notes", *table.numbers]))
    for row, *numbers in zip(rows, *table.numbers.values(), strict=True):
        writer.writerow(map(cell, [*row, notes, *numbers]))
    return buffer.getvalue()


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*<>\[\]|&~]|(?<!\w)_|_(?!\w)", lambda found: f"\\{found[0]}", _flat(text))


def to_markdown(table: Table) -> str:
    header, *rows = [[markdown_text(cell) for cell in row] for row in table.lines()]
    rule = ["---", *["---:"] * (len(header) - 1)]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join(lines) + "".join(f"\n\n{markdown_text(note)}" for note in table.notes) + "\n"


def to_latex(table: Table) -> str:
    def text(cell: str) -> str:
        return "".join(_LATEX.get(character, character) for character in _flat(cell))

    header, *rows = [" & ".join(map(text, row)) + r" \\" for row in table.lines()]
    body, footer = rows[: len(table.rows)], rows[len(table.rows) :]
    lines = [rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}", r"\hline", header, r"\hline", *body, r"\hline"]
    lines += [*footer, r"\hline"] if footer else []
    return "\n".join([*lines, r"\end{tabular}", *(rf"\par {text(note)}" for note in table.notes)]) + "\n"


FORMATS = {"csv": to_csv, "markdown": to_markdown, "latex": to_latex}
