"""Printing. Messages go to stderr and results to stdout, and nobody's text is taken for markup or escapes."""

import json
import os
import sys
from typing import Annotated, Any

from cyclopts import Group, Parameter

from apieval.report.text.table import Table, to_terminal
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


def warn(message: str) -> None:
    complain(message, "Warning")


def _is_coloured(stream: Any) -> bool:
    return bool(stream.isatty()) and "NO_COLOR" not in os.environ and os.environ.get("TERM") != "dumb"


def show(text: str) -> None:
    print(inert(text))


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def show_table(table: Table) -> None:
    print(to_terminal(table))
