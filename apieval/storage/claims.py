"""Claims on cache keys, so that two runs at once do not both pay for an answer.

A claim is a lock on one byte of one file, so thousands need a single descriptor and a kill frees them all.
"""

import errno
import fcntl
import os
import threading
from contextlib import suppress
from pathlib import Path

# The system does not tell one process's claims apart, and drops them all when any descriptor of the file is closed.
_HELD: dict[Path, tuple[int, set[str]]] = {}
_TURN = threading.Lock()


class Claims:
    def __init__(self, folder: Path) -> None:
        self._path = folder.resolve() / "apieval-claims"
        self._ours: set[str] = set()

    def take(self, key: str) -> bool:
        """False if another run has it. Where the storage has no locks, every claim is granted."""
        with _TURN:
            try:
                if self._path not in _HELD:
                    self._path.parent.mkdir(parents=True, exist_ok=True)
                    _HELD[self._path] = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666), set()
            except OSError:
                return True
            descriptor, keys = _HELD[self._path]
            if key in keys:
                return key in self._ours
            try:
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _place(key))
            except OSError as error:
                if error.errno in (errno.EACCES, errno.EAGAIN):
                    self._close_if_unused()
                    return False
            keys.add(key)
            self._ours.add(key)
            return True

    def release(self, key: str) -> None:
        with _TURN:
            if key in self._ours:
                descriptor, keys = _HELD[self._path]
                with suppress(OSError):
                    fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, _place(key))
                keys.remove(key)
                self._ours.remove(key)
                self._close_if_unused()

    def release_all(self) -> None:
        for key in list(self._ours):
            self.release(key)

    def _close_if_unused(self) -> None:
        if not _HELD[self._path][1]:
            os.close(_HELD.pop(self._path)[0])


def _place(key: str) -> int:
    return int(key[:15], 16)
