"""Which parts of a question's clips a span of its clock shows. Pure arithmetic."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from apieval.media.plan.clip import EPSILON_S, Clip, frame_times
from apieval.media.plan.layout import frames_on_show


class Piece(NamedTuple):
    # Of its clip.
    number: int
    clip: Clip
    frames: int


def pieces(clips: Sequence[Clip], start: float, end: float, frames: int) -> Iterator[Piece]:
    """At most so many frames, spread evenly over the span. None lies outside the clips."""
    middles = [start + (index + 0.5) * (end - start) / frames for index in range(frames)]
    opens = 0.0
    for number, clip in enumerate(clips):
        closes = opens + clip.seconds
        is_last = number == len(clips) - 1
        if count := sum(opens <= middle and (middle < closes or is_last) for middle in middles):
            piece = _within(clip, clip.start + start - opens, clip.start + end - opens)
            yield Piece(number, piece, min(count, frames_on_show(piece)))
        opens = closes


def _within(clip: Clip, start: float, end: float) -> Clip:
    """A span too short to hold a frame gets the one before it, so it must not end before the clip's first."""
    times, gap = frame_times(clip.info), clip.info.seconds / clip.info.frames
    first = times[clip.frames_among(times)[0]] if clip.info.uneven_times else clip.start
    end = min(max(end, first + gap, clip.start + gap), clip.end)
    return replace(clip, start=max(clip.start, min(start, end - 2 * EPSILON_S)), end=end)
