"""Whether a run is worse than another by more than is allowed."""

from dataclasses import dataclass

from apieval.scoring.compare import Comparison
from apieval.scoring.statistics import SIGNIFICANCE


@dataclass(frozen=True)
class Gate:
    """In points of the headline, or of the macro score where the headline counts no shared question."""

    failed: bool
    allowed: float
    drop: float
    p_value: float
    # The tasks in which B is lower, the largest drop first.
    tasks: dict[str, float]
    # The questions on which B did worse.
    questions: list[str]


def gate(comparison: Comparison, allowed: float) -> Gate:
    paired = comparison.headline or comparison.macro
    # Rounded, so that a drop of exactly the allowed points passes whatever floats make of it.
    drop = round(0 - paired.difference, 9) + 0
    drops = {task: round(-found.difference, 9) for task, found in comparison.tasks.items()}
    return Gate(
        failed=drop > allowed and paired.p_value < SIGNIFICANCE,
        allowed=allowed,
        drop=drop,
        p_value=paired.p_value,
        tasks={task: drops[task] for task in sorted(drops, key=lambda task: -drops[task]) if drops[task] > 0},
        questions=comparison.flipped["only_a"],
    )
