"""What a run is given besides its description."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from apieval.client.pace.stop import StopSignal
from apieval.core.observer import Observer
from apieval.core.question import Benchmark
from apieval.core.records import Sweep
from apieval.local.shared_engine import SharedEngine
from apieval.run.preview import Preview
from apieval.run.replay import ReplyStore
from apieval_providers.base import Provider

RUNS = Path("runs")


@dataclass(frozen=True)
class Context:
    observer: Observer = field(default_factory=Observer)
    signal: StopSignal = field(default_factory=StopSignal)
    # It holds the default folder.
    root: Path = RUNS
    # Objects that take the place of --benchmark, --provider and --replay.
    benchmark: Benchmark | None = None
    provider: type[Provider] | None = None
    replies: ReplyStore | None = None
    # Of a study: the engine that its runs share, and what they record of it.
    engine: SharedEngine | None = None
    sweep: Sweep | None = None
    # This dry run only prepares a real one, so it refuses what that would.
    rehearses: bool = False
    # A dry run gives each the request of the question with that id.
    previews: Mapping[str, Callable[[Preview], None]] = field(default_factory=dict)
