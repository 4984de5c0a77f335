"""The videos of a run: what is known of each file, and the processes and store that prepare them."""

import math
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from weakref import WeakValueDictionary

import anyio

from apieval.core.observer import Counting
from apieval.core.question import Segment
from apieval.errors import MediaError
from apieval.media.plan.layout import EPSILON_S, Clip, VideoInfo
from apieval.media.store.frames import FrameStore
from apieval.media.store.index import VideoIndex
from apieval.media.store.pool import DECODE_TIMEOUT_S, DecoderPool

# With a path, it stands for the hash of a file of which only the header has been read. It is never stored.
_UNREAD = "unread "
# More at once would only hold up the first of them.
_FILES_AT_ONCE = 2


def is_unread(segment: Segment) -> bool:
    return segment.sha256.startswith(_UNREAD)


class Videos:
    def __init__(self, index: VideoIndex, store: FrameStore, pool: DecoderPool) -> None:
        self.index, self.store, self.pool = index, store, pool
        self._info: dict[str, VideoInfo | MediaError] = {}
        self._hashes: dict[Path, str] = {}
        self._reading: WeakValueDictionary[Path, anyio.Lock] = WeakValueDictionary()
        self._readers = anyio.Semaphore(_FILES_AT_ONCE)

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        cache: Path,
        timeout_s: float = DECODE_TIMEOUT_S,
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
        files = {s.sha256: s.path for s in segments if s.path and s.sha256 and s.sha256 not in self._info}
        self._info |= await self.index.info(files, self.pool, counting)

    async def read_headers(self, paths: Collection[Path], counting: Counting) -> dict[Path, str]:
        """A stand-in for the hash of each file whose header is enough to plan with, or shows it to be broken."""
        headers = await self.index.headers(paths, self.pool, counting)
        self._info |= {f"{_UNREAD}{path}": header for path, header in headers.items() if header}
        return {path: f"{_UNREAD}{path}" for path, header in headers.items() if header}

    async def read(self, segment: Segment) -> Segment:
        """Hashes and inspects the file of an unread segment."""
        if not (segment.path and is_unread(segment)):
            return segment
        async with self._reading.setdefault(path := segment.path, anyio.Lock()):
            if path not in self._hashes:
                async with self._readers:
                    found = await anyio.to_thread.run_sync(self.index.hashes, [path], abandon_on_cancel=True)
                    await self.inspect([segment._replace(sha256=found.get(path, ""))])
                self._hashes[path] = found.get(path, "")
        return segment._replace(sha256=self._hashes[path])

    def opens(self, segment: Segment) -> bool:
        return isinstance(self._info.get(segment.sha256), VideoInfo) and self.clip(segment).seconds > EPSILON_S

    def clip(self, segment: Segment) -> Clip:
        """Of a segment that has been inspected."""
        info = self._info.get(segment.sha256)
        if segment.path is None or not isinstance(info, VideoInfo):
            raise MediaError(str(info or "it cannot be read"))
        info = info.at_rate(segment.rate)
        end = min(segment.end or info.seconds, info.seconds)
        return Clip(segment.path, segment.sha256, info, segment.start or 0.0, end, segment.timed)

    def clips(self, segments: Sequence[Segment]) -> list[Clip]:
        return [self.clip(segment) for segment in segments]
