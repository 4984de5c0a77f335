"""When a file's frames are shown, read from its packets without decoding them."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from apieval.errors import MediaError
from apieval.media.layout import VideoInfo

_SEEKABLE_FORMATS = ("mov,", "matroska,")
# No codec reorders frames further than this.
_REORDER_DEPTH = 32
_FALLBACK_RATE = 25


class Entry(NamedTuple):
    stamp: int
    keyframe: bool
    # False before the start of an edit list: needed for decoding, never shown.
    shown: bool


@dataclass
class Timeline:
    # In decoding order.
    entries: list[Entry]
    tick: Fraction
    origin: int
    last_frame_ticks: int = 0
    stamped: bool = True

    @cached_property
    def stamps(self) -> list[int]:
        return sorted(entry.stamp for entry in self.entries if entry.shown)

    @cached_property
    def times(self) -> list[float]:
        return [self.seconds(stamp) for stamp in self.stamps]

    def seconds(self, stamp: int) -> float:
        return (stamp - self.origin) * self.tick.numerator / self.tick.denominator

    def keyframe_before(self, position: int) -> int:
        """Where decoding must start for the entry at `position`. In an open GOP that is not the nearest keyframe."""
        stamp = self.entries[position].stamp
        while position > 0 and not (self.entries[position].keyframe and self.entries[position].stamp <= stamp):
            position -= 1
        return position


class Source:
    """An open video file, read from wherever was last asked."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._open()

    def _open(self) -> None:
        # A playlist posing as a video must not make us fetch anything.
        options = {"protocol_whitelist": "file"}
        self.container: InputContainer = av.open(str(self.path), container_options=options, metadata_errors="ignore")
        pictures = [s for s in self.container.streams.video if not s.disposition & Disposition.attached_pic]
        if not pictures or pictures[0].codec_context is None:
            self.container.close()
            raise MediaError("it holds no video stream that FFmpeg can decode")
        self.stream: VideoStream = pictures[0]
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
        if start > 0 or (not self._fresh and self.container.format.name.startswith(_SEEKABLE_FORMATS)):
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
        if not self._fresh:
            self.container.close()
            self._open()
        self._fresh = False
        yield from self._demux()

    def _demux(self) -> Iterator["av.Packet[VideoStream]"]:
        return (packet for packet in self.container.demux(self.stream) if packet.size)

    def whole_timeline(self) -> Timeline:
        step = max(1, round(1 / (self.stream.guessed_rate or _FALLBACK_RATE) / self.tick))
        timeline = Timeline([], self.tick, self.origin)
        # An AVI has no presentation times, and FFmpeg's guesses at them run backwards. Its frames fill slots in turn.
        by_slot = self.container.format.name == "avi"
        stamp = latest = -step
        for packet in self.packets():
            known = packet.dts if by_slot or packet.pts is None else packet.pts
            timeline.stamped &= packet.pts is not None and not by_slot
            stamp = stamp + step if known is None else known
            timeline.entries.append(Entry(stamp, packet.is_keyframe, not packet.is_discard))
            if stamp >= latest:
                latest, timeline.last_frame_ticks = stamp, packet.duration or step
        if timeline.stamps and not timeline.stamped:
            timeline.origin = timeline.stamps[0]
        return timeline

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
            if beyond > _REORDER_DEPTH:
                break
        return timeline


def inspect(path: Path) -> VideoInfo:
    with Source(path) as source:
        timeline = source.whole_timeline()
        first = None
        for packet in source.packets():
            try:
                # Draining at once gives the first picture without decoding the ones that it would wait for.
                first = next(iter(source.stream.decode(packet) or source.stream.decode(None)), None)
            except av.InvalidDataError:
                continue
            if first is not None:
                break
            source.stream.codec_context.flush_buffers()
        if first is None or not timeline.stamps:
            raise MediaError("no frame of it can be decoded")
        codec, has_b_frames = source.stream.codec_context.codec.canonical_name, source.stream.codec_context.has_b_frames
        aspect = source.stream.sample_aspect_ratio or 1
        width, rotation = max(1, round(first.width * aspect)), round(first.rotation / 90) % 4 * 90
        never_reordered = all(a.stamp < b.stamp for a, b in pairwise(timeline.entries))
        return VideoInfo(
            seconds=timeline.seconds(timeline.stamps[-1] + timeline.last_frame_ticks),
            frames=len(timeline.stamps),
            size=(first.height, width) if rotation % 180 else (width, first.height),
            rotation=rotation,
            stretched=width != first.width,
            codec=codec,
            orderly=timeline.stamped
            and source.container.format.name.startswith(_SEEKABLE_FORMATS)
            and len(set(timeline.stamps)) == len(timeline.stamps)
            # B-frames under stamps that never go back: a copy of an AVI, whose stamps are its decoding order.
            and not (has_b_frames and never_reordered and _reorders(source)),
            has_sound=bool(source.container.streams.audio),
        )


def _reorders(source: Source) -> bool:
    decoded = (frame.pts or 0 for packet in source.packets() for frame in source.stream.decode(packet))
    return any(later < earlier for earlier, later in pairwise(islice(decoded, 4 * _REORDER_DEPTH)))
