"""Prepared media on disk, so that the next question or model decodes nothing.

An entry is an uncompressed ZIP, whose checksums show damage. The least recently used ones go first.
A process reads an entry through a hard link of its own, which outlives eviction by any other process.
"""

import contextlib
import hashlib
import json
import os
import shutil
import time
import uuid
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from apieval.files import ZIP_SIGNATURE, Json, is_own, replacing

_META = "meta.json"
_ENTRY_NAMES = "[0-9a-f]" * 64 + ".zip"
# Evicting below the limit spares a scan of the folder after every new entry.
_EVICT_TO = 0.9
_HOLD_NAMES = "[0-9a-f]" * 64 + "." + "[0-9a-f]" * 32 + ".held"
# A link that nobody has touched for this long was left by a process that was killed.
_ABANDONED_S = 6 * 3600


class Gone(Exception):
    """An entry was deleted or damaged. It can be made again."""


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
        for name in (path.name, f"{path.name.partition('.')[0]}.zip"):
            with contextlib.suppress(OSError):
                path.with_name(name).unlink()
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


def _link(existing: Path, new: Path) -> None:
    try:
        os.link(existing, new)
    except FileExistsError:
        pass
    except OSError:
        # Not every file system has hard links.
        with existing.open("rb") as source, replacing(new) as scratch, scratch.open("wb") as copy:
            shutil.copyfileobj(source, copy)


class FrameStore:
    def __init__(self, folder: Path, limit_bytes: float) -> None:
        self._folder, self._limit = folder, limit_bytes
        self._in_use: Counter[Path] = Counter()
        self._holds: dict[Path, Path] = {}
        self._bytes: int | None = None

    @contextlib.contextmanager
    def using(self, key: str) -> Iterator[Path]:
        """The place of an entry, which this process will not evict meanwhile."""
        path = self._folder / f"{key}.zip"
        self._in_use[path] += 1
        self._holds.setdefault(path, self._folder / f"{key}.{uuid.uuid4().hex}.held")
        try:
            yield path
        finally:
            self._in_use[path] -= 1
            if not self._in_use[path]:
                del self._in_use[path]
                if (hold := self._holds.pop(path)) != path:
                    with contextlib.suppress(OSError):
                        hold.unlink()

    def hold(self, path: Path) -> Path:
        """Where this process writes and reads an entry that it is using."""
        return self._holds[path]

    def find(self, path: Path) -> Json | None:
        if not self.hold(path).exists():
            try:
                _link(path, self.hold(path))
            except FileNotFoundError:
                return None
            except OSError:
                # A store that is full or read-only can still be read.
                self._holds[path] = path
        try:
            meta: Json = json.loads(read(self.hold(path), [_META])[0])
        except Gone:
            return None
        for name in (path, self.hold(path)):
            with contextlib.suppress(OSError):
                os.utime(name)
        return meta

    def share(self, path: Path) -> None:
        """Puts what was written to `hold(path)` where every process finds it."""
        with contextlib.suppress(FileNotFoundError):
            _link(self.hold(path), path)

    def added(self, size_bytes: int) -> None:
        if self._bytes is not None:
            self._bytes += size_bytes
        if self._bytes is None or self._bytes > self._limit:
            self.shrink()

    def shrink(self) -> None:
        for path in self._folder.glob(_HOLD_NAMES):
            with contextlib.suppress(OSError):
                if path.stat().st_mtime < time.time() - _ABANDONED_S and is_own(path, ZIP_SIGNATURE, 32):
                    path.unlink()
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
