"""A decoding process. It takes pickled jobs from its parent on stdin and answers on stdout."""

import errno
import faulthandler
import hashlib
import os
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import av
from PIL import Image, ImageDraw

from apieval.errors import MediaError
from apieval.files import Json
from apieval.media.decode import frames as decode
from apieval.media.decode import images, inspection, sound, strip, video
from apieval.media.decode.header import read_header
from apieval.media.decode.picture import Painter, letterboxed, to_jpeg, to_png
from apieval.media.plan.clip import Clip, Size, VideoInfo
from apieval.media.plan.layout import ImageFormat, Seek, Spacing
from apieval.media.store import fingerprint
from apieval.media.store import frames as store
from apieval.media.store.pool import READY, SAVE_MEMORY

SHAPE_CLIP_SIZE = (224, 224)
# Such pictures are often diagrams, with small print.
PICTURE_QUALITY = 95


def inspect(path: Path, sha256: str) -> VideoInfo:
    with fingerprint.unchanged(path, sha256):
        return inspection.inspect(path)


def extract(
    entry: Path,
    clip: Clip,
    count: int,
    spacing: Spacing,
    size: Size,
    seek: Seek = "exact",
    form: ImageFormat = "jpeg",
    threads: int = 1,
) -> Json:
    encode = to_png if form == "png" else to_jpeg
    with store.spool(entry) as spool:

        def set_aside(jpeg: bytes) -> tuple[int, int]:
            return spool.tell(), spool.write(jpeg)

        def fetched(start: int, length: int) -> bytes:
            spool.seek(start)
            return spool.read(length)

        with fingerprint.unchanged(clip.path, clip.sha256):
            if clip.info.from_images:
                frames = images.sample(clip, count, spacing, size, lambda picture: set_aside(encode(picture)))
            else:
                painter = Painter(size, clip.info)
                frames = decode.sample(
                    clip, count, spacing, lambda frame: set_aside(encode(painter.padded(frame))), seek, threads
                )
        times = [round(time, 4) for time, _ in frames]
        return store.write(entry, (fetched(*place) for _, place in frames), {"times": times})


def cut(
    entry: Path,
    clip: Clip,
    size: Size,
    with_sound: bool,
    from_zero: bool = False,
    rate: float | None = None,
    threads: int = 1,
) -> Json:
    with store.spool(entry) as file:
        with fingerprint.unchanged(clip.path, clip.sha256):
            made = video.cut(file, clip, size, with_sound, from_zero, rate, threads)
        return store.write(entry, [file], made._asdict())


def join(entry: Path, picks: Sequence[tuple[Path, int]], size: Size, rate: float) -> Json:
    with store.spool(entry) as file:
        made = video.join(file, (letterboxed(jpeg, size) for jpeg in store.Picked(picks)), size, rate)
        return store.write(entry, [file], made._asdict())


def letterbox(entry: Path, picks: Sequence[tuple[Path, int]], size: Size) -> Json:
    return store.write(entry, (to_jpeg(letterboxed(jpeg, size)) for jpeg in store.Picked(picks)), {})


def soundtrack(entry: Path, clips: Sequence[Clip], counts: Sequence[int], order: Sequence[int], form: str) -> Json:
    """Each frame has its share of its clip's sound, and `order` is that of the frames."""
    parts = []
    for clip, count in zip(clips, counts, strict=True):
        with fingerprint.unchanged(*(clip.sound_file or (clip.path, clip.sha256))):
            parts += sound.in_parts(sound.samples_of(clip), count)
    with store.spool(entry) as file:
        seconds = sound.write(file, [parts[index] for index in order], form)
        return store.write(entry, [file], {"seconds": seconds})


def picture(entry: Path, source: Path | bytes, sha256: str, limit: tuple[int, int], form: str = "jpeg") -> Json:
    content = source if isinstance(source, bytes) else source.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise MediaError("it has changed since the run began. Run the command again")
    shown = images.beside_the_video(content, limit)
    encoded = to_png(shown) if form == "png" else to_jpeg(shown, PICTURE_QUALITY)
    return store.write(entry, [encoded], {"size": shown.size})


def draw_red_shape(path: Path, frames: int, rate: float) -> None:
    """A clip for `doctor`. The shape moves, so that no server can drop a frame as a repeat."""
    pictures = [Image.new("RGB", SHAPE_CLIP_SIZE, "white") for _ in range(frames)]
    for index, frame in enumerate(pictures):
        ImageDraw.Draw(frame).circle((80 + 64 * index / frames, 112), 60, fill="#e01010")
    with path.open("wb") as file:
        video.join(file, pictures, SHAPE_CLIP_SIZE, rate)


JOBS: dict[str, Callable[..., Any]] = {
    job.__name__: job
    for job in (
        read_header,
        inspect,
        extract,
        cut,
        join,
        letterbox,
        soundtrack,
        picture,
        draw_red_shape,
        strip.thumbnails,
    )
}


def _for_the_parent(error: Exception) -> Exception:
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return MediaError(f"the decoder ran out of memory. {SAVE_MEMORY}")
    if isinstance(error, av.FFmpegError):
        return MediaError(f"FFmpeg says: {error.strerror}")
    if isinstance(error, MediaError | OSError | store.Gone):
        # A traceback would keep the job's frames in memory.
        return error.with_traceback(None)
    return MediaError(f"decoding failed with {error!r}")


def serve() -> None:
    # Native code may print, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "wb")
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    answers.write(READY)
    answers.flush()
    jobs = os.fdopen(0, "rb")
    while jobs.peek(1):
        name, arguments, hashes, deadline_s = pickle.load(jobs)
        fingerprint.KNOWN.update(hashes)
        # The parent ends a job that hangs. This ends it if the parent has been killed.
        faulthandler.dump_traceback_later(deadline_s + 5, exit=True)
        try:
            result = JOBS[name](*arguments)
        except Exception as error:
            result = _for_the_parent(error)
        faulthandler.cancel_dump_traceback_later()
        answer = pickle.dumps(result)
        answers.write(len(answer).to_bytes(8) + answer)
        answers.flush()


if __name__ == "__main__":
    serve()
