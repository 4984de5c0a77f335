"""How many frames a question gets, which ones, and how large. Pure arithmetic."""

import math
import random
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from apieval.media.plan.clip import (
    EPSILON_S,
    Clip,
    Size,
    frame_times,
    inside,
)

JPEG_QUALITY = 90
# What models' sound encoders take.
SOUND_RATE = 16_000
PICTURE_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF")
# How far the rounding of its rate may put the end of a joined video.
_MOST_DRIFT_S = 0.25
_MOST_DECIMALS = 9
# qwen-vl-utils takes at least this many frames at a rate, and leaves a frame this much more than its fewest tokens.
_QWEN_FEWEST_FRAMES = 4
_QWEN_ROOM = 1.05

Spacing = Literal["middles", "ends", "starts", "last", "qwen"]
ImageFormat = Literal["jpeg", "png"]
Seek = Literal["exact", "keyframe"]
Form = Literal["none", "frames", "list", "mp4", "source"]


class Patches(NamedTuple):
    """How frames are sized for a model that makes a token of each square patch. The rule is qwen-vl-utils'."""

    side: int
    video_tokens: int | None = None
    frame_tokens: int | None = None
    min_frame_tokens: int | None = None
    # 2 for a model that reads a video's frames in pairs.
    frames_a_token: int = 1

    def fit(self, size: Size, frames: int, max_pixels: int | None) -> Size:
        """For each of `frames` frames."""
        area = self.side**2
        least = (self.min_frame_tokens or 0) * area
        share = (self.video_tokens or math.inf) * area / frames * self.frames_a_token
        most = min(max(share, int(least * _QWEN_ROOM)), (self.frame_tokens or math.inf) * area, max_pixels or math.inf)
        across, down = (max(1, round(length / self.side)) for length in size)
        if across * down * area > most:
            scale = math.sqrt(math.prod(size) / most)
            across, down = (max(1, math.floor(length / scale / self.side)) for length in size)
        elif across * down * area < least:
            scale = math.sqrt(min(least, most) / math.prod(size))
            across, down = (math.ceil(length * scale / self.side) for length in size)
        return across * self.side, down * self.side


@dataclass(frozen=True)
class MediaOptions:
    """Everything but the clips that decides what a model is shown."""

    form: Form = "frames"
    fps: float | None = 2.0
    frames: int | None = None
    max_frames: int = 512
    max_pixels: int | None = None
    size: Size | None = None
    spacing: Spacing = "middles"
    seek: Seek = "exact"
    timestamps: bool = False
    audio: bool = False
    probe: str | None = None
    seed: int = 0
    paired: bool = False
    # The server moves through a source video as it likes, and not at our rate.
    navigated: bool = False
    max_rate: float | None = None
    max_bytes: int | None = None
    patches: Patches | None = None
    image_format: ImageFormat = "jpeg"
    # Longer sound goes as MP3.
    wav_s: float = math.inf
    # The longest side and the area of a picture beside the video.
    picture: tuple[int, int] = (2048, 2048 * 2048)


@dataclass(frozen=True)
class Layout:
    form: Form
    counts: Sequence[int]
    clip_sizes: Sequence[Size]
    # One for each frame that is shown.
    sizes: Sequence[Size]
    seconds: float
    rate: float
    # The frames that --fps asked for, where --max-frames allows fewer.
    capped_from: int | None = None

    @property
    def is_joined(self) -> bool:
        """Whether frames that we picked go as a video."""
        return self.form in ("mp4", "list")


def is_sent_as_source(clips: Sequence[Clip], options: MediaOptions) -> bool:
    """Whether the server gets a cut of the file itself, and not frames that we picked."""
    if options.form != "source" or len(clips) != 1 or options.probe in ("single-frame", "shuffle", "reverse"):
        return False
    # A server samples from the start at its own rate, and would miss the last moment, which these include.
    if options.spacing in ("last", "qwen") or (options.audio and clips[0].sound_file):
        return False
    return not clips[0].info.from_images and clips[0].seconds * (options.fps or 0) >= 1 - EPSILON_S


