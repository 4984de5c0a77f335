"""The videos of a run: what is known of each file, and the processes and store that prepare them."""

from collections.abc import Iterable, Sequence

from apieval.core.question import Segment
from apieval.errors import MediaError
from apieval.media.index import VideoIndex
from apieval.media.layout import Clip, VideoInfo
from apieval.media.pool import DecoderPool
from apieval.media.store import FrameStore


class Videos:
    def __init__(self, index: VideoIndex, store: FrameStore, pool: DecoderPool) -> None:
        self.index, self.store, self.pool = index, store, pool
        self._info: dict[str, VideoInfo | MediaError] = {}

    async def inspect(self, segments: Iterable[Segment]) -> None:
        files = {s.sha256: s.path for s in segments if s.path and s.sha256 and s.sha256 not in self._info}
        self._info |= await self.index.info(files, self.pool)

    def clip(self, segment: Segment) -> Clip:
        """Of a segment that has been inspected."""
        info = self._info.get(segment.sha256)
        if segment.path is None or not isinstance(info, VideoInfo):
            raise MediaError(str(info or "it cannot be read"))
        info = info.at_rate(segment.rate)
        end = min(segment.end or info.seconds, info.seconds)
        return Clip(segment.path, segment.sha256, info, segment.start or 0.0, end)

    def clips(self, segments: Sequence[Segment]) -> list[Clip]:
        return [self.clip(segment) for segment in segments]
