"""Decoding the wanted frames of a clip, and as few others as is safe."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import TypeVar

import av
from av import VideoFrame

from apieval.errors import MediaError
from apieval.media.layout import EPSILON_S, Clip, Spacing, choose, inside
from apieval.media.timeline import Source, Timeline

T = TypeVar("T")
# Tests show that skipping leaves the wanted frames of these codecs bit-identical.
SKIPS_BETWEEN_KEYFRAMES = {"h264", "hevc", "vp8", "vp9", "mpeg4"}
SKIPS_UNREFERENCED_FRAMES = {"h264"}
# A damaged frame gives way to a neighbour no further off than this, as it would in a player.
STAND_IN_S = 0.5


class _Surprise(Exception):
    """The file is not as its timeline promised."""


def sample(clip: Clip, count: int, spacing: Spacing, keep: Callable[[VideoFrame], T]) -> list[tuple[float, T]]:
    """The time and `keep(frame)` of each chosen frame."""
    return _pick(clip, lambda times: choose(times, clip.start, clip.end, count, spacing), keep)


def on_show(clip: Clip, moments: Sequence[float], keep: Callable[[VideoFrame], T]) -> list[T]:
    """`keep` of the frame on show at each of some ascending moments."""
    return [kept for _, kept in _pick(clip, lambda times: [inside(times, m, m)[0] for m in moments], keep)]


def _pick(
    clip: Clip, among: Callable[[Sequence[float]], list[int]], keep: Callable[[VideoFrame], T]
) -> list[tuple[float, T]]:
    with Source(clip.path) as source:
        timeline = source.timeline(clip.info, clip.start, clip.end)
        chosen = among(timeline.times)
        if clip.info.orderly and clip.info.codec in SKIPS_BETWEEN_KEYFRAMES:
            try:
                wanted = {timeline.stamps[index] for index in chosen}
                kept = {frame.pts: keep(frame) for frame in _only(source, clip, timeline, wanted)}
                return [(timeline.times[index], kept[timeline.stamps[index]]) for index in chosen]
            except (_Surprise, KeyError, av.FFmpegError):
                source.stream.codec_context.skip_frame = "DEFAULT"
        return _nearest(every_frame(source, clip, timeline), [timeline.times[index] for index in chosen], keep)


def _only(source: Source, clip: Clip, timeline: Timeline, wanted: set[int]) -> Iterator[VideoFrame]:
    needed: set[int] = set()
    for position in reversed(range(len(timeline.entries))):
        if timeline.entries[position].stamp in wanted:
            first = timeline.keyframe_before(position)
            if not (position in needed and first in needed):
                needed.update(range(first, position + 1))
    skips = clip.info.codec in SKIPS_UNREFERENCED_FRAMES
    for position, packet in zip(range(max(needed) + 1), source.packets(clip.start), strict=False):
        if position not in needed:
            continue
        if packet.pts != timeline.entries[position].stamp:
            raise _Surprise
        decoder = source.stream.codec_context
        if skips:
            decoder.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
        frames = decoder.decode(packet)
        if position + 1 not in needed:
            frames += decoder.decode(None)
            decoder.flush_buffers()
        yield from (frame for frame in frames if frame.pts in wanted)


def every_frame(source: Source, clip: Clip, timeline: Timeline) -> Iterator[tuple[float, VideoFrame]]:
    """Plain decoding: each frame of the interval that can be decoded, with its time."""
    frames = inside(timeline.times, clip.start, clip.end)
    first, last = timeline.times[frames[0]], timeline.times[frames[-1]]
    # A stream caught in mid-flight starts with packets that decode to nothing.
    lead = next((position for position, entry in enumerate(timeline.entries) if entry.keyframe), 0)
    in_turn = iter(timeline.times[lead:])
    for packet in chain(source.packets(clip.start if clip.info.orderly else 0), [None]):
        try:
            decoded = source.stream.codec_context.decode(packet)
        except av.InvalidDataError:
            next(in_turn, None)
            continue
        for frame in decoded:
            # A decoder puts frames out in the order of showing, whatever their stamps say.
            moment = timeline.seconds(frame.pts or 0) if clip.info.orderly else next(in_turn, None)
            if moment is None or moment > last:
                return
            if moment >= first:
                yield moment, frame


def _nearest(
    frames: Iterator[tuple[float, VideoFrame]], moments: Sequence[float], keep: Callable[[VideoFrame], T]
) -> list[tuple[float, T]]:
    kept: list[tuple[float, T]] = []
    current = next(frames, None)
    for moment in moments:
        while current and current[0] < moment - EPSILON_S and (following := next(frames, None)):
            current = following
        if current is None or abs(current[0] - moment) > STAND_IN_S:
            raise MediaError(f"it cannot be decoded at {moment:.2f} s")
        kept.append(kept[-1] if kept and kept[-1][0] == current[0] else (current[0], keep(current[1])))
    return kept
