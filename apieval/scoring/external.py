"""The figures that another tool gave for a run's replies, as marks and scores."""

import math
from collections.abc import Iterable, Iterator, Mapping

from apieval.answers.kinds.kind import Mark
from apieval.core.external import Figure, Figures
from apieval.core.records import RunRecord
from apieval.core.rows import Row
from apieval.files import digest
from apieval.scoring.statistics import Interval

BY_THE_TASK = "task"


def replies_hash(record: RunRecord, rows: Iterable[Row]) -> str:
    benchmark = record["benchmark"]
    replies = sorted((row["id"], row["repeat"], row["status"], row["reply"] or "") for row in rows)
    return digest([benchmark.get("marked_by"), benchmark["annotations_sha256"], replies])


def mark_in(metrics: Mapping[str, Figure], row: Row) -> Mark | None:
    """None unless the headline is a mean of each question's value."""
    values = {name: (metric["values"] or {}).get(row["id"]) for name, metric in metrics.items()}
    if not (headline := next(iter(values.values()), None)):
        return None
    extras = {name: own[row["repeat"]] for name, own in values.items() if own}
    return Mark((row["reply"] or "").strip(), BY_THE_TASK, headline[row["repeat"]], extras)


def without_interval(metric: Figure) -> Interval:
    """In percent, if it is known to be a share."""
    return Interval(metric["figure"] * 100 / (metric["scale"] or 100), math.nan, math.nan)


def notes_on(tool: str, figures: Figures | None, answered: bool) -> Iterator[str]:
    again = "Repeat the run's command, with --lmms-eval. Nothing is asked twice."
    if figures is None:
        if answered:
            yield f"No score: {tool} has not marked these replies. {again}"
        return
    if failure := figures["failure"]:
        yield f"No score: {failure} The answers are kept."
        return
    if not (metrics := figures["metrics"]):
        yield "No score: the task gives no figure. What it wrote for its benchmark's server is in the run's folder."
        return
    yield f"The task's own figures, by {tool}: " + ", ".join(f"{n} {m['figure']:.6g}" for n, m in metrics.items()) + "."
    if bare := [name for name, metric in metrics.items() if not metric["values"]]:
        which = "these figures" if len(bare) == len(metrics) else ", ".join(bare)
        yield f"There is no interval or paired test for {which}: only a mean of each question's value has those."
    if unscaled := [name for name, metric in metrics.items() if not metric["scale"]]:
        yield f"Not in percent, but on the task's own scale: {', '.join(unscaled)}."
