"""What a video file or a folder of frames holds, and whether that is still what was hashed."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from apieval.errors import MediaError
from apieval.files import digest

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff")
_DIGITS = re.compile(r"(\d+)")
_File = Path | os.DirEntry[str]


class FileState(NamedTuple):
    size: int
    modified_ns: int
    # This catches a file that was replaced by a copy with the old size and date.
    changed_ns: int
    inode: int
    # A folder has only this: a hash of its frames' names and states. Its own dates also change with its clutter.
    frames: str = ""


# The hashes that this process has seen. A decoder is given its file's, so that it need not hash the file again.
KNOWN: dict[Path, tuple[FileState, str]] = {}


def is_picture_name(name: str) -> bool:
    return name.lower().endswith(PICTURE_SUFFIXES)


def frame_files(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        named = [entry for entry in entries if is_picture_name(entry.name) and not entry.name.startswith(".")]
    # A broken link keeps its place, or every later frame would get the wrong time.
    frames = [entry for entry in named if entry.is_file() or not Path(entry).exists()]
    return sorted(frames, key=lambda entry: (_natural(entry.name), entry.name))


def _natural(name: str) -> list[str | int]:
    parts = _DIGITS.split(name.rpartition(".")[0].casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def state_of(path: Path) -> FileState:
    if path.is_dir():
        return FileState(
            0, 0, 0, 0, digest([[file.name, _if_readable(_file_state, file)] for file in frame_files(path)])
        )
    return _file_state(path)


def hash_of(path: Path) -> str:
    """A folder's is of its frames' content and order, whatever their names."""
    if path.is_dir():
        return digest({"frames": [_if_readable(_file_hash, file) for file in frame_files(path)]})
    return _file_hash(path)


def _if_readable(read: Callable[[_File], object], frame: _File) -> object:
    """The decoder names a frame that cannot be read, if a question needs it."""
    try:
        return read(frame)
    except (FileNotFoundError, PermissionError):
        return None


def _file_state(path: _File) -> FileState:
    status = path.stat()
    return FileState(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def _file_hash(path: _File) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def unchanged(path: Path, sha256: str) -> Iterator[None]:
    """Raises unless the file holds that content from the start of the block to its end."""
    changed = MediaError("it was changed or removed during the run. Run again once nothing is writing to it")
    try:
        before = state_of(path)
        if KNOWN.get(path) != (before, sha256) and hash_of(path) != sha256:
            raise changed
    except OSError:
        raise changed from None
    try:
        yield
    finally:
        # A decoding error in a file that changed says nothing about either version of it.
        if not path.exists() or state_of(path) != before:
            raise changed
    KNOWN[path] = before, sha256
