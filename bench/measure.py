"""A figure beside its target."""

import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from bench.tools import Tools
from bench.workloads import Workloads

_HOLDS = {"at most": operator.le, "under": operator.lt, "at least": operator.ge}
_README = Path(__file__).with_name("README.md")
_TABLE_HEAD = "| Row | Measure | Result | Target | Detail |\n|---|---|---|---|---|\n"


class Rig(NamedTuple):
    """What every row is measured with."""

    workloads: Workloads
    tools: Tools
    # How often a short timing is taken. The least counts, since interference only ever adds.
    rounds: int
    # What is kept between runs: clips, and other tools' environments.
    work: Path


class Measure(NamedTuple):
    name: str
    # None if it could not be measured.
    value: float | None
    # None for a figure that is only there to compare with.
    relation: Literal["at most", "under", "at least"] | None = None
    target: float = 0
    unit: str = ""
    detail: str = ""

    @property
    def missed(self) -> bool:
        return self.relation is not None and (self.value is None or not _HOLDS[self.relation](self.value, self.target))

    @property
    def result(self) -> str:
        return "none" if self.value is None else self._with_unit(self.value)

    @property
    def aim(self) -> str:
        return f"{self.relation} {self._with_unit(self.target)}" if self.relation else ""

    def _with_unit(self, number: float) -> str:
        return f"{number:.3g}{self.unit}" if number < 100 else f"{number:.0f}{self.unit}"

    def __str__(self) -> str:
        verdict = "MISSED" if self.missed else "met" if self.relation else ""
        return f"{self.name:<52}{self.result:>9}  {self.aim:<16}{verdict:<8}{self.detail}"


def ratio(name: str, ours_s: float, theirs_s: float, target: float) -> Measure:
    return Measure(name, ours_s / theirs_s, "at most", target, detail=f"{ours_s:.2f} s against {theirs_s:.2f} s")


def write_figures(row: str, measures: Sequence[Measure], order: Sequence[str]) -> None:
    """Replaces one row's lines in the table with which the README ends."""
    text, _, table = _README.read_text().partition(_TABLE_HEAD)
    lines = [line for line in table.splitlines() if _row_of(line) != row]
    for measure in measures:
        result = f"**{measure.result}, missed**" if measure.missed else measure.result
        lines.append(f"| {row} | {measure.name.strip()} | {result} | {measure.aim} | {measure.detail} |")
    lines.sort(key=lambda line: order.index(_row_of(line)))
    _README.write_text(text + _TABLE_HEAD + "".join(f"{line}\n" for line in lines))


def _row_of(line: str) -> str:
    return line.split()[1]
