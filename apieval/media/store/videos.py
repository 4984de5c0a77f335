"""The videos of a run: what is known of each file, and the processes and store that prepare them."""

import math
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

import anyio

from apieval.core.fields import SETTINGS
from apieval.core.observer import Counting
from apieval.core.question import Segment
from apieval.errors import MediaError
from apieval.media.plan.clip import EPSILON_S, Clip, VideoInfo
from apieval.media.store.frames import FrameStore
from apieval.media.store.index import VideoIndex
from apieval.media.store.pool import DecoderPool

# With a path or a name, it stands for the hash of a file that has not been read whole. It is never stored.
_UNREAD = "unread "
# More at once would only hold up the first of them.
_FILES_AT_ONCE = 2
# What an estimate takes a video to be, if none of the run's videos is at hand.
_USUAL = VideoInfo(60.0, 1800, (1280, 720), rotation=0, stretched=False, codec="h264", orderly=True, has_sound=True)


def is_unread(segment: Segment) -> bool:
    return segment.sha256.startswith(_UNREAD)


class Videos:
    def __init__(self, index: VideoIndex, store: FrameStore, pool: DecoderPool) -> None:
        self.index, self.store, self.pool = index, store, pool
        self._info: dict[str, VideoInfo | MediaError] = {}
        self._hashes: dict[Path, str] = {}
        self._assumed: set[str] = set()
        self._typical = (0, _USUAL)
        self._reading: WeakValueDictionary[Path, anyio.Lock] = WeakValueDictionary()
        self._readers = anyio.Semaphore(_FILES_AT_ONCE)

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        cache: Path,
        timeout_s: float = SETTINGS["decode_timeout"].default,
        frame_dir: Path | None = None,
        store_gb: float = math.inf,
        *,
        remembers: bool = True,
    ) -> AsyncIterator["Videos"]:
        """Nothing is written, and no decoder starts, until a video is used. `remembers` is the index's."""
        async with DecoderPool(timeout_s) as pool:
            index = VideoIndex(cache / "videos", remembers=remembers)
            yield cls(index, FrameStore(frame_dir or cache / "frames", store_gb * 1e9), pool)

    async def inspect(self, segments: Iterable[Segment], counting: Counting = lambda *_: None) -> None:
        unknown = (s for s in segments if s.sha256 and s.sha256 not in self._info and not self.is_assumed(s))
        self._info |= await self.index.info({s.sha256: s.path for s in unknown if s.path}, self.pool, counting)

    def assume(self, segment: Segment, sha256: str | None = None) -> Segment:
        """Of a video that is not there. It counts as a typical one until it is read, and has a stand-in for a hash."""
        if sha256 is None:
            sha256 = f"{_UNREAD}{segment.path or segment.name}"
        self._assumed.add(sha256)
        return segment._replace(sha256=sha256)

    def is_assumed(self, segment: Segment) -> bool:
        return segment.sha256 in self._assumed and segment.sha256 not in self._info

    @property
    def typical(self) -> VideoInfo:
        """The video of median length among those at hand."""
        if self._typical[0] != len(self._info):
            known = [info for info in self._info.values() if isinstance(info, VideoInfo) and not info.from_images]
            median = sorted(known, key=lambda info: info.seconds)[len(known) // 2] if known else _USUAL
            self._typical = len(self._info), replace(_USUAL, seconds=median.seconds, size=median.size)
        return self._typical[1]

    def recall(self, sha256: str, other: VideoIndex) -> bool:
        """Whether either index has the facts of a file that is not there."""
        if info := self.index.known(sha256) or other.known(sha256):
            self._info[sha256] = info
        return info is not None

    def share(self, sha256: str, other: VideoIndex) -> None:
        if isinstance(info := self._info.get(sha256), VideoInfo) and not other.known(sha256):
            other.keep(sha256, info)

    async def read_headers(self, paths: Collection[Path], counting: Counting) -> dict[Path, str]:
        """A stand-in for the hash of each file whose header is enough to plan with, or shows it to be broken."""
        headers = await self.index.headers(paths, self.pool, counting)
        self._info |= {f"{_UNREAD}{path}": header for path, header in headers.items() if header}
        return {path: f"{_UNREAD}{path}" for path, header in headers.items() if header}

    async def read(self, segment: Segment) -> Segment:
        """Hashes and inspects the file of a segment that is unread or assumed."""
        if not (segment.path and (is_unread(segment) or self.is_assumed(segment))):
            return segment
        async with self._reading.setdefault(path := segment.path, anyio.Lock()):
            if path not in self._hashes:
                async with self._readers:
                    found = await anyio.to_thread.run_sync(self.index.hashes, [path], abandon_on_cancel=True)
                    unknown = {sha256: path for sha256 in found.values() if sha256 not in self._info}
                    self._info |= await self.index.info(unknown, self.pool)
                self._hashes[path] = found.get(path, "")
        return segment._replace(sha256=self._hashes[path])

    def opens(self, segment: Segment) -> bool:
        is_known = isinstance(self._info.get(segment.sha256), VideoInfo)
        return (is_known or self.is_assumed(segment)) and self.clip(segment).seconds > EPSILON_S

    def clip(self, segment: Segment) -> Clip:
        """Of a segment that has been inspected."""
        info = self._assumed_info(segment) if self.is_assumed(segment) else self._info.get(segment.sha256)
        if not isinstance(info, VideoInfo):
            raise MediaError(str(info or "it cannot be read"))
        info = info.at_rate(segment.rate)
        end = min(segment.end or info.seconds, info.seconds)
        path = segment.path or Path(segment.name)
        sound = self._hashed(segment.sound_file) if segment.sound_file and not info.has_sound else None
        return Clip(path, segment.sha256, info, segment.start or 0.0, end, segment.timed, sound)

    def _hashed(self, path: Path) -> tuple[Path, str] | None:
        if path not in self._hashes:
            self._hashes |= self.index.hashes([path])
        return (path, self._hashes[path]) if path in self._hashes else None

    def _assumed_info(self, segment: Segment) -> VideoInfo:
        seconds = segment.end or (segment.start or 0) + self.typical.seconds
        return replace(self.typical, seconds=seconds, frames=math.ceil(seconds * _USUAL.frames / _USUAL.seconds))

    def clips(self, segments: Sequence[Segment]) -> list[Clip]:
        return [self.clip(segment) for segment in segments]
