"""Locks between processes, also on cluster storage that has none of its own."""

import errno
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from apieval.errors import ApievalError

_POLL_S = 0.005
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)


class Held(ApievalError):
    """Somebody else has the lock."""


class Lock:
    """It is taken twice for each request, and filelock's own takes as long as the rest of a small one."""

    def __init__(self, path: Path, when_held: str = "") -> None:
        self._path, self._when_held = path, when_held
        # A marker file stands in for the lock, and nothing shows that its maker on another machine has died.
        self.outlives_a_kill = False

    @contextmanager
    def holding(self, wait_s: float = 0) -> Iterator[None]:
        release = self._acquire(wait_s)
        try:
            yield
        finally:
            release()

    def is_held(self) -> bool:
        """It creates nothing, and needs no leave to write."""
        try:
            with self._path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except OSError as error:
            return error.errno in _NO_LOCKS and self._marker.exists()
        return False

    @property
    def _marker(self) -> Path:
        return Path(f"{self._path}.apieval-marker")

    def _acquire(self, wait_s: float) -> Callable[[], None]:
        deadline = time.monotonic() + wait_s
        while not self.outlives_a_kill:
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                os.close(descriptor)
                self.outlives_a_kill = error.errno in _NO_LOCKS
                if not (self.outlives_a_kill or isinstance(error, BlockingIOError)):
                    raise
                if not self.outlives_a_kill and time.monotonic() >= deadline:
                    raise Held(self._when_held) from None
                time.sleep(_POLL_S)
                continue
            # Its last holder may have deleted it, and then this lock would keep nobody out.
            if os.fstat(descriptor).st_nlink:
                return partial(_release, descriptor)
            os.close(descriptor)
        return self._mark(wait_s)

    def _mark(self, wait_s: float) -> Callable[[], None]:
        from filelock import SoftFileLock, Timeout

        marker = SoftFileLock(self._marker)
        try:
            marker.acquire(wait_s, poll_interval=_POLL_S)
        except Timeout:
            raise Held(f"{self._when_held} If it has ended, delete {marker.lock_file}.") from None
        return marker.release


def _release(descriptor: int) -> None:
    # Closing is not enough if a forked process, such as a data loader's, has a copy.
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)
