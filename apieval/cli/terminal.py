"""Printing. Messages go to stderr and results to stdout, and nobody's text is taken for markup or escapes."""

import json
import os
import sys
from typing import Annotated, Any

from cyclopts import Group, Parameter

from apieval.report.text.table import Table
from apieval.text import inert

OUTPUT = Group("Output", sort_key=100)
JsonFlag = Annotated[
    bool, Parameter(name="--json", group=OUTPUT, help="Make stdout one JSON object.", show_default=False)
]


def say(message: str) -> None:
    print(inert(message), file=sys.stderr, flush=True)


def complain(message: str, label: str = "Error") -> None:
    colour = "\x1b[31m" if label == "Error" else "\x1b[33m"
    start = f"{colour}{label}:\x1b[0m" if _is_coloured(sys.stderr) else f"{label}:"
    print(start, inert(message), file=sys.stderr, flush=True)


def _is_coloured(stream: Any) -> bool:
    return bool(stream.isatty()) and "NO_COLOR" not in os.environ and os.environ.get("TERM") != "dumb"


def show(text: str) -> None:
    print(inert(text))


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def show_table(table: Table) -> None:
    """Never wrapped or cut: a number that does not fit the window must still be there to copy."""
    from rich.cells import cell_len

    lines = table.lines()
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    rule = "-" * (sum(widths) + 2 * (len(widths) - 1))
    for number, cells in enumerate(lines):
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        padded = [cells[0] + pads[0], *(pad + cell for pad, cell in zip(pads[1:], cells[1:], strict=True))]
        if number in (1, 1 + len(table.rows)):
            print(rule)
        print("  ".join(padded).rstrip())
    if table.notes:
        show("\n" + "\n".join(table.notes))
