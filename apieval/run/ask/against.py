"""`--against`: asking only until it is sure how this run differs from a finished one."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import cast

from apieval.core.fields import Selection
from apieval.core.question import Question, question_fields
from apieval.core.rows import Row
from apieval.errors import ApievalError
from apieval.scoring import metrics
from apieval.scoring.compare import content_of, require_same_marking
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.sequential import Verdict, decide, looks
from apieval.scoring.statistics import Point
from apieval.storage import run_folder

MARGIN = 3.0


class Against:
    def __init__(self, selection: Selection, run: MarkedRun, questions: Collection[Question], out: Path) -> None:
        """`questions` are those of `run`, in the order of asking."""
        assert selection.against
        path = selection.against
        other = run_folder.Run(path)
        margin = MARGIN if selection.margin is None else selection.margin
        if other.path.resolve() == out.resolve():
            raise ApievalError(f"--against {path} is this very run. Change a setting, or give another --out.")
        baseline = run_folder.marked(other)
        if lacking := [question.id for question in questions if not _has_answered(baseline, question)]:
            raise ApievalError(
                f"--against {path} has no answer to {len(lacking):,} of the {len(questions):,} selected questions, "
                f"such as {lacking[0]}. Finish that run, or select the same data and questions as it did."
            )
        theirs = {answer.id: answer.marking for answer in baseline.answers()}
        ours = {question.id: run.marking_of(cast(Row, question_fields(question))) for question in questions}
        require_same_marking([ours, theirs], ["this run", f"--against {path}"])
        self._run, self._margin, self._metric = run, margin, run.metrics[0]
        self._sample = baseline.sample((question.id for question in questions), self._metric)
        self._before = self._sample.points
        if not self._before:
            raise ApievalError(f"--against needs {self._metric.name}, and no selected question counts for it.")
        if not self._metric.mean_over:
            # The sample is uniform, so one stratum does, and small tasks need not all be seen.
            self._before = {name: point._replace(task="") for name, point in self._before.items()}
        self._order = list(self._before)
        self._looks = list(looks([point.video for point in self._before.values()]))[::-1]
        self._gains: list[Point] = []
        self._next = self._questions = 0
        self._sure: Verdict | None = None

    def sure(self) -> Verdict | None:
        """The latest sure verdict. Quick replies are no fair sample, so a look waits for all before it."""
        while self._looks:
            name = self._order[self._next]
            questions = self._sample.behind(name)
            if not all(map(self._run.has_all_rows, questions)):
                break
            self._next += 1
            if after := self._run.sample(filter(self._run.is_finished, questions), self._metric).points.get(name):
                self._questions += len(questions)
                self._gains.append(self._before[name]._replace(value=after.value - self._before[name].value))
            if self._next == self._looks[-1]:
                self._looks.pop()
                self._sure = found if (found := self._decide()).verdict else self._sure
        return self._sure

    def standing(self) -> Verdict:
        """With no sure verdict, what the answers so far show."""
        return self.sure() or replace(self._decide(), verdict=None)

    def _decide(self) -> Verdict:
        if not self._gains:
            return Verdict(None, 0.0, -100.0, 100.0, 0)
        sizes = Counter(point.task for point in self._before.values())
        found = decide(self._gains, metrics.weights_of(self._metric, sizes), sizes, self._margin)
        return replace(found, questions=self._questions)


def _has_answered(run: MarkedRun, question: Question) -> bool:
    ours = cast(Row, question_fields(question))
    return run.is_finished(question.id) and content_of(run.marked[question.id][0].row) == content_of(ours)
