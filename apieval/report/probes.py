"""Each probed run beside the run whose settings are otherwise the same."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from apieval.errors import ApievalError
from apieval.report.entries import Entry
from apieval.scoring.compare import Comparison, compare


@dataclass
class Probed:
    plain: Entry
    # Both by the probe's name.
    runs: dict[str, Entry] = field(default_factory=dict)
    comparisons: dict[str, Comparison] = field(default_factory=dict)


def pair_probes(entries: Sequence[Entry]) -> list[Probed]:
    found = {entry: Probed(entry) for entry in entries if not entry.settings.probe}
    for entry in entries:
        twins = [plain for plain in found if entry.settings.probe and _is_twin(plain, entry)]
        if not twins:
            continue
        probed, name = found[_closest(twins, entry)], entry.settings.probe or ""
        name = f"{name} (run {entry.number})" if name in probed.runs else name
        # A cap may have stopped either run before they had a question in common.
        with suppress(ApievalError):
            probed.comparisons[name] = compare(probed.plain.marked, entry.marked)
            probed.runs[name] = entry
    return [probed for probed in found.values() if probed.runs]


def _is_twin(plain: Entry, probed: Entry) -> bool:
    free = {"probe", "probe_seed"}
    if probed.settings.probe == "text-only" and probed.settings.strategy != plain.settings.strategy:
        # With no video there is nothing to describe, so that probe asks directly.
        free |= {"strategy", "prompts"}
    return plain.settings.differences(probed.settings).keys() <= free


def _closest(twins: Sequence[Entry], probed: Entry) -> Entry:
    def likeness(plain: Entry) -> tuple[bool, bool, int]:
        same_selection = plain.marked.tasks == probed.marked.tasks
        return plain.settings.strategy == probed.settings.strategy, same_selection, plain.score.counts["answered"]

    return max(twins, key=likeness)
