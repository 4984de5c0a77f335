"""From a description and annotation rows to questions."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from apieval.answers.marking import KINDS, marking_for
from apieval.benchmarks.adapters import ADAPTERS
from apieval.benchmarks.columns import REQUIRED, Columns
from apieval.benchmarks.finder import Finder, portable
from apieval.benchmarks.options import BY_PLACE, Options, OtherReadings
from apieval.benchmarks.spans import from_interval_start
from apieval.benchmarks.spec import EVERY_TASK, Spec, TaskSpec
from apieval.benchmarks.subtitle_finder import SubtitleFinder
from apieval.benchmarks.tables.rows import is_json
from apieval.core.cells import InputRow, RowError, as_list, filled, folded, shown
from apieval.core.question import LETTERS, Problem, Question, Segment

MOST_CLIPS = 64
_ANY_TASK = TaskSpec()
_SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!")
_ROW_MARKING = ("tolerance", "unit", "judge_question")


class QuestionReader:
    """Bad rows are gathered in `problems`, so that all are reported at once."""

    def __init__(self, spec: Spec, videos: Path, data: Path | None = None) -> None:
        self._spec, self.videos, finder = spec, videos, Finder()
        self._subtitles = SubtitleFinder(spec.subtitles, data or videos, videos, finder)
        self._only_task = next(iter(spec.tasks)) if spec.published and len(spec.tasks) == 1 else spec.name
        self._find = finder.anywhere if spec.find_videos_by_name else finder.file
        self._located = cache(self._locate)
        self.questions: dict[str, Question] = {}
        self.problems: list[Problem] = []
        self.warnings: list[str] = []

    def read(self, source: Path | str, rows: Sequence[tuple[str, Any]], task: str | None = None) -> None:
        """With no `task`, the rows name their own."""
        columns, readings = Columns(self._spec, source, rows), OtherReadings(() if self._spec.answers else BY_PLACE)
        if not self._spec.published:
            columns.check(REQUIRED if self._spec.split.labelled else ("video", "question"))
        for index, (place, value) in enumerate(rows):
            try:
                question = self._question(*columns.row(value), index, task, readings)
                if self.questions.setdefault(question.id, question) is not question:
                    raise RowError(f"the id {shown(question.id)} is used twice")
            except RowError as error:
                self.problems.append(bad_row(source, place, columns.explained(error)))
        if task is None and not self._spec.published:
            self.warnings += [*columns.misspelt(), *_tasks_alike(list(self.questions.values()), source)]
        if readings.styles and not self.problems:
            self._say_if_ambiguous(source, readings.styles)

    def _say_if_ambiguous(self, source: Path | str, styles: Sequence[str]) -> None:
        doubt = f"The answers could be the options' texts, or {' or '.join(BY_PLACE[style] for style in styles)}"
        remedy = f"Say which with --answers text, or --answers {' or '.join(styles)}."
        # In our own JSON layout, an answer has always been the text.
        if not self._spec.columns and is_json(Path(source)):
            self.warnings.append(f"{source}: {doubt}. They are read as text. {remedy}")
        else:
            self.problems.append(Problem(f"Ambiguous answers in {source}", remedy, f"{doubt}."))

    def _question(
        self,
        row: InputRow,
        tags: dict[str, str],
        fields: dict[str, str],
        index: int,
        given_task: str | None,
        readings: OtherReadings,
    ) -> Question:
        spec = self._spec
        task = given_task or (row.text("task") if "task" in row else self._only_task)
        about = spec.tasks.get(task, _ANY_TASK)
        own_id = "id" in row and not given_task
        question_id = row.text("id") if own_id else filled(spec.id, row, task=task, index=str(index))
        template = about.prompt or (task if task in spec.prompts else EVERY_TASK if EVERY_TASK in spec.prompts else "")
        segments, tags = self._segments(row, task, about), {**about.tags, **tags}
        marking = {**spec.marking, **about.marking}
        draft = Question(question_id, task, "", "", (), None, segments, template, fields, (), tags, marking)
        question = ADAPTERS[spec.adapter](draft, row) if spec.adapter else completed(draft, row, spec, readings)
        question = from_interval_start(question)
        if question.marking or KINDS[question.kind].needs_judge:
            return replace(question, marking=marking_for(question.kind, question.marking))
        return question

    def _segments(self, row: InputRow, task: str, about: TaskSpec) -> tuple[Segment, ...]:
        names = row.texts("video") if isinstance(as_list(row.get("video")), list) else [row.text("video")]
        pattern = about.video_name or self._spec.video_name
        interval = row.interval()
        if len(names) > MOST_CLIPS:
            raise RowError(f"`video` may join at most {MOST_CLIPS} clips")
        if len(names) > 1 and interval != (None, None):
            raise RowError("`start` and `end` cannot go with several videos; cut the clips beforehand")
        segments, subtitle_file = [], self._subtitles.of(row)
        for written in names:
            name = portable(written)
            if pattern != "{video}":
                name = filled(pattern, row, task=task, video=name)
            path, is_folder = self._located(name)
            rate = self._rate(name, row, about) if is_folder else None
            segments.append(Segment(name, path, *interval, rate=rate, subtitle_file=subtitle_file))
        return tuple(segments)

    def _locate(self, name: str) -> tuple[Path | None, bool]:
        path, stem = self._find(self.videos, name), name.rpartition(".")[0] or name
        for pattern in self._spec.other_video_names:
            path = path or self._find(self.videos, pattern.replace("{name}", name).replace("{stem}", stem))
        return path, path is not None and os.path.isdir(path)  # noqa: PTH112

    def _rate(self, name: str, row: InputRow, about: TaskSpec) -> float:
        if "frame_rate" in row:
            return row.positive_number("frame_rate")
        if rate := about.frame_rate or self._spec.frame_rate:
            return float(rate)
        raise RowError(
            f"`video` {shown(name)} is a folder. If it holds frames, give their number a second in a column "
            "`frame_rate`, or as `frame_rate` in the benchmark's TOML file"
        )


def bad_row(source: Path | str, place: str, fault: str) -> Problem:
    counting = " Rows count from 0." if place.startswith("row") else ""
    return Problem(f"Bad rows in {source}", f"Correct these rows.{counting}", f"{place}: {fault}")


def completed(draft: Question, row: InputRow, spec: Spec, readings: OtherReadings) -> Question:
    """With the text, options, kind and right answer of a row that needs no adapter."""
    options = Options(row, spec.fewest_options)
    name = _named_kind(options.texts, row, spec, draft.task)
    if not spec.split.labelled:
        if not options.texts:
            raise RowError("`candidates` is missing or empty, and a question without an answer needs them")
        template = draft.template or "choice"
        return replace(draft, kind="choice", text=row.text("question"), options=options.texts, template=template)
    text, cell = row.text("question"), row.get("answer")
    answer = listed if (listed := as_list(cell)) is not cell and not options.has(cell) else cell
    name = _fitting_kind(name, answer, options.texts)
    kind, marking, shown_options = KINDS[name], dict(draft.marking), options.texts
    if options.texts:
        several = isinstance(answer, list)
        items = answer if several else [answer]
        indices = [options.index_of(item, spec.answers or "text") for item in items]
        readings.note(options, items, indices)
        # Letters stand in for the texts, so that the named one of two equal options stays the right one.
        symbols = list(LETTERS[: len(options.texts)]) if kind.lettered else options.texts
        named = [symbols[index] for index in indices]
        gold = kind.gold(named if several else named[0], symbols if kind.lettered else [])
        shown_options = options.texts if kind.lettered else []
    elif answer in _SPREADSHEET_ERRORS:
        raise RowError(f"`answer` holds the error {answer}")
    else:
        gold = kind.gold(answer, [])
    for option in _ROW_MARKING:
        if option in kind.marking_options and option in row:
            marking[option] = row.decimal(option) if option == "tolerance" else row.text(option)
    template = draft.template or name
    if not (kind.prompt or template in spec.prompts):
        raise RowError(f"the kind {name} has no prompt of its own; give one under `prompts` in a TOML file")
    return Question(
        draft.id,
        draft.task,
        name,
        text,
        shown_options,
        gold,
        draft.segments,
        template,
        draft.fields,
        (),
        draft.tags,
        marking,
    )


def _named_kind(options: Sequence[str], row: InputRow, spec: Spec, task: str) -> str | None:
    # Beside candidates, a column that happens to be named `kind` is only a tag, as it was in the first release.
    if "kind" in row and (not options or "kind" in spec.columns or "judge_question" in row):
        name: str | None = row.text("kind").lower()
    else:
        name = spec.tasks.get(task, _ANY_TASK).kind or spec.kind
    if name and name not in KINDS:
        raise RowError(f"`kind` {shown(name)} is not one of {', '.join(n for n in KINDS if KINDS[n].prompt)}")
    if name and KINDS[name].lettered and not options:
        raise RowError(f"`candidates` is missing or empty, and a {name} needs them")
    return name


def _fitting_kind(name: str | None, answer: Any, options: Sequence[str]) -> str:
    if name is None:
        for found, kind in KINDS.items():
            if kind.fits(answer, options):
                return found
        advice = "" if options else ". If it names an option, give `candidates`; if it is the text, set `kind` to text"
        raise RowError(f"`answer` holds {shown(answer)}, which fits no kind of answer{advice}")
    if KINDS[name].lettered and not KINDS[name].fits(answer, options):
        raise RowError(f"the row's kind is {name}, so `answer` cannot be {shown(answer)}")
    return name


def _tasks_alike(questions: Sequence[Question], source: Path | str) -> list[str]:
    spellings: dict[str, set[str]] = {}
    for task in {question.task for question in questions}:
        spellings.setdefault(folded(task), set()).add(task)
    return sorted(
        f"{source}: {' and '.join(sorted(names))} count as separate tasks, since their letter case or the encoding of "
        "their accents differs. If they are one, spell them alike."
        for names in spellings.values()
        if len(names) > 1
    )
