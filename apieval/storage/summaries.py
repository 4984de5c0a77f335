"""A run with its summary."""

from apieval.scoring.summary import answers_of, summarise
from apieval.storage.run_folder import Run, marked


class Summarised:
    def __init__(self, run: Run) -> None:
        self.run, self.record, self.path = run, run.record, run.path
        self.answers = answers_of(marks := marked(Run(run.path)))
        self.summary = summarise(marks, self.answers)
