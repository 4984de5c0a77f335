"""The strips' pictures: shrunk from the frames that runs left in the frame store, or else decoded again."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import anyio
from pybase64 import b64encode_as_string

from apieval.errors import MediaError
from apieval.files import Json
from apieval.media.plan.clip import Clip, Size, VideoInfo
from apieval.media.plan.layout import MediaOptions
from apieval.media.store.frames import FrameStore, Gone
from apieval.media.store.pool import DecoderPool
from apieval.media.store.preparer import Preparer
from apieval.media.store.videos import Videos
from apieval.report.html import beside, strips
from apieval.report.html.entries import Entry
from apieval.report.html.strips import Infos, Shot, Showing, Strip
from apieval.run.locate import Attached, Folders, locate_attached, locate_by_name, locate_videos
from apieval.storage.run_folder import cache_of
from apieval.text import plural

# The most of the room that sound and a question's own pictures may take.
_BESIDE_SHARE = 0.4


class Pictured(NamedTuple):
    # One for each showing.
    strips: list[Strip]
    pictures: dict[Shot, bytes]
    # For each showing, what went beside its video, and the files that those name.
    besides: list[beside.Shown | None]
    contents: list[bytes]

    def to_json(self, order: Sequence[int]) -> Json:
        """`of` has the place in `strips` of each showing, in that `order`."""
        pictures = {shot: place for place, shot in enumerate(self.pictures)}
        places = {strip: place for place, strip in enumerate(dict.fromkeys(self.strips))}
        captions = {caption: place for place, caption in enumerate(dict.fromkeys(strip.caption for strip in places))}
        return {
            "of": [places[self.strips[index]] for index in order],
            "captions": list(captions),
            "strips": [[captions[s.caption], [[pictures[shot], label] for shot, label in s.frames]] for s in places],
            "pictures": [b64encode_as_string(picture) for picture in self.pictures.values()],
            "beside": beside.to_json([self.besides[index] for index in order], self.contents),
        }


class _Sampling(NamedTuple):
    """Frames that a run took from an interval of a video."""

    start: float | None
    end: float | None
    options: MediaOptions
    times: tuple[float, ...]


class _NoDecoder(DecoderPool):
    """With this, a `Preparer` finds what the store has and adds nothing to it."""

    async def run(self, job: str, *arguments: Any) -> Any:
        raise Gone


async def make_pictures(
    showings: Sequence[Showing], entries: Sequence[Entry], moved: Folders, room_bytes: int, note: Callable[[str], None]
) -> Pictured:
    # No run has hashed the videos of imported replies, so the first report does that for all later ones.
    has_imported = any(entry.settings.replies_from for entry in entries)
    async with Videos.open(cache_of(entries[0].record), remembers=has_imported) as videos:
        files: dict[str, Path] = {}
        hashes: dict[Path, str] = {}
        attached = Attached({}, {})
        for entry in entries:
            found = locate_attached(entry.record, (row for row, _ in entry.marked.rows()), moved, videos.index)
            attached = Attached(attached.images | found.images, attached.sounds | found.sounds)
            lacking = [s for row, _ in entry.marked.rows() for s in row["segments"] if s["sha256"] not in files]
            if entry.settings.replies_from:
                paths = locate_by_name(entry.record, {segment["name"] for segment in lacking}, moved)
                hashes |= videos.index.hashes(set(paths.values()) - hashes.keys())
                named = {name: hashes[path] for name, path in paths.items() if path in hashes}
                files |= {sha256: paths[name] for name, sha256 in named.items()}
                showings = [_with_hashes(one, named) if one.run == entry.run.path else one for one in showings]
            else:
                files |= locate_videos(entry.record, lacking, moved, videos.index)
        info = await videos.index.info(files, videos.pool)
        rest = beside.Beside(videos, files, attached, int(room_bytes * _BESIDE_SHARE))
        besides = [await rest.of(showing) for showing in showings]
        room_bytes -= sum(map(len, rest.contents)) + beside.listing_bytes(besides)
        planned = strips.plan(showings, info, room_bytes)
        shots = strips.shots_of(planned)
        if len(shots) > 1000:
            note(f"Making {len(shots):,} pictures of {plural(len(files), 'video')}. --no-frames leaves them out.")
        most_bytes = min(strips.MOST_BYTES, (room_bytes - strips.listing_bytes(planned)) // max(1, len(shots)))
        painter = _Painter(videos.pool, videos.store, _samplings(showings, info), most_bytes)
        by_video: dict[tuple[str, float, Size], list[Shot]] = defaultdict(list)
        for shot in sorted(shots):
            by_video[shot.sha256, shot.rate, shot.size].append(shot)
        waiting = iter(by_video.items())

        async def work() -> None:
            for (sha256, rate, _), wanted in waiting:
                with suppress(MediaError, OSError):
                    if isinstance(video := info[sha256], VideoInfo):
                        timed = video.at_rate(rate)
                        await painter.paint(Clip(files[sha256], sha256, timed, 0, timed.seconds), wanted)

        async with anyio.create_task_group() as tasks:
            # One more than the decoders, so that a job is always ready for the next that comes free.
            for _ in range(videos.pool.size + 1):
                tasks.start_soon(work)
    made = painter.pictures
    planned = [strip if all(frame.shot in made for frame in strip.frames) else strips.UNDECODABLE for strip in planned]
    return Pictured(planned, {shot: made[shot] for shot in sorted(strips.shots_of(planned))}, besides, rest.contents)


def _with_hashes(showing: Showing, by_name: Mapping[str, str]) -> Showing:
    segments = [segment | {"sha256": by_name.get(segment["name"], "")} for segment in showing.row["segments"]]
    return showing._replace(row=showing.row | {"segments": segments})


def _samplings(showings: Iterable[Showing], info: Infos) -> dict[tuple[str, float], dict[_Sampling, None]]:
    """For each video and rate, the ways in which runs sampled it."""
    found: dict[tuple[str, float], dict[_Sampling, None]] = defaultdict(dict)
    for row, config, _ in showings:
        if not (media := row.get("media")) or not (times := media.get("times")):
            continue
        clips, spacing = media.get("clips") or [0] * len(times), config.spacing
        for number, segment in enumerate(row["segments"]):
            own = tuple(sorted(time for clip, time in zip(clips, times, strict=True) if clip == number))
            if own and isinstance(video := info.get(segment["sha256"]), VideoInfo):
                size = strips.size_sent(video, config)
                options = MediaOptions(
                    frames=len(own), size=size, spacing="middles" if spacing == "starts" else spacing
                )
                options = replace(options, seek="keyframe") if config.seek == "keyframe" else options
                sampling = _Sampling(segment["start"], segment["end"], options, own)
                found[segment["sha256"], segment.get("rate", 0)][sampling] = None
    return found


class _Painter:
    def __init__(
        self,
        pool: DecoderPool,
        store: FrameStore,
        samplings: Mapping[tuple[str, float], Iterable[_Sampling]],
        most_bytes: int,
    ) -> None:
        self._pool, self._store, self._samplings, self._most_bytes = pool, store, samplings, most_bytes
        self.pictures: dict[Shot, bytes] = {}

    async def paint(self, video: Clip, shots: Sequence[Shot]) -> None:
        """The shots are of one size, and in the order of time."""
        for sampling in self._samplings.get((video.sha256, shots[0].rate), ()):
            sharp_enough = math.prod(sampling.options.size or ()) >= math.prod(shots[0].size)
            wanted = [shot for shot in shots if shot.time in sampling.times and shot not in self.pictures]
            if wanted and sharp_enough:
                with suppress(Gone, MediaError, OSError):
                    await self._from_store(video, sampling, wanted)
        await self._shrink(video, [shot for shot in shots if shot not in self.pictures])

    async def _from_store(self, video: Clip, sampling: _Sampling, shots: Sequence[Shot]) -> None:
        end = min(sampling.end or video.end, video.end)
        clip = Clip(video.path, video.sha256, video.info, sampling.start or 0.0, end)
        async with Preparer(sampling.options, self._store, _NoDecoder(0)).prepared([clip]) as stored:
            picks = dict(zip(stored.record["times"], stored.picks, strict=True))
            found = [shot for shot in shots if shot.time in picks]
            await self._shrink(video, found, [picks[shot.time] for shot in found])

    async def _shrink(self, video: Clip, shots: Sequence[Shot], stored: Sequence[tuple[Path, int]] = ()) -> None:
        if shots:
            times = [shot.time for shot in shots]
            made = await self._pool.run("thumbnails", video, times, shots[0].size, self._most_bytes, stored)
            self.pictures.update(zip(shots, made, strict=True))
