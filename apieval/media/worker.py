"""A decoding process. It takes pickled jobs from its parent on stdin and answers on stdout."""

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
from apieval.media import decode, store, strip, video
from apieval.media.layout import Clip, Size, Spacing
from apieval.media.picture import Painter, letterboxed, to_jpeg
from apieval.media.timeline import inspect

SHAPE_CLIP_SIZE = (224, 224)


def extract(entry: Path, clip: Clip, count: int, spacing: Spacing, size: Size) -> Json:
    frames = decode.sample(clip, count, spacing, Painter(size, clip.info.rotation).jpeg)
    return store.write(entry, [jpeg for _, jpeg in frames], {"times": [round(time, 4) for time, _ in frames]})


def cut(entry: Path, clip: Clip, size: Size, sound: bool) -> Json:
    return _store_video(entry, video.cut(clip, size, sound))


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
    job.__name__: job for job in (inspect, extract, cut, join, letterbox, draw_red_shape, strip.thumbnails)
}


def serve() -> None:
    # Native code may print, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    jobs = os.fdopen(0, "rb")
    while jobs.peek(1):
        name, arguments, deadline_s = pickle.load(jobs)
        # The parent ends a job that hangs. This ends it if the parent has been killed.
        faulthandler.dump_traceback_later(deadline_s + 5, exit=True)
        try:
            result = JOBS[name](*arguments)
        except av.FFmpegError as error:
            result = MediaError(f"FFmpeg says: {error.strerror}")
        except (MediaError, OSError, store.Gone) as error:
            result = error
        except Exception as error:
            result = MediaError(f"decoding failed with {error!r}")
        faulthandler.cancel_dump_traceback_later()
        answer = pickle.dumps(result)
        answers.write(len(answer).to_bytes(8) + answer)
        answers.flush()


if __name__ == "__main__":
    serve()
