"""Locks between processes, also on cluster storage that has none of its own."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from apieval.errors import ApievalError

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)


class Held(ApievalError):
    """Somebody else has the lock."""


class Lock:
    def __init__(self, path: Path, when_held: str = "") -> None:
        self._path, self._when_held = path, when_held
        self._lock: BaseFileLock = FileLock(path, fallback_to_soft=False)

    @property
    def outlives_a_kill(self) -> bool:
        """A marker file stands in for a lock, and nothing shows that its maker on another machine has died."""
        return isinstance(self._lock, SoftFileLock)

    @contextmanager
    def holding(self, wait_s: float = 0) -> Iterator[None]:
        self._acquire(wait_s)
        try:
            yield
        finally:
            self._lock.release()

    def _acquire(self, wait_s: float) -> None:
        try:
            self._lock.acquire(wait_s, poll_interval=0.005)
        except Timeout:
            remedy = f" If it has ended, delete {self._lock.lock_file}." if self.outlives_a_kill else ""
            raise Held(self._when_held + remedy) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS or self.outlives_a_kill:
                raise
            self._lock = SoftFileLock(f"{self._path}.apieval-marker")
            self._acquire(wait_s)
