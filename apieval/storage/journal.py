"""The spend journal: a line for each reservation, and one for how it ended."""

from collections.abc import Iterator
from pathlib import Path

from apieval.core.rows import SpendLine
from apieval.errors import ApievalError
from apieval.files import require_format
from apieval.storage.jsonlog import JsonLog
from apieval_providers.contract import Usage

FORMAT = 1
_OPENING = b'{"format":%d,"event":' % FORMAT


class Journal:
    def __init__(self, path: Path) -> None:
        self._log = JsonLog[SpendLine](path, _OPENING)
        self.path = path
        self.open: dict[str, SpendLine] = {}
        self.settled = 0.0
        # The part of `settled` that is a worst case, kept because the attempt's fate is unknown.
        self.uncertain = 0.0
        # Attempts from a time when the run had no price: whose they were, and their usage or else their bound.
        self.unpriced: dict[str, tuple[str, Usage]] = {}

    @property
    def committed(self) -> float:
        """The most that can have been spent."""
        return self.settled + sum(line["usd"] or 0.0 for line in self.open.values())

    @property
    def known(self) -> float:
        return max(0.0, self.settled - self.uncertain)

    def lines(self) -> Iterator[SpendLine]:
        """From the file, since a long run's lines would fill the memory."""
        return JsonLog[SpendLine](self.path, _OPENING).new_lines()

    def refresh(self) -> None:
        for line in self._log.new_lines():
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
        self.open.pop(line["id"], None)
        self.unpriced.pop(line["id"], None)
        if line["event"] == "reserve":
            self.open[line["id"]] = line
        elif line["event"] == "settle":
            self.settled += line["usd"] or 0.0
            self.uncertain += (line["usd"] or 0.0) if line.get("uncertain") else line.get("unknown_usd", 0.0)
        if line["usd"] is None and line["event"] != "release":
            self.unpriced[line["id"]] = line.get("role", ""), Usage(**(line.get("usage") or line["bound"]))
