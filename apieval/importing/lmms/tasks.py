"""lmms-eval's tasks as benchmarks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from apieval.answers.marking import KINDS
from apieval.core.external import LMMS_EVAL, Figure
from apieval.core.field_checks import checked
from apieval.core.observer import Observer
from apieval.core.question import Benchmark, Metric
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.importing.lmms.channel import HOW_TO_INSTALL, TESTED, Channel, WorkerFailed, hub_home
from apieval.importing.lmms.figures import figures_of
from apieval.importing.lmms.questions import KIND, defaults_in, defaults_of, question_of
from apieval.run.context import Harness
from apieval.settings.fitting import TIMEOUT_S
from apieval.storage.cache import cache_folder

_NEEDS_JUDGE = "it needs a judge or a scoring server, which would be outside the cap"


@dataclass(frozen=True)
class Listed:
    name: str
    # Why it cannot run. None if it can, as far as its files tell without its data.
    refusal: str | None


class LmmsEval(Harness):
    """It starts no worker until a task is asked for. Close it afterwards."""

    def __init__(self) -> None:
        self._workers: dict[Path, Channel] = {}
        self._replies: dict[object, Json] = {}

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

    def version(self, spec: RunSpec) -> str:
        try:
            return str(self._known(spec, "version")["version"])
        except WorkerFailed as error:
            raise ApievalError(f"{spec.access.lmms_eval} has no working lmms-eval: {error}\n{HOW_TO_INSTALL}") from None

    def listed(self, spec: RunSpec) -> Iterator[Listed]:
        """The tasks that --benchmark names."""
        for task in self._find(spec):
            yield Listed(LMMS_EVAL + task, self._refusal(spec, task))

    def benchmarks_in(self, spec: RunSpec) -> list[str]:
        listed = list(self.listed(spec))
        if refused := [f"{one.name} cannot run: {one.refusal}." for one in listed if one.refusal]:
            others = ",".join(one.name for one in listed if not one.refusal)
            raise ApievalError("\n".join([*refused, f"To run the others: --benchmark {others}"] if others else refused))
        return [one.name for one in listed]

    def defaults(self, spec: RunSpec) -> Json:
        facts = self._known(spec, "describe", name=self._task(spec))
        return checked(defaults_of(facts["generation"], spec.asking))

    def load(self, spec: RunSpec, observer: Observer) -> Benchmark:
        task, version = self._task(spec), self.version(spec)
        _refuse_settings(spec)
        observer.note(f"lmms-eval {version} is loading {task}. It downloads any data that it lacks.")
        pictures = str(cache_folder(spec.paths.cache_dir).absolute() / "lmms-eval")
        progress = partial(observer.counting, f"Reading the questions of {task}")
        try:
            found = self._known(spec, "questions", progress=progress, name=task, pictures=pictures)
        except WorkerFailed as error:
            raise ApievalError(f"lmms-eval could not load {task}, so nothing was sent: {error}") from None
        if found["needs_judge"]:
            raise ApievalError(f"{LMMS_EVAL}{task} cannot run: {_NEEDS_JUDGE}.")
        questions = [question_of(task, number, one) for number, one in enumerate(found["questions"])]
        notes = untested(version)
        if any(question.images and not question.segments for question in questions):
            if spec.asking.probe not in (None, "text-only") or spec.asking.media == "video":
                raise ApievalError(f"{task} chooses its own pictures. Leave out --probe and --media.")
            notes.append("The task chose its own pictures, so the settings for frames did not apply to them.")
        return Benchmark(
            name=LMMS_EVAL + task,
            questions=questions,
            templates={KIND: KINDS[KIND].prompt},
            annotations_sha256=found["sha256"],
            folder=hub_home(),
            video_remedy=lambda _: f"lmms-eval looks for them under HF_HOME, which is {hub_home()}.",
            metrics=[Metric("figure")],
            defaults=defaults_in(task, found["questions"]),
            notes=notes,
            warnings=untested(version),
            marked_by=f"lmms-eval {version}",
        )

    def figures(
        self, spec: RunSpec, replies: Sequence[Mapping[str, str]], folder: Path, observer: Observer
    ) -> dict[str, Figure]:
        task, repeats = self._task(spec), []
        is_part = spec.selection.limit or spec.selection.shard or spec.selection.skip_missing
        # Tasks that mark a question by its neighbours need their own order.
        ids = dict(sorted((int(name.rpartition("/")[2]), name) for name in replies[0]))
        progress = partial(observer.counting, "lmms-eval is marking the replies")
        for repeat, texts in enumerate(replies):
            place = folder.absolute() / "lmms-eval" / (str(repeat) if len(replies) > 1 else "")
            pairs = [(number, texts[name]) for number, name in ids.items()]
            try:
                found = self._ask(spec, "score", progress=progress, name=task, replies=pairs, folder=str(place))
            except WorkerFailed as error:
                advice = "Some tasks need all their questions." if is_part else "The same command tries again."
                raise ApievalError(f"lmms-eval could not mark the replies ({error}). {advice}") from None
            if "network" in found:
                raise ApievalError(f"for some of these replies {task} asks a judge, outside the cap.")
            repeats.append(found["metrics"])
        return figures_of(repeats, {str(number): name for number, name in ids.items()})

    def _task(self, spec: RunSpec) -> str:
        if self.benchmarks_in(spec) != [spec.inputs.benchmark]:
            raise ApievalError(f"{spec.inputs.benchmark} is a group or a glob, and this command takes one task.")
        return spec.inputs.benchmark.removeprefix(LMMS_EVAL)

    def _find(self, spec: RunSpec) -> list[str]:
        pattern, version = spec.inputs.benchmark.removeprefix(LMMS_EVAL), self.version(spec)
        try:
            found = self._known(spec, "find", pattern=pattern)
        except WorkerFailed as error:
            raise ApievalError(f"lmms-eval {version} could not look up {pattern}: {error}") from None
        if not found["tasks"]:
            close = get_close_matches(pattern.lower(), found.get("known", ()))
            hint = f" Did you mean {' or '.join(close)}?" if close else ""
            raise ApievalError(
                f"lmms-eval {version} has no video task {pattern}.{hint} "
                f"`apieval benchmarks --lmms-eval {spec.access.lmms_eval}` lists them."
            )
        return list(found["tasks"])

    def _refusal(self, spec: RunSpec, task: str) -> str | None:
        try:
            facts = self._known(spec, "describe", name=task)
        except WorkerFailed as error:
            return f"it does not load ({error})"
        if (kind := facts["output_type"]) != "generate_until":
            return f"it needs {'several rounds' if kind.startswith('generate') else 'likelihoods'} ({kind})"
        return _NEEDS_JUDGE if facts["needs_judge"] else None

    def _known(self, spec: RunSpec, action: str, progress: Any = None, **arguments: str) -> Json:
        """Asked once, though a study plans each run several times."""
        key = (spec.access.lmms_eval, action, *arguments.values())
        if key not in self._replies:
            self._replies[key] = self._ask(spec, action, progress=progress, **arguments)
        return self._replies[key]

    def _ask(self, spec: RunSpec, action: str, **arguments: Any) -> Json:
        if not (place := spec.access.lmms_eval):
            raise ApievalError(
                f"{spec.inputs.benchmark} needs --lmms-eval ENV, the Python environment that has lmms-eval. "
                + HOW_TO_INSTALL
            )
        if place not in self._workers or not self._workers[place].is_open:
            self._workers[place] = Channel(place, [spec.access.key_env or ""])
        # A short --timeout is meant for requests, and must not cut off the worker's start.
        patience_s = spec.limits.timeout if action == "score" else None
        return self._workers[place].ask(action, patience_s or TIMEOUT_S, **arguments)


def untested(version: str) -> list[str]:
    return [] if version == TESTED else [f"lmms-eval {version} is untested: apieval was checked against {TESTED}."]


def _refuse_settings(spec: RunSpec) -> None:
    inputs, selection, marking = spec.inputs, spec.selection, spec.marking
    unfit: dict[str, Json] = {
        "finds its own data, under HF_HOME": {
            "--data": inputs.data,
            "--videos": inputs.videos,
            "--column": inputs.column,
            "--answers": inputs.answers,
            "--split": spec.asking.split,
            "--fetch": spec.paths.fetch,
        },
        "marks the replies itself, once it has them all": {
            "--judge": marking.judge,
            "--failed-as-wrong": marking.failed_as_wrong,
            "--precision": selection.precision,
            "--against": selection.against,
        },
    }
    for reason, flags in unfit.items():
        if given := [name for name, value in flags.items() if value]:
            raise ApievalError(f"Leave out {', '.join(given)}: {inputs.benchmark} {reason}.")
