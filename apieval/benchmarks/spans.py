"""A right answer that is a span of time, and the clock that it counts by."""

from dataclasses import replace

from apieval.core.cells import RowError
from apieval.core.question import Problem, Question, Segment

# Annotators round their times.
_SLACK_S = 0.5
# A copy of a video may be somewhat shorter than the annotators'. A time in another unit is many times too late.
_FAR_TIMES, _FAR_S = 2, 10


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


def past_the_video(question: Question, segment: Segment, video_s: float) -> Problem | None:
    """For times that cannot be seconds of this video, such as a point's coordinates or the numbers of frames."""
    far_s = _FAR_TIMES * video_s + _FAR_S
    lasts = f"and {segment.name} lasts {video_s:.2f} s"
    if segment.end and segment.end > far_s:
        remedy = "Write `end` in seconds, or leave it empty to show the video to its end."
        return Problem(
            "Intervals outside their videos", remedy, f"{question.id}: it ends at {segment.end:g} s, {lasts}"
        )
    offset = segment.start or 0.0
    spans = [(start + offset, end + offset) for start, end in spans_of(question)] if len(question.segments) == 1 else []
    if spans and all(start >= video_s or end > far_s for start, end in spans):
        example = f"{question.id}: `answer` is a span from {spans[0][0]:g} to {spans[0][1]:g} s, {lasts}"
        remedy = "Write spans in seconds, not frames. If the answer is no span, such as a point, set `kind` to text."
        return Problem("Spans outside their videos", remedy, example)
    return None


def _moved(span: list[float], start: float, end: float) -> list[float]:
    first, last = max(span[0], start), min(span[1], end)
    if first >= last or max(first - span[0], span[1] - last) > _SLACK_S:
        raise RowError(
            f"`answer` runs from {span[0]:g} to {span[1]:g} s, which is not within `start` and `end`. "
            "Count all three from the start of the video file"
        )
    return [round(first - start, 6), round(last - start, 6)]
