"""Where complete TVBench runs stand among the published rows."""

from collections.abc import Sequence
from typing import NamedTuple

from apieval.benchmarks import leaderboard
from apieval.core.protocol import Protocol
from apieval.report.html.entries import Entry
from apieval.settings import protocols

_NEIGHBOURS = 3


class Place(NamedTuple):
    """Of one mean, among the published rows that give it."""

    mean: str
    above: int
    within_interval: int
    of: int


class Line(NamedTuple):
    """One of our runs, or a published row."""

    entry: Entry | None
    published: Protocol | None
    macro: float | None


class Ranking(NamedTuple):
    places: dict[Entry, list[Place]]
    lines: list[Line]
    # The best rows and those around our runs, with None where rows are skipped.
    excerpt: list[Line | None]


def ranking(entries: Sequence[Entry]) -> Ranking | None:
    ours = [
        entry
        for entry in entries
        if leaderboard.is_for(entry.record["benchmark"]) and entry.score.complete and not entry.caveats
        if not entry.marked.is_circular
    ]
    if not ours:
        return None
    rows = sorted(protocols.from_source(leaderboard.ADDRESS), key=lambda row: -row.scores.get("micro", 0))
    lines = [Line(None, row, row.scores.get("macro")) for row in rows]
    lines += [Line(entry, None, entry.score.macro) for entry in ours]
    lines.sort(key=lambda line: 1 if line.macro is None else -line.macro)
    own = [index for index, line in enumerate(lines) if line.entry]
    excerpt: list[Line | None] = []
    for index, line in enumerate(lines):
        if index < _NEIGHBOURS or (line.macro is not None and min(abs(index - place) for place in own) <= _NEIGHBOURS):
            excerpt.append(line)
        elif excerpt[-1]:
            excerpt.append(None)
    return Ranking({entry: [_place(entry, "macro"), _place(entry, "micro")] for entry in ours}, lines, excerpt)


def _place(entry: Entry, mean: str) -> Place:
    assert entry.score.intervals
    ours = entry.score.intervals[mean]
    figures = [row.scores[mean] for row in protocols.from_source(leaderboard.ADDRESS) if mean in row.scores]
    above = sum(figure > round(ours.value, 2) for figure in figures)
    return Place(mean, above, sum(ours.low <= figure <= ours.high for figure in figures), len(figures))
