"""What a run works with: its questions, its models, its folder and its stores."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import anyio

from apieval.benchmarks.load import load
from apieval.client.model import Model
from apieval.client.stored import is_stale, recall
from apieval.core.call import Call, Step
from apieval.core.question import Benchmark
from apieval.core.records import RunRecord
from apieval.core.rows import Row
from apieval.core.spec import Layer, RunSpec
from apieval.errors import ApievalError
from apieval.media.store.videos import Videos
from apieval.run import folder
from apieval.run.connect import open_judge, open_model
from apieval.run.context import Context
from apieval.run.plan.fetching import NotFetched, offer_of
from apieval.run.plan.preflight import check_annotations
from apieval.run.plan.supply import Supply, open_supply
from apieval.run.replay import Replay, ReplyStore
from apieval.settings.fitting import check_marking
from apieval.settings.resolve import in_folder
from apieval.storage import key_marks, run_folder
from apieval.storage.cache import ResponseCache, cache_folder
from apieval.storage.jsonlog import JsonLog


@dataclass
class Workspace:
    """A new run's folder is made only by `claim`, so a command that is refused leaves nothing behind."""

    spec: RunSpec
    benchmark: Benchmark
    model: Model
    # The stored replies that stand for the model.
    replies: ReplyStore | None
    out: Path
    # The folder's record and rows as they were.
    earlier: RunRecord | None
    videos: Videos
    shared: Path
    held: AsyncExitStack
    locked: bool
    # With --fetch, where the videos that are not there come from.
    supply: Supply | None = None
    ledger: JsonLog[Row] = field(init=False)
    rows: list[Row] = field(init=False)
    _caches: dict[Path, ResponseCache] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.ledger = JsonLog[Row](self.out / run_folder.LEDGER)
        self.rows = run_folder.read_rows(self.ledger)

    def cache_of(self, model: Model) -> ResponseCache:
        # People reuse a function's name and revision, so its answers are shared only through a cache that they name.
        unshared = model.is_function and not self.spec.paths.cache_dir
        private = self.spec.paths.no_cache or model.weights_unknown or unshared
        if (place := self.out / "cache" if private else self.shared) not in self._caches:
            self._caches[place] = ResponseCache(place)
        return self._caches[place]

    def open_videos(self) -> AbstractAsyncContextManager[Videos]:
        """The same frame store with decoders of its own, for another thread."""
        return _open_videos(self.spec, self.shared)

    def stored(self, call: Call) -> Step | None:
        if replies := self._replies_to(call):
            return replies.recall(self.model, call)
        return recall(self.model, self.cache_of(self.model.asked(call)), call)

    def is_stale(self, step: Step) -> bool:
        """Behind stored replies, there is nobody to ask again."""
        asked = self.model.asked(step.call)
        return not self._replies_to(step.call) and is_stale(asked, self.cache_of(asked), step)

    def _replies_to(self, call: Call) -> ReplyStore | None:
        return self.replies if self.replies and (call.model == "main" or self.replies.has_verdicts) else None

    def claim(self) -> None:
        if not self.locked:
            self.held.enter_context(run_folder.sole_writer(self.out))
        if run_folder.read_record(self.out) != self.earlier:
            raise ApievalError(f"Another apieval has just written to {self.out}. Run the command again.")


@asynccontextmanager
async def open_workspace(spec: RunSpec, context: Context) -> AsyncIterator[Workspace]:
    observer = context.observer
    for note in spec.notes:
        observer.note(note)
    replies = context.replies or (Replay(spec.paths.replay) if spec.paths.replay else None)
    if spec.paths.out:
        folder.check_kind(spec.paths.out, spec, replies)
    async with AsyncExitStack() as held:
        given = context.benchmark
        if harness := context.harness_of(spec.inputs.benchmark):
            given = await anyio.to_thread.run_sync(harness.load, spec, observer, abandon_on_cancel=True)
            spec = _with_defaults(spec, given)
        supply = held.enter_context(open_supply(spec, observer)) if spec.paths.fetch and not replies else None
        benchmark = supply.benchmark if supply else given or benchmark_of(spec)
        check_annotations(benchmark, spec, observer)
        if replies:
            model = replies.model(spec, benchmark)
        else:
            model = await held.enter_async_context(
                open_model(spec, benchmark, observer, context.provider, context.engine)
            )
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="apieval-")))
        out = spec.paths.out or _default_folder(spec, model, context.root, scratch)
        locked = out.exists() and not spec.limits.dry_run
        if locked:
            held.enter_context(run_folder.sole_writer(out))
        earlier = folder.check_kind(out, spec, replies)
        if earlier and not spec.paths.out:
            # Only the model's settings could tell which folder this is, and it remembers a cap and a judge.
            spec = in_folder(spec, out)
        model = replace(model, config=folder.continued(out, earlier, spec, model.config), parser=spec.marking.parser)
        if not replies:
            model = replace(model, second_limit=folder.second_limit_in(earlier, spec, model))
            model = replace(model, sent=key_marks.sent_in(earlier, model.sent))
        if spec.judge and not (replies and replies.has_verdicts):
            judge = await held.enter_async_context(open_judge(spec.judge, benchmark, observer))
            model = replace(model, judge=judge, judges_unparsed=spec.marking.judge_unparsed)
        check_marking(spec, benchmark, observer, has_judge=bool(model.judge), spends=not replies)
        paths = spec.paths
        shared = scratch if paths.no_cache or paths.replay else cache_folder(paths.cache_dir)
        videos = await held.enter_async_context(_open_videos(spec, shared))
        yield Workspace(spec, benchmark, model, replies, out, earlier, videos, shared, held, locked, supply)


def _with_defaults(spec: RunSpec, benchmark: Benchmark) -> RunSpec:
    """Those that only its questions could tell, such as a system prompt."""
    new = {name: value for name, value in benchmark.defaults.items() if not spec.chose(name)}
    origins = {**spec.origins, **dict.fromkeys(new, "benchmark")}
    return replace(spec.changed(**new), origins=origins, said=(Layer("benchmark", new), *spec.said))


def _open_videos(spec: RunSpec, cache: Path) -> AbstractAsyncContextManager[Videos]:
    return Videos.open(cache, spec.limits.decode_timeout, spec.paths.frame_dir, spec.paths.frame_store_gb)


def benchmark_of(spec: RunSpec) -> Benchmark:
    inputs = spec.inputs
    try:
        return load(inputs.benchmark, inputs.data, inputs.videos, inputs.column, inputs.answers, spec.asking.split)
    except ApievalError as error:
        if offer := offer_of(spec, None):
            raise NotFetched(str(error), offer) from None
        raise


def _default_folder(spec: RunSpec, model: Model, root: Path, scratch: Path) -> Path:
    if not spec.paths.replay:
        return root / folder.default_name(spec, model.config)
    return scratch / "run" if spec.limits.dry_run else Path(tempfile.mkdtemp(prefix="apieval-replay-"))
