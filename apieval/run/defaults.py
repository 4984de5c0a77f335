"""The settings that a benchmark gives where the user gives none."""

from apieval.answers.marking import KINDS
from apieval.core.question import Benchmark
from apieval.errors import ApievalError
from apieval.settings.fields import Settings, rivals_of

# These depend on what the provider can take, so `resolve` applies them.
_BY_PROVIDER = {"media", "frames", "spacing", "timestamps"}


def with_defaults(settings: Settings, benchmark: Benchmark) -> Settings:
    given = settings.model_dump(exclude_unset=True, exclude_none=True)
    taken = _BY_PROVIDER | given.keys() | rivals_of(given)
    try:
        return settings.changed(**{name: value for name, value in benchmark.defaults.items() if name not in taken})
    except ApievalError as error:
        raise ApievalError(f"With the `defaults` of {benchmark.name}: {error}") from None


def labels_times(settings: Settings, benchmark: Benchmark, media: str) -> bool:
    """Native video has its own clock, so it needs no labels."""
    if "timestamps" in settings.model_fields_set:
        return settings.timestamps
    needed = any(KINDS[kind].needs_times for kind in {question.kind for question in benchmark.questions})
    return media == "frames" and bool(benchmark.defaults.get("timestamps", needed))
