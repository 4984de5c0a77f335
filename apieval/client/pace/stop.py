"""Stopping a run. A stop ends all waiting at once, and lets the requests in flight come home."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

import anyio

Cause = Literal[
    "cap", "setup", "quota", "stalled", "failing", "disk", "interrupted", "precision", "verdict", "batch", "download"
]


class Stop(NamedTuple):
    cause: Cause
    message: str

    @property
    def is_success(self) -> bool:
        """The run has learnt what it was asked to, and the same command would go no further."""
        return self.cause in ("precision", "verdict")


class StopSignal:
    def __init__(self) -> None:
        self.stopped: Stop | None = None
        self.aborted = False
        self._work: anyio.CancelScope | None = None
        self._in_flight: set[anyio.CancelScope] = set()

    @property
    def asking(self) -> bool:
        return self._work is not None

    def stop(self, cause: Cause, message: str) -> None:
        # A good reason must not hide a bad one.
        if self.stopped is None or self.stopped.is_success:
            self.stopped = Stop(cause, message)
        if self._work:
            self._work.cancel()

    def disk_failed(self, error: OSError) -> None:
        place = f" {error.filename}" if error.filename else " to disk"
        self.stop("disk", f"Could not write{place}: {error.strerror}. Make room, and nothing written is lost.")

    def interrupt(self) -> None:
        """The first call sends nothing new. The second gives up the requests in flight too."""
        self.aborted = self.stopped is not None and self.stopped.cause == "interrupted"
        self.stopped = None
        self.stop("interrupted", "Interrupted.")
        if self.aborted:
            for scope in self._in_flight:
                scope.cancel()

    @contextmanager
    def work(self) -> Iterator[None]:
        with anyio.CancelScope() as self._work:
            try:
                if self.stopped:
                    self._work.cancel()
                yield
            finally:
                self._work = None

    @contextmanager
    def in_flight(self) -> Iterator[None]:
        """What happens in here has been paid for, so a stop waits for it."""
        with anyio.CancelScope(shield=True) as scope:
            self._in_flight.add(scope)
            try:
                if self.aborted:
                    scope.cancel()
                yield
            finally:
                self._in_flight.discard(scope)
