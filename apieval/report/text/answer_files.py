"""The file of answers that a benchmark's server scores, for a split whose labels are withheld."""

import csv
import io
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from apieval.benchmarks.spec import spec_of
from apieval.core.question import LETTERS
from apieval.errors import ApievalError
from apieval.scoring.marked_run import is_labelled
from apieval.scoring.score import score
from apieval.storage.run_folder import Run, marked
from apieval.text import plural


class _Format(NamedTuple):
    # From the chosen letter. No server takes a blank for right, so None becomes a value that names no option.
    written: Callable[[str | None], int | str]
    # With a header, the server takes CSV as well as JSON.
    header: tuple[str, str] | None = None


_FORMATS = {
    "": _Format(lambda letter: letter or "", ("id", "answer")),
    "egoschema": _Format(lambda letter: LETTERS.index(letter) if letter else -1, ("q_uid", "answer")),
    "longvideobench": _Format(lambda letter: letter or ""),
    "motionbench": _Format(lambda letter: letter or ""),
}


class AnswerFile(NamedTuple):
    answers: Mapping[str, int | str]
    header: tuple[str, str] | None
    warnings: list[str]

    def text(self, suffix: str = "") -> str:
        """In the format that a file's ending names, or else in the server's usual one."""
        if suffix.lower() == ".csv" and not self.header:
            raise ApievalError("This benchmark's answers go in a JSON file. End the name of --out in .json.")
        if suffix.lower() == ".json" or not self.header:
            return json.dumps(self.answers, indent=2) + "\n"
        csv.writer(lines := io.StringIO(), lineterminator="\n").writerows([self.header, *self.answers.items()])
        return lines.getvalue()


def answer_file(path: Path, allow_unverified: bool) -> AnswerFile | None:
    """None for a split with labels."""
    run = Run(path)
    if is_labelled(run.record):
        return None
    record, benchmark, marks = run.record, run.record["benchmark"], marked(run)
    result = score(marks)
    if not result.finished or record["selected_counts"] != record["full_counts"] or marks.config.probe:
        opening = f"{run.path} does not answer every question as it stands, so it cannot be submitted:"
        raise ApievalError("\n  ".join([opening, *result.notes]))
    if record.get("replay") not in (None, "recorded"):
        raise ApievalError(f"{run.path} is a replay of {record['replay']} responses, so it cannot be submitted.")
    spec = spec_of(benchmark)
    form = _FORMATS[spec.of_split(marks.config.split).split.submission if spec.splits else ""]
    letters = {question: marks.marked[question][0].mark.prediction for question, _, _ in sorted(record["order"])}
    warnings = []
    if not benchmark["official_counts"]:
        warnings.append(f"The file has {plural(len(letters), 'answer')}, which is not the official number.")
    if benchmark["pinned_revision"] not in (None, benchmark["revision"]) and not allow_unverified:
        warnings.append("The annotations are not known to be the pinned revision.")
    if blank := sum(letter is None for letter in letters.values()):
        value = json.dumps(form.written(None))
        warnings.append(f"The model chose no option for {plural(blank, 'question')}. The file says {value} for each.")
    if marks.repeats > 1:
        warnings.append(f"Each question was asked {marks.repeats} times. The file has the first answer.")
    return AnswerFile({question: form.written(letter) for question, letter in letters.items()}, form.header, warnings)
