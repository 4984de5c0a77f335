import contextlib
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from apieval.benchmarks.load import load
from apieval.cli.flags import with_settings
from apieval.cli.run import YesFlag
from apieval.cli.series import carry_out, series_status
from apieval.cli.terminal import OUTPUT, JsonFlag, say, show, show_json, show_table
from apieval.core.config import REORDER_CLIPS, RunConfig
from apieval.core.identity import probe_folder_names
from apieval.errors import ApievalError
from apieval.report.text.tables import biased_ratio_table, probe_tables
from apieval.run import named_models, series
from apieval.run.plan.selection import reordered, select
from apieval.run.record import RUNS
from apieval.scoring.compare import compare
from apieval.settings.fields import PROBES, Settings
from apieval.storage.run_folder import marked


@with_settings(without=("probe", "record", "replay", "redo", "shard", "precision", "against", "margin"))
def probe(
    *,
    given: dict[str, Any],
    only: Annotated[str | None, Parameter(group=OUTPUT, help="Run just these probes, separated by commas.")] = None,
    yes: YesFlag = False,
    json: JsonFlag = False,
) -> int:
    """Run the plain setting and every probe under one cap, and show how far each task's score drops."""
    settings = Settings(**given)
    probes = [name.strip().lower() for name in only.split(",")] if only else _default_probes(settings)
    folders = [RUNS / name for name in probe_folder_names(settings)]
    root = settings.out or next(filter(Path.exists, folders), folders[0])
    # With no video there is nothing to describe.
    runs = [
        {},
        *({"probe": name} | ({"strategy": RunConfig.strategy} if name == "text-only" else {}) for name in probes),
    ]
    every = series.under_one_cap(given, runs, root)
    results = carry_out(every, ["plain", *probes], root, yes, json)
    if not results:
        return 0
    plain, *probed = [marked(result.run) for result in results if result.run]
    comparisons = {}
    for name, run in zip(probes, probed, strict=False):
        # The cap may have stopped a probe before its first answer.
        with contextlib.suppress(ApievalError):
            comparisons[name] = compare(plain, run)
    if json:
        assert results[0].score
        found = {name: comparison.to_json() for name, comparison in comparisons.items()}
        show_json(
            {"plain": results[0].score.to_json(), "probes": found, "runs": [str(r.run.path) for r in results if r.run]}
        )
    elif comparisons:
        for table in probe_tables(comparisons, plain.record):
            say("")
            show_table(table)
        if (moved := comparisons.get(REORDER_CLIPS)) and moved.biased_ratio:
            show("")
            show_table(biased_ratio_table(moved.biased_ratio))
    say(f"Next: apieval report {root} --out report.html")
    return series_status(results, len(every))


def _default_probes(settings: Settings) -> list[str]:
    joins_clips = False
    # The plain run reports whatever is wrong with the settings or the data.
    with contextlib.suppress(ApievalError):
        settings = named_models.expanded(settings)
        benchmark = load(
            settings.benchmark, settings.data, settings.videos, settings.column, settings.answers, settings.split
        )
        joins_clips = any(reordered(question, 0) for question in select(benchmark, settings, lambda _: True).values())
    return [name for name in PROBES if joins_clips or name != REORDER_CLIPS]
