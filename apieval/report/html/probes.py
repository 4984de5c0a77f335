"""Each probed run compared with its plain run, or the reason why it is not."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from apieval.core.config import RENAMED
from apieval.core.fields import flag
from apieval.errors import ApievalError
from apieval.report.html.entries import Entry
from apieval.report.study.probes import pair_probes
from apieval.report.study.run_settings import values_of
from apieval.report.text.tables import on_the_same_questions
from apieval.scoring.compare import Comparison, compare

_FLAGS = {name: flag(setting) for setting, name in RENAMED.items()} | {"prompts": "the default prompt"}


class Probe(NamedTuple):
    name: str
    entry: Entry
    # With the plain run as A.
    comparison: Comparison


class Probed(NamedTuple):
    """Probes that share the same questions with one plain run."""

    plain: Entry
    probes: list[Probe]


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


def probes_of(entries: Sequence[Entry]) -> Probes:
    """Of the runs of one column."""
    by_path = {entry.run.path: entry for entry in entries}
    found: dict[Entry, dict[Entry, Comparison]] = defaultdict(dict)
    unpaired = []
    for pairing in pair_probes([entry.run for entry in entries]):
        entry = by_path[pairing.probed.path]
        if pairing.nearest is None:
            unpaired.append(Unpaired(entry, None, "The report has no run without a probe on this benchmark."))
            continue
        plain = by_path[pairing.nearest.path]
        if pairing.differing:
            words = "; ".join(_in_words(setting, plain, entry) for setting in pairing.differing)
            unpaired.append(Unpaired(entry, plain, f"They differ in more than the probe: {words}."))
            continue
        try:
            comparison = compare(plain.marked, entry.marked)
            found[plain][entry] = comparison
        except ApievalError as error:
            unpaired.append(Unpaired(entry, plain, entry.discreet(str(error))))
    pairs = [
        Probed(plain, [Probe(str(entry.settings.probe), entry, comparison) for entry, comparison in group.items()])
        for plain in entries
        for group in on_the_same_questions(found.get(plain, {}))
    ]
    return Probes(pairs, unpaired)


def _in_words(setting: str, plain: Entry, probed: Entry) -> str:
    key = "sampling" if setting in ("frames", "fps") else setting
    here, there = (value.words if (value := values_of(entry.run).get(key)) else "" for entry in (probed, plain))
    values = f" ({here or 'unset'} against {there or 'unset'})" if here != there else ""
    return _FLAGS.get(setting, flag(setting)) + values
