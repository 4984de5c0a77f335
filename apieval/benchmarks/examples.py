"""Worked examples, from a table."""

import json
from pathlib import Path

from apieval.benchmarks import prompts
from apieval.benchmarks.columns import Columns, header_of
from apieval.benchmarks.options import OtherReadings
from apieval.benchmarks.questions import bad_row, completed
from apieval.benchmarks.spec import EVERY_TASK, Spec
from apieval.benchmarks.tables import read_table
from apieval.core.cells import InputRow, RowError, as_text
from apieval.core.question import Benchmark, Question, describe
from apieval.errors import ApievalError


def read_examples(path: Path, benchmark: Benchmark) -> list[list[str]]:
    """Pairs of a prompt and its ideal reply."""
    rows = read_table(path, ("prompt", "reply", "question", "answer"))
    if "video" in header_of(rows):
        raise ApievalError(f"--examples {path} has a column `video`, but examples are text only. Remove that column.")
    spec, pairs, problems = Spec(path.stem), [], []
    columns = Columns(spec, path, rows)
    columns.check(required=())
    for place, value in rows:
        try:
            row, _, fields = columns.row(value)
            if "reply" in row or "question" not in row:
                pairs.append([row.text("prompt"), row.text("reply")])
            else:
                draft = Question("", "", "", "", (), None, (), "", fields)
                pairs.append(_worked(completed(draft, row, spec, OtherReadings()), row, benchmark))
        except RowError as error:
            remedy = "Each needs `prompt` and `reply`, or else `question`, any `candidates`, and `answer` as text."
            problems.append(bad_row(path, place, str(error))._replace(remedy=remedy))
    if problems or not pairs:
        raise ApievalError(describe(problems) or f"--examples {path} holds no examples.")
    return pairs


def _worked(question: Question, row: InputRow, benchmark: Benchmark) -> list[str]:
    template = benchmark.templates.get(EVERY_TASK) or benchmark.templates[question.kind]
    if not question.options:
        answer = row.get("answer")
        reply = json.dumps(answer, default=str) if isinstance(answer, list) else as_text(answer, "answer")
    else:
        reply = question.gold if isinstance(question.gold, str) else f"[{', '.join(question.gold)}]"
    return [prompts.render(template, question), reply]
