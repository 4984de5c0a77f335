"""The settings that cannot go with questions whose right answers are withheld."""

from apieval.core.config import flag
from apieval.core.question import Benchmark
from apieval.errors import ApievalError
from apieval.settings.fields import Settings

_NEED_A_SCORE = ("precision", "against", "probe")


def check_labels(benchmark: Benchmark, settings: Settings) -> None:
    if not benchmark.labelled and (given := [name for name in _NEED_A_SCORE if getattr(settings, name)]):
        raise ApievalError(
            f"{flag(given[0])} needs a score, and these questions of {benchmark.name} have no public answers. "
            "Leave it out, or choose another --split."
        )
