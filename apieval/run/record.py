"""Which folder a run goes to, and what its run.json says."""

from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

from apieval.benchmarks import registry
from apieval.core.question import Benchmark
from apieval.core.settings import Settings
from apieval.errors import ApievalError
from apieval.files import Json, digest
from apieval.run.plan import Plan
from apieval.run.resolve import RunConfig
from apieval.run.target import Target
from apieval.storage import run_folder
from apieval.version import __version__

RUNS = Path("runs")


def default_folder(settings: Settings, setup: RunConfig, root: Path = RUNS) -> Path:
    source = None if registry.is_named(settings.benchmark) else str(Path(settings.benchmark).resolve())
    shard = "-shard-{}-of-{}".format(*settings.shard_of) if settings.shard else ""
    if not settings.redo:
        return root / (setup.folder_name(source) + shard)
    # The run to redo has another output limit, and so another hash.
    found = [
        path.parent
        for path in sorted(root.glob(f"{setup.folder_name(source)[:-8]}*/{run_folder.RECORD}"))
        if (record := run_folder.read_record(path.parent))
        and path.parent.name
        == replace(setup, max_output_tokens=record["settings"]["max_output_tokens"]).folder_name(source) + shard
    ]
    if len(found) != 1:
        listed = f": {', '.join(map(str, found))}" if found else ""
        raise ApievalError(
            f"--redo found {len(found)} runs with these settings in {root}{listed}. Name one with --out."
        )
    return found[0]


def reconcile(out: Path, earlier: Json | None, settings: Settings, target: Target) -> tuple[RunConfig, list[Json]]:
    """The run's settings and redos, once it is clear that today's command continues it."""
    setup = target.setup
    if target.cassette and not earlier:
        return setup, target.cassette.header["redo"]
    if earlier is None:
        if settings.redo:
            raise ApievalError(f"--redo needs an existing run, and {out} has none.")
        return setup, []
    if bool(earlier.get("replay")) != bool(target.cassette):
        raise ApievalError(f"{out} would mix replayed and live answers. Give another --out.")
    if earlier.get("shard") != settings.shard:
        raise ApievalError(f"{out} holds --shard {earlier.get('shard')}, not {settings.shard}. Give another --out.")
    recorded, redo = RunConfig.from_json(earlier["settings"]), list(earlier["redo"])
    limits = [recorded.max_output_tokens, *(step["max_output_tokens"] for step in redo)]
    if settings.redo and setup.max_output_tokens not in limits[1:]:
        if setup.max_output_tokens <= limits[-1]:
            raise ApievalError(f"--redo truncated needs a --max-output-tokens above this run's {limits[-1]}.")
        redo.append({"status": settings.redo, "max_output_tokens": setup.max_output_tokens, "time": run_folder.now()})
    if settings.redo:
        setup = replace(setup, max_output_tokens=recorded.max_output_tokens)
    if differences := recorded.differences(setup):
        only_limit = differences.keys() == {"max_output_tokens"}
        advice = "To ask only the truncated questions again, add --redo truncated." if only_limit else ""
        raise ApievalError(
            f"{out} holds a run with other settings: there {'; '.join(differences.values())}. "
            f"Use those, or give another --out. {advice}".rstrip()
        )
    return recorded, redo


def new_record(
    earlier: Json | None, settings: Settings, benchmark: Benchmark, target: Target, plan: Plan, redo: list[Json]
) -> Json:
    earlier = earlier or {}
    counts = benchmark.counts
    selected = Counter(question.task for question in plan.questions.values())
    return {
        "format": run_folder.FORMAT,
        "apieval": __version__,
        "created": earlier.get("created", run_folder.now()),
        "benchmark": benchmark.record(),
        "source": _source(settings, benchmark),
        "settings": asdict(target.setup),
        "sent": target.sent,
        "server": target.server or None,
        "prices": earlier.get("prices", []),
        "max_cost": settings.max_cost,
        "redo": redo,
        "failed_as_wrong": settings.failed_as_wrong,
        "replay": target.cassette and target.cassette.header["origin"],
        "like": settings.like,
        "sweep": earlier.get("sweep"),
        "stopped": None,
        "warnings": earlier.get("warnings", []),
        "selected_counts": {task: selected[task] for task in counts if selected[task]},
        "full_counts": counts,
        "seed": settings.seed,
        "repeats": settings.repeats,
        "shard": settings.shard,
        "selection_sha256": digest(settings.model_dump(include={"task", "level", "limit", "seed", "repeats"})),
        "outdated": plan.outdated,
        "order": [[question.id, question.task, place] for place, question in plan.questions.items()],
    }


def _source(settings: Settings, benchmark: Benchmark) -> Json:
    """Where the videos were, so that a report can show their frames. No score depends on it."""
    named = registry.is_named(settings.benchmark)
    return {
        "benchmark": settings.benchmark.lower() if named else str(Path(settings.benchmark).expanduser().absolute()),
        "data": None if settings.benchmark.lower() == "demo" else str(benchmark.folder),
        "videos": settings.videos and str(settings.videos.absolute()),
    }
