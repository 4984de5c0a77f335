"""How a run tells of itself. The command line draws it; the library logs it."""

import logging
from dataclasses import dataclass

from apieval.run.forecast import Forecast

_log = logging.getLogger("apieval")


@dataclass
class Progress:
    total: int
    done: int = 0
    # How many were done before anything was sent.
    free: int = 0
    scored: int = 0
    correct: int = 0
    failed: int = 0
    retries: int = 0
    spent_usd: float | None = None
    activity: str = ""


class Observer:
    def note(self, message: str) -> None:
        _log.info("%s", message)

    def warn(self, message: str) -> None:
        _log.warning("%s", message)

    def forecast(self, forecast: Forecast) -> None:
        """Called before anything is sent. Raising here ends the run."""

    def start(self, progress: Progress) -> None:
        """`progress` is kept up to date until `finish`."""

    def finish(self) -> None:
        pass
