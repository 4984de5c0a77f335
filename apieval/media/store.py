"""Prepared media on disk, so that the next question or model decodes nothing.

An entry is an uncompressed ZIP, whose checksums show damage. The least recently used ones go first.
"""

import contextlib
import hashlib
import json
import os
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from apieval.files import ZIP_SIGNATURE, Json, is_own, replacing

_META = "meta.json"
_ENTRY_NAMES = "[0-9a-f]" * 64 + ".zip"
# Evicting below the limit spares a scan of the folder after every new entry.
_EVICT_TO = 0.9


class Gone(Exception):
    """An entry was evicted or damaged. It can be made again."""


def write(path: Path, blobs: Sequence[bytes], meta: Json) -> Json:
    checksum = hashlib.sha256()
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for index, blob in enumerate(blobs):
            archive.writestr(str(index), blob)
            checksum.update(blob)
        meta = meta | {"bytes": [len(blob) for blob in blobs], "sha256": checksum.hexdigest()}
        archive.writestr(_META, json.dumps(meta))
    return meta


def read(path: Path, members: Iterable[int | str]) -> list[bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            return [archive.read(str(member)) for member in members]
    except (OSError, KeyError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile):
        path.unlink(missing_ok=True)
        raise Gone from None


def read_picked(picks: Sequence[tuple[Path, int]]) -> list[bytes]:
    """Blobs from several entries, in the order given."""
    by_entry: dict[Path, list[int]] = {}
    for path, member in picks:
        by_entry.setdefault(path, []).append(member)
    blobs = {path: iter(read(path, members)) for path, members in by_entry.items()}
    return [next(blobs[path]) for path, _ in picks]


def entries_in(folder: Path) -> Iterator[Path]:
    return (path for path in folder.glob(_ENTRY_NAMES) if is_own(path, ZIP_SIGNATURE, 32))


class FrameStore:
    def __init__(self, folder: Path, limit_bytes: float) -> None:
        self._folder, self._limit = folder, limit_bytes
        self._in_use: Counter[Path] = Counter()
        self._bytes: int | None = None

    @contextlib.contextmanager
    def using(self, key: str) -> Iterator[Path]:
        """The place of an entry, which this process will not evict meanwhile."""
        path = self._folder / f"{key}.zip"
        self._in_use[path] += 1
        try:
            yield path
        finally:
            self._in_use[path] -= 1
            if not self._in_use[path]:
                del self._in_use[path]

    def find(self, path: Path) -> Json | None:
        try:
            meta: Json = json.loads(read(path, [_META])[0])
        except Gone:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return meta

    def added(self, size_bytes: int) -> None:
        if self._bytes is not None:
            self._bytes += size_bytes
        if self._bytes is None or self._bytes > self._limit:
            self.shrink()

    def shrink(self) -> None:
        entries = []
        for path in entries_in(self._folder):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
        self._bytes = sum(size for _, size, _ in entries)
        if self._bytes <= self._limit:
            return
        for _, size, path in sorted(entries):
            if self._bytes > self._limit * _EVICT_TO and path not in self._in_use:
                path.unlink(missing_ok=True)
                self._bytes -= size
