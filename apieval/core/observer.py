"""How a run tells of itself. The command line draws it; the library logs it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

_log = logging.getLogger("apieval")
# Told what long work is going on, how much of it is done, and how much there is.
Counting = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Forecast:
    """What is left to ask. Costs are None where no price is known, and the worst case where nothing bounds it."""

    questions: int
    done: int
    cached: int
    requests: int
    frames: int
    input_tokens: int
    output_tokens: int
    from_real_usage: bool
    likely_usd: float | None
    worst_usd: float | None
    worst_request_usd: float
    # The likely cost on each tier that the provider has.
    tiers_usd: dict[str, float]
    spent_usd: float | None
    cap_usd: float | None
    left_usd: float | None
    priced_as: str | None
    # Requests that get fewer frames than --fps asks for, because of --max-frames.
    capped_requests: int = 0
    # At most this many of the requests go to the judge.
    judge_requests: int = 0
    # Roughly how many minutes of decoding --seek keyframe would save. 0 unless it is worth suggesting.
    keyframe_saving_minutes: int = 0
    # Questions whose videos are not hashed yet. They count as to be asked, though the cache may have their answers.
    unhashed: int = 0

    @property
    def passes_cap(self) -> bool:
        return bool(self.requests) and self.left_usd is not None and (self.likely_usd or 0) > self.left_usd

    @classmethod
    def total(cls, each: Sequence["Forecast"], spent_usd: float, cap_usd: float | None) -> "Forecast":
        """Of runs that share a cap."""
        counts: dict[str, Any] = {
            f.name: sum(getattr(one, f.name) for one in each) for f in fields(cls) if f.type is int
        }
        asking = [one for one in each if one.requests]
        priced = all(one.likely_usd is not None for one in asking)
        is_bounded = all(one.worst_usd is not None for one in asking)
        return cls(
            **counts,
            from_real_usage=all(one.from_real_usage for one in asking),
            likely_usd=sum(one.likely_usd or 0 for one in asking) if priced else None,
            worst_usd=sum(one.worst_usd or 0 for one in asking) if is_bounded else None,
            worst_request_usd=max(one.worst_request_usd for one in each),
            tiers_usd={},
            spent_usd=spent_usd,
            cap_usd=cap_usd,
            left_usd=None if cap_usd is None else cap_usd - spent_usd,
            priced_as=None,
        )


@dataclass
class Progress:
    total: int = 0
    done: int = 0
    # How many were done before anything was sent.
    free: int = 0
    scored: int = 0
    points: float = 0
    # If not, some answers are neither right nor wrong: they have no label, or await a judge.
    labelled: bool = True
    failed: int = 0
    retries: int = 0
    spent_usd: float | None = None
    uploading_bytes: int = 0
    activity: str = ""


class Observer:
    def note(self, message: str) -> None:
        _log.info("%s", message)

    def warn(self, message: str) -> None:
        _log.warning("%s", message)

    def counting(self, work: str, done: int, total: int) -> None:
        """Called as long work goes on, such as hashing videos."""

    def forecast(self, forecast: Forecast) -> None:
        """Called before anything is sent. Raising here ends the run."""

    def study_forecast(self, total: Forecast, runs: int, root: Path) -> None:
        """Called before the first of several runs."""

    def lifts_cap(self, forecast: Forecast) -> bool:
        """Whether the user agrees to spend more than the default cap."""
        return False

    def agrees_to_fetch(self, offer: str) -> bool:
        """Whether the user wants the missing data downloaded."""
        return False

    def start(self, progress: Progress) -> None:
        """`progress` is kept up to date until `finish`."""

    def finish(self) -> None:
        pass
