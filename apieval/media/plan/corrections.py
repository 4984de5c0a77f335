"""Which fixes make a question look different than it did in an earlier release.

The names go into cache keys, so that only the affected answers are bought again. Never rename one.
"""

import math
from collections.abc import Sequence

from apieval.core.subtitles import Subtitles
from apieval.media.plan.clip import EPSILON_S, NO_CROP, Clip, inside, overlap, same_aspect
from apieval.media.plan.clock import even_times, states_frame_times
from apieval.media.plan.layout import (
    MediaOptions,
    fit,
    frames_at_mean_rate,
    frames_on_show,
    is_sent_as_source,
    lay_out,
    wanted_counts,
)
from apieval.media.plan.subtitles import had_late_cues, states_cue_times


def corrections(clip: Clip, options: MediaOptions, *, alone: bool = False) -> tuple[str, ...]:
    """Say `alone` if the clip is its question's only one. Otherwise the names also cover its use in a joined video."""
    if options.form == "none" or clip.info.is_folder:
        return ()
    info, as_source = clip.info, is_sent_as_source([clip], options)
    as_frames = not (as_source and alone)
    reshaped = any(not same_aspect(shape, info.shapes[0]) for shape in clip.other_shapes)
    decoded = (clip.start if info.orderly else 0, clip.end)
    applies = {
        "crop": info.crop != NO_CROP,
        "damage": any(overlap(span, decoded) for span in info.damaged),
        "default-track": info.later_picture_track or (as_source and options.audio and info.later_sound_track),
        "edit-list": info.spliced,
        "exact-end": as_source and alone and _was_copied_past_its_end(clip, options),
        "image": info.from_images,
        "orientation": info.mirrored,
        "size-change": reshaped or (as_source and bool(clip.other_shapes)),
        "timestamp-reset": info.restamped,
        "variable-rate": (as_source and clip.has_still_edge) or (as_frames and _gets_other_frames(clip, options)),
    }
    return tuple(name for name, applied in applies.items() if applied)


def clock_corrections(clips: Sequence[Clip], subtitles: Subtitles | None, options: MediaOptions) -> list[str]:
    """Of a question's clips together."""
    cut_short = ["cue-end"] if subtitles and had_late_cues(subtitles, clips[0]) else []
    if options.form == "none":
        return cut_short
    applies = {
        "clip-labels": options.timestamps and len(clips) > 1 and not even_times(clips, options),
        "cue-times": subtitles is not None and states_cue_times(subtitles.rule, options),
        "exact-start": clips[0].timed and clips[0].start > 0 and is_sent_as_source(clips, options),
        "frame-times": states_frame_times(clips, options),
        "joined-rate": options.form != "frames" and _has_finer_rate(clips, options),
    }
    return [*cut_short, *(name for name, applied in applies.items() if applied)]


def _was_copied_past_its_end(clip: Clip, options: MediaOptions) -> bool:
    """Earlier releases sent such a copy, and relied on an offset to hide the rest."""
    size = options.size or fit(clip.info.size, options.max_pixels)
    return clip.can_be_copied(size, options.audio) and clip.copy_would_run_on


def _has_finer_rate(clips: Sequence[Clip], options: MediaOptions) -> bool:
    """Earlier releases rounded every rate down to three decimals."""
    layout = lay_out(clips, options)
    return layout.is_joined and layout.rate != options.fps and not math.isclose(layout.rate, round(layout.rate, 3))


def _gets_other_frames(clip: Clip, options: MediaOptions) -> bool:
    """The first release counted frames at the file's mean rate, and left out the one on show at the start."""
    times = clip.info.uneven_times
    if not times:
        return False
    before = inside(times, clip.start, clip.end)
    gains_a_frame = clip.frames_among(times) != before
    if options.spacing == "ends":
        return gains_a_frame
    # Among other clips it gets no more frames than alone, so these tests cover that too.
    (wanted,) = wanted_counts([clip], options, options.max_frames)
    count = min(wanted, frames_on_show(clip))
    if count != min(wanted, max(1, frames_at_mean_rate(clip))):
        return True
    count = max(count, 1 + options.paired)
    first_moment = clip.start + clip.seconds / count / 2
    return gains_a_frame and (count >= len(before) or first_moment + EPSILON_S < times[before[0]])