def lay_out(clips: Sequence[Clip], options: MediaOptions, cap: int | None = None) -> Layout:
    seconds = sum(clip.seconds for clip in clips)
    if options.form == "none" or not clips:
        return Layout("none", [], [], [], seconds, 0)
    cap = cap or options.max_frames
    counts = _counts(clips, options, cap)
    clip_sizes = [_frame_size(clip, sum(counts), options) for clip in clips]
    if options.fps and is_sent_as_source(clips, options):
        rate = min(options.fps, _rounded_down(cap / seconds))
        count = min(cap, math.ceil(seconds * rate - EPSILON_S))
        wanted = math.ceil(seconds * options.fps - EPSILON_S)
        capped_from = wanted if wanted > options.max_frames else None
        return Layout("source", [count], clip_sizes, clip_sizes * count, seconds, rate, capped_from)
    form = "mp4" if options.form == "source" else options.form
    sizes = [size for size, count in zip(clip_sizes, counts, strict=True) for _ in range(count)]
    rate = _rounded_down(len(sizes) / seconds) if form == "frames" else _joined_rate(len(sizes), seconds)
    # Images have no clock to be true to, so they go at a rate that the server keeps.
    timeless = form == "mp4" and all(clip.info.still for clip in clips)
    if options.max_rate and (options.fps or options.form == "source" or timeless):
        rate = min(rate, options.max_rate)
    if options.fps and len(sizes) == 1 and form == "mp4":
        rate = options.fps
    if form != "frames":
        sizes = [even(max(clip_sizes, key=math.prod))] * len(sizes)
    if options.probe == "single-frame":
        sizes = [max(sizes, key=math.prod)] * (1 + options.paired)
    wanted = sum(_counts(clips, options, None))
    capped = options.probe != "single-frame" and wanted > sum(_counts(clips, options, options.max_frames))
    return Layout(form, counts, clip_sizes, sizes, seconds, rate, wanted if capped else None)


def seconds_of_sound(clips: Sequence[Clip], options: MediaOptions) -> float:
    """At most. A clip that has none is silence among the others."""
    is_sent = options.audio and options.form != "none" and any(clip.has_sound for clip in clips)
    return sum(clip.seconds for clip in clips) if is_sent else 0.0


def _frame_size(clip: Clip, frames: int, options: MediaOptions) -> Size:
    if options.patches:
        return options.patches.fit(clip.info.size, frames, options.max_pixels)
    return options.size or fit(clip.info.size, options.max_pixels)


