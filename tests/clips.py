"""Clips whose pixels spell out which clip they are and what time it is, and benchmarks made of them.

With `sound="tone"` their sound spells it out too, in steps of half a second. `sound=True` gives silence.
"""

import io
import json
from bisect import bisect_right
from fractions import Fraction
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

COLUMNS, ROWS = 8, 4
# Neither is black, so that letterboxing can be told from the picture.
DIM, BRIGHT = 110, 250
_IS_PICTURE = [255 * (value > DIM // 2) for value in range(256)]

# One pitch gives the clip and another the step, each modulo PITCHES: the lowest pitch and the gap, in Hz.
SOUND_RATE, STEP_S, PITCHES = 8000, 0.5, 100
CLIP_PITCH, STEP_PITCH = (300, 10), (1500, 20)
# Many tests want the same clips.
_made = {}


class Code(NamedTuple):
    clip: int
    time: float


def draw(clip, time, size):
    bits = f"{clip:016b}{round(time * 100):016b}"
    cells = Image.frombytes("L", (COLUMNS, ROWS), bytes(BRIGHT if bit == "1" else DIM for bit in bits))
    return cells.resize(size, Image.Resampling.NEAREST).convert("RGB")


def read(image):
    grey = image.convert("L")
    cells = grey.crop(grey.point(_IS_PICTURE).getbbox())
    bits = "".join(
        str(int(v > (DIM + BRIGHT) / 2)) for v in cells.resize((COLUMNS, ROWS), Image.Resampling.NEAREST).tobytes()
    )
    return Code(int(bits[:16], 2), int(bits[16:], 2) / 100)


def tone(clip, seconds):
    times = np.arange(round(SOUND_RATE * seconds)) / SOUND_RATE
    numbers = {CLIP_PITCH: clip, STEP_PITCH: times // STEP_S}
    waves = (np.sin(2 * np.pi * (low + gap * (n % PITCHES)) * times) for (low, gap), n in numbers.items())
    return (0.4 * sum(waves)).astype("float32")


class Heard(NamedTuple):
    # For each half second, its clip and the time at which it starts there. None for silence.
    codes: list
    seconds: float


def listen(data):
    """To a sound file or a video."""
    resampler = av.AudioResampler("flt", "mono", SOUND_RATE)
    with av.open(io.BytesIO(data)) as container:
        pieces = [piece for frame in [*container.decode(audio=0), None] for piece in resampler.resample(frame)]
    samples = np.concatenate([piece.to_ndarray()[0] for piece in pieces])
    step = round(SOUND_RATE * STEP_S)
    steps = [samples[start : start + step] for start in range(0, len(samples) - step // 2, step)]
    return Heard([_code_of(one) for one in steps], len(samples) / SOUND_RATE)


def _code_of(samples):
    if abs(samples).mean() < 0.05:
        return None
    loudness = abs(np.fft.rfft(samples, SOUND_RATE))
    clip, step = (int(loudness[low::gap][:PITCHES].argmax()) for low, gap in (CLIP_PITCH, STEP_PITCH))
    return Code(clip, step * STEP_S)


def make(path, clip=1, seconds=2, rate=10, size=(64, 48), codec=None, options=None, sound=False, times=None):
    """`clip` is its number, or a function that gives the number to show at a time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    recipe = (clip, repr((path.suffix.lower(), seconds, rate, size, codec, options, sound, times)))
    if recipe in _made:
        path.write_bytes(_made[recipe])
    else:
        _encode(path, clip, seconds, rate, size, codec, options, sound, times)
        _made[recipe] = path.read_bytes()
    return path


def _encode(path, clip, seconds, rate, size, codec, options, sound, times):
    suffix = path.suffix.lower()
    codec = codec or {".avi": "mpeg4", ".webm": "libvpx-vp9"}.get(suffix, "libx264")
    tick = Fraction(1, 100 if times else rate)
    with av.open(str(path), "w", format={".mp4": "mp4"}.get(suffix)) as output:
        defaults = {"g": str(2 * rate), "bf": "2", "b_strategy": "0", "threads": "1", "x265-params": "log-level=none"}
        # The same clip is then always the same bytes.
        defaults["x264-params"] = "cpu-independent=1"
        stream = output.add_stream(codec, rate=rate, options=defaults | (options or {}))
        stream.width, stream.height = size
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", tick
        voice = output.add_stream("aac", rate=SOUND_RATE, layout="mono") if sound else None
        for time in times or [index / rate for index in range(round(seconds * rate))]:
            frame = av.VideoFrame.from_image(draw(clip(time) if callable(clip) else clip, time, size))
            frame.pts, frame.time_base = round(time / tick), tick
            output.mux(stream.encode(frame.reformat(format="yuv420p", threads=1)))
        output.mux(stream.encode(None))
        if voice:
            samples = tone(clip, seconds)
            _write_sound(output, voice, samples if sound == "tone" else np.zeros_like(samples))


def make_sound(path, clip=1, seconds=2):
    """A WAV file of the tone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as output:
        _write_sound(output, output.add_stream("pcm_s16le", rate=SOUND_RATE, layout="mono"), tone(clip, seconds))
    return path


def _write_sound(output, voice, samples):
    frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
    frame.sample_rate, frame.pts = SOUND_RATE, 0
    output.mux([*voice.encode(frame), *voice.encode(None)])


def make_folder(folder, clip=1, seconds=2, rate=10, size=(64, 48), suffix=".jpg"):
    """A folder of frames, numbered from 1 without leading zeros."""
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(round(seconds * rate)):
        draw(clip, index / rate, size).save(folder / f"{index + 1}{suffix}")
    return folder


class Watched(NamedTuple):
    times: list
    pictures: list
    seconds: float
    has_sound: bool

    def sampled(self, fps, start=0.0, end=None):
        """The pictures on show every 1/fps seconds."""
        moments = (start + index / fps for index in range(10_000))
        end = min(end or self.seconds, self.seconds)
        shown = list(takewhile(lambda moment: moment < end - 1e-4, moments)) or [start]
        places = [max(0, bisect_right(self.times, moment + 1e-4) - 1) for moment in shown]
        images = {place: self.pictures[place].to_image() for place in set(places)}
        return [images[place] for place in places]


@lru_cache(16)
def watch(data):
    with av.open(io.BytesIO(data)) as container:
        frames = list(container.decode(video=0))
        times = [frame.time for frame in frames]
        last = float(frames[-1].duration * frames[-1].time_base) or 1 / float(container.streams.video[0].guessed_rate)
        return Watched(times, frames, times[-1] + last, bool(container.streams.audio))


def write_questions(folder, count, clips=None, tasks=("one", "two"), **clip_options):
    """Question `n` is about clip `n % clips`, and the answer is that clip's number modulo four."""
    clips = clips or count
    for clip in range(clips):
        make(folder / f"{clip}.mp4", clip, **clip_options)
    rows = [
        {
            "id": f"q{n}",
            "task": tasks[n % clips % len(tasks)],
            "video": f"{n % clips}.mp4",
            "question": f"Question {n}: what is left over?",
            "candidates": ["0", "1", "2", "3"],
            "answer": str(n % clips % 4),
        }
        for n in range(count)
    ]
    return write_lines(folder / "questions.jsonl", rows)


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
