"""A figure beside its target."""

import operator
from typing import Literal, NamedTuple

from bench.tools import Tools
from bench.workloads import Workloads

_HOLDS = {"at most": operator.le, "under": operator.lt, "at least": operator.ge}


class Rig(NamedTuple):
    """What every row is measured with."""

    workloads: Workloads
    tools: Tools
    # How often a short timing is taken. The least counts, since interference only ever adds.
    rounds: int


class Measure(NamedTuple):
    name: str
    value: float
    relation: Literal["at most", "under", "at least"]
    target: float
    unit: str = ""
    detail: str = ""

    @property
    def met(self) -> bool:
        return bool(_HOLDS[self.relation](self.value, self.target))

    def __str__(self) -> str:
        value, target = (f"{n:.3g}{self.unit}" if n < 100 else f"{n:.0f}{self.unit}" for n in (self.value, self.target))
        verdict = "met" if self.met else "MISSED"
        return f"{self.name:<52}{value:>9}  {f'{self.relation} {target}':<16}{verdict:<8}{self.detail}"