def wanted_counts(clips: Sequence[Clip], options: MediaOptions, cap: int | None) -> list[int]:
    """The frames that the options ask of each clip, whether or not it has so many."""
    if options.frames:
        each, extra = divmod(options.frames, len(clips))
        counts = [each + (index < extra) for index in range(len(clips))]
    else:
        assert options.fps
        # Rounding down keeps the true rate within what a pairing server was told to keep.
        nearest = EPSILON_S if options.paired or options.spacing == "qwen" else 0.5
        fewest = _QWEN_FEWEST_FRAMES if options.spacing == "qwen" and len(clips) == 1 else 1
        counts = [max(fewest, math.floor(clip.seconds * options.fps + nearest)) for clip in clips]
        if cap and (total := sum(counts)) > cap:
            spare = cap - len(clips)
            counts = [1 + (count - 1) * spare // (total - len(clips)) for count in counts]
    return counts if options.spacing == "ends" else [max(1, count) for count in counts]


def frames_at_mean_rate(clip: Clip) -> int:
    return math.ceil(clip.info.frames * clip.seconds / clip.info.seconds - EPSILON_S)


def frames_on_show(clip: Clip) -> int:
    times = clip.info.uneven_times
    return len(clip.frames_among(times)) if times else max(1, frames_at_mean_rate(clip))


def _counts(clips: Sequence[Clip], options: MediaOptions, cap: int | None) -> list[int]:
    counts = wanted_counts(clips, options, cap)
    if options.spacing == "starts" and options.frames:
        counts = [min(count, max(1, int(clip.seconds + EPSILON_S))) for count, clip in zip(counts, clips, strict=True)]
    if options.spacing != "ends":
        # A frame shown twice tells nothing more.
        counts = [min(count, frames_on_show(clip)) for count, clip in zip(counts, clips, strict=True)]
    if (options.paired or (options.spacing == "qwen" and max(counts) > 1)) and sum(counts) % 2:
        counts[counts.index(max(counts))] += -1 if max(counts) > 1 else 1
    return counts


def _rounded_down(rate: float, decimals: int = 3) -> float:
    steps: int = 10**decimals
    return max(1, math.floor(rate * steps + EPSILON_S)) / steps


def _joined_rate(frames: int, seconds: float) -> float:
    """With as many decimals as it takes for the video to last as long as its clips."""
    for decimals in range(3, _MOST_DECIMALS + 1):
        rate = _rounded_down(frames / seconds, decimals)
        if abs(frames / rate - seconds) <= _MOST_DRIFT_S:
            break
    return rate


def fit(size: Size, max_pixels: int | None) -> Size:
    """`size`, shrunk to an area of at most `max_pixels` in the same aspect."""
    if max_pixels is None or math.prod(size) <= max_pixels:
        return size
    scale = math.sqrt(max_pixels / math.prod(size))
    return max(1, int(size[0] * scale + EPSILON_S)), max(1, int(size[1] * scale + EPSILON_S))


def fit_picture(size: Size, limit: tuple[int, int]) -> Size:
    side, pixels = limit
    return fit(size, min(pixels, max(1, side * side * min(size) // max(size))))


def even(size: Size) -> Size:
    return max(2, size[0] // 2 * 2), max(2, size[1] // 2 * 2)


def choose(
    times: Sequence[float], start: float, end: float, count: int, spacing: Spacing, frames: range | None = None
) -> list[int]:
    """Indices of `count` of the interval's `frames`, given the ascending times of all."""
    frames = frames or inside(times, start, end)
    if spacing == "ends":
        points = count if count >= 3 else count + 2
        stride = (len(frames) - 1) / (points - 1)
        spaced = [frames[int(index * stride)] for index in range(points - 1)] + [frames[-1]]
        return spaced if count >= 3 else spaced[1:-1]
    if spacing == "qwen":
        return [frames[round(index * (len(frames) - 1) / max(1, count - 1))] for index in range(count)]
    if spacing == "starts":
        step = max(1, len(frames) // count)
        return [frames[min(index * step, len(frames) - 1)] for index in range(count)]
    if count == len(frames):
        return list(frames)
    # How far into its part each frame is taken. The end itself belongs to the next part.
    share, nudge = (1, -EPSILON_S) if spacing == "last" else (0.5, EPSILON_S)
    moments = (start + (index + share) * (end - start) / count + nudge for index in range(count))
    return [min(max(bisect_right(times, moment) - 1, frames[0]), frames[-1]) for moment in moments]


def snapped(chosen: Sequence[int], times: Sequence[float], keyframe_times: Sequence[float], clip: Clip) -> list[int]:
    """Each chosen frame, or the clip's nearest keyframe if that is less than half the gap to either neighbour away.

    So no two frames meet or change places. A lone frame's gap is the length of the clip.
    """
    frames = clip.frames_among(times)
    keyframes = [time for time in keyframe_times if times[frames[0]] <= time <= times[frames[-1]]]
    gaps = [clip.seconds, *(times[later] - times[earlier] for earlier, later in pairwise(chosen)), clip.seconds]
    moved = []
    for index, around in zip(chosen, pairwise(gaps), strict=True):
        after = bisect_left(keyframes, moment := times[index])
        nearest = min(keyframes[max(0, after - 1) : after + 1], key=lambda time: abs(time - moment), default=math.inf)
        is_near = abs(nearest - moment) < min(around) / 2 - EPSILON_S
        moved.append(bisect_left(times, nearest) if is_near and nearest != moment else index)
    return moved


def nominal_frames(clip: Clip, count: int, spacing: Spacing) -> list[int]:
    """The chosen frames' indices in `frame_times`."""
    times = frame_times(clip.info)
    return choose(times, clip.start, clip.end, count, spacing, clip.frames_among(times))


def showing_order(count: int, options: MediaOptions, salt: str) -> list[int]:
    order = list(range(count))
    dice = random.Random(f"{options.seed} {salt}")
    if options.probe == "reverse":
        order.reverse()
    elif options.probe == "single-frame":
        order = [dice.randrange(count)] * (1 + options.paired)
    elif options.probe == "shuffle":
        while count > 1 and order == sorted(order):
            dice.shuffle(order)
    return order
