"""One engine for all the runs of a study that use the same model."""

from collections.abc import Sequence
from contextlib import AsyncExitStack

from apieval.core.config import DEFAULT_MAX_FRAMES
from apieval.core.observer import Observer
from apieval.core.question import Benchmark
from apieval.core.spec import RunSpec
from apieval.local.engines import MediaNeeds
from apieval.local.launch import Engine, Launch


class SharedEngine:
    """It keeps an engine running until a run needs another one, or until `aclose`."""

    def __init__(self, every: Sequence[RunSpec] = ()) -> None:
        self._planned = [spec for spec in every if spec.access.serve]
        # The most beside a video. A study's dry runs show it every benchmark before it starts.
        self._pictures = 0
        self._stack = AsyncExitStack()
        self._running: tuple[object, Engine] | None = None

    def needs(self, spec: RunSpec, benchmark: Benchmark) -> MediaNeeds:
        """The most that this run, or any other on the same engine, puts in a request."""
        self._pictures = max([self._pictures, *(len(question.images) for question in benchmark.questions)])
        each = [_needs(one) for one in (spec, *self._planned) if _engine_of(one) == _engine_of(spec)]
        return MediaNeeds(max(needs.images for needs in each) + self._pictures, max(needs.videos for needs in each))

    async def started(self, launch: Launch, observer: Observer) -> Engine:
        if not self._running or self._running[0] != launch.signature or self._running[1].process.poll() is not None:
            # The next one needs the same GPUs.
            await self.aclose()
            self._running = launch.signature, await self._stack.enter_async_context(launch.running(observer))
        return self._running[1]

    async def aclose(self) -> None:
        self._running = None
        await self._stack.aclose()


def order_by_engine(every: Sequence[RunSpec]) -> list[int]:
    """The indices of `every`, with the runs on one engine together and nothing else moved."""
    first: dict[object, int] = {}
    places = [
        first.setdefault(_engine_of(spec), index) if spec.access.serve else index for index, spec in enumerate(every)
    ]
    return sorted(range(len(every)), key=places.__getitem__)


def _engine_of(spec: RunSpec) -> tuple[object, ...]:
    return spec.asking.model, spec.asking.server, spec.access.engine_env, spec.access.engine_args, spec.access.gpus


def _needs(spec: RunSpec) -> MediaNeeds:
    if spec.asking.media == "video":
        return MediaNeeds(0, 1)
    return MediaNeeds(spec.asking.frames or spec.asking.max_frames or DEFAULT_MAX_FRAMES, 0)
