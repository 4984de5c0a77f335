"""Making the video file that a model is sent."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from fractions import Fraction
from typing import IO, NamedTuple

import av
from av import AudioStream, VideoFrame
from av.container import OutputContainer
from av.video.frame import PictureType
from PIL import Image

from apieval.media.decode.frames import chosen_frames, every_frame, require_decodable
from apieval.media.decode.picture import SMPTE_170M, Painter, to_yuv
from apieval.media.decode.sound import require_steady_clock
from apieval.media.decode.timeline import Source, Timeline
from apieval.media.plan.clip import CONTAINERS, Clip, Size
from apieval.media.plan.layout import even

_X264 = {"crf": "18", "preset": "veryfast"}
# For every frame of a clip. It is as faithful and twice as quick, in a somewhat larger file.
_QUICK_X264 = {"crf": "19", "preset": "superfast"}
# At a low rate x264 spends more on each frame, so sampled frames come out at least as faithful as with the above.
_SAMPLED_X264 = {"crf": "23", "preset": "superfast"}
_MILLISECOND = Fraction(1, 1000)
_SAME_MOMENT_S = 1e-4
_CLOSING_FRAME_MS = 40


class Cut(NamedTuple):
    """What was written."""

    mime: str
    method: str
    size: Size
    # The part of the video that lies inside the interval, where a copy could not be cut exactly.
    offsets: tuple[float, float] | None = None


def cut(
    file: IO[bytes],
    clip: Clip,
    size: Size,
    sound: bool,
    from_zero: bool = False,
    rate: float | None = None,
    threads: int = 1,
) -> Cut:
    """The clip's interval: its own packets where a server would show those rightly, else encoded anew.

    A copy begins at a keyframe, from which a server counts its times. `from_zero` makes the interval begin at 0.
    The file never holds a frame from after the interval. If the server samples at a known `rate`, a video that is
    encoded anew holds only the frames that it will sample.
    """
    info = clip.info
    sound = sound and info.has_sound
    if sound:
        require_steady_clock(clip)
    with Source(clip.path) as source:
        timeline = source.timeline(info, clip.start, clip.end)
        unedited = all(entry.shown for entry in timeline.entries)
        frames = clip.frames_among(timeline.times)
        on_time = not from_zero or timeline.times[frames[0]] in timeline.keyframe_times
        runs_on = timeline.needs_later_frames[frames[-1]]
        if clip.can_be_copied(size, sound) and unedited and on_time and not runs_on:
            require_decodable(clip)
            return _remux(file, source, clip, timeline, CONTAINERS[info.codec], sound)
        if rate:
            return _transcode_sampled(file, source, clip, timeline, even(size), sound, rate, threads)
        return _transcode(file, source, clip, timeline, even(size), sound)


def _remux(file: IO[bytes], source: Source, clip: Clip, timeline: Timeline, container: str, sound: bool) -> Cut:
    frames = clip.frames_among(timeline.times)
    first, last = timeline.stamps[frames[0]], timeline.stamps[frames[-1]]
    positions = [position for position, entry in enumerate(timeline.entries) if first <= entry.stamp <= last]
    head = min(timeline.keyframe_before(position) for position in positions[:32])
    zero = timeline.entries[head].stamp
    copied = {at: timeline.entries[at].stamp - zero for at in range(head, positions[-1] + 1)}
    copied = {position: stamp for position, stamp in copied.items() if stamp >= 0}
    # Matroska stores no decoding times and MP4 needs them: take the showing times in turn, early enough for all.
    turns = dict(zip(copied, sorted(copied.values()), strict=True))
    delay = max(turns[position] - stamp for position, stamp in copied.items())
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream_from_template(source.stream, opaque=True)
        voice = _add_voice(output) if sound else None
        for position, packet in zip(range(positions[-1] + 1), source.packets(clip.start), strict=False):
            if position in copied:
                packet.pts, packet.dts, packet.stream = copied[position], turns[position] - delay, stream
                output.mux(packet)
        if voice:
            _copy_sound(clip, timeline.seconds(zero), output, voice)
    offsets = None
    if first > zero:
        start, end = (timeline.seconds(stamp) - timeline.seconds(zero) for stamp in (first, last))
        # The end stops short of the first frame outside, however a server treats a frame right on it.
        following = timeline.times[frames[-1] + 1] if frames[-1] + 1 < len(timeline.times) else math.inf
        end = max(end, min(clip.end, following - 0.001) - timeline.seconds(zero))
        offsets = (math.ceil(start * 1000 - 1e-3) / 1000, math.floor(end * 1000 + 1e-3) / 1000)
    return Cut(f"video/{container}", "remuxed", clip.info.size, offsets)


def _transcode(file: IO[bytes], source: Source, clip: Clip, timeline: Timeline, size: Size, sound: bool) -> Cut:
    frames = clip.frames_among(timeline.times)
    still_edge = clip.has_still_edge
    zero = clip.start if still_edge else timeline.times[frames[0]]
    painter = Painter(size, clip.info)
    with av.open(file, "w", format="mp4") as output:
        rate = Fraction(clip.info.frames / clip.info.seconds).limit_denominator(1001)
        stream = _add_picture(output, size, rate, _MILLISECOND, _QUICK_X264)
        voice = _add_voice(output) if sound else None
        stamp = -1
        for moment, frame in every_frame(source, clip, timeline, [(clip.start, clip.end)]):
            stamp = 0 if still_edge and stamp < 0 else max(stamp + 1, round((moment - zero) * 1000))
            picture = painter.yuv(frame)
            _write(output, stream, picture, stamp, _MILLISECOND)
        if still_edge:
            # Readers disagree on how long a last frame lasts, so a repeat of it marks the end.
            end = round(clip.seconds * 1000)
            stamp = max(stamp + 1, end - _CLOSING_FRAME_MS)
            _write(output, stream, picture, stamp, _MILLISECOND)
        _finish(output, stream, stamp, max(1, end - stamp) if still_edge else None)
        if voice:
            _copy_sound(clip, zero, output, voice)
    return Cut("video/mp4", "re-encoded", size)


def _transcode_sampled(
    file: IO[bytes], source: Source, clip: Clip, timeline: Timeline, size: Size, sound: bool, rate: float, threads: int
) -> Cut:
    """The frames that `_transcode`'s video has on show every 1/rate seconds, each at that very time."""
    frames = clip.frames_among(timeline.times)
    zero = clip.start if clip.has_still_edge else timeline.times[frames[0]]
    times = [round((timeline.times[index] - zero) * 1000) / 1000 for index in frames]
    played_s = timeline.times[frames[-1]] - zero + clip.info.seconds / clip.info.frames
    seconds = clip.seconds if clip.has_still_edge else min(clip.seconds, played_s)
    count = max(1, math.ceil((seconds - _SAME_MOMENT_S) * rate))
    chosen = [frames[max(0, bisect_right(times, number / rate + _SAME_MOMENT_S) - 1)] for number in range(count)]
    steady = Fraction(rate).limit_denominator(100_000)
    # Every sample falls on a tick, and the ticks are fine enough for the last frame to end with the interval.
    ticks_a_frame = math.ceil(1000 / steady)
    tick = 1 / (steady * ticks_a_frame)
    last_stamp = (count - 1) * ticks_a_frame
    painter = Painter(size, clip.info)
    with av.open(file, "w", format="mp4") as output:
        stream = _add_picture(output, size, steady, tick, _SAMPLED_X264)
        voice = _add_voice(output) if sound else None
        sampled = chosen_frames(source, clip, timeline, chosen, [(clip.start, clip.end)], threads=threads)
        for number, (_, frame) in enumerate(sampled):
            _write(output, stream, painter.yuv(frame), number * ticks_a_frame, tick)
        _finish(output, stream, last_stamp, max(1, round(seconds / tick) - last_stamp))
        if voice:
            _copy_sound(clip, zero, output, voice)
    return Cut("video/mp4", "re-encoded", size)


