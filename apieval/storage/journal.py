"""The spend journal: a line for each reservation, and one for how it ended."""

from pathlib import Path

from apieval.core.records import SpendLine
from apieval.errors import ApievalError
from apieval.files import require_format
from apieval.storage.jsonlog import JsonLog

FORMAT = 1


class Journal:
    def __init__(self, path: Path) -> None:
        self._log = JsonLog[SpendLine](path, b'{"format":%d,"event":' % FORMAT)
        self.path = path
        self.lines: list[SpendLine] = []
        self.open: dict[str, SpendLine] = {}
        self.settled = 0.0
        # The part of `settled` that is a worst case, kept because the attempt's fate is unknown.
        self.uncertain = 0.0
        # Attempts from a time when the run had no price.
        self.unpriced: dict[str, SpendLine] = {}

    @property
    def committed(self) -> float:
        """The most that can have been spent."""
        return self.settled + sum(line["usd"] or 0.0 for line in self.open.values())

    @property
    def known(self) -> float:
        return max(0.0, self.settled - self.uncertain)

    def refresh(self) -> None:
        for line in self._log.read_new():
            if line.get("event") not in ("reserve", "settle", "release") or not {"id", "usd"} <= line.keys():
                raise ApievalError(f"{self.path} is not a spend journal. Give --budget a new file, or one of ours.")
            require_format(line.get("format"), FORMAT, self.path)
            self._apply(line)

    def write(self, *lines: SpendLine, durable: bool = False) -> None:
        lines = tuple(SpendLine(format=FORMAT) | line for line in lines)
        self._log.append(*lines, durable=durable)
        for line in lines:
            self._apply(line)

    def _apply(self, line: SpendLine) -> None:
        self.lines.append(line)
        self.open.pop(line["id"], None)
        self.unpriced.pop(line["id"], None)
        if line["event"] == "reserve":
            self.open[line["id"]] = line
        elif line["event"] == "settle":
            self.settled += line["usd"] or 0.0
            self.uncertain += (line["usd"] or 0.0) if line.get("uncertain") else line.get("unknown_usd", 0.0)
        if line["usd"] is None and line["event"] != "release":
            self.unpriced[line["id"]] = line
