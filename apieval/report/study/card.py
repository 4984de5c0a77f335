"""A study shaped like a model card: variants as columns, a chosen metric for each, and published rows beneath."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from apieval.core.cells import folded
from apieval.core.question import Metric
from apieval.errors import ApievalError
from apieval.report.study.columns import Column, columns_of
from apieval.report.study.grid import Study, study_of
from apieval.report.study.run_settings import WITHOUT_AUDIO, Value, values_of
from apieval.scoring.marked_run import metrics_of
from apieval.storage.summaries import Summarised

# The settings that make another column of a benchmark, with their words.
VARIANTS = {"subtitles": "subtitles", "audio": "sound"}


def card_of(runs: Sequence[Summarised], by: str | None = None, metrics: Sequence[str] = ()) -> Study:
    """Each of `metrics` is BENCHMARK=NAME."""
    groups: dict[Column, list[Summarised]] = defaultdict(list)
    for run, column in columns_of(runs).items():
        groups[column].append(run)
    chosen = _chosen_metrics(metrics, groups)
    column_of: dict[Summarised, Column] = {}
    for column, own in groups.items():
        metric = chosen.get(column) or _protocols_metric(own) or column.metric
        heading = column.title if metric == column.metric else f"{column.title} {metric.name}"
        differing = [name for name in VARIANTS if len({_has(run, name) for run in own}) > 1]
        for run in sorted(own, key=lambda run: [_has(run, name) for name in differing]):
            variant = ", ".join(f"{'with' if _has(run, name) else 'no'} {VARIANTS[name]}" for name in differing)
            suffix = f" ({variant})" if variant else ""
            column_of[run] = Column(column.name + suffix, heading + suffix, metric=metric, variant=variant)
    return study_of(runs, by, column_of, lambda run: _of_its_row(run, column_of[run]))


def _has(run: Summarised, setting: str) -> bool:
    return bool(run.record["settings"].get(setting))


def _of_its_row(run: Summarised, column: Column) -> dict[str, Value]:
    said = {*VARIANTS, *([WITHOUT_AUDIO] if VARIANTS["audio"] in column.variant else [])}
    # Another tool's name for the variant, such as w_subtitle.
    if VARIANTS["subtitles"] in column.variant and "sub" in (run.record["settings"].get("variant") or ""):
        said.add("variant")
    return {name: value for name, value in values_of(run).items() if name not in said}


def _metrics(runs: Sequence[Summarised]) -> dict[str, Metric]:
    """As the newest run defines them."""
    newest = max(runs, key=lambda run: run.record["created"])
    return {metric.name: metric for metric in metrics_of(newest.record)}


def _protocols_metric(runs: Sequence[Summarised]) -> Metric | None:
    """The one that the runs' published figures are given in, unless they differ in that."""
    protocols = (run.record.get("protocol") for run in runs)
    names = {next(iter(protocol["scores"])) for protocol in protocols if protocol and protocol["scores"]}
    return _metrics(runs).get(names.pop()) if len(names) == 1 else None


def _chosen_metrics(given: Sequence[str], groups: dict[Column, list[Summarised]]) -> dict[Column, Metric]:
    chosen: dict[Column, Metric] = {}
    for pair in given:
        for column, metric in _named(pair, groups):
            if chosen.setdefault(column, metric) != metric:
                raise ApievalError(f"--metric names two metrics for {column.name}, whose column shows one. Keep one.")
    return chosen


def _named(pair: str, groups: dict[Column, list[Summarised]]) -> Iterator[tuple[Column, Metric]]:
    benchmark, _, name = (part.strip() for part in pair.partition("="))
    names = {column: own[0].record["benchmark"]["name"] for column, own in groups.items()}
    columns = [one for one in groups if folded(benchmark) in map(folded, (names[one], one.name, one.title))]
    if not (columns and name):
        known = ", ".join(dict.fromkeys(names.values()))
        raise ApievalError(f"--metric {pair}: write BENCHMARK=NAME, with one of these runs' benchmarks: {known}.")
    for column in columns:
        known_metrics = _metrics(groups[column])
        metric = next((one for one in known_metrics.values() if one.name.casefold() == name.casefold()), None)
        if metric is None:
            raise ApievalError(f"--metric {pair}: the metrics of {column.name} are {', '.join(known_metrics)}.")
        if metric != column.metric and any("marked_by" in run.record["benchmark"] for run in groups[column]):
            raise ApievalError(f"--metric {pair}: a table has only the first figure of an lmms-eval task.")
        yield column, metric