def join(file: IO[bytes], pictures: Iterable[Image.Image], size: Size, rate: float) -> Cut:
    """Pictures of one size as a video at a steady rate."""
    steady = Fraction(f"{rate:.9f}")
    with av.open(file, "w", format="mp4") as output:
        stream = _add_picture(output, size, steady, 1 / steady, _X264)
        for index, picture in enumerate(pictures):
            _write(output, stream, to_yuv(picture), index, 1 / steady)
        output.mux(stream.encode(None))
    return Cut("video/mp4", "joined", size)


def _add_picture(
    output: OutputContainer, size: Size, rate: Fraction, tick: Fraction, options: dict[str, str]
) -> av.VideoStream:
    stream = output.add_stream("libx264", rate=rate, options=dict(options))
    assert isinstance(stream, av.VideoStream)
    stream.width, stream.height = size
    encoder = stream.codec_context
    # Without B-frames no edit list is needed, which not every reader honours.
    encoder.pix_fmt, encoder.time_base, encoder.max_b_frames = "yuv420p", tick, 0
    encoder.colorspace, encoder.thread_count = SMPTE_170M, 1
    return stream


def _write(output: OutputContainer, stream: av.VideoStream, frame: VideoFrame, stamp: int, tick: Fraction) -> None:
    # A decoded frame would bring its own length, and make the encoder repeat the source's choice of keyframes.
    frame.pts, frame.time_base, frame.duration, frame.pict_type = stamp, tick, 0, PictureType.NONE
    output.mux(stream.encode(frame))


def _finish(output: OutputContainer, stream: av.VideoStream, last_stamp: int, last_ticks: int | None) -> None:
    for packet in stream.encode(None):
        if last_ticks and packet.pts == last_stamp:
            packet.duration = last_ticks
        output.mux(packet)


def _add_voice(output: OutputContainer) -> AudioStream:
    return output.add_stream("aac", rate=48_000, layout="stereo")


def _copy_sound(clip: Clip, start: float, output: OutputContainer, voice: AudioStream) -> None:
    resampler = av.AudioResampler("fltp", "stereo", voice.rate)
    written = None
    with Source(clip.path) as source:
        origin = (source.container.start_time or 0) / av.time_base
        assert source.sound
        for frame in source.container.decode(source.sound):
            moment = (frame.time or 0) - origin
            if moment + frame.samples / frame.sample_rate > clip.end:
                break
            if moment < start:
                continue
            if written is None:
                written = round((moment - start) * voice.rate)
            for piece in resampler.resample(frame):
                piece.pts, piece.time_base = written, Fraction(1, voice.rate)
                written += piece.samples
                output.mux(voice.encode(piece))
    output.mux(voice.encode(None))
