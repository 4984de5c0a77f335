"""A decoding process. It takes pickled jobs from its parent on stdin and answers on stdout."""

import faulthandler
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import av

from apieval.errors import MediaError
from apieval.files import Json
from apieval.media import decode, store, video
from apieval.media.layout import Clip, Size, Spacing
from apieval.media.picture import Painter, letterboxed, to_jpeg
from apieval.media.timeline import inspect


def extract(entry: Path, clip: Clip, count: int, spacing: Spacing, size: Size) -> Json:
    frames = decode.sample(clip, count, spacing, Painter(size, clip.facts.rotation).jpeg)
    return store.write(entry, [jpeg for _, jpeg in frames], {"times": [round(time, 4) for time, _ in frames]})


def cut(entry: Path, clip: Clip, size: Size, sound: bool) -> Json:
    return _store_video(entry, video.cut(clip, size, sound))


def join(entry: Path, picks: Sequence[tuple[Path, int]], size: Size, rate: float) -> Json:
    return _store_video(entry, video.join((letterboxed(jpeg, size) for jpeg in store.read_picked(picks)), size, rate))


def letterbox(entry: Path, picks: Sequence[tuple[Path, int]], size: Size) -> Json:
    return store.write(entry, [to_jpeg(letterboxed(jpeg, size)) for jpeg in store.read_picked(picks)], {})


def _store_video(entry: Path, made: video.Cut) -> Json:
    meta = {"mime": made.mime, "method": made.method, "size": made.size, "offsets": made.offsets}
    return store.write(entry, [made.data], meta)


JOBS: dict[str, Callable[..., Any]] = {job.__name__: job for job in (inspect, extract, cut, join, letterbox)}


def serve() -> None:
    # Native code may print, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek(1):
        name, arguments, deadline_s = pickle.load(sys.stdin.buffer)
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
