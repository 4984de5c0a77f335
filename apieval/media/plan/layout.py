"""How many frames a question gets, which ones, and how large. Pure arithmetic."""

import math
import random
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple, overload

from apieval.errors import MediaError

JPEG_QUALITY = 90
# What models' sound encoders take.
SOUND_RATE = 16_000
PICTURE_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF")
# The file that holds a copy of each codec's packets.
CONTAINERS = {"h264": "mp4", "hevc": "mp4", "vp8": "webm", "vp9": "webm"}
# Annotations carry float noise such as 4.499999999999993.
EPSILON_S = 1e-6
# In a file of uneven rate, a picture that stays this long is a still, whose time on screen must be kept.
STILL_S = 0.25
# Anything slower is a slide show, in which the picture on show at the start of an interval matters.
SLOWEST_GAP_S = 1.01
# How far the rounding of its rate may put the end of a joined video.
_MOST_DRIFT_S = 0.25
_MOST_DECIMALS = 9
# qwen-vl-utils takes at least this many frames at a rate, and leaves a frame this much more than its fewest tokens.
_QWEN_FEWEST_FRAMES = 4
_QWEN_ROOM = 1.05

Size = tuple[int, int]
Span = tuple[float, float]
Spacing = Literal["middles", "ends", "starts", "last", "qwen"]
ImageFormat = Literal["jpeg", "png"]
Seek = Literal["exact", "keyframe"]
Form = Literal["none", "frames", "list", "mp4", "source"]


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


def overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] - EPSILON_S and other[0] < one[1] - EPSILON_S


def inside(times: Sequence[float], start: float, end: float) -> range:
    """The frames of an interval. One too short to hold any gets the frame that is on show during it."""
    first, stop = bisect_left(times, start - EPSILON_S), bisect_left(times, end - EPSILON_S)
    if first < stop:
        return range(first, stop)
    return range(max(0, first - 1), max(1, first))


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
