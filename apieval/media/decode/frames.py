"""Decoding the wanted frames of a clip, and as few others as is safe."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, groupby, pairwise
from queue import SimpleQueue
from typing import TypeVar

import av
from av import VideoFrame

from apieval.media.decode import damage
from apieval.media.decode.timeline import Source, Timeline
from apieval.media.plan.clip import EPSILON_S, Clip, Span, VideoInfo, inside
from apieval.media.plan.layout import MediaOptions, Seek, Spacing, choose, lay_out, snapped

T = TypeVar("T")
# Tests show that skipping leaves the wanted frames of these codecs bit-identical.
SKIPS_BETWEEN_KEYFRAMES = {"h264", "hevc", "vp8", "vp9", "mpeg4"}
SKIPS_UNREFERENCED_FRAMES = {"h264"}
# A few frames may give no picture in a sound stream, such as those before its first keyframe.
_SLIP_S = 0.25
_PACKETS_WORTH_A_SEEK = 100
# Shorter clips keep the cores busy by being many.
_PACKETS_WORTH_THREADS = 2000
_LEAST_BATCH_PACKETS = 200
# A thread holds the wanted frames of its batch until their turn comes.
_MOST_BATCH_PIXELS = 50_000_000


class _Surprise(Exception):
    """The file is not as its timeline promised."""


def sample(
    clip: Clip, count: int, spacing: Spacing, keep: Callable[[VideoFrame], T], seek: Seek = "exact", threads: int = 1
) -> list[tuple[float, T]]:
    """The time and `keep(frame)` of each chosen frame."""

    def among(timeline: Timeline) -> list[int]:
        times = timeline.times
        chosen = choose(times, clip.start, clip.end, count, spacing, clip.frames_among(times))
        moved = snapped(chosen, times, timeline.keyframe_times, clip) if seek == "keyframe" else chosen
        return [*moved[:-1], chosen[-1]] if spacing == "last" else moved

    return _pick(clip, among, keep, [(clip.start, clip.end)], any_codec=seek == "keyframe", threads=threads)


def on_show(clip: Clip, moments: Sequence[float], keep: Callable[[VideoFrame], T]) -> list[T]:
    """`keep` of the frame on show at each of some ascending moments. Damage between them does not matter."""
    clip = replace(clip, end=min(clip.end, moments[-1] + 1))
    instants = [(moment, moment + 2 * EPSILON_S) for moment in moments]
    picked = _pick(clip, lambda timeline: [inside(timeline.times, m, m)[0] for m in moments], keep, instants)
    return [kept for _, kept in picked]


def require_decodable(clip: Clip) -> None:
    """Gives a clip that will be copied the verdict that it would get as frames, by decoding those."""
    options = MediaOptions()
    sample(clip, lay_out([clip], options).counts[0], options.spacing, lambda _: None)


def _pick(
    clip: Clip,
    among: Callable[[Timeline], list[int]],
    keep: Callable[[VideoFrame], T],
    watched: Sequence[Span],
    any_codec: bool = False,
    threads: int = 1,
) -> list[tuple[float, T]]:
    kept: list[tuple[float, T]] = []
    damage.require_clear_of(clip.info.damaged, watched)
    with Source(clip.path) as source:
        timeline = source.timeline(clip.info, clip.start, clip.end)
        for moment, frame in chosen_frames(source, clip, timeline, among(timeline), watched, any_codec, threads):
            kept.append(kept[-1] if kept and kept[-1][0] == moment else (moment, keep(frame)))
    return kept


def chosen_frames(
    source: Source,
    clip: Clip,
    timeline: Timeline,
    chosen: Sequence[int],
    watched: Sequence[Span],
    any_codec: bool = False,
    threads: int = 1,
) -> Iterator[tuple[float, VideoFrame]]:
    """The time and the frame at each of some ascending indices into the timeline.

    With `any_codec`, the keyframes of every codec are trusted, as a player trusts them when it seeks.
    """
    damage.require_clear_of(clip.info.damaged, watched)
    left = deque(chosen)
    if clip.info.orderly and (any_codec or clip.info.codec in SKIPS_BETWEEN_KEYFRAMES):
        stamps = {timeline.stamps[index] for index in chosen}
        positions = [position for position, entry in enumerate(timeline.entries) if entry.stamp in stamps]
        with suppress(_Surprise, av.FFmpegError):
            for frame in _side_by_side(source, clip, timeline, positions, threads):
                while left and timeline.stamps[left[0]] == frame.pts:
                    yield timeline.times[left.popleft()], frame
        source.stream.codec_context.skip_frame = "DEFAULT"
        source.stream.codec_context.flush_buffers()
    if left:
        frames = every_frame(source, clip, timeline, watched)
        yield from _nearest(frames, [timeline.times[index] for index in left])


def _side_by_side(
    source: Source, clip: Clip, timeline: Timeline, positions: Sequence[int], threads: int
) -> Iterator[VideoFrame]:
    """`_only`, with the keyframes of a long clip shared among threads. The frames still come in order."""
    batches = _batches(timeline, positions) if threads > 1 and len(timeline.entries) >= _PACKETS_WORTH_THREADS else []
    if len(batches) < 2 or max(map(len, batches)) * math.prod(clip.info.size) > _MOST_BATCH_PIXELS:
        yield from _only(source, clip, timeline, positions)
        return
    idle: SimpleQueue[Source] = SimpleQueue()

    def decode(batch: Sequence[int]) -> list[VideoFrame]:
        own = idle.get()
        try:
            return list(_only(own, clip, timeline, batch))
        finally:
            idle.put(own)

    with ExitStack() as opened:
        for _ in range(threads):
            idle.put(opened.enter_context(Source(clip.path)))
        executor = opened.enter_context(ThreadPoolExecutor(threads))
        ahead: deque[Future[list[VideoFrame]]] = deque()
        for batch in batches:
            ahead.append(executor.submit(decode, batch))
            if len(ahead) > threads + 1:
                yield from ahead.popleft().result()
        while ahead:
            yield from ahead.popleft().result()


def _batches(timeline: Timeline, positions: Sequence[int]) -> list[list[int]]:
    """Frames that build on the same keyframe stay together."""
    batches: list[list[int]] = []
    start = -math.inf
    for keyframe, group in groupby(positions, timeline.keyframe_before):
        if keyframe - start >= _LEAST_BATCH_PACKETS:
            batches.append([])
            start = keyframe
        batches[-1] += group
    return batches


def _only(source: Source, clip: Clip, timeline: Timeline, positions: Sequence[int]) -> Iterator[VideoFrame]:
    """The frames at some ascending positions among the timeline's entries."""
    wanted = {timeline.entries[position].stamp for position in positions}
    needed: set[int] = set()
    for position in reversed(positions):
        first = timeline.keyframe_before(position)
        if not (position in needed and first in needed):
            needed.update(range(first, position + 1))
    skips = clip.info.codec in SKIPS_UNREFERENCED_FRAMES
    for position, packet in _packets_at(sorted(needed), source, clip, timeline):
        decoder = source.stream.codec_context
        if skips:
            decoder.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
        frames = decoder.decode(packet)
        if position + 1 not in needed:
            frames += decoder.decode(None)
            decoder.flush_buffers()
        for frame in frames:
            if frame.pts in wanted:
                if frame.is_corrupt:
                    raise _Surprise
                yield frame


