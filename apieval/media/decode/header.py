"""What a video's header promises, found without reading the rest of the file."""

from contextlib import suppress
from pathlib import Path

import av

from apieval.media.decode.completeness import require_listed_data
from apieval.media.decode.timeline import SEEKABLE_FORMATS, Source
from apieval.media.plan.clip import VideoInfo

_INDEX_SAMPLE = 2000


def read_header(path: Path) -> VideoInfo | None:
    """Good enough for an estimate. None if the header does not state the length and size."""
    with Source(path) as source:
        stream, container = source.stream, source.container
        if container.format.name.startswith("mov,"):
            require_listed_data(source)
        seconds = float(stream.duration * source.tick) if stream.duration else (container.duration or 0) / av.time_base
        frames = stream.frames or round(seconds * (stream.average_rate or stream.guessed_rate or 0))
        if not (seconds > 0 and frames > 0 and stream.width and stream.height):
            return None
        return VideoInfo(
            seconds=seconds,
            frames=frames,
            size=(max(1, round(stream.width * (stream.sample_aspect_ratio or 1))), stream.height),
            rotation=0,
            stretched=False,
            codec=stream.codec_context.codec.canonical_name,
            orderly=container.format.name.startswith(SEEKABLE_FORMATS),
            has_sound=source.sound is not None,
            keyframes=_likely_keyframes(source, seconds),
        )


def _likely_keyframes(source: Source, seconds: float) -> int:
    """Going by the start of the file's index. 0 if that does not tell."""
    if source.container.format.name.startswith("matroska,"):
        # FFmpeg reads this format's index at the first seek.
        with suppress(av.FFmpegError):
            source.container.seek(0)
    stamps = [entry.timestamp for entry in source.stream.index_entries[:_INDEX_SAMPLE] if entry.is_keyframe]
    if len(stamps) < 2 or stamps[-1] <= stamps[0]:
        return 0
    return round(seconds * (len(stamps) - 1) / float((stamps[-1] - stamps[0]) * source.tick))
