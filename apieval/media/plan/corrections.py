"""Which fixes make a clip look different than it did in the first release.

The names go into cache keys, so that only the affected answers are bought again. Never rename one.
"""

from apieval.media.plan.layout import (
    EPSILON_S,
    NO_CROP,
    Clip,
    MediaOptions,
    frames_at_mean_rate,
    frames_on_show,
    inside,
    is_sent_as_source,
    overlap,
    same_aspect,
    wanted_counts,
)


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
        "image": info.from_images,
        "orientation": info.mirrored,
        "size-change": reshaped or (as_source and bool(clip.other_shapes)),
        "timestamp-reset": info.restamped,
        "variable-rate": (as_source and clip.has_still_edge) or (as_frames and _gets_other_frames(clip, options)),
    }
    return tuple(name for name, applied in applies.items() if applied)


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
