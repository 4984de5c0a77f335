"""When a file's frames are shown, read from its packets without decoding them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar, cast

import av
from av.container import InputContainer
from av.stream import Disposition, Stream
from av.video.stream import VideoStream

from apieval.errors import MediaError
from apieval.media.decode.bitstream import Bitstream
from apieval.media.plan.clip import VideoInfo

S = TypeVar("S", bound=Stream)
SEEKABLE_FORMATS = ("mov,", "matroska,")
# No codec reorders frames further than this.
REORDER_DEPTH = 32
_FALLBACK_RATE = 25
# A keyframe stamped this long before an earlier frame means that the clock started again.
_RESET_S = 0.5
# Where a format allows its clock to leap, FFmpeg's player takes a longer pause for a leap.
_LEAP_S = 10
_CLOCK_MAY_LEAP = cast(int, av.format.Flags.ts_discont.value)


@contextmanager
def ffmpeg_log(level: int) -> Iterator[list[tuple[int, str, str]]]:
    """The level, author and text of what FFmpeg logs meanwhile."""
    level_before, skipped_before = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(level)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as lines:
            yield lines
    finally:
        av.logging.set_level(level_before)
        av.logging.set_skip_repeated(skipped_before)


class Entry(NamedTuple):
    stamp: int
    keyframe: bool
    # False before the start of an edit list: needed for decoding, never shown.
    shown: bool
    malformed: bool = False


@dataclass
class Timeline:
    # In decoding order.
    entries: list[Entry]
    tick: Fraction
    origin: int
    last_frame_ticks: int = 0
    stamped: bool = True
    restamped: bool = False
    # Positions among the entries at which the container could not be read.
    read_errors: list[int] = field(default_factory=list)
    # When the longest of all streams ends, by the file's own clock.
    streams_end_s: float = 0.0

    @cached_property
    def stamps(self) -> list[int]:
        return sorted(entry.stamp for entry in self.entries if entry.shown)

    @cached_property
    def times(self) -> list[float]:
        return [self.seconds(stamp) for stamp in self.stamps]

    @cached_property
    def keyframe_times(self) -> list[float]:
        return sorted(self.seconds(entry.stamp) for entry in self.entries if entry.keyframe and entry.shown)

    @cached_property
    def usual_gap_s(self) -> float:
        gaps = [later - earlier for earlier, later in pairwise(self.times)]
        return median(gaps) if gaps else float(self.last_frame_ticks * self.tick)

    @cached_property
    def reordered(self) -> bool:
        """Whether a stamp ever goes back, as true showing times do wherever there are B-frames."""
        return any(earlier.stamp >= later.stamp for earlier, later in pairwise(self.entries))

    @cached_property
    def needs_later_frames(self) -> list[bool]:
        """For each frame, whether a later one is stored before it or an earlier one, as around B-frames."""
        shown = sorted((entry.stamp, place) for place, entry in enumerate(self.entries) if entry.shown)
        furthest = accumulate((place for _, place in shown), max)
        places = sorted(place for _, place in shown)
        return [needed > own for needed, own in zip(furthest, places, strict=True)]

    def seconds(self, stamp: int) -> float:
        return (stamp - self.origin) * self.tick.numerator / self.tick.denominator

    def keyframe_before(self, position: int) -> int:
        """Where decoding must start for the entry at `position`. In an open GOP that is not the nearest keyframe."""
        stamp = self.entries[position].stamp
        while position > 0 and not (self.entries[position].keyframe and self.entries[position].stamp <= stamp):
            position -= 1
        return position


def opened(path: Path) -> InputContainer:
    # A playlist posing as a video must not make us fetch anything.
    return av.open(str(path), container_options={"protocol_whitelist": "file"}, metadata_errors="ignore")


class Source:
    """An open video file, read from wherever was last asked."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._open()

    def _open(self) -> None:
        self.container = opened(self.path)
        pictures = [s for s in self.container.streams.video if not s.disposition & Disposition.attached_pic]
        picture = default_track(pictures)
        if picture is None or picture.codec_context is None:
            self.container.close()
            raise MediaError("it holds no video stream that FFmpeg can decode")
        self.stream: VideoStream = picture
        self.later_picture_track = picture is not pictures[0]
        self.sound = default_track(self.container.streams.audio)
        self.bitstream = Bitstream(picture.codec_context.codec.canonical_name, picture.codec_context.extradata)
        # Clips are decoded side by side in processes, which is cheaper than threads within one.
        self.stream.codec_context.thread_count = 1
        self.tick = self.stream.time_base or Fraction(1, _FALLBACK_RATE)
        self.origin = round(Fraction(self.container.start_time or 0, av.time_base) / self.tick)
        self._fresh = True

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def packets(self, start: float = 0.0) -> Iterator["av.Packet[VideoStream]"]:
        """Packets from a keyframe at or before `start`. Only an orderly file may be asked for a later start."""
        if start > 0 or (not self._fresh and self.container.format.name.startswith(SEEKABLE_FORMATS)):
            self._fresh = False
            target = self.origin + int(start / self.tick)
            try:
                self.container.seek(target, stream=self.stream)
                packets = self._demux()
                first = next(packets, None)
            except av.FFmpegError:
                first = None
            if first is not None and first.is_keyframe and first.pts is not None and first.pts <= target:
                yield first
                yield from packets
                return
        yield from self.all_packets()

    def all_packets(self) -> Iterator["av.Packet[VideoStream]"]:
        """Packets from the very first, with no seeking."""
        self._rewind()
        return self._demux()

    def _rewind(self) -> None:
        if not self._fresh:
            self.container.close()
            self._open()
        self._fresh = False

    def _demux(self) -> Iterator["av.Packet[VideoStream]"]:
        return (packet for packet in self.container.demux(self.stream) if packet.size)

    def whole_timeline(self, on_keyframe: Callable[["av.Packet[VideoStream]", float], None] | None = None) -> Timeline:
        self._rewind()
        step = max(1, round(1 / (self.stream.guessed_rate or _FALLBACK_RATE) / self.tick))
        timeline = Timeline([], self.tick, self.origin)
        # An AVI has no presentation times, and FFmpeg's guesses at them run backwards. Its frames fill slots in turn.
        by_slot = self.container.format.name == "avi"
        stamp = latest = -step
        shift, any_shown = 0, False
        for packet in self._survey(timeline):
            known = packet.dts if by_slot or packet.pts is None else packet.pts
            timeline.stamped &= packet.pts is not None and not by_slot
            stamp = stamp + step if known is None else known + shift
            shown = not packet.is_discard
            if any_shown and shown and packet.is_keyframe and self._is_new_clock(timeline, stamp - latest):
                correction = latest + timeline.last_frame_ticks - stamp
                stamp, shift, timeline.restamped = stamp + correction, shift + correction, True
            malformed = self.bitstream.is_malformed(memoryview(packet))
            timeline.entries.append(Entry(stamp, packet.is_keyframe, shown, malformed))
            if stamp >= latest and shown:
                latest, timeline.last_frame_ticks, any_shown = stamp, packet.duration or step, True
            if on_keyframe and packet.is_keyframe and not malformed:
                on_keyframe(packet, timeline.seconds(stamp))
        if timeline.stamps and not timeline.stamped:
            timeline.origin = timeline.stamps[0]
        return timeline

    def _is_new_clock(self, timeline: Timeline, ticks_later: int) -> bool:
        may_leap = self.container.format.flags & _CLOCK_MAY_LEAP
        # A pause that follows a read error is lost data.
        after_error = any(position >= len(timeline.entries) - REORDER_DEPTH for position in timeline.read_errors[-1:])
        later_s = ticks_later * self.tick
        return later_s < -_RESET_S or bool(may_leap and later_s > _LEAP_S and not after_error)

    def _survey(self, timeline: Timeline) -> Iterator["av.Packet[VideoStream]"]:
        """The picture's packets. It reads every stream, and notes in `timeline` where they end and what went wrong."""
        ends: dict[int, int] = {}
        picture, demuxer = self.stream.index, self.container.format.name
        with ffmpeg_log(av.logging.ERROR) as log:
            for packet in self.container.demux():
                index = packet.stream_index
                # A demuxer skips what it cannot read, and only its log tells.
                if (packet.is_corrupt and index == picture) or any(author == demuxer for _, author, _ in log):
                    timeline.read_errors.append(len(timeline.entries))
                log.clear()
                if packet.size and packet.pts is not None:
                    ends[index] = max(ends.get(index, 0), packet.pts + (packet.duration or 0))
                if packet.size and index == picture:
                    yield cast("av.Packet[VideoStream]", packet)
        streams = self.container.streams
        timeline.streams_end_s = max((float(end * (streams[i].time_base or 0)) for i, end in ends.items()), default=0)

    def timeline(self, info: VideoInfo, start: float, end: float) -> Timeline:
        """The timeline of at least `start` to `end`. Its entries line up with `packets(start)` in an orderly file."""
        if not info.orderly:
            return self.whole_timeline()
        timeline = Timeline([], self.tick, self.origin)
        beyond, last = 0, self.origin + int(end / self.tick)
        for packet in self.packets(start):
            stamp = packet.pts or 0
            timeline.entries.append(Entry(stamp, packet.is_keyframe, not packet.is_discard))
            beyond = beyond + 1 if stamp > last else 0
            if beyond > REORDER_DEPTH:
                break
        return timeline


def default_track(tracks: Sequence[S]) -> S | None:
    """The track that a player picks. FFmpeg marks the enabled tracks of an MP4 as default."""
    return next((track for track in tracks if track.disposition & Disposition.default), next(iter(tracks), None))