def _packets_at(
    positions: Sequence[int], source: Source, clip: Clip, timeline: Timeline
) -> Iterator[tuple[int, "av.Packet[av.VideoStream]"]]:
    """The positions ascend, and each run of them starts at a keyframe."""
    packets = source.packets(clip.start)
    for before, position in pairwise([-1, *positions]):
        stamp = timeline.entries[position].stamp
        if position - before > _PACKETS_WORTH_A_SEEK:
            # Half a tick keeps rounding from leading to the keyframe before.
            packets = source.packets(timeline.seconds(stamp) + timeline.tick / 2)
        if position - before > 1:
            packet = next((packet for packet in packets if packet.pts == stamp), None)
        else:
            packet = next(packets, None)
        if packet is None or packet.pts != stamp:
            raise _Surprise
        yield position, packet


def every_frame(
    source: Source, clip: Clip, timeline: Timeline, watched: Sequence[Span]
) -> Iterator[tuple[float, VideoFrame]]:
    """Plain decoding: each frame of the interval, with its time. At the end it raises if `watched` met damage."""
    damage.require_clear_of(clip.info.damaged, watched)
    frames = clip.frames_among(timeline.times)
    first, last = timeline.times[frames[0]], timeline.times[frames[-1]]
    lost, broken = set(timeline.times[: frames.stop]), set()
    any_picture = False
    for moment, frame in _decoded(source, clip, timeline):
        if frame is None or frame.is_corrupt:
            broken.add(moment)
        if frame is None:
            continue
        if moment > last:
            break
        lost.discard(moment)
        if moment >= first:
            any_picture = True
            yield moment, frame
    broken = {moment for moment in broken if moment <= last}
    damage.require_clear_of(damage.spoiled(timeline, lost, broken, clip.info.seconds), watched)
    if not any_picture:
        raise damage.undecodable(clip.start, clip.end)


