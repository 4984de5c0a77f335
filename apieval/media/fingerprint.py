"""Making sure that the file being decoded is still the one that was hashed."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from apieval.errors import MediaError


class FileState(NamedTuple):
    size: int
    modified_ns: int
    # This catches a file that was replaced by a copy with the old size and date.
    changed_ns: int
    inode: int


# The hashes that this process has seen. A decoder is given its file's, so that it need not hash the file again.
KNOWN: dict[Path, tuple[FileState, str]] = {}


def state_of(path: Path) -> FileState:
    status = path.stat()
    return FileState(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def hash_of(path: Path) -> str:
    with path.open("rb") as file:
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
