"""Which runs share a column: those on the same data, whose replies were marked the same way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from apieval.benchmarks.spec import spec_of
from apieval.core.question import MICRO, Metric
from apieval.report.study.privacy import distinct_names, public_text
from apieval.report.study.rows import fullest_first, suffixes
from apieval.scoring.marked_run import CIRCULAR, STRICT, metrics_of
from apieval.scoring.metrics import marked_differently
from apieval.storage.summaries import Summarised
from apieval.text import natural_order

_ALWAYS_SAID = (STRICT, CIRCULAR)


@dataclass(frozen=True)
class Column:
    # Unique in its study. It is the key of a row's cells.
    name: str
    # For people to read: "TVBench" where the name is "tvbench".
    title: str
    # The title of its benchmark, if the column is a task or a tag's value.
    group: str = ""
    metric: Metric = field(default_factory=lambda: MICRO, compare=False)
    # What tells it from the other columns of the same questions and marking, such as "with subtitles".
    variant: str = ""


def data_of(run: Summarised) -> tuple[str, str]:
    return run.record["benchmark"]["name"], run.record["benchmark"]["annotations_sha256"]


def columns_of(runs: Sequence[Summarised]) -> dict[Summarised, Column]:
    """In the order of the columns' titles."""
    groups = _alike(runs)
    sources = {run: (run.record.get("source") or {}).get("benchmark") or "" for run in groups}
    paths, first_runs = distinct_names(set(sources.values())), list(groups)
    ways: list[Callable[[Summarised], str]] = [
        lambda run: _markers(run, [words for words in run.summary.markers if words not in _ALWAYS_SAID]),
        lambda run: paths[sources[run]],
        lambda run: f"data {data_of(run)[1][:6]}",
        lambda run: f"marking {first_runs.index(run) + 1}",
    ]
    always = {run: _always_said(run) for run in groups}
    more = suffixes({run: data_of(run)[0] + always[run] for run in groups}, ways)
    columns: dict[Summarised, Column] = {}
    for run, members in groups.items():
        name, suffix = data_of(run)[0], always[run] + more[run]
        # An older run may have recorded another headline for the same data.
        newest = max(members, key=lambda member: member.record["created"])
        title = spec_of(run.record["benchmark"]).title or name
        columns |= dict.fromkeys(members, Column(name + suffix, title + suffix, metric=metrics_of(newest.record)[0]))
    return dict(sorted(columns.items(), key=lambda item: natural_order(item[1].title)))


def _alike(runs: Sequence[Summarised]) -> dict[Summarised, list[Summarised]]:
    """By the fullest run of each group. No two runs of a group marked a question by different rules."""
    groups: dict[Summarised, list[Summarised]] = {}
    rules: dict[Summarised, dict[str, str]] = {}
    for run in fullest_first(runs):
        own = {answer.id: answer.marking for answer in run.answers}
        on_this_data = (first for first in groups if data_of(first) == data_of(run))
        first = next((one for one in on_this_data if not marked_differently(rules[one], own)), run)
        groups.setdefault(first, []).append(run)
        rules.setdefault(first, {}).update(own)
    return groups


def _always_said(run: Summarised) -> str:
    split = run.record["settings"].get("split")
    words = [split, _markers(run, [words for words in run.summary.markers if words in _ALWAYS_SAID])]
    return "".join(f" ({text})" for text in words if text)


def _markers(run: Summarised, markers: Sequence[str]) -> str:
    return public_text(", ".join(words.removeprefix("the ") for words in markers), run.record)
