"""A benchmark that another tool brings and marks, and what a run keeps of that tool's figures."""

from typing import TypedDict

LMMS_EVAL = "lmms-eval:"


class Figure(TypedDict):
    # As the tool gave it.
    figure: float
    # What full marks are, 1 or 100. None if that is not known, or the metric is no share.
    scale: float | None
    # If the figure is a mean of each question's value: those, from 0 to 1, by question and then by repeat.
    values: dict[str, list[float]] | None


class Figures(TypedDict):
    # Of the replies that were marked. For any others the figures do not count.
    sha256: str
    # The first is the headline.
    metrics: dict[str, Figure]
    # Why the tool could not mark the replies.
    failure: str | None


def is_external(benchmark: object) -> bool:
    return isinstance(benchmark, str) and benchmark.startswith(LMMS_EVAL)
