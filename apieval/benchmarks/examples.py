"""Worked examples, from a table."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from apieval.benchmarks import prompts
from apieval.benchmarks.columns import Columns, header_of
from apieval.benchmarks.questions import AnswerReader, Draft, bad_row
from apieval.benchmarks.spec import EVERY_TASK, Spec
from apieval.benchmarks.tables.rows import read_table
from apieval.core.cells import RowError
from apieval.core.question import Benchmark, Question, describe
from apieval.errors import ApievalError


def read_examples(
    path: Path, benchmark: Benchmark, custom_prompts: Mapping[str, str] | None = None, option_label: str = "(A)"
) -> list[list[str]]:
    """Pairs of a prompt and its ideal reply. `custom_prompts` are the templates of --prompt."""
    rows = read_table(path, ("prompt", "reply", "question", "answer"))
    if "video" in header_of(rows):
        raise ApievalError(f"--examples {path} has a column `video`, but examples are text only. Remove that column.")
    spec = Spec(path.stem, answers="text")
    columns = Columns(spec, path, rows)
    columns.check(required=())
    answers = AnswerReader(spec, columns.typed)
    pairs, problems = [], []
    for place, value in rows:
        try:
            row, _, fields = columns.row(value)
            if "reply" in row or "question" not in row:
                pairs.append([row.text("prompt"), row.text("reply")])
            else:
                task = row.text("task") if "task" in row else benchmark.name
                draft = Draft("", task, (), "", fields, {}, {})
                pairs.append(_worked(answers.completed(draft, row), benchmark, custom_prompts or {}, option_label))
        except RowError as error:
            remedy = "Each needs `prompt` and `reply`, or else `question`, any `candidates`, and `answer` as text."
            problems.append(bad_row(path, place, str(error))._replace(remedy=remedy))
    if problems or not pairs:
        raise ApievalError(describe(problems) or f"--examples {path} holds no examples.")
    return pairs


def _worked(
    question: Question, benchmark: Benchmark, custom_prompts: Mapping[str, str], option_label: str
) -> list[str]:
    """Worded as the benchmark words its own questions of that task and kind."""
    alike = [q for q in benchmark.questions if q.kind == question.kind]
    usual = EVERY_TASK if EVERY_TASK in benchmark.templates else question.kind
    name = next((q.template for q in alike if q.task == question.task), alike[0].template if alike else usual)
    template = prompts.template_for(replace(question, template=name), benchmark.templates, custom_prompts)
    return [prompts.render(template, question, option_label), _ideal_reply(question)]


def _ideal_reply(question: Question) -> str:
    if not isinstance(gold := question.gold, list):
        return str(gold)
    if question.options:
        return f"[{', '.join(gold)}]"
    # The first of several accepted answers.
    first = gold[0] if isinstance(gold[0], list) or question.kind != "span" else gold
    return " - ".join(f"{time:g}" for time in first) if isinstance(first, list) else str(first)
