"""Prepared media on disk, so that the next question or model decodes nothing.

An entry is an uncompressed ZIP, whose checksums show damage. The least recently used ones go first.
A process reads an entry through a hard link of its own, which outlives eviction by any other process.
"""

import contextlib
import hashlib
import io
import json
import os
import shutil
import tempfile
import time
import uuid
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from apieval.files import ZIP_SIGNATURE, Json, is_own, replacing

_META = "meta.json"
_ENTRY_NAMES = "[0-9a-f]" * 64 + ".zip"
# Evicting below the limit spares a scan of the folder after every new entry.
_EVICT_TO = 0.9
_HOLD_NAMES = "[0-9a-f]" * 64 + "." + "[0-9a-f]" * 32 + ".held"
# A link that nobody has touched for this long was left by a process that was killed.
_ABANDONED_S = 6 * 3600
_PIECE_BYTES, _MOST_SPOOLED_BYTES = 2**20, 16 * 2**20


class Gone(Exception):
    """An entry was deleted or damaged. It can be made again."""


def spool(entry: Path) -> IO[bytes]:
    """A file for what will go into an entry. A large one moves from memory to the store's disk, without a name."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    return tempfile.SpooledTemporaryFile(_MOST_SPOOLED_BYTES, dir=str(entry.parent))


def write(path: Path, blobs: Iterable[bytes | IO[bytes]], meta: Json) -> Json:
    """A blob that is a file is copied in pieces."""
    checksum, lengths = hashlib.sha256(), []
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for index, blob in enumerate(blobs):
            file, member = io.BytesIO(blob) if isinstance(blob, bytes) else blob, zipfile.ZipInfo(str(index))
            # Knowing the size, zipfile uses its 64-bit form where it must.
            member.file_size = file.seek(0, os.SEEK_END)
            lengths.append(member.file_size)
            file.seek(0)
            with archive.open(member, "w") as stored:
                while piece := file.read(_PIECE_BYTES):
                    stored.write(piece)
                    checksum.update(piece)
        meta = meta | {"bytes": lengths, "sha256": checksum.hexdigest()}
        archive.writestr(_META, json.dumps(meta))
    return meta


def read(path: Path, members: Iterable[int | str]) -> list[bytes]:
    with _gone_if_damaged(path), zipfile.ZipFile(path) as archive:
        return [archive.read(str(member)) for member in members]


class BlobFile(io.RawIOBase):
    """A blob that is too large to hold. Reading its last piece raises `Gone` if any of it was damaged."""

    def __init__(self, path: Path, member: int) -> None:
        self._path, self._at, self._open = path, 0, contextlib.ExitStack()
        with _gone_if_damaged(path), zipfile.ZipFile(path) as archive:
            self._size = archive.getinfo(str(member)).file_size
            self._file = self._open.enter_context(archive.open(str(member)))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        # An uploader seeks to the end to learn the size, and zipfile would read all the way there.
        self._at = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: self._size}[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        with _gone_if_damaged(self._path):
            if self._file.tell() != self._at:
                self._file.seek(self._at)
            piece = self._file.read(size)
        self._at += len(piece)
        return piece

    def close(self) -> None:
        self._open.close()
        super().close()


@contextlib.contextmanager
def _gone_if_damaged(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile):
        for name in (path.name, f"{path.name.partition('.')[0]}.zip"):
            with contextlib.suppress(OSError):
                path.with_name(name).unlink()
        raise Gone from None


def read_picked(picks: Sequence[tuple[Path, int]]) -> list[bytes]:
    """Blobs from several entries, in the order given."""
    return list(Picked(picks))


@dataclass(frozen=True)
class Picked(Sequence[bytes]):
    """Like `read_picked`, but each blob is read only when it is needed. The entries must be held until then."""

    picks: Sequence[tuple[Path, int]]

    def __len__(self) -> int:
        return len(self.picks)

    def __getitem__(self, index: Any) -> Any:
        return Picked(self.picks[index]) if isinstance(index, slice) else read_picked([self.picks[index]])[0]

    def __iter__(self) -> Iterator[bytes]:
        # Opening an entry reads its whole list of members, so each is opened once.
        archives: dict[Path, zipfile.ZipFile] = {}
        with contextlib.ExitStack() as opened:
            for path, member in self.picks:
                with _gone_if_damaged(path):
                    if path not in archives:
                        archives[path] = opened.enter_context(zipfile.ZipFile(path))
                    blob = archives[path].read(str(member))
                yield blob

    def __reduce__(self) -> tuple[Any, ...]:
        # A model that is a Python function gets its request pickled, and must get the frames themselves.
        return list, (read_picked(self.picks),)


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
        # Of the entries in use, so that questions on one clip read it once.
        self._metas: dict[Path, Json] = {}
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
                self._metas.pop(path, None)
                if (hold := self._holds.pop(path)) != path:
                    with contextlib.suppress(OSError):
                        hold.unlink()

    def has(self, key: str) -> bool:
        return (self._folder / f"{key}.zip").exists()

    def hold(self, path: Path) -> Path:
        """Where this process writes and reads an entry that it is using."""
        return self._holds[path]

    def find(self, path: Path) -> Json | None:
        if (held := self.hold(path).exists()) and path in self._metas:
            return self._metas[path]
        if not held:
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
        self._metas[path] = meta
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
