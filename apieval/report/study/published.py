"""Published figures for a study's columns. They have no answers behind them, so nothing ranks or tests them."""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from apieval.benchmarks.spec import built_in
from apieval.core.protocol import Protocol
from apieval.report.study.card import VARIANTS
from apieval.report.study.columns import Column
from apieval.report.study.grid import Study
from apieval.settings import protocols
from apieval.storage.summaries import Summarised
from apieval.text import natural_order


class PublishedRow(NamedTuple):
    name: str
    # Each has a score in its column's metric.
    sources: dict[Column, Protocol]
    scores: dict[Column, float]


def published_rows(study: Study) -> list[PublishedRow]:
    """The fullest and highest come first. Of several figures for one cell, the model's authors' is taken."""
    found: dict[str, dict[Column, Protocol]] = defaultdict(dict)
    for column in study.benchmarks:
        run = next(iter(study.runs_on(column)))
        for protocol in protocols.shipped():
            if column.metric.name in protocol.scores and _is_asked_alike(protocol, run):
                found[protocol.title].setdefault(column, protocol)
    rows = []
    for name, sources in found.items():
        scores = {column: protocol.scores[column.metric.name] for column, protocol in sources.items()}
        if study.total and len(scores) == len(study.benchmarks):
            scores[study.total] = fmean(scores.values())
        rows.append(PublishedRow(name, sources, scores))
    return sorted(rows, key=lambda row: (-len(row.scores), -fmean(row.scores.values()), natural_order(row.name)))


def _is_asked_alike(protocol: Protocol, run: Summarised) -> bool:
    """Of the same benchmark, split and variant. What a source leaves out is taken to be the benchmark's default."""
    spec, settings = built_in(protocol.benchmark), run.record["settings"]
    if not spec or run.record["inputs"]["benchmark"] != spec.name:
        return False
    theirs = {**spec.defaults, **protocol.assumed, **protocol.settings}
    same_split = spec.split_named(theirs.get("split")) == spec.split_named(settings.get("split"))
    return same_split and all(bool(theirs.get(name)) == bool(settings.get(name)) for name in VARIANTS)
