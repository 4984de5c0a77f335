"""From a description and annotation rows to questions."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from apieval.answers.kinds.kind import Accepted
from apieval.answers.marking import KINDS, kind_for, marking_for
from apieval.benchmarks import prompts
from apieval.benchmarks.adapters import adapter_named
from apieval.benchmarks.columns import REQUIRED, Columns
from apieval.benchmarks.row_files import RowFiles
from apieval.benchmarks.spans import from_interval_start
from apieval.benchmarks.spec import EVERY_TASK, Spec, TaskSpec
from apieval.benchmarks.tables.options import BY_PLACE, Options, OtherReadings, options_within
from apieval.benchmarks.tables.spreadsheets import TypedCells
from apieval.benchmarks.tables.table import Rows
from apieval.core.cells import InputRow, RowError, as_list, filled, shown
from apieval.core.question import LETTERS, Problem, Question, Segment, Tags

_ANY_TASK = TaskSpec()
_ROW_MARKING = ("tolerance", "unit", "judge_question")


class Draft(NamedTuple):
    """What a row says of its question, besides the text and the answer."""

    id: str
    task: str
    segments: tuple[Segment, ...]
    template: str
    fields: Mapping[str, str]
    tags: Tags
    marking: dict[str, Any]

    def question(self, kind: str = "", text: str = "", options: Sequence[str] = (), gold: Any = None) -> Question:
        id_, task, segments, template, fields, tags, marking = self
        return Question(id_, task, kind, text, options, gold, segments, template or kind, fields, (), tags, marking)


class QuestionReader:
    """Bad rows are gathered in `problems`, so that all are reported at once."""

    def __init__(self, spec: Spec, videos: Path, data: Path | None = None, promised: Iterable[Path] = ()) -> None:
        self._spec = spec
        self._only_task = next(iter(spec.tasks)) if spec.published and len(spec.tasks) == 1 else spec.name
        self._adapted = adapter_named(spec.adapter).question
        self.files = RowFiles(spec, videos, data or videos, promised)
        self.questions: dict[str, Question] = {}
        self._seen = Counter[tuple[str | None, str]]()
        self.problems: list[Problem] = []
        self.warnings: list[str] = []

    def read(self, source: Path | str, rows: Rows, task: str | None = None) -> None:
        """With no `task`, the rows name their own."""
        spec = self._spec
        columns = Columns(spec, source, rows)
        if not spec.published:
            columns.check(() if self._adapted else REQUIRED if spec.split.labelled else ("video", "question"))
        answers = AnswerReader(spec, columns.typed)
        for index, (place, value) in enumerate(rows):
            try:
                question = self._question(*columns.row(value), index, task, answers)
                if self.questions.setdefault(question.id, question) is not question:
                    raise RowError(f"the id {shown(question.id)} is used twice{columns.advice_on_ids}")
            except RowError as error:
                self.problems.append(bad_row(source, place, columns.explained(error)))
        if task is None and not spec.published:
            self.warnings += columns.warnings()
            if spec.answers in BY_PLACE and not (self.problems or any(q.options for q in self.questions.values())):
                columns.require_options()
        if (styles := answers.other_readings.styles) and not self.problems:
            doubt = f"The answers could be the options' texts, or {' or '.join(BY_PLACE[style] for style in styles)}."
            remedy = f"Say which with --answers text, or --answers {' or '.join(styles)}."
            self.problems.append(Problem(f"Ambiguous answers in {source}", remedy, doubt))

    def _question(
        self,
        row: InputRow,
        tags: Tags,
        fields: dict[str, str],
        index: int,
        given_task: str | None,
        answers: "AnswerReader",
    ) -> Question:
        spec = self._spec
        task = given_task or (row.text("task") if "task" in row else self._only_task)
        about = spec.tasks.get(task, _ANY_TASK)
        question_id = row.text("id") if "id" in row and not given_task else self._id(row, task, index, given_task)
        template = about.prompt or (task if task in spec.prompts else EVERY_TASK if EVERY_TASK in spec.prompts else "")
        segments = self.files.segments(row, task, about)
        tags = {**about.tags, **tags} if about.tags else tags
        draft = Draft(question_id, task, segments, template, fields, tags, {**spec.marking, **about.marking})
        question = self._adapted(draft.question(), row) if self._adapted else answers.completed(draft, row)
        question = from_interval_start(question)
        if "images" in row:
            question = replace(question, images=self.files.images(row))
        if question.marking or KINDS[question.kind].needs_judge:
            return replace(question, marking=marking_for(question.kind, question.marking))
        return question

    def _id(self, row: InputRow, task: str, index: int, table: str | None) -> str:
        counters = {"index": str(index)}
        if "{place}" in self._spec.id:
            video = table, row.text("video")
            counters["place"] = str(self._seen[video])
            self._seen[video] += 1
        return filled(self._spec.id, row, task=task, **counters)


def bad_row(source: Path | str, place: str, fault: str) -> Problem:
    counts_from_zero = "row " in place and not place.startswith("sheet")
    remedy = "Correct these rows. Rows count from 0." if counts_from_zero else "Correct these rows."
    return Problem(f"Bad rows in {source}", remedy, f"{place}: {fault}")


class AnswerReader:
    """Reads the text, options, kind and right answer of one table's rows."""

    def __init__(self, spec: Spec, typed: TypedCells) -> None:
        self._spec, self._typed = spec, typed
        self._is_labelled = spec.split.labelled
        self.other_readings = OtherReadings(() if spec.answers else BY_PLACE)

    def completed(self, draft: Draft, row: InputRow) -> Question:
        name = self._named_kind(row, draft.task)
        text, options = self._text_and_options(row, name)
        if name and KINDS[name].lettered and not options.texts:
            raise RowError(f"`candidates` is missing or empty, and a {name} needs them")
        if not self._is_labelled:
            if not options.texts:
                raise RowError("`candidates` is missing or empty, and a question without an answer needs them")
            name, gold = "choice", None
        elif options.texts:
            name, gold = self._among_options(row.get("answer"), name, options, text)
        else:
            answer = self._typed.answer(as_list(row.get("answer")), name)
            name = name or _kind_without_options(answer, options, text)
            gold = KINDS[name].gold(answer, [])
        kind = KINDS[name]
        for option in _ROW_MARKING:
            if option in kind.marking_options and option in row:
                draft.marking[option] = row.decimal(option) if option == "tolerance" else row.text(option)
        question = draft.question(name, text, options.texts if kind.lettered else [], gold)
        self._check_template(question)
        return question

    def _named_kind(self, row: InputRow, task: str) -> str | None:
        name = row.text("kind").lower() if "kind" in row else self._spec.tasks.get(task, _ANY_TASK).kind
        if name and name not in KINDS:
            known = ", ".join(name for name, kind in KINDS.items() if kind.prompt)
            raise RowError(f"`kind` {shown(name)} is not one of {known}. If it is a label of yours, rename the column")
        return name or self._spec.kind

    def _text_and_options(self, row: InputRow, kind: str | None) -> tuple[str, Options]:
        text = row.text("question")
        options = Options(row.fields.get("candidates"), self._spec.fewest_options)
        is_open = options.are_left_blank or (kind and not KINDS[kind].lettered)
        if options.texts or is_open or not (within := options_within(text)):
            return text, options
        # An open question may list lettered items too, and then its answer is none of them.
        is_choice = kind or self._spec.answers in BY_PLACE or "answer" not in row
        return within if is_choice or within[1].fit(as_list(row.get("answer"))) else (text, options)

    def _among_options(self, cell: Any, name: str | None, options: Options, text: str) -> tuple[str, Any]:
        style = self._spec.answers or "text"
        answer = listed if (listed := as_list(cell)) is not cell and not options.has(cell) else cell
        if isinstance(answer, list) and len(answer) == 1 and name in (None, "choice"):
            answer = answer[0]
        if isinstance(answer, Accepted) and name != "sequence":
            if len({options.index_of(item, style) for item in answer}) > 1:
                raise RowError(
                    "the `answer` columns name several options, and only one can be right. If they give an order, "
                    "set `kind` to sequence"
                )
            answer = answer[0]
        kind = KINDS[name := name or kind_for(answer, options.texts, text)]
        if kind.lettered and not kind.fits(answer, options.texts):
            raise RowError(f"the row's kind is {name}, so `answer` cannot be {shown(answer)}")
        items = list(answer) if isinstance(answer, list) else [answer]
        indices = [options.index_of(item, style) for item in items]
        self.other_readings.note(options, items, indices)
        # The usual row of a large table. What follows would give the same letter, slowly.
        if name == "choice":
            return name, LETTERS[indices[0]]
        # Letters stand in for the texts, so that the named one of two equal options stays the right one.
        symbols = list(LETTERS[: len(options.texts)]) if kind.lettered else options.texts
        named = [symbols[index] for index in indices]
        return name, kind.gold(named if isinstance(answer, list) else named[0], symbols if kind.lettered else [])

    def _check_template(self, question: Question) -> None:
        usual, own = KINDS[question.kind].prompt, self._spec.prompts.get(question.template)
        if not (usual or own):
            raise RowError(f"the kind {question.kind} has no usual prompt; give one under `prompts` in a TOML file")
        if own and (name := prompts.left_out(own, usual, question)):
            raise RowError(f"`prompts.{question.template}` has no {{{name}}}, so the model would not see the {name}")


def _kind_without_options(answer: Any, options: Options, text: str) -> str:
    # A lone letter usually means that the options were not found, but here the file says that there are none.
    if options.are_left_blank and isinstance(answer, str) and answer.strip().isalpha() and len(answer.strip()) == 1:
        return "text"
    return kind_for(answer, [], text)
