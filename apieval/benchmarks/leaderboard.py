"""TVBench's leaderboard. Its rows are the protocols that have its address as their source."""

from apieval.benchmarks.spec import built_in, spec_of
from apieval.core.records import BenchmarkRecord

BENCHMARK = "tvbench"
# The provider whose rows have a notation of their own.
NATIVE_VIDEO_PROVIDER = "gemini"
SNAPSHOT = "13 November 2026"
ADDRESS = "https://huggingface.co/datasets/FunAILab/TVBench"


def is_for(benchmark: BenchmarkRecord) -> bool:
    return spec_of(benchmark) is built_in(BENCHMARK)
