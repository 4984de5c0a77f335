"""Which runs share a row of a table, and what each row is called."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from apieval.report.study.privacy import distinct_names
from apieval.report.study.run_settings import (
    ANSWERED_AS,
    OF_THE_FRAMES,
    OF_THE_MODEL,
    PROTOCOL,
    UNSET,
    WITHOUT_AUDIO,
    Value,
    values_of,
)
from apieval.storage.summaries import Summarised
from apieval.text import plural

T = TypeVar("T")
# Each of these follows from the other settings named, so it is shown only where those are equal.
_ONLY_AMONG_EQUAL = {
    "endpoint": ("provider",),
    "server": ("provider",),
    "resolution": ("provider", "media"),
    "max_frames": ("provider", "sampling"),
    "max_output_tokens": ("provider", "effort"),
    "probe_seed": ("probe",),
}


@dataclass(eq=False)
class RunRow:
    """One model with one choice of settings."""

    # The name that its runs were given, if any.
    given: str | None
    name: str = ""
    # The words for each setting that tells it from other rows.
    variant: dict[str, str] = field(default_factory=dict)
    # By column.
    runs: dict[Hashable, Summarised] = field(default_factory=dict)
    settings: dict[str, set[Value]] = field(default_factory=lambda: defaultdict(set))
    # It exists because an earlier row already has a run with these settings in this column.
    is_extra: bool = False

    def values(self, name: str) -> set[Value]:
        return self.settings.get(name) or {UNSET}

    def agrees(self, name: str, others: Iterable[Value]) -> bool:
        return all(ours.agrees(other) for other in others for ours in self.values(name))

    def words(self, name: str) -> str:
        """Empty if each benchmark chose its own value."""
        values = self.values(name)
        words = {value.words for value in values if not value.by_benchmark} or {value.words for value in values}
        if any(not value.by_benchmark for value in values):
            words.discard("")
        return words.pop() if len(words) == 1 else ""

    @property
    def first(self) -> Summarised:
        return next(iter(self.runs.values()))


def fullest_first(runs: Iterable[Summarised]) -> list[Summarised]:
    """And of equals, the newest."""
    return sorted(runs, key=lambda r: (r.summary.finished, len(r.record["order"]), r.record["created"]), reverse=True)


def rows_of(
    runs: Sequence[Summarised],
    column_of: Callable[[Summarised], Hashable],
    settings_of: Callable[[Summarised], dict[str, Value]] = values_of,
) -> list[RunRow]:
    """Every run is in exactly one row, and no two rows have the same name."""
    settings = {run: settings_of(run) for run in runs}
    _free_the_frames(settings)
    names = list(dict.fromkeys(name for values in settings.values() for name in values))
    rows: list[RunRow] = []
    # The fullest and newest run of a kind gets the plain row, and runs that keep to the defaults meet first.
    for run in sorted(fullest_first(runs), key=lambda run: _departures(settings[run].values())):
        given = run.record.get("name") or None
        values = {name: settings[run].get(name, UNSET) for name in names}
        alike = [row for row in rows if row.given == given and all(row.agrees(n, [values[n]]) for n in names)]
        named = [row for row in rows if given and row.given == given and row.agrees("probe", [values["probe"]])]
        free = [row for row in alike or named if column_of(run) not in row.runs]
        if free:
            row = min(free, key=lambda row: _distance(row, values))
        else:
            rows.append(row := RunRow(given, is_extra=bool(alike)))
        row.runs[column_of(run)] = run
        for name, value in values.items():
            row.settings[name].add(value)
    _name(rows, names)
    return rows


def _free_the_frames(settings: Mapping[Summarised, dict[str, Value]]) -> None:
    """A model that was given one choice of frames for each benchmark is one row, as if the benchmarks had chosen."""
    families: dict[Hashable, list[dict[str, Value]]] = defaultdict(list)
    for values in settings.values():
        chosen = {(name, one.identity) for name, one in values.items() if one.by_user and name not in OF_THE_FRAMES}
        families[values["model"].identity, frozenset(chosen - {("model", values["model"].identity)})].append(values)
    for family in families.values():
        choices = {(one["model"].subject, *(one.get(name, UNSET).identity for name in OF_THE_FRAMES)) for one in family}
        if len(choices) > len({subject for subject, *_ in choices}):
            continue
        for name in OF_THE_FRAMES:
            if len({values.get(name, UNSET).identity for values in family}) > 1:
                for values in (values for values in family if name in values):
                    values[name] = values[name]._replace(by_benchmark=True, by_user=False)


def _distance(row: RunRow, values: Mapping[str, Value]) -> tuple[bool, int]:
    """Of the rows that a run fits, it joins one of its own protocol, and then the plainest."""
    other_protocol = all(one.identity != values[PROTOCOL].identity for one in row.values(PROTOCOL))
    return other_protocol, _departures(value for name in values for value in row.values(name))


def _departures(values: Iterable[Value]) -> int:
    return sum(value.by_user for value in values)


def _name(rows: Sequence[RunRow], names: Sequence[str]) -> None:
    short = {name: distinct_names({_stored(row, name) for row in rows}) for name in ("model", "weights")}
    for row in rows:
        peers = [other for other in rows if other.given == row.given]
        shown = [name for name in names if name not in ("model", ANSWERED_AS) and _differs(row, peers, name)]
        if row.words(WITHOUT_AUDIO):
            shown.append(WITHOUT_AUDIO)
        words = {name: short[name][_stored(row, name)] if name in short else row.words(name) for name in shown}
        row.variant = {name: text for name, text in words.items() if text}
    for row in rows:
        peers = [other for other in rows if row.given in (None, other.given)]
        one_model = len({_stored(other, "model") for other in peers}) == 1
        needless = one_model and (row.given or (len(peers) > 1 and all(other.variant for other in peers)))
        model = None if needless else short["model"][_stored(row, "model")]
        row.name = ", ".join(filter(None, [row.given, model, *row.variant.values()]))
    for row in rows:
        if others := sorted({value.words for value in row.values(ANSWERED_AS)} - {""}):
            row.variant[ANSWERED_AS] = ", ".join(others)
            row.name += f" ({row.variant[ANSWERED_AS]})"
    _tell_apart(rows)


def _stored(row: RunRow, name: str) -> str:
    return str(row.first.record["settings"].get(name) or "")


def _differs(row: RunRow, rows: Sequence[RunRow], name: str) -> bool:
    equal = [*(["model"] if name in OF_THE_MODEL else []), *_ONLY_AMONG_EQUAL.get(name, ())]
    peers = (other for other in rows if other is not row and all(row.agrees(n, other.values(n)) for n in equal))
    return not row.agrees(name, {value for other in peers for value in other.values(name)})


def _tell_apart(rows: Sequence[RunRow]) -> None:
    folders = distinct_names({str(row.first.path.resolve()) for row in rows})
    ways: list[Callable[[Summarised], str]] = [
        lambda run: "" if run.record["selected_counts"] == run.record["full_counts"] else _selection(run),
        lambda run: "" if run.summary.finished else "unfinished",
        lambda run: f"{run.record['repeats']} repeats" if run.record["repeats"] > 1 else "",
        lambda run: f"seed {run.record['seed']}",
        lambda run: folders[str(run.path.resolve())],
    ]
    more = suffixes({row.first: row.name for row in rows}, ways)
    for row in rows:
        row.name += more[row.first]


def suffixes(names: Mapping[T, str], ways: Iterable[Callable[[T], str]]) -> dict[T, str]:
    """What to add to names that are equal: the words of each way that helps to tell them apart."""
    added = dict.fromkeys(names, "")
    for way in ways:
        twins = defaultdict(list)
        for item, name in names.items():
            twins[name + added[item]].append(item)
        for items in twins.values():
            words = {item: way(item) for item in items}
            if len(set(words.values())) > 1:
                added |= {item: f"{added[item]} ({text})" for item, text in words.items() if text}
    return added


def _selection(run: Summarised) -> str:
    tasks = list(run.record["selected_counts"])
    if shard := run.record.get("shard"):
        return f"shard {shard}"
    whole_task = len(tasks) == 1 and run.record["selected_counts"][tasks[0]] == run.record["full_counts"][tasks[0]]
    return f"{tasks[0]} only" if whole_task else plural(len(run.record["order"]), "question")
