"""An append-only JSON Lines file that survives a kill or a full disk in mid-line."""

import codecs
import json
import os
from pathlib import Path

from apieval.errors import ApievalError
from apieval.files import Json, json_line


class JsonLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = 0
        self._lines = 0

    def read_new(self) -> list[Json]:
        """The lines since the last call. A torn last line is not one yet."""
        rows = []
        try:
            file = self.path.open("rb")
        except FileNotFoundError:
            return []
        with file:
            file.seek(self._offset)
            for line in file:
                row = _parsed(line)
                if row is None and not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                self._lines += line.endswith(b"\n")
                if row is not None:
                    rows.append(row)
                elif line.strip():
                    raise ApievalError(f"{self.path}, line {self._lines}, is damaged. Mend or delete that line.")
        return rows

    def append(self, *rows: Json, durable: bool = False) -> None:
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


def _parsed(line: bytes) -> Json | None:
    try:
        row = json.loads(line.removeprefix(codecs.BOM_UTF8).decode())
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None