class _Turns:
    """Times for the frames of a file that is not orderly. A decoder gives them in turn, whatever their stamps say."""

    def __init__(self, timeline: Timeline, info: VideoInfo) -> None:
        # A stream caught in mid-flight starts with packets that decode to nothing.
        lead = next((position for position, entry in enumerate(timeline.entries) if entry.keyframe), 0)
        self._times = iter(timeline.times[sum(entry.shown for entry in timeline.entries[:lead]) :])
        self._timeline, self._slip_s = timeline, EPSILON_S if info.damaged else _SLIP_S
        self._one_clock = timeline.stamped and not (info.spliced or info.restamped)

    def next(self, stamp: int | None, has_b_frames: bool) -> float | None:
        moment = next(self._times, None)
        # After damage a decoder drops frames in silence, and only true stamps tell how many turns went by.
        if moment is None or stamp is None or not self._one_clock or (has_b_frames and not self._timeline.reordered):
            return moment
        stamped = self._timeline.seconds(stamp)
        return moment if stamped - moment <= self._slip_s else next((t for t in self._times if t >= stamped), None)


def _decoded(source: Source, clip: Clip, timeline: Timeline) -> Iterator[tuple[float, VideoFrame | None]]:
    """None stands for a packet that the decoder refused."""
    turns = None if clip.info.orderly else _Turns(timeline, clip.info)
    for packet in chain(source.all_packets() if turns else source.packets(clip.start), [None]):
        results: list[tuple[int | None, VideoFrame | None]]
        try:
            results = [(frame.pts, frame) for frame in source.stream.codec_context.decode(packet)]
        except MemoryError:
            raise
        except av.FFmpegError:
            results = [(packet.pts, None)] if packet and not packet.is_discard else []
        for stamp, frame in results:
            if turns:
                moment = turns.next(stamp if frame else None, source.stream.codec_context.has_b_frames)
            else:
                moment = timeline.seconds(stamp or 0)
            if moment is None:
                return
            yield moment, frame


def _nearest(
    frames: Iterator[tuple[float, VideoFrame]], moments: Iterable[float]
) -> Iterator[tuple[float, VideoFrame]]:
    current = next(frames, None)
    for moment in moments:
        while current and current[0] < moment - EPSILON_S and (following := next(frames, None)):
            current = following
        if current is None or abs(current[0] - moment) > damage.STAND_IN_S:
            raise damage.undecodable(moment, moment + damage.STAND_IN_S)
        yield current
    # The verdict on damage comes with the last frame.
    for _ in frames:
        pass
