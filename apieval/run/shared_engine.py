"""One engine for all the runs of a series that use the same model."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any

from apieval.benchmarks.spec import defaults_of
from apieval.core.config import DEFAULT_MAX_FRAMES
from apieval.core.observer import Observer
from apieval.errors import ApievalError
from apieval.local.engines import MediaNeeds
from apieval.local.launch import Engine, Launch
from apieval.run import like, named_models
from apieval.run.resolve import fixed_frames
from apieval.settings.fields import Settings


class _Silent(Observer):
    def note(self, message: str) -> None:
        """Each run says this when its turn comes."""


class SharedEngine:
    """It keeps an engine running until a run needs another one, or until `aclose`."""

    def __init__(self, every: Sequence[Settings] = ()) -> None:
        self._planned = [settings for settings in map(_filled_in, every) if settings.serve]
        self._stack = AsyncExitStack()
        self._running: tuple[object, Engine] | None = None

    def needs(self, settings: Settings, defaults: Mapping[str, Any]) -> MediaNeeds:
        """The most that this run, or any other on the same engine, puts in a request."""
        others = (one for one in self._planned if _engine_of(one) == _engine_of(settings))
        each = [_needs(settings, defaults), *(_needs(one, defaults_of(one.benchmark)) for one in others)]
        return MediaNeeds(max(needs.images for needs in each), max(needs.videos for needs in each))

    async def started(self, launch: Launch, observer: Observer) -> Engine:
        if not self._running or self._running[0] != launch.signature or self._running[1].process.poll() is not None:
            # The next one needs the same GPUs.
            await self.aclose()
            self._running = launch.signature, await self._stack.enter_async_context(launch.running(observer))
        return self._running[1]

    async def aclose(self) -> None:
        self._running = None
        await self._stack.aclose()


def order_by_engine(every: Sequence[Settings]) -> list[int]:
    """The indices of `every`, with the runs on one engine together and nothing else moved."""
    first: dict[object, int] = {}
    places = [
        first.setdefault(_engine_of(settings), index) if settings.serve else index
        for index, settings in enumerate(map(_filled_in, every))
    ]
    return sorted(range(len(every)), key=places.__getitem__)


def _filled_in(settings: Settings) -> Settings:
    try:
        return like.applied(named_models.expanded(settings), _Silent())
    except ApievalError:
        # The run itself reports it, under its own name.
        return settings


def _engine_of(settings: Settings) -> tuple[object, ...]:
    return settings.model, settings.server, settings.engine_env, settings.engine_args, settings.gpus


def _needs(settings: Settings, defaults: Mapping[str, Any]) -> MediaNeeds:
    if (settings.media or defaults.get("media")) == "video":
        return MediaNeeds(0, 1)
    most = settings.max_frames or defaults.get("max_frames") or DEFAULT_MAX_FRAMES
    return MediaNeeds(fixed_frames(settings, defaults) or most, 0)
