"""A right answer that is a span of time, and the clock that it counts by."""

from dataclasses import replace

from apieval.core.cells import RowError
from apieval.core.question import Question

# Annotators round their times.
_SLACK_S = 0.5


def spans_of(question: Question) -> list[list[float]]:
    if question.kind != "span" or not question.gold:
        return []
    return question.gold if isinstance(question.gold[0], list) else [question.gold]


def from_interval_start(question: Question) -> Question:
    """A row counts from the start of the file, and a model from the start of what it is shown."""
    segment = question.segments[0]
    if not spans_of(question) or (segment.start is None and segment.end is None):
        return question
    moved = [_moved(span, segment.start or 0.0, segment.end or float("inf")) for span in spans_of(question)]
    return replace(question, gold=moved if isinstance(question.gold[0], list) else moved[0])


def _moved(span: list[float], start: float, end: float) -> list[float]:
    first, last = max(span[0], start), min(span[1], end)
    if first >= last or max(first - span[0], span[1] - last) > _SLACK_S:
        raise RowError(
            f"`answer` runs from {span[0]:g} to {span[1]:g} s, which is not within `start` and `end`. "
            "Count all three from the start of the video file"
        )
    return [round(first - start, 6), round(last - start, 6)]
