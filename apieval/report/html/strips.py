"""Which frames the page shows for each answer, within a number of bytes.

A ledger row has the time of every frame in the order of showing, so no setting or probe is worked out again here.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from apieval.core.config import RunConfig
from apieval.core.rows import Row
from apieval.errors import MediaError
from apieval.media.plan.clip import Size, VideoInfo
from apieval.media.plan.layout import fit

STRIP_LENGTHS = (12, 8, 6, 4)
# With fewer bytes a picture shows too little; with more it gains nothing at this size.
FEWEST_BYTES, MOST_BYTES = 700, 8000
# About what the page needs to list a frame in a strip, besides its picture.
LISTING_BYTES = 24
MOST_PIXELS = 256 * 144

Infos = Mapping[str, VideoInfo | MediaError]


class Showing(NamedTuple):
    """What an answer's row and its run say of the frames."""

    row: Row
    config: RunConfig
    # Its run's folder.
    run: Path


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
_NOT_RECORDED = "This reply comes from another tool, which did not record what the model saw."
IMPORTED = Strip(f"{_NOT_RECORDED} Its video was not found.")
NO_VIDEO = Strip("The model was shown no video.")


def plan(showings: Sequence[Showing], info: Infos, room_bytes: int) -> list[Strip]:
    """One strip for each showing. Where even short strips do not all fit, the earlier showings keep theirs."""
    for length in STRIP_LENGTHS:
        strips = [_strip(showing, info, length) for showing in showings]
        if FEWEST_BYTES * len(shots_of(strips)) + listing_bytes(strips) <= room_bytes:
            return strips
    kept: dict[Strip, Strip] = {}
    shots: set[Shot] = set()
    for strip in dict.fromkeys(strips):
        new = shots_of([strip]) - shots
        if (needed := FEWEST_BYTES * len(new) + listing_bytes([strip])) <= room_bytes:
            kept[strip], room_bytes = strip, room_bytes - needed
            shots |= new
    return [kept.get(strip, NO_ROOM) for strip in strips]


def shots_of(strips: Iterable[Strip]) -> set[Shot]:
    return {frame.shot for strip in set(strips) for frame in strip.frames}


def listing_bytes(strips: Iterable[Strip]) -> int:
    return LISTING_BYTES * sum(len(strip.frames) for strip in set(strips))


def size_sent(info: VideoInfo, config: RunConfig) -> Size:
    return config.frame_size or fit(info.size, config.max_pixels)


def _strip(showing: Showing, info: Infos, length: int) -> Strip:
    row, config, _ = showing
    media, segments = row.get("media"), row.get("segments", [])
    if config.replies_from and not all(segment["sha256"] for segment in segments):
        return IMPORTED
    if config.probe == "text-only" or not segments or (media and media["kind"] == "none"):
        return NO_VIDEO
    if any(segment["sha256"] not in info for segment in segments):
        return NOT_AT_HAND
    videos = [known for segment in segments if isinstance(known := info[segment["sha256"]], VideoInfo)]
    if len(videos) < len(segments):
        return UNDECODABLE
    if config.replies_from:
        return Strip(f"{_NOT_RECORDED} These are evenly spaced stills of its video.", _stills(showing, videos, length))
    if not media:
        caption = "The request failed, so the run recorded no frames. These are evenly spaced stills of the video."
        return Strip(caption, _stills(showing, videos, min(STRIP_LENGTHS)))
    if media.get("agentic"):
        caption = (
            "Sent as native video, which the model navigated. These are evenly spaced stills of the same interval."
        )
        return Strip(caption, _stills(showing, videos, length))
    if media["times"] is None:
        caption = f"Sent as native video, and the server picked its own frames at {media['fps']:g} fps."
        stills = _stills(showing, videos, min(length, media["frames"]))
        return Strip(f"{caption} These are evenly spaced stills of the same interval.", stills)
    shown = list(zip(media.get("clips") or [0] * len(media["times"]), media["times"], strict=True))
    # Never sharper than what the model got, and as squashed.
    sizes = [fit(size_sent(video, config), MOST_PIXELS) for video in videos]
    frames = []
    for place in _subset(shown, length):
        clip, time = shown[place]
        shot = Shot(segments[clip]["sha256"], sizes[clip], time, segments[clip].get("rate", 0))
        if len(segments) == 1 and videos[0].still:
            return Strip("The image sent.", (Frame(shot, ""),))
        frames.append(Frame(shot, f"{place + 1} · " + (f"clip {clip + 1}" if len(segments) > 1 else f"{time:.2f} s")))
    which = f"{len(frames)} of the {len(shown)} frames" if len(frames) < len(shown) else f"The {len(shown)} frames"
    caption = "The one frame sent" if len(shown) == 1 else f"{which} sent, in the order shown"
    joined = ", joined into a video from which the server picked its own" if media["kind"] == "video" else ""
    return Strip(f"{caption}{joined}.", tuple(frames))


def _stills(showing: Showing, videos: Sequence[VideoInfo], length: int) -> tuple[Frame, ...]:
    frames = []
    for number, (segment, video) in enumerate(zip(showing.row["segments"], videos, strict=True), 1):
        rate, size = segment.get("rate", 0), fit(size_sent(video, showing.config), MOST_PIXELS)
        seconds = video.frames / rate if video.is_folder and rate else video.seconds
        start, end = segment["start"] or 0, min(segment["end"] or seconds, seconds)
        count = 1 if video.still else max(1, length // len(videos))
        for index in range(count if start < end else 0):
            time = round(start + (index + 0.5) * (end - start) / count, 4)
            label = f"clip {number}" if len(videos) > 1 else "" if video.still else f"{time:.2f} s"
            frames.append(Frame(Shot(segment["sha256"], size, time, rate), label))
    return tuple(frames)


def _subset(shown: Sequence[tuple[int, float]], length: int) -> list[int]:
    """Places in the order of showing. They are spread over true time, so that a probe needs no pictures of its own."""
    if len(shown) <= length:
        return list(range(len(shown)))
    in_time = sorted(range(len(shown)), key=lambda place: shown[place])
    by_clip = [list(places) for _, places in groupby(in_time, key=lambda place: shown[place][0])]
    picked: list[int] = []
    for places in by_clip:
        count = min(len(places), max(1, length // len(by_clip)))
        picked += [places[int((index + 0.5) * len(places) / count)] for index in range(count)]
    return sorted(picked)
