"""The sound of a question's clips, as a file of its own. This runs in a decoding process."""

import wave
from collections.abc import Iterator, Sequence
from typing import IO

import av
from av import AudioFrame
from av.container import InputContainer

from apieval.errors import MediaError
from apieval.media.decode.timeline import default_track, opened
from apieval.media.plan.clip import Clip
from apieval.media.plan.layout import SOUND_RATE

_SAMPLE_BYTES = 2
_MP3_BITS_A_SECOND = 32_000
# A decoder needs what comes just before, and a seek may land a little late.
_LEAD_S = 1.0
# Timestamps are rounded. A larger step than this is a real gap or overlap, and the sound follows it.
_MOST_DRIFT_BYTES = SOUND_RATE // 20 * _SAMPLE_BYTES


def require_steady_clock(clip: Clip) -> None:
    if clip.info.restamped:
        raise MediaError("its timestamps start again, so its sound cannot be lined up. Re-encode it, or add --no-audio")


def samples_of(clip: Clip) -> bytearray:
    """Mono, and exactly as long as the clip. Wherever the file has no sound, they are silence."""
    samples = bytearray(_bytes_of(clip.seconds))
    if not clip.has_sound:
        return samples
    require_steady_clock(clip)
    with opened(clip.sound_file[0] if clip.sound_file else clip.path) as container:
        place = None
        for moment, piece in _pieces(container, clip):
            by_the_clock = _bytes_of(moment - clip.start)
            if place is None or abs(place - by_the_clock) > _MOST_DRIFT_BYTES:
                place = by_the_clock
            if place >= len(samples):
                break
            inside = piece[max(0, -place) : len(samples) - place]
            samples[max(0, place) : max(0, place) + len(inside)] = inside
            place += len(piece)
    return samples


def _pieces(container: InputContainer, clip: Clip) -> Iterator[tuple[float, bytes]]:
    """Each with its time in the file."""
    if not (track := default_track(container.streams.audio)):
        raise MediaError("its sound file holds no sound")
    origin = (container.start_time or 0) / av.time_base
    if clip.start > _LEAD_S and clip.info.orderly:
        container.seek(int((origin + clip.start - _LEAD_S) * av.time_base))
    # A track may change its channels or its rate, and a resampler takes only one form.
    form = None
    following = 0.0
    for frame in container.decode(track):
        if form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
            resampler = av.AudioResampler("s16", "mono", SOUND_RATE)
        moment = following if frame.time is None else frame.time - origin
        following = moment + frame.samples / frame.sample_rate
        frame.pts = None
        yield moment, b"".join(map(_content, resampler.resample(frame)))


def _content(frame: AudioFrame) -> bytes:
    return bytes(frame.planes[0])[: frame.samples * _SAMPLE_BYTES]


def _bytes_of(seconds: float) -> int:
    return round(seconds * SOUND_RATE) * _SAMPLE_BYTES


def in_parts(samples: bytearray, count: int) -> list[memoryview]:
    edges = [len(samples) // _SAMPLE_BYTES * index // count * _SAMPLE_BYTES for index in range(count + 1)]
    return [memoryview(samples)[edges[index] : edges[index + 1]] for index in range(count)]


def write(file: IO[bytes], parts: Sequence[memoryview], form: str) -> float:
    """As `wav` or `mp3`. Returns the length in seconds."""
    if form == "wav":
        with wave.open(file, "wb") as output:
            output.setparams((1, _SAMPLE_BYTES, SOUND_RATE, 0, "NONE", ""))
            for part in parts:
                output.writeframesraw(part)
    else:
        _write_mp3(file, parts)
    return sum(map(len, parts)) / _SAMPLE_BYTES / SOUND_RATE


def _write_mp3(file: IO[bytes], parts: Sequence[memoryview]) -> None:
    second = _bytes_of(1)
    with av.open(file, "w", format="mp3") as output:
        track = output.add_stream("mp3", rate=SOUND_RATE, layout="mono")
        track.bit_rate = _MP3_BITS_A_SECOND
        for piece in (part[start : start + second] for part in parts for start in range(0, len(part), second)):
            frame = AudioFrame("s16", "mono", len(piece) // _SAMPLE_BYTES)
            frame.sample_rate = SOUND_RATE
            frame.planes[0].update(bytes(piece).ljust(frame.planes[0].buffer_size, b"\0"))
            output.mux(track.encode(frame))
        output.mux(track.encode(None))
