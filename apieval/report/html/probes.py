"""Each probed run beside the run whose settings are otherwise the same, or the reason why there is none."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from apieval.core.config import RENAMED, flag
from apieval.errors import ApievalError
from apieval.report.html.entries import Entry
from apieval.report.study.run_settings import values_of
from apieval.scoring.compare import Comparison, compare

_FLAGS = {name: flag(setting) for setting, name in RENAMED.items()} | {"prompts": "the default prompt"}


class Probe(NamedTuple):
    name: str
    entry: Entry
    # With the plain run as A.
    comparison: Comparison


@dataclass
class Probed:
    plain: Entry
    probes: list[Probe] = field(default_factory=list)

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(task for probe in self.probes for task in probe.comparison.tasks))


class Unpaired(NamedTuple):
    entry: Entry
    # The plain run that is most like it, if there is any.
    nearest: Entry | None
    reason: str


@dataclass(frozen=True)
class Probes:
    pairs: list[Probed]
    unpaired: list[Unpaired]

    def __bool__(self) -> bool:
        return bool(self.pairs or self.unpaired)

    @property
    def paired(self) -> set[Entry]:
        return {probe.entry for probed in self.pairs for probe in probed.probes}

    def of(self, entries: Collection[Entry]) -> "Probes":
        """Those whose probed runs are among `entries`."""
        pairs = [Probed(pair.plain, [one for one in pair.probes if one.entry in entries]) for pair in self.pairs]
        return Probes([pair for pair in pairs if pair.probes], [one for one in self.unpaired if one.entry in entries])


def pair_probes(entries: Sequence[Entry]) -> Probes:
    """Of runs on one benchmark."""
    found, unpaired = {entry: Probed(entry) for entry in entries if not entry.settings.probe}, []
    for entry in entries:
        if not (name := entry.settings.probe):
            continue
        plain = min(found, key=lambda plain: _distance(plain, entry), default=None)
        if plain is None:
            unpaired.append(Unpaired(entry, None, "The report has no run without a probe on this benchmark."))
        elif differing := _differing(plain, entry):
            words = "; ".join(_in_words(setting, plain, entry) for setting in differing)
            unpaired.append(Unpaired(entry, plain, f"They differ in more than the probe: {words}."))
        else:
            try:
                found[plain].probes.append(Probe(name, entry, compare(plain.marked, entry.marked)))
            except ApievalError:
                unpaired.append(Unpaired(entry, plain, "They have no scored question in common."))
    return Probes([probed for probed in found.values() if probed.probes], unpaired)


def _differing(plain: Entry, probed: Entry) -> list[str]:
    free = {"probe", "probe_seed"}
    if probed.settings.probe == "text-only" and probed.settings.strategy != plain.settings.strategy:
        # With no video there is nothing to describe, so that probe asks directly.
        free |= {"strategy", "prompts"}
    if plain.marked.tasks.keys() != probed.marked.tasks.keys():
        # A run records only the templates that its tasks use.
        ours, theirs = plain.settings.prompts, probed.settings.prompts
        free |= {"prompts"} if all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys()) else set()
    return [name for name in plain.settings.differences(probed.settings) if name not in free]


def _distance(plain: Entry, probed: Entry) -> tuple[int, ...]:
    differing = _differing(plain, probed)
    other_strategy = plain.settings.strategy != probed.settings.strategy
    other_selection = plain.marked.tasks != probed.marked.tasks
    return "model" in differing, len(differing), other_strategy, other_selection, -plain.answered


def _in_words(setting: str, plain: Entry, probed: Entry) -> str:
    key = "sampling" if setting in ("frames", "fps") else setting
    here, there = (e.discreet(v.words) if (v := values_of(e.cell.runs[0]).get(key)) else "" for e in (probed, plain))
    values = f" ({here or 'unset'} against {there or 'unset'})" if here != there else ""
    return _FLAGS.get(setting, flag(setting)) + values
