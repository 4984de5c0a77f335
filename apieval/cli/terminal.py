"""Printing. Messages go to stderr and results to stdout, and nobody's text is taken for markup or escapes."""

import json
import os
import sys
import time
from typing import Annotated, Any

from cyclopts import Group, Parameter

from apieval.report.text.table import Table, to_terminal
from apieval.text import inert

OUTPUT = Group("Output", sort_key=100)
JsonFlag = Annotated[
    bool, Parameter(name="--json", group=OUTPUT, help="Make stdout one JSON object.", show_default=False)
]
_QUIET_S, _TERMINAL_EVERY_S, _LOG_EVERY_S = 2.0, 0.1, 10.0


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


class WorkCounter:
    """Progress of long work on stderr. Work that ends within two seconds shows nothing."""

    def __init__(self) -> None:
        self._work: tuple[str, int] | None = None
        self._due, self._shown = 0.0, False

    def __call__(self, work: str, done: int, total: int) -> None:
        now, terminal = time.monotonic(), sys.stderr.isatty()
        if (work, total) != self._work:
            self._work, self._due, self._shown = (work, total), now + _QUIET_S, False
        if now >= self._due or (self._shown and done == total):
            self._due, self._shown = now + (_TERMINAL_EVERY_S if terminal else _LOG_EVERY_S), True
            end = "\r" if terminal and done < total else "\n"
            print(f"{work}: {done:,} of {total:,}", end=end, file=sys.stderr, flush=True)
        if done == total:
            self._work = None
