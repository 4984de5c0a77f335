"""TVBench's published rows. The figures are those of its authors' dataset card."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

from apieval.benchmarks.spec import built_in, spec_of
from apieval.core.records import BenchmarkRecord

BENCHMARK = "tvbench"
# The provider whose rows have a notation of their own.
NATIVE_VIDEO_PROVIDER = "gemini"
SNAPSHOT = "13 November 2026"
ADDRESS = "https://huggingface.co/datasets/FunAILab/TVBench"
CREDIT = f"TVBench leaderboard of {SNAPSHOT}, {ADDRESS}"


class Published(NamedTuple):
    family: str
    model: str
    setting: str
    macro: float | None
    micro: float | None
    source: str


def is_for(benchmark: BenchmarkRecord) -> bool:
    return spec_of(benchmark) is built_in(BENCHMARK)


@cache
def rows() -> list[Published]:
    with Path(__file__).with_name("tvbench_leaderboard.csv").open(encoding="utf-8", newline="") as file:
        return [
            Published(family, model, setting, _figure(macro), _figure(micro), source)
            for family, model, setting, macro, micro, source in list(csv.reader(file))[1:]
        ]


def _figure(text: str) -> float | None:
    return None if text == "--" else float(text)
