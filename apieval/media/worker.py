"""A decoding process. It takes pickled jobs from its parent on stdin and answers on stdout."""

import errno
import faulthandler
import os
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import av
from PIL import Image, ImageDraw

from apieval.errors import MediaError
from apieval.files import Json
from apieval.media import decode, fingerprint, images, inspection, store, strip, video
from apieval.media.header import read_header
from apieval.media.layout import Clip, Size, Spacing, VideoInfo
from apieval.media.picture import Painter, letterboxed, to_jpeg
from apieval.media.pool import READY, SAVE_MEMORY

SHAPE_CLIP_SIZE = (224, 224)


def inspect(path: Path, sha256: str) -> VideoInfo:
    with fingerprint.unchanged(path, sha256):
        return inspection.inspect(path)


def extract(entry: Path, clip: Clip, count: int, spacing: Spacing, size: Size) -> Json:
    with fingerprint.unchanged(clip.path, clip.sha256):
        if clip.info.from_images:
            frames = images.sample(clip, count, spacing, size, to_jpeg)
        else:
            frames = decode.sample(clip, count, spacing, Painter(size, clip.info).jpeg)
    return store.write(entry, [jpeg for _, jpeg in frames], {"times": [round(time, 4) for time, _ in frames]})


def cut(entry: Path, clip: Clip, size: Size, sound: bool) -> Json:
    with fingerprint.unchanged(clip.path, clip.sha256):
        made = video.cut(clip, size, sound)
    return _store_video(entry, made)


def join(entry: Path, picks: Sequence[tuple[Path, int]], size: Size, rate: float) -> Json:
    return _store_video(entry, video.join((letterboxed(jpeg, size) for jpeg in store.read_picked(picks)), size, rate))


def letterbox(entry: Path, picks: Sequence[tuple[Path, int]], size: Size) -> Json:
    return store.write(entry, [to_jpeg(letterboxed(jpeg, size)) for jpeg in store.read_picked(picks)], {})


def draw_red_shape(path: Path, frames: int, rate: float) -> None:
    """A clip for `doctor`. The shape moves, so that no server can drop a frame as a repeat."""
    pictures = [Image.new("RGB", SHAPE_CLIP_SIZE, "white") for _ in range(frames)]
    for index, picture in enumerate(pictures):
        ImageDraw.Draw(picture).circle((80 + 64 * index / frames, 112), 60, fill="#e01010")
    path.write_bytes(video.join(pictures, SHAPE_CLIP_SIZE, rate).data)


def _store_video(entry: Path, made: video.Cut) -> Json:
    meta = {"mime": made.mime, "method": made.method, "size": made.size, "offsets": made.offsets}
    return store.write(entry, [made.data], meta)


JOBS: dict[str, Callable[..., Any]] = {
    job.__name__: job for job in (read_header, inspect, extract, cut, join, letterbox, draw_red_shape, strip.thumbnails)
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
