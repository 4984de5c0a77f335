"""A question's clock. Pure arithmetic.

It starts at 0 with what the model is shown, and runs through joined clips in turn. Labels, subtitles and spans use it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from apieval.media.plan.clip import Clip, frame_times
from apieval.media.plan.layout import MediaOptions, lay_out, nominal_frames

# A frame may be presented this far from its true time. Half a gap at two frames a second is within it.
_MOST_SHIFT_S = 0.3


class Moment(NamedTuple):
    """A frame that is shown: the number of its clip, and its time in the file."""

    clip: int
    time: float


def on_clock(moment: Moment, clips: Sequence[Clip]) -> float:
    clip = clips[moment.clip]
    return sum(before.seconds for before in clips[: moment.clip]) + min(max(0, moment.time - clip.start), clip.seconds)


def nominal_moments(clips: Sequence[Clip], options: MediaOptions) -> list[Moment]:
    """In their true order, without reading a file. With no video, they are the frames that would have been sent."""
    counts = lay_out(clips, replace(options, form="frames") if options.form == "none" else options).counts
    moments = []
    for number, (clip, count) in enumerate(zip(clips, counts, strict=True)):
        times = frame_times(clip.info)
        moments += [Moment(number, round(times[index], 4)) for index in nominal_frames(clip, count, options.spacing)]
    return moments


def _are_close(times: Sequence[float], clips: Sequence[Clip], options: MediaOptions) -> bool:
    pairs = zip(times, nominal_moments(clips, options), strict=True)
    return all(abs(time - on_clock(moment, clips)) <= _MOST_SHIFT_S for time, moment in pairs)


def even_times(clips: Sequence[Clip], options: MediaOptions) -> list[float] | None:
    """Even steps hide where several clips meet. None unless they are near enough to the true times.

    Frames from end to end would show each meeting as a step of one frame, and VECTOR's questions are about those.
    """
    if len(clips) == 1:
        return None
    layout = lay_out(clips, options)
    count = sum(layout.counts)
    times = [(index + 0.5) * layout.seconds / count for index in range(count)]
    hides_meetings = options.spacing == "ends" and not clips[0].timed
    return times if hides_meetings or _are_close(times, clips, options) else None


def label_times(moments: Sequence[Moment], clips: Sequence[Clip], options: MediaOptions) -> list[float]:
    even = even_times(clips, options)
    return even if even and len(even) == len(moments) else [on_clock(moment, clips) for moment in moments]


def states_frame_times(clips: Sequence[Clip], options: MediaOptions) -> bool:
    """A joined video plays its frames evenly from 0, which is not when they were taken."""
    if not clips[0].timed or options.probe == "single-frame":
        return False
    layout = lay_out(clips, options)
    if not layout.is_joined:
        return False
    return not _are_close([index / layout.rate for index in range(sum(layout.counts))], clips, options)


def time_note(moments: Sequence[Moment], clips: Sequence[Clip], options: MediaOptions) -> str:
    """`moments` are in their true order, so that the note gives no probe away. Empty if none is needed."""
    if not states_frame_times(clips, options):
        return ""
    times = ", ".join(f"{on_clock(moment, clips):.2f}" for moment in moments)
    length = sum(clip.seconds for clip in clips)
    return (
        f"This video is made of frames from a recording of {length:.2f} s. Go by the times at which the frames "
        f"were taken, not by the video's own clock. In order, they are {times} s."
    )
