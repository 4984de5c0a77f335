"""What is known of a video file, and of the part of it that a question shows. Pure arithmetic."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, overload

from apieval.errors import MediaError

# The file that holds a copy of each codec's packets.
CONTAINERS = {"h264": "mp4", "hevc": "mp4", "vp8": "webm", "vp9": "webm"}
# Annotations carry float noise such as 4.499999999999993.
EPSILON_S = 1e-6
# In a file of uneven rate, a picture that stays this long is a still, whose time on screen must be kept.
STILL_S = 0.25
# Anything slower is a slide show, in which the picture on show at the start of an interval matters.
SLOWEST_GAP_S = 1.01

Size = tuple[int, int]
Span = tuple[float, float]


class Crop(NamedTuple):
    left: int
    right: int
    top: int
    bottom: int

    def applied_to(self, size: Size) -> Size:
        return size[0] - self.left - self.right, size[1] - self.top - self.bottom


NO_CROP = Crop(0, 0, 0, 0)


class Shape(NamedTuple):
    """The stored size of the pictures from some time on."""

    since: float
    width: int
    height: int
    pixel_aspect: float

    @property
    def stored(self) -> Size:
        return self.width, self.height

    @property
    def aspect(self) -> float:
        return self.width * self.pixel_aspect / self.height


def same_aspect(one: Shape, other: Shape) -> bool:
    # Encoders round sizes to even numbers.
    return math.isclose(one.aspect, other.aspect, rel_tol=0.02)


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
    # Left and right are swapped before the rotation.
    mirrored: bool = False
    crop: Crop = NO_CROP
    shapes: tuple[Shape, ...] = ()
    # The time of every frame, unless the rate is steady.
    uneven_times: tuple[float, ...] = ()
    damaged: tuple[Span, ...] = ()
    # Its edit list joins several pieces.
    spliced: bool = False
    # Its timestamps start again or leap, and we count on from where they were.
    restamped: bool = False
    # The default track is not the first.
    later_picture_track: bool = False
    later_sound_track: bool = False
    # Pillow reads its pictures from image files, and FFmpeg has no part in it.
    from_images: bool = False
    # It is one image file.
    still: bool = False
    # How many it has, or 0 if that is unknown.
    keyframes: int = 0
    # `as_bits`, for each frame: a copy that ends with it would also hold later frames.
    needs_later_frames: str = "0"

    @property
    def is_folder(self) -> bool:
        return self.from_images and not self.still

    def at_rate(self, rate: float | None) -> "VideoInfo":
        """A folder of frames gets its clock from the rate. A file has its own."""
        if not self.is_folder:
            return self
        if rate is None or not 0 < rate < math.inf:
            raise MediaError("it is a folder of frames, so it needs a rate: a number of frames a second above 0")
        timed = replace(self, seconds=self.frames / rate, uneven_times=())
        return replace(timed, uneven_times=tuple(frame_times(timed))) if 1 / rate > SLOWEST_GAP_S else timed


def as_bits(flags: Sequence[bool]) -> str:
    """A hexadecimal number whose lowest bit is the first flag."""
    return f"{int('0' + ''.join('1' if flag else '0' for flag in reversed(flags)), 2):x}"


@dataclass(frozen=True)
class _SteadyTimes(Sequence[float]):
    """Worked out on demand, since an hour has 100,000 frames and few are looked at."""

    frames: int
    seconds: float

    def __len__(self) -> int:
        return self.frames

    @overload
    def __getitem__(self, index: int) -> float: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[float]: ...
    def __getitem__(self, index: int | slice) -> float | Sequence[float]:
        found = range(self.frames)[index]
        return [self[each] for each in found] if isinstance(found, range) else found * self.seconds / self.frames


def frame_times(info: VideoInfo) -> Sequence[float]:
    """Without reading the file. They are exact for images, and within a few frames for a steady video."""
    return info.uneven_times or _SteadyTimes(info.frames, info.seconds)


@dataclass(frozen=True)
class Clip:
    path: Path
    sha256: str
    info: VideoInfo
    start: float
    end: float
    # Its question depends on when things happen.
    timed: bool = False
    # The path and the hash of a file that has the sound which the video lacks.
    sound_file: tuple[Path, str] | None = None

    @property
    def has_sound(self) -> bool:
        return self.info.has_sound or self.sound_file is not None

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def frames_among(self, times: Sequence[float]) -> range:
        """Its frames, given the ascending times of all. A still that is on show at the start is one of them."""
        frames = inside(times, self.start, self.end)
        if self.info.uneven_times and frames.start > 0 and times[frames.start] - self.start > STILL_S:
            return range(frames.start - 1, frames.stop)
        return frames

    @property
    def has_still_edge(self) -> bool:
        """Whether it starts or ends during a still, so that its frames' own times would give it the wrong length."""
        if not (times := self.info.uneven_times):
            return False
        frames = self.frames_among(times)
        last_until = times[frames.stop] if frames.stop < len(times) else self.info.seconds
        starts_in_still = times[frames.start] < self.start - EPSILON_S or times[frames.start] > self.start + STILL_S
        return starts_in_still or last_until - times[frames[-1]] > STILL_S

    def can_be_copied(self, size: Size, sound: bool) -> bool:
        """Whether a server would show its own packets rightly."""
        info, container = self.info, CONTAINERS.get(self.info.codec)
        redrawn = info.rotation or info.mirrored or info.stretched or info.crop != NO_CROP or self.other_shapes
        as_shown = info.orderly and not redrawn and not self.has_still_edge and size == info.size
        return as_shown and container is not None and (container == "mp4" or not (sound and info.has_sound))

    @property
    def copy_would_run_on(self) -> bool:
        last = self.frames_among(frame_times(self.info))[-1]
        return bool(int(self.info.needs_later_frames, 16) >> last & 1)

    @property
    def other_shapes(self) -> list[Shape]:
        """The shapes that it has besides the one with which its file begins."""
        shapes = self.info.shapes
        ends = [*(shape.since for shape in shapes[1:]), math.inf]
        return [
            shape
            for shape, until in zip(shapes, ends, strict=False)
            if shape.stored != shapes[0].stored and overlap((shape.since, until), (self.start, self.end))
        ]


def overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] - EPSILON_S and other[0] < one[1] - EPSILON_S


def inside(times: Sequence[float], start: float, end: float) -> range:
    """The frames of an interval. One too short to hold any gets the frame that is on show during it."""
    first, stop = bisect_left(times, start - EPSILON_S), bisect_left(times, end - EPSILON_S)
    if first < stop:
        return range(first, stop)
    return range(max(0, first - 1), max(1, first))
