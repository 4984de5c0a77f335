"""What a run is given besides its description."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from apieval.client.pace.stop import StopSignal
from apieval.core.external import Figure, is_external
from apieval.core.observer import Observer
from apieval.core.question import Benchmark
from apieval.core.records import Sweep
from apieval.core.spec import Layer, RunSpec
from apieval.files import Json
from apieval.local.shared_engine import SharedEngine
from apieval.run.preview import Preview
from apieval.run.replay import ReplyStore
from apieval.settings.resolve import resolve
from apieval_providers.base import Provider

RUNS = Path("runs")


class Harness(ABC):
    """Another tool, which brings a benchmark's questions and marks the replies. Its methods block."""

    @abstractmethod
    def benchmarks_in(self, spec: RunSpec) -> list[str]:
        """Those that --benchmark stands for, since it may be a group or a glob."""

    @abstractmethod
    def defaults(self, spec: RunSpec) -> Json: ...

    @abstractmethod
    def load(self, spec: RunSpec, observer: Observer) -> Benchmark: ...

    @abstractmethod
    def figures(
        self, spec: RunSpec, replies: Sequence[Mapping[str, str]], folder: Path, observer: Observer
    ) -> dict[str, Figure]:
        """`replies` has each repeat's, by question. Raises `ApievalError`, with a reason that follows a colon."""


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
    harness: Harness | None = None
    # Of a study: the engine that its runs share, and what they record of it.
    engine: SharedEngine | None = None
    sweep: Sweep | None = None
    # This dry run only prepares a real one, so it refuses what that would.
    rehearses: bool = False
    # A dry run gives each the request of the question with that id.
    previews: Mapping[str, Callable[[Preview], None]] = field(default_factory=dict)

    def harness_of(self, benchmark: object) -> Harness | None:
        return self.harness if is_external(benchmark) else None

    def resolve(self, *said: Layer, record: Json | None = None) -> RunSpec:
        """With the defaults of a benchmark that only the harness knows."""
        spec = resolve(*said, record=record)
        if harness := self.harness_of(spec.inputs.benchmark):
            return resolve(Layer("benchmark", harness.defaults(spec)), *said, record=record)
        return spec
