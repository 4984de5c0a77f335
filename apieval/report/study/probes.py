"""Each probed run beside the plain run whose settings are otherwise the same."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from apieval.core.config import RunConfig
from apieval.storage.summaries import Summarised


class Pairing(NamedTuple):
    probe: str
    probed: Summarised
    # The plain run that is most like it, if there is any, and the other settings in which they differ.
    nearest: Summarised | None
    differing: list[str]

    @property
    def plain(self) -> Summarised | None:
        return None if self.differing else self.nearest


def pair_probes(runs: Collection[Summarised]) -> Iterator[Pairing]:
    """Of the runs of one column."""
    plain = [run for run in runs if not _config(run).probe]
    for run in runs:
        if probe := _config(run).probe:
            nearest = min(plain, key=lambda other: _distance(other, run), default=None)
            yield Pairing(probe, run, nearest, _differing(nearest, run) if nearest else [])


def _config(run: Summarised) -> RunConfig:
    return RunConfig.from_json(run.record["settings"])


def _differing(plain: Summarised, probed: Summarised) -> list[str]:
    ours, theirs = _config(plain), _config(probed)
    free = {"probe", "probe_seed"}
    if theirs.probe == "text-only" and theirs.strategy != ours.strategy:
        # With no video there is nothing to describe, so that probe asks directly.
        free |= {"strategy", "prompts"}
    if all(ours.prompts[name] == theirs.prompts[name] for name in ours.prompts.keys() & theirs.prompts.keys()):
        # A run records only the templates that its tasks use.
        free.add("prompts")
    return [name for name in ours.differences(theirs) if name not in free]


def _distance(plain: Summarised, probed: Summarised) -> tuple[int, ...]:
    differing = _differing(plain, probed)
    other_strategy = _config(plain).strategy != _config(probed).strategy
    other_selection = plain.record["order"] != probed.record["order"]
    return "model" in differing, len(differing), other_strategy, other_selection, -plain.summary.outcomes
