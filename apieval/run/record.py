"""What a run's run.json says."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from apieval.answers.marking import in_every_order
from apieval.benchmarks.spec import built_in
from apieval.client.checks import TRUSTED
from apieval.core.external import is_external
from apieval.core.identity import stored_settings
from apieval.core.observer import Observer
from apieval.core.question import Benchmark, Question
from apieval.core.records import JudgeRecord, RunRecord, Sweep
from apieval.core.rows import steps_of
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.files import now
from apieval.run.planning import Work
from apieval.run.workspace import Workspace
from apieval.scoring.score import distinct_warnings
from apieval.settings.fitting import chosen_tasks
from apieval.storage import run_folder
from apieval.version import __version__


def new_record(space: Workspace, work: Work, sweep: Sweep | None) -> RunRecord:
    """Of the command's own questions. `with_earlier_questions` makes it the folder's."""
    spec, model, benchmark, replies = space.spec, space.model, space.benchmark, space.replies
    earlier = space.earlier or RunRecord()
    warnings = [*replies.notes] if replies and replies.notes else earlier.get("warnings", [])
    return {
        "format": run_folder.FORMAT,
        "apieval": __version__,
        "created": earlier.get("created", now()),
        "benchmark": benchmark.record(),
        "source": _source(spec, benchmark),
        "settings": stored_settings(model.config),
        **spec.changed(benchmark=place_of(spec)).to_json(),
        "selection": spec.to_json()["selection"] | {"tasks": sorted(chosen_tasks(benchmark, spec))},
        "sent": model.sent,
        "server": model.server or None,
        "judge": _judge(space),
        "prices": earlier.get("prices", []),
        "max_cost": spec.limits.max_cost,
        "second_limit": model.second_limit,
        "failed_as_wrong": spec.marking.failed_as_wrong,
        "replay": replies.origin if replies else None,
        "like": spec.protocol.title if spec.protocol and spec.protocol.scores else None,
        "repeat_of": spec.original.folder.resolve().name if spec.original else earlier.get("repeat_of"),
        "sweep": sweep or earlier.get("sweep"),
        "stopped": None,
        "warnings": list(dict.fromkeys([*warnings, TRUSTED] if model.trusted else warnings)),
        "full_counts": benchmark.counts,
        "seed": spec.selection.seed,
        "shard": spec.selection.shard,
        "figures": earlier.get("figures"),
        "outdated": work.plan.outdated,
        **_selected(work.questions, work.repeats, space),
    }


def with_earlier_questions(record: RunRecord, space: Workspace, work: Work) -> RunRecord:
    """A trial is scored on its own questions, and leaves the folder with all that it had."""
    earlier = space.earlier
    if earlier is None:
        return record
    if len(work.questions) == len(work.plan.questions):
        repeats = max(work.repeats, earlier["repeats"])
        origins = _origins(earlier, record, ["repeats"] if repeats > work.repeats else [])
        return record | {
            "repeats": repeats,
            "figures": (earlier if repeats > work.repeats else record).get("figures"),
            "selection": record["selection"] | {"repeats": repeats},
            "origins": origins,
        }
    if _marked_by(earlier) not in (None, _marked_by(record)):
        raise ApievalError(
            f"{space.out} has more questions than this command selects, and they were marked in another way. "
            "Select them all, or give this trial its own --out. The cache has the answers."
        )
    whole = record | _selected(work.plan.questions, earlier["repeats"], space)
    whole |= {"selection": earlier["selection"], "seed": earlier["seed"], "figures": earlier.get("figures")}
    if (where := record["selection"]["where"]) and len(whole["order"]) > len(earlier["order"]):
        # The folder's questions are then no fair sample any more.
        whole["selection"] = whole["selection"] | {"where": earlier["selection"].get("where") or where}
    whole["failed_as_wrong"] = record["failed_as_wrong"] or earlier["failed_as_wrong"]
    return whole | {"origins": _origins(earlier, record, list(earlier["selection"]))}


def _origins(earlier: RunRecord, record: RunRecord, names: list[str]) -> dict[str, str]:
    """Today's, with those of these settings as they were."""
    today = {name: origin for name, origin in record["origins"].items() if name not in names}
    return today | {name: origin for name, origin in earlier["origins"].items() if name in names}


def _marked_by(record: RunRecord) -> object:
    judge = record["judge"]
    return (judge["settings"], judge["unparsed"]) if judge else record["marking"]["judge"]


def _selected(questions: Mapping[int, Question], repeats: int, space: Workspace) -> RunRecord:
    counts = Counter(question.task for question in questions.values())
    selected: RunRecord = {
        "selected_counts": {task: counts[task] for task in space.benchmark.counts if counts[task]},
        "repeats": repeats,
        "order": [(question.id, question.task, place) for place, question in questions.items()],
    }
    if space.model.config.circular:
        orders = {question.id: len(in_every_order(question)) for question in questions.values()}
        selected["orders"] = {name: count for name, count in orders.items() if count > 1}
    return selected


def _judge(space: Workspace) -> JudgeRecord | None:
    model, spec = space.model, space.spec.judge
    if not model.judge:
        return None
    return {
        "settings": stored_settings(model.judge.config),
        **(spec or RunSpec()).to_json(),
        "sent": model.judge.sent,
        "unparsed": model.judges_unparsed,
    }


def place_of(spec: RunSpec) -> str:
    """The benchmark, in a form that holds from any working folder."""
    if is_external(spec.inputs.benchmark):
        return spec.inputs.benchmark
    ours = built_in(spec.inputs.benchmark)
    return ours.name if ours else str(Path(spec.inputs.benchmark).expanduser().absolute())


def _source(spec: RunSpec, benchmark: Benchmark) -> dict[str, str | None]:
    """Where the data was found, so that a report can show its frames. No score depends on it."""
    ours, videos = built_in(spec.inputs.benchmark), spec.inputs.videos
    return {
        "benchmark": place_of(spec),
        "data": None if ours and not ours.source else str(benchmark.folder),
        "videos": str(videos.absolute()) if videos else None,
    }


def warn_of_unknown_weights(space: Workspace, work: Work, record: RunRecord, observer: Observer) -> None:
    if not (space.earlier and space.model.weights_unknown and work.plan.kept) or space.replies:
        return
    if space.model.reported_weights and all(step["weights"] for row in work.plan.kept for step in steps_of(row)[:1]):
        return
    moved = len({(one["server"] or {}).get("address") for one in (space.earlier, record)} - {None}) > 1
    warning = (
        f"{len(work.plan.kept):,} answers are from an earlier start{' at another address' if moved else ''}, and "
        "nothing shows that the server still has the same weights. If they have changed, name them with --revision."
    )
    observer.warn(warning)
    # The score may then be of two models, or of another one than this command names.
    if moved or work.plan.pending:
        record["warnings"] = distinct_warnings([*record["warnings"], warning])
