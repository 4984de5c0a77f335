"""Several runs under one cap. A sweep, a set of probes and several benchmarks only make its list."""

from collections import Counter
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from apieval.core.config import RunConfig
from apieval.core.fields import SETTINGS, flag
from apieval.core.identity import variant_suffix
from apieval.core.observer import Forecast, Observer
from apieval.core.spec import Layer, RunSpec
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.local.shared_engine import SharedEngine, order_by_engine
from apieval.run.context import Context
from apieval.run.evaluate import Result, evaluate
from apieval.run.record import place_of
from apieval.settings.remembered import study_layer
from apieval.settings.resolve import study_cap
from apieval.storage import study_folder

_FOR_ONE_RUN = ("record", "replay", "shard", "against")


class Member(NamedTuple):
    # What tells it from the others, in messages and in the table.
    label: str
    said: Sequence[Layer]
    # The name of its row in a table.
    name: str | None = None
    # What the study's folder remembers of it.
    record: Json | None = None


def label_of(values: Json) -> str:
    shown = (name if name in SETTINGS and SETTINGS[name].about.secret else f"{name}={v}" for name, v in values.items())
    return " ".join(shown) or "plain"


class Study:
    """Every run's settings are checked, and its cost is estimated, before the first is paid for."""

    def __init__(self, members: Sequence[Member], context: Context, settings_sha256: str | None = None) -> None:
        """Its folder is `context.root`. `settings_sha256` lets a later command with more benchmarks find that."""
        self.root, self._context, self._settings_sha256 = context.root, context, settings_sha256
        study_folder.require_free(self.root)
        members = self._with_what_it_keeps(members)
        specs = [self._resolved(member) for member in members]
        order = order_by_engine(specs)
        self._members = [members[index] for index in order]
        self._shared, self._named_cap = study_cap(
            specs, study_folder.limits_of(self.root), self.root / study_folder.BUDGET
        )
        self.specs = [self._resolved(member, self._shared) for member in self._members]
        self.labels = [member.label for member in self._members]
        self.is_dry = self.specs[0].limits.dry_run
        self.planned: list[Result] = []
        self._engine = SharedEngine(self.specs)
        self._context = replace(self._context, engine=self._engine)

    async def plan(self) -> Forecast:
        self.planned = [await self._dry_run(spec, label) for spec, label in zip(self.specs, self.labels, strict=True)]
        folders = self._kept_apart([result.out or self.root for result in self.planned])
        for index, (member, out) in enumerate(zip(self._members, folders, strict=True)):
            self.specs[index] = self._resolved(member, self._shared | {"out": out})
            if out != self.planned[index].out:
                self.planned[index] = await self._dry_run(self.specs[index], member.label)
        return self._total([result.forecast for result in self.planned])

    async def run(self) -> Result:
        """A run that cannot finish does not hold up the others, unless the cap, the disk or the user stopped it."""
        observer, signal = self._context.observer, self._context.signal
        estimate = await self.plan()
        observer.study_forecast(estimate, len(self.specs), self.root)
        if self.is_dry:
            return Result(None, None, estimate, estimate, out=self.root, runs=self.planned)
        capped_by_default = any(spec.has_default_cap for spec in self.specs)
        if capped_by_default and estimate.passes_cap and observer.lifts_cap(estimate):
            self.specs = [spec.with_limits(yes=True) for spec in self.specs]
        self._remember()
        results: list[Result] = []
        async with aclosing(self._engine):
            for number, (spec, label) in enumerate(zip(self.specs, self.labels, strict=True), 1):
                observer.note(f"\nRun {number} of {len(self.specs)}: {label}")
                signal.stopped = None
                results.append(await evaluate(spec, self._context))
                if signal.stopped and signal.stopped.cause in ("cap", "disk", "interrupted"):
                    break
        stops = [result.stopped for result in results if result.stopped and not result.stopped.is_success]
        left = [*(result.remaining for result in results), *(one.forecast for one in self.planned[len(results) :])]
        return Result(None, None, estimate, self._total(left), stops[-1] if stops else None, self.root, runs=results)

    def _with_what_it_keeps(self, members: Sequence[Member]) -> list[Member]:
        """A run that has not begun has no folder to remember its price and judge."""
        stored = {label: record for label, _, record in study_folder.read(self.root)}
        # Only a sweep's runs can differ in these, so any other that is new takes those of the first.
        common = None if self._context.sweep else next(iter(stored.values()), None)
        return [
            member._replace(said=[study_layer(record), *member.said])
            if (record := stored.get(member.label, common))
            else member
            for member in members
        ]

    def _resolved(self, member: Member, shared: Json | None = None) -> RunSpec:
        try:
            spec = self._context.resolve(*member.said, Layer("flag", shared or {}), record=member.record)
        except ApievalError as error:
            raise ApievalError(f"{member.label}: {error}") from None
        values = vars(spec.paths) | vars(spec.selection)
        if refused := [flag(name) for name in _FOR_ONE_RUN if values[name]]:
            raise ApievalError(f"{', '.join(refused)} is for a single run. Use it with `apieval run`.")
        return replace(spec, name=member.name or spec.name, named_cap=self._named_cap if shared else spec.named_cap)

    async def _dry_run(self, spec: RunSpec, label: str) -> Result:
        quiet = replace(self._context, observer=_Quiet(self._context.observer), rehearses=not self.is_dry)
        try:
            result = await evaluate(spec.with_limits(dry_run=True), quiet)
        except ApievalError as error:
            raise ApievalError(f"{label}: {error}") from None
        if spec.has_default_cap and result.forecast.requests and result.forecast.likely_usd is None:
            raise ApievalError(f"{label}: no price is known, so no cap can be kept. Give a `price`, or --yes.")
        return result

    def _kept_apart(self, folders: Sequence[Path]) -> list[Path]:
        """Runs that differ only in what a folder's name leaves out, such as the task or the address, get one each."""
        unseeded = [
            (out, spec.changed(seed=0).selection, spec.access, spec.limits, spec.marking)
            for spec, out in zip(self.specs, folders, strict=True)
        ]
        for spec, label, same in zip(self.specs, self.labels, unseeded, strict=True):
            if not spec.selection.limit and unseeded.count(same) > 1:
                raise ApievalError(
                    f"{label}: `seed` sets only the order of the questions, so these runs would share one set of "
                    "answers. To sample each question several times, set `repeats`."
                )
        sharing = Counter(folders)
        return [
            Path(f"{out}-{variant_suffix(label)}") if sharing[out] > 1 else out
            for out, label in zip(folders, self.labels, strict=True)
        ]

    def _remember(self) -> None:
        runs = [
            (label, spec.paths.out or self.root, _stored(spec, planned.config) | {"sweep": self._context.sweep})
            for label, spec, planned in zip(self.labels, self.specs, self.planned, strict=True)
        ]
        study_folder.write(self.root, runs, self._settings_sha256)

    def _total(self, forecasts: Sequence[Forecast]) -> Forecast:
        caps = [spec.cap for spec in self.specs if spec.cap is not None]
        spent = study_folder.committed(self.root, self._shared["budget"])
        return Forecast.total(forecasts, spent, min(caps, default=None))


def _stored(spec: RunSpec, planned: RunConfig | None) -> Json:
    """Like run.json, for a run that may not have begun."""
    assert planned
    settings = vars(spec.asking) | {"custom_prompts": planned.custom_prompts, "examples": planned.examples}
    return {**spec.changed(benchmark=place_of(spec)).to_json(), "settings": settings, "judge": None}


class _Quiet(Observer):
    """Each run gives its own notes and warnings when its turn comes."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def counting(self, work: str, done: int, total: int) -> None:
        self._observer.counting(work, done, total)

    def note(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        pass
