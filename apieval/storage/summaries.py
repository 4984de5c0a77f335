"""A run with its summary, which is stored so that the ledger need not be parsed and marked again.

A stored summary is used only if the ledger's bytes, the run's selection and the code that marks and scores are all as
they were. It can be deleted at any time.
"""

import json
import re
import zlib
from contextlib import suppress
from copy import copy
from dataclasses import asdict, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Self

from apieval.core.records import RunRecord
from apieval.files import digest, is_own, json_line, write_whole
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.metrics import Answer
from apieval.scoring.statistics import Interval
from apieval.scoring.summary import Summary, summarise
from apieval.storage.cache import cache_folder
from apieval.storage.run_folder import LEDGER, Run, marked

SUMMARY = ".summary"
_SIGNATURE = re.compile(rb"apieval summary ")
_RECORD_FIELDS = (
    "order",
    "outdated",
    "repeats",
    "orders",
    "selected_counts",
    "failed_as_wrong",
    "marking",
    "judge",
    "figures",
)


class Summarised:
    """Reading one writes nothing into the run's folder."""

    def __init__(self, run: Run, marks: MarkedRun | None = None) -> None:
        """Whoever has the run's `marks` already gives them, and then the cache is left alone."""
        self.record, self.path = run.record, run.path
        self._key = _key_of(run)
        if marks:
            self._body = _body_of(marks)
        else:
            self._body = (
                _read(run.path / SUMMARY, self._key) or _read(_cached_at(run.path), self._key) or self._made(run)
            )
        values = json.loads(self._body[: self._body.index(b"\n")])
        self.summary = Summary(**values | {"headline": values["headline"] and Interval(**values["headline"])})

    @cached_property
    def answers(self) -> list[Answer]:
        return list(map(Answer, *json.loads(self._body.partition(b"\n")[2]) or [[]]))

    def with_record(self, record: RunRecord) -> Self:
        """A stand-in with other settings, which the names of the models that answered no longer describe."""
        other = copy(self)
        other.record = record
        if record["settings"]["model"] != self.record["settings"]["model"]:
            other.summary = replace(self.summary, served_as=[])
        return other

    def store_in_folder(self) -> None:
        """For the run's writer, so that the run is quick to list wherever it is copied."""
        _write(self.path / SUMMARY, self._key, self._body)

    def _made(self, run: Run) -> bytes:
        size = _size(ledger := self.path / LEDGER)
        body = _body_of(marked(run))
        # A live run may have added rows since the key was made.
        if self._key.startswith(f"{size}-") and size == _size(ledger):
            _write(_cached_at(self.path), self._key, body)
        return body


def _body_of(marks: MarkedRun) -> bytes:
    return json_line(asdict(summarise(marks))) + json_line(list(zip(*marks.answers(), strict=True)))


def unsummarised_bytes(folder: Path) -> int:
    """The size of a ledger that has never been summarised, or else 0."""
    return 0 if (folder / SUMMARY).exists() or _cached_at(folder).exists() else _size(folder / LEDGER)


def _cached_at(folder: Path) -> Path:
    return cache_folder(None) / "summaries" / digest(str(folder.resolve()))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _key_of(run: Run) -> str:
    size = checksum = 0
    with suppress(FileNotFoundError), (run.path / LEDGER).open("rb") as file:
        while chunk := file.read(2**18):
            size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
    record = dict(run.record)
    facts = [record.get(name) for name in _RECORD_FIELDS], run.record["benchmark"]["metrics"]
    return f"{size}-{checksum:08x}-{digest([facts, _code_checksum()])}"


@cache
def _code_checksum() -> int:
    """A checkout can change how replies are read without changing any version number."""
    package = Path(__file__).parents[1]
    parts = ("answers", "core", "scoring", "storage")
    files = [path for part in parts for path in sorted((package / part).rglob("*")) if path.suffix in (".py", ".toml")]
    return zlib.crc32(b"".join(path.read_bytes() for path in files))


def _heading(key: str, body: bytes) -> bytes:
    return b"%s%s %08x" % (_SIGNATURE.pattern, key.encode(), zlib.crc32(body))


def _read(path: Path, key: str) -> bytes | None:
    try:
        heading, _, body = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return body if heading == _heading(key, body) else None


def _write(path: Path, key: str, body: bytes) -> None:
    with suppress(OSError):
        if not path.exists() or is_own(path, _SIGNATURE, 32):
            write_whole(path, _heading(key, body) + b"\n" + body)
