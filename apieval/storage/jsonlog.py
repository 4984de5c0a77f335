"""An append-only JSON Lines file that survives a kill or a full disk in mid-line."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

from apieval.errors import ApievalError
from apieval.files import json_line, parse_own

Line = TypeVar("Line")
_NEWLINE = b"\n"


class JsonLog(Generic[Line]):
    def __init__(self, path: Path, opening: bytes = b'{"') -> None:
        """`opening` is how the file's first line must begin, for a cut-off one to be taken as ours."""
        self.path, self._opening = path, opening
        self._offset = 0
        self._lines = 0

    def read_new(self) -> list[Line]:
        return list(self.new_lines())

    def new_lines(self) -> Iterator[Line]:
        """The lines since the last call. A torn last line is not one yet."""
        try:
            if self.path.stat().st_size == self._offset:
                return
            file = self.path.open("rb")
        except FileNotFoundError:
            return
        with file:
            file.seek(self._offset)
            for line in file:
                row = _parsed(line)
                if row is None and not line.endswith(b"\n") and self._is_torn(line):
                    break
                self._offset += len(line)
                self._lines += line.endswith(b"\n")
                if row is not None:
                    yield row
                elif line.strip():
                    raise ApievalError(
                        f"{self.path}, line {self._lines + (not line.endswith(_NEWLINE))}, is damaged, or apieval did "
                        "not write this file. Fix or delete that line, or give another path."
                    )

    def _is_torn(self, tail: bytes) -> bool:
        # A crash can leave zeros where a line was to go.
        opening, tail = (b'{"', tail.rstrip(b"\0")) if self._offset else (self._opening, tail)
        return tail.startswith(opening) or opening.startswith(tail)

    def append(self, *rows: Line, durable: bool = False) -> None:
        """The caller is the only writer at this moment, and has read all that is there."""
        data = b"".join(map(json_line, rows))
        with self.path.open("a+b") as file:
            if self._offset:
                file.seek(self._offset - 1)
                data = data if file.read(1) == b"\n" else b"\n" + data
            if file.seek(0, os.SEEK_END) > self._offset:
                file.truncate(self._offset)
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        self._offset += len(data)
        self._lines += len(rows)


def _parsed(line: bytes) -> Any:
    try:
        row = parse_own(line)
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None
