"""Whether a run is worse than another by more than is allowed."""

from dataclasses import dataclass

from apieval.errors import ApievalError
from apieval.scoring.compare import Comparison, shared_questions
from apieval.scoring.marked_run import MarkedRun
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


def check_allowed(points: float) -> None:
    if not 0 <= points < 100:
        raise ApievalError(f"--fail-if-worse {points:g}: give the points that may be lost, from 0 to under 100.")


def fails(difference: float, sure: bool, allowed: float) -> bool:
    # Rounded, so that a drop of exactly the allowed points passes whatever floats make of it.
    return sure and round(-difference, 9) > allowed


def gate(a: MarkedRun, b: MarkedRun, comparison: Comparison, allowed: float) -> Gate:
    a.require_labels()
    b.require_labels()
    _require_sight(a, b)
    paired = comparison.headline or comparison.macro
    drops = {task: round(-found.difference, 9) for task, found in comparison.tasks.items()}
    return Gate(
        failed=fails(paired.difference, paired.p_value < SIGNIFICANCE, allowed),
        allowed=allowed,
        drop=round(0 - paired.difference, 9) + 0,
        p_value=paired.p_value,
        tasks={task: drops[task] for task in sorted(drops, key=lambda task: -drops[task]) if drops[task] > 0},
        questions=comparison.flipped["only_a"],
    )


def _require_sight(a: MarkedRun, b: MarkedRun) -> None:
    """A question that is only unfinished will come into sight, so it is no reason to refuse."""
    in_a, in_b = ({question for question, *_ in run.record["order"]} for run in (a, b))
    _, changed = shared_questions(a, b)
    seen, most = len(in_a & in_b) - changed, max(len(in_a), len(in_b))
    if 2 * seen < most:
        cause = f"{changed:,} changed between the runs" if changed else f"A selected {len(in_a):,} and B {len(in_b):,}"
        raise ApievalError(
            f"The gate can compare only {seen:,} of {most:,} questions: {cause}. "
            "Run both on the same data and selection. Answers that are in the cache cost nothing."
        )
