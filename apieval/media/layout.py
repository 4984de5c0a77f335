"""How many frames a question gets, which ones, and how large. Pure arithmetic."""

import math
import random
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

JPEG_QUALITY = 90
# Annotations carry float noise such as 4.499999999999993.
EPSILON_S = 1e-6

Size = tuple[int, int]
Spacing = Literal["middles", "ends"]
Form = Literal["none", "frames", "list", "mp4", "source"]


@dataclass(frozen=True)
class VideoInfo:
    """What reading a whole file showed, whatever its header claims."""

    seconds: float
    frames: int
    # As a player shows it: upright, with square pixels.
    size: Size
    rotation: int
    stretched: bool
    codec: str
    # Its timestamps give the order of its frames, and seeking by them is exact.
    orderly: bool
    has_sound: bool


@dataclass(frozen=True)
class Clip:
    path: Path
    sha256: str
    info: VideoInfo
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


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
    timestamps: bool = False
    audio: bool = False
    probe: str | None = None
    seed: int = 0
    paired: bool = False
    max_rate: float | None = None
    max_bytes: int | None = None


@dataclass(frozen=True)
class Layout:
    form: Form
    counts: Sequence[int]
    clip_sizes: Sequence[Size]
    # One for each frame that is shown.
    sizes: Sequence[Size]
    seconds: float
    rate: float


def lay_out(clips: Sequence[Clip], options: MediaOptions, cap: int | None = None) -> Layout:
    seconds = sum(clip.seconds for clip in clips)
    if options.form == "none":
        return Layout("none", [], [], [], seconds, 0)
    cap = cap or options.max_frames
    clip_sizes = [options.size or fit(clip.info.size, options.max_pixels) for clip in clips]
    shuffled = options.probe in ("single-frame", "shuffle", "reverse")
    form = options.form
    if form == "source":
        if options.fps and len(clips) == 1 and not shuffled and seconds * options.fps >= 1 - EPSILON_S:
            rate = min(options.fps, _rounded_down(cap / seconds))
            count = min(cap, math.ceil(seconds * rate - EPSILON_S))
            return Layout(form, [count], clip_sizes, clip_sizes * count, seconds, rate)
        form = "mp4"
    counts = _counts(clips, options, cap)
    sizes = [size for size, count in zip(clip_sizes, counts, strict=True) for _ in range(count)]
    rate = _rounded_down(len(sizes) / seconds)
    if options.max_rate and (options.fps or options.form == "source"):
        rate = min(rate, options.max_rate)
    if options.fps and len(sizes) == 1 and form == "mp4":
        rate = options.fps
    if form != "frames":
        sizes = [even(max(clip_sizes, key=math.prod))] * len(sizes)
    if options.probe == "single-frame":
        sizes = [max(sizes, key=math.prod)] * (1 + options.paired)
    return Layout(form, counts, clip_sizes, sizes, seconds, rate)


def _counts(clips: Sequence[Clip], options: MediaOptions, cap: int) -> list[int]:
    if options.frames:
        each, extra = divmod(options.frames, len(clips))
        counts = [each + (index < extra) for index in range(len(clips))]
    else:
        assert options.fps
        # Rounding down keeps the true rate within what a pairing server was told to keep.
        nearest = EPSILON_S if options.paired else 0.5
        counts = [max(1, math.floor(clip.seconds * options.fps + nearest)) for clip in clips]
        if (total := sum(counts)) > cap:
            spare = cap - len(clips)
            counts = [1 + (count - 1) * spare // (total - len(clips)) for count in counts]
    if options.spacing == "middles":
        # A frame shown twice tells nothing more.
        held = [math.ceil(clip.info.frames * clip.seconds / clip.info.seconds - EPSILON_S) for clip in clips]
        counts = [max(1, min(count, frames)) for count, frames in zip(counts, held, strict=True)]
    if options.paired and sum(counts) % 2:
        counts[counts.index(max(counts))] += -1 if max(counts) > 1 else 1
    return counts


def _rounded_down(rate: float) -> float:
    return max(0.001, math.floor(rate * 1000 + EPSILON_S) / 1000)


def fit(size: Size, max_pixels: int | None) -> Size:
    """`size`, shrunk to an area of at most `max_pixels` in the same aspect."""
    if max_pixels is None or math.prod(size) <= max_pixels:
        return size
    scale = math.sqrt(max_pixels / math.prod(size))
    return max(1, int(size[0] * scale + EPSILON_S)), max(1, int(size[1] * scale + EPSILON_S))


def even(size: Size) -> Size:
    return max(2, size[0] // 2 * 2), max(2, size[1] // 2 * 2)


def inside(times: Sequence[float], start: float, end: float) -> range:
    """The frames of an interval. One too short to hold any gets the frame that is on show during it."""
    first, stop = bisect_left(times, start - EPSILON_S), bisect_left(times, end - EPSILON_S)
    if first < stop:
        return range(first, stop)
    return range(max(0, first - 1), max(1, first))


def choose(times: Sequence[float], start: float, end: float, count: int, spacing: Spacing) -> list[int]:
    """Indices of `count` frames, given the ascending times of all."""
    frames = inside(times, start, end)
    if spacing == "ends":
        points = count if count >= 3 else count + 2
        step = (len(frames) - 1) / (points - 1)
        spaced = [frames[int(index * step)] for index in range(points - 1)] + [frames[-1]]
        return spaced if count >= 3 else spaced[1:-1]
    if count == len(frames):
        return list(frames)
    middles = (start + (index + 0.5) * (end - start) / count for index in range(count))
    return [min(max(bisect_right(times, moment + EPSILON_S) - 1, frames[0]), frames[-1]) for moment in middles]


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
