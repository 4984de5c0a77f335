"""Progress of long work on stderr. Work that ends within two seconds shows nothing."""

import sys
import time

_QUIET_S, _TERMINAL_EVERY_S, _LOG_EVERY_S = 2.0, 0.1, 10.0


class WorkCounter:
    def __init__(self) -> None:
        self._work: tuple[str, int] | None = None
        self._due, self._shown = 0.0, False

    def __call__(self, work: str, done: int, total: int) -> None:
        now, terminal = time.monotonic(), sys.stderr.isatty()
        if (work, total) != self._work:
            self._work, self._due, self._shown = (work, total), now + _QUIET_S, False
        if now >= self._due or (self._shown and done == total):
            self._due, self._shown = now + (_TERMINAL_EVERY_S if terminal else _LOG_EVERY_S), True
            end = "\r" if terminal and done < total else "\n"
            print(f"{work}: {done:,} of {total:,}", end=end, file=sys.stderr, flush=True)
        if done == total:
            self._work = None
