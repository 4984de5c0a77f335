"""Runs that were asked the same questions. Only those are ranked or charted together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from apieval.report.html.entries import Entry
from apieval.report.html.probes import Probes, probes_of
from apieval.report.study.columns import Column
from apieval.report.study.grid import is_best, standings
from apieval.scoring.statistics import Difference
from apieval.text import plural

_MOST_OTHER_METRICS = 3


class Standing(NamedTuple):
    entry: Entry
    # From the group's first run. None for that run, and for those that are not ranked.
    gap: Difference | None = None
    # It is the first, or a paired test cannot tell it from the first.
    best: bool = False


class Note(NamedTuple):
    text: str
    # Empty if every run has it.
    entries: list[Entry]


@dataclass(frozen=True)
class Group:
    benchmark: Column
    title: str
    entries: list[Entry]
    probes: Probes
    # Of its benchmark's groups. What concerns the whole benchmark is shown with this one.
    is_largest: bool

    @property
    def charted(self) -> list[Entry]:
        """A probed run that has its plain run is shown beside that alone."""
        paired = self.probes.paired
        return [entry for entry in self.entries if entry not in paired]

    @property
    def other_metrics(self) -> list[str]:
        names = dict.fromkeys(metric.name for entry in self.entries for metric in entry.marked.metrics)
        measured = [name for name in names if any(name in entry.score.metrics for entry in self.entries)]
        return [name for name in measured if name != self.benchmark.metric.name][:_MOST_OTHER_METRICS]

    def standings(self) -> tuple[list[Standing], list[Standing]]:
        """The ranked runs, and the rest."""
        entries = {entry.cell: entry for entry in self.entries}
        gaps = standings(entries)
        ranked = [Standing(entries[cell], gap, is_best(gap)) for cell, gap in gaps.items()]
        return ranked, [Standing(entry) for entry in self.entries if entry.cell not in gaps]


def groups_of(entries: Sequence[Entry]) -> list[Group]:
    groups = []
    for benchmark in dict.fromkeys(entry.benchmark for entry in entries):
        own = [entry for entry in entries if entry.benchmark == benchmark]
        probes = probes_of(own)
        by_selection: dict[frozenset[str], list[Entry]] = defaultdict(list)
        for entry in own:
            by_selection[frozenset(question for question, *_ in entry.record["order"])].append(entry)
        for place, (_, members) in enumerate(sorted(by_selection.items(), key=lambda item: -len(item[0]))):
            groups.append(Group(benchmark, _title(members[0]), members, probes.of(members), place == 0))
    return groups


def _title(entry: Entry) -> str:
    selected, full = entry.record["selected_counts"], entry.record["full_counts"]
    if selected == full:
        return entry.benchmark.title
    tasks = f" ({', '.join(map(entry.task_name, selected))})" if len(selected) < min(len(full), 4) else ""
    return f"{entry.benchmark.title}, {sum(selected.values()):,} of {plural(sum(full.values()), 'question')}{tasks}"


def notes_of(entries: Iterable[Entry]) -> list[Note]:
    """Each note once. Those that tell runs apart come first."""
    entries, holders = list(entries), defaultdict(list)
    for entry in entries:
        for text in dict.fromkeys(entry.notes):
            holders[text].append(entry)
    notes = [Note(text, some if len(some) < len(entries) else []) for text, some in holders.items()]
    return sorted(notes, key=lambda note: not note.entries)
