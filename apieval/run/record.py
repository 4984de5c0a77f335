"""Which folder a run goes to, and what its run.json says."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from apieval.benchmarks.spec import built_in
from apieval.client.model import Model
from apieval.core.config import RunConfig
from apieval.core.identity import folder_name, selection_hash, stored_settings
from apieval.core.observer import Observer
from apieval.core.question import Benchmark
from apieval.core.records import REPLIES_FROM, Redo, RunRecord
from apieval.errors import ApievalError
from apieval.files import now
from apieval.run.judge import judge_record
from apieval.run.plan.remaining import Plan
from apieval.scoring.score import distinct_warnings
from apieval.settings.fields import Settings
from apieval.storage import run_folder
from apieval.storage.cassette import Cassette
from apieval.version import __version__

RUNS = Path("runs")


def default_folder(settings: Settings, config: RunConfig, root: Path = RUNS) -> Path:
    source = None if built_in(settings.benchmark) else str(Path(settings.benchmark).resolve())
    shard = "-shard-{}-of-{}".format(*settings.shard_of) if settings.shard else ""
    if not settings.redo:
        return root / (folder_name(config, source) + shard)
    # The run to redo has another output limit, and so another hash.
    found = [
        path.parent
        for path in sorted(root.glob(f"{folder_name(config, source)[:-8]}*/{run_folder.RECORD}"))
        if (record := run_folder.read_record(path.parent))
        and path.parent.name
        == folder_name(replace(config, max_output_tokens=record["settings"]["max_output_tokens"]), source) + shard
    ]
    if len(found) != 1:
        listed = f": {', '.join(map(str, found))}" if found else ""
        raise ApievalError(
            f"--redo found {len(found)} runs with these settings in {root}{listed}. Name one with --out."
        )
    return found[0]


def reconcile(
    out: Path, earlier: RunRecord | None, settings: Settings, config: RunConfig, tape: Cassette | None
) -> tuple[RunConfig, list[Redo]]:
    """The run's settings and redos, once it is clear that today's command continues it."""
    if tape and not earlier:
        return config, tape.redo
    if earlier is None:
        if settings.redo:
            raise ApievalError(f"--redo needs an existing run, and {out} has none.")
        return config, []
    if tool := earlier["settings"].get(REPLIES_FROM):
        raise ApievalError(f"{out} holds replies from {tool}, so a run cannot continue it. Give another --out.")
    if bool(earlier.get("replay")) != bool(tape):
        raise ApievalError(f"{out} would mix replayed and live answers. Give another --out.")
    if earlier.get("shard") != settings.shard:
        raise ApievalError(f"{out} holds --shard {earlier.get('shard')}, not {settings.shard}. Give another --out.")
    recorded, redo = RunConfig.from_json(earlier["settings"]), list(earlier["redo"])
    limits = [recorded.max_output_tokens, *(step["max_output_tokens"] for step in redo)]
    if settings.redo and config.max_output_tokens not in limits[1:]:
        if config.max_output_tokens <= limits[-1]:
            raise ApievalError(f"--redo truncated needs a --max-output-tokens above this run's {limits[-1]}.")
        redo.append({"status": settings.redo, "max_output_tokens": config.max_output_tokens, "time": now()})
    if settings.redo:
        config = replace(config, max_output_tokens=recorded.max_output_tokens)
    # Which templates are in use depends on the questions, so only those that both use must agree.
    recorded = replace(recorded, prompts=config.prompts | recorded.prompts)
    config = replace(config, prompts=recorded.prompts | config.prompts)
    if differences := recorded.differences(config):
        only_limit = differences.keys() == {"max_output_tokens"}
        advice = "To ask only the truncated questions again, add --redo truncated." if only_limit else ""
        raise ApievalError(
            f"{out} holds a run with other settings: there {'; '.join(differences.values())}. "
            f"Use those, or give another --out. {advice}".rstrip()
        )
    return recorded, redo


def new_record(
    earlier: RunRecord | None, settings: Settings, benchmark: Benchmark, model: Model, plan: Plan
) -> RunRecord:
    earlier = earlier or {}
    counts = benchmark.counts
    selected = Counter(question.task for question in plan.questions.values())
    return {
        "format": run_folder.FORMAT,
        "apieval": __version__,
        "created": earlier.get("created", now()),
        "benchmark": benchmark.record(),
        "source": _source(settings, benchmark),
        "settings": stored_settings(model.config),
        "sent": model.sent,
        "server": model.server or None,
        "judge": judge_record(model),
        "prices": earlier.get("prices", []),
        "max_cost": settings.max_cost,
        "redo": [],
        "failed_as_wrong": settings.failed_as_wrong,
        "replay": None,
        "like": settings.like,
        "sweep": earlier.get("sweep"),
        "stopped": None,
        "warnings": earlier.get("warnings", []),
        "selected_counts": {task: selected[task] for task in counts if selected[task]},
        "full_counts": counts,
        "seed": settings.seed,
        "repeats": settings.repeats,
        "shard": settings.shard,
        "selection_sha256": selection_hash(settings),
        "outdated": plan.outdated,
        "order": [(question.id, question.task, place) for place, question in plan.questions.items()],
    }


def warn_of_changes(
    earlier: RunRecord, record: RunRecord, plan: Plan, weights_unknown: bool, observer: Observer
) -> None:
    if plan.pending and record["max_cost"] is None and earlier["max_cost"] is not None:
        observer.warn(f"This run had --max-cost {earlier['max_cost']:g} before, and now has no cap.")
    before, selected = ({entry[0] for entry in one["order"]} for one in (earlier, record))
    if before - selected or earlier["repeats"] > record["repeats"]:
        observer.warn(
            f"This folder's run had {len(before) * earlier['repeats']:,} questions, and `score` now covers only the "
            f"{len(selected) * record['repeats']:,} that this command selects. No answer is lost: the earlier command "
            "brings them back at no cost. Give a trial its own --out."
        )
    if weights_unknown and plan.kept:
        moved = len({(one["server"] or {}).get("address") for one in (earlier, record)} - {None}) > 1
        observer.warn(
            warning
            := f"{len(plan.kept):,} answers are from an earlier start{' at another address' * moved}, and nothing "
            "shows that the server still has the same weights. If they have changed, name them with --revision."
        )
        # The score may then be of two models, or of another one than this command names.
        if moved or plan.pending:
            record["warnings"] = distinct_warnings([*record["warnings"], warning])


def _source(settings: Settings, benchmark: Benchmark) -> dict[str, str | None]:
    """Where the videos were, so that a report can show their frames. No score depends on it."""
    spec = built_in(settings.benchmark)
    return {
        "benchmark": spec.name if spec else str(Path(settings.benchmark).expanduser().absolute()),
        "data": None if spec and not spec.source else str(benchmark.folder),
        "videos": str(settings.videos.absolute()) if settings.videos else None,
    }
