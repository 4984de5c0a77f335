"""The frames that each question showed, as small pictures within a number of bytes.

A ledger row has the time of every frame in the order of showing, so no setting or probe is worked out again here.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import anyio

from apieval.core.config import RunConfig
from apieval.core.records import MediaRecord, Row, SegmentRecord
from apieval.errors import MediaError
from apieval.media.index import VideoIndex
from apieval.media.layout import Clip, Size, VideoInfo, fit
from apieval.media.pool import DecoderPool
from apieval.text import plural

STRIP_LENGTHS = (12, 8, 6, 4)
# With fewer bytes a picture shows too little; with more it gains nothing at this size.
FEWEST_BYTES, MOST_BYTES = 700, 8000
MOST_PIXELS = 256 * 144
DECODE_TIMEOUT_S = 120


class Shot(NamedTuple):
    """One picture. Questions and runs that show the same frame share it."""

    sha256: str
    size: Size
    time: float
    # Of a folder of frames, and 0 for a file.
    rate: float = 0


class Frame(NamedTuple):
    shot: Shot
    label: str


class Strip(NamedTuple):
    caption: str
    frames: tuple[Frame, ...] = ()


NOT_AT_HAND = Strip("No frames: the video was not found, or is not the file that the run used.")
UNDECODABLE = Strip("No frames: the video could not be decoded.")
NO_ROOM = Strip("No frames: they were left out to keep this file small.")


@dataclass(frozen=True)
class Strips:
    # One for each row.
    strips: list[Strip]
    pictures: dict[Shot, bytes]


async def make_strips(
    rows: Sequence[Row],
    files: Mapping[str, Path],
    video_index: VideoIndex,
    room_bytes: int,
    note: Callable[[str], None],
) -> Strips:
    async with DecoderPool(DECODE_TIMEOUT_S) as pool:
        info = await video_index.info(dict(files), pool)
        strips = _plan(rows, info, room_bytes // FEWEST_BYTES)
        shots = _shots(strips)
        if len(shots) > 1000:
            note(f"Making {len(shots):,} pictures of {plural(len(files), 'video')}. --no-frames leaves them out.")
        clips = {
            (sha256, rate): Clip(files[sha256], sha256, timed := known.at_rate(rate), 0, timed.seconds)
            for sha256, rate in {(shot.sha256, shot.rate) for shot in shots}
            if isinstance(known := info[sha256], VideoInfo)
        }
        pictures = await _paint(shots, clips, min(MOST_BYTES, room_bytes // max(1, len(shots))), pool)
    strips = [strip if all(frame.shot in pictures for frame in strip.frames) else UNDECODABLE for strip in strips]
    return Strips(strips, {shot: pictures[shot] for shot in sorted(_shots(strips))})


def _shots(strips: Sequence[Strip]) -> set[Shot]:
    return {frame.shot for strip in strips for frame in strip.frames}


def _plan(rows: Sequence[Row], info: Mapping[str, VideoInfo | MediaError], most_shots: int) -> list[Strip]:
    for length in STRIP_LENGTHS:
        strips = [_strip(row, info, length) for row in rows]
        if len(_shots(strips)) <= most_shots:
            return strips
    # Mistakes are what a reader looks into, so they keep their frames.
    kept: set[Shot] = set()
    for index in sorted(range(len(rows)), key=lambda index: bool(rows[index].get("correct"))):
        new = _shots([strips[index]]) - kept
        if len(kept) + len(new) <= most_shots:
            kept |= new
        else:
            strips[index] = NO_ROOM
    return strips


def _strip(row: Row, info: Mapping[str, VideoInfo | MediaError], length: int) -> Strip:
    if not (media := row.get("media")):
        return Strip("")
    if media["kind"] == "none":
        return Strip("The model was shown no video.")
    segments = row["segments"]
    if any(segment["sha256"] not in info for segment in segments):
        return NOT_AT_HAND
    config = RunConfig.from_json({"benchmark": "", **row["settings"]})
    sizes = [_size(known, config) for s in segments if isinstance(known := info[s["sha256"]], VideoInfo)]
    if len(sizes) < len(segments):
        return UNDECODABLE
    if media["times"] is None:
        return _of_native_video(media, segments[0], sizes[0], min(length, media["frames"]))
    shown = list(zip(media.get("clips") or [0] * len(media["times"]), media["times"], strict=True))
    frames = []
    for place in _subset(shown, length):
        clip, time = shown[place]
        label = f"{place + 1} · clip {clip + 1}" if len(segments) > 1 else f"{place + 1} · {time:.2f} s"
        frames.append(Frame(Shot(segments[clip]["sha256"], sizes[clip], time, segments[clip].get("rate", 0)), label))
    which = f"{len(frames)} of the {len(shown)} frames" if len(frames) < len(shown) else f"The {len(shown)} frames"
    caption = "The one frame sent" if len(shown) == 1 else f"{which} sent, in the order shown"
    joined = ", joined into a video from which the server picked its own" if media["kind"] == "video" else ""
    return Strip(f"{caption}{joined}.", tuple(frames))


def _size(info: VideoInfo, config: RunConfig) -> Size:
    """Never sharper than what the model got, and as squashed."""
    most_pixels = min(config.max_pixels or MOST_PIXELS, MOST_PIXELS)
    return fit(config.frame_size or info.size, most_pixels)


def _of_native_video(media: MediaRecord, segment: SegmentRecord, size: Size, count: int) -> Strip:
    times = [round((segment["start"] or 0) + (index + 0.5) * media["seconds"] / count, 4) for index in range(count)]
    return Strip(
        f"Sent as native video, and the server picked its own frames at {media['fps']:g} fps. "
        "These are evenly spaced stills of the same interval.",
        tuple(Frame(Shot(segment["sha256"], size, time), f"{time:.2f} s") for time in times),
    )


def _subset(shown: Sequence[tuple[int, float]], length: int) -> list[int]:
    """Places in the order of showing. They are spread over true time, so that a probe needs no pictures of its own."""
    in_time = sorted(range(len(shown)), key=lambda place: shown[place])
    if len(shown) <= length:
        return sorted(in_time)
    by_clip = [list(places) for _, places in groupby(in_time, key=lambda place: shown[place][0])]
    picked: list[int] = []
    for places in by_clip:
        count = min(len(places), max(1, length // len(by_clip)))
        picked += [places[int((index + 0.5) * len(places) / count)] for index in range(count)]
    return sorted(picked)


async def _paint(
    shots: set[Shot], clips: Mapping[tuple[str, float], Clip], most_bytes: int, pool: DecoderPool
) -> dict[Shot, bytes]:
    by_video: dict[tuple[str, float, Size], list[Shot]] = defaultdict(list)
    for shot in sorted(shots):
        by_video[shot.sha256, shot.rate, shot.size].append(shot)
    waiting, pictures = iter(by_video.items()), dict[Shot, bytes]()

    async def work() -> None:
        for (sha256, rate, size), wanted in waiting:
            try:
                made = await pool.run(
                    "thumbnails", clips[sha256, rate], [shot.time for shot in wanted], size, most_bytes
                )
            except (MediaError, OSError):
                continue
            pictures.update(zip(wanted, made, strict=True))

    async with anyio.create_task_group() as tasks:
        for _ in range(pool.size):
            tasks.start_soon(work)
    return pictures
