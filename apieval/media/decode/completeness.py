"""Whether a file holds all that its header promises."""

import uuid
from itertools import pairwise

import av

from apieval.errors import MediaError
from apieval.media.decode.mp4 import Header
from apieval.media.decode.timeline import Source, Timeline

# These state the length of their longest stream. FFmpeg only estimates that of others, such as MPEG-TS.
_STATE_THEIR_LENGTH = ("matroska,", "flv")
# Headers round, and count the last frame in different ways. A file with no other sign of harm gets this much leeway.
_LEEWAY_S = 0.5
_ASF_PROPERTIES = uuid.UUID("8CABDCA1-A947-11CF-8EE4-00C00C205365").bytes_le


def require_whole(source: Source, timeline: Timeline, mp4: Header | None, indexed_frames: int) -> None:
    """`timeline` is the whole file's. `indexed_frames` is how many the file's index listed when it was opened."""
    container, stream, size = source.container, source.stream, source.path.stat().st_size
    name, entries = container.format.name, timeline.entries
    harmed = any(position >= len(entries) - 1 for position in timeline.read_errors)
    promised_s, found_s = 0.0, timeline.streams_end_s
    if mp4:
        require_listed_data(source)
        if mp4.ends_within_fragment:
            raise _cut_off("its header lists data beyond the end of the file")
        if mp4.fragmented and entries and entries[-1].malformed:
            raise _cut_off("its last fragment breaks off")
        if mp4.fragmented or mp4.announced_s:
            promised_s = max(mp4.announced_s, float((stream.duration or 0) * source.tick))
    elif name == "avi" and indexed_frames != len(entries):
        # With its index met in full, an AVI is whole, though it may end in slots that repeat the last frame.
        promised_s, harmed = float(stream.frames * source.tick), True
        found_s = float((entries[-1].stamp + 1) * source.tick) if entries else 0
        # A writer that could not go back to its header leaves a huge number there.
        promised_s = 0 if stream.frames >= 2**30 else promised_s
    elif name == "asf":
        if _asf_size(source) > size:
            raise _cut_off("its header lists data beyond the end of the file")
    elif name == "mxf" or (name.startswith(_STATE_THEIR_LENGTH) and stream.duration is None):
        # Where Matroska or FLV gives a stream a length of its own, FFmpeg has guessed it from the bit rate.
        promised_s = (container.duration or 0) / av.time_base
    longest_gap_s = max((later - earlier for earlier, later in pairwise(timeline.times)), default=promised_s / 2)
    leeway_s = 1.5 * timeline.usual_gap_s if harmed else max(_LEEWAY_S, 3 * longest_gap_s)
    if found_s < promised_s - leeway_s:
        raise _cut_off(f"its header promises {promised_s:.2f} s, and it holds {found_s:.2f} s")


def require_listed_data(source: Source) -> None:
    """Of an MP4, whose index shows a cut without any reading."""
    size, tracks = source.path.stat().st_size, (source.stream, *source.container.streams.audio)
    if any(entry.pos + entry.size > size for track in tracks for entry in track.index_entries[-64:]):
        raise _cut_off("its header lists data beyond the end of the file")


def _asf_size(source: Source) -> int:
    with source.path.open("rb") as file:
        properties = file.read(2**16).partition(_ASF_PROPERTIES)[2]
    is_broadcast = int.from_bytes(properties[72:73]) & 1
    return 0 if is_broadcast else int.from_bytes(properties[24:32], "little")


def _cut_off(sign: str) -> MediaError:
    return MediaError(f"it is damaged or cut off: {sign}")
