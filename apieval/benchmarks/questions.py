"""From a description and annotation rows to questions."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from apieval.answers.marking import KINDS
from apieval.benchmarks.adapters import ADAPTERS
from apieval.benchmarks.finder import Finder, portable
from apieval.benchmarks.spec import Spec, TaskSpec
from apieval.core.cells import InputRow, RowError, shown
from apieval.core.question import Problem, Question, Segment

MOST_CLIPS = 64
_OPTIONAL = ("id", "task", "start", "end")


class QuestionReader:
    """Bad rows are gathered in `problems`, so that all are reported at once."""

    def __init__(self, spec: Spec, videos: Path) -> None:
        self._spec, self.videos, finder = spec, videos, Finder()
        self._find = finder.anywhere if spec.find_videos_by_name else finder.file
        self.questions: dict[str, Question] = {}
        self.problems: list[Problem] = []
        self.warnings: list[str] = []

    def read(self, source: Path | str, rows: Iterable[tuple[str, Any]], task: str | None = None) -> None:
        """With no `task`, the rows name their own."""
        columns: set[str] = set()
        for index, (place, value) in enumerate(rows):
            try:
                columns.update((row := InputRow(value)).fields)
                question = self._question(row, index, task)
                if self.questions.setdefault(question.id, question) is not question:
                    raise RowError(f"the id {shown(question.id)} is used twice")
            except RowError as error:
                remedy = "Correct these rows. Rows count from 0, lines from 1."
                self.problems.append(Problem(f"Bad rows in {source}", remedy, f"{place}: {error}"))
        if task is None:
            self.warnings += [*_misspelt(columns, source), *_tasks_alike(list(self.questions.values()), source)]

    def _question(self, row: InputRow, index: int, given_task: str | None) -> Question:
        spec = self._spec
        row.fields |= {
            ours: row.get(theirs.casefold()) for ours, theirs in spec.columns.items() if theirs.casefold() in row
        }
        task = given_task or (row.text("task") if "task" in row else spec.name)
        about = spec.tasks.get(task, TaskSpec())
        names = row.texts("video") if isinstance(row.get("video"), list) else [row.text("video")]
        interval = row.interval()
        if len(names) > MOST_CLIPS:
            raise RowError(f"`video` may join at most {MOST_CLIPS} clips")
        if len(names) > 1 and interval != (None, None):
            raise RowError("`start` and `end` cannot go with several videos; cut the clips beforehand")
        names = [_filled(spec.video_name, row, task=task, video=portable(name)) for name in names]
        segments = tuple(Segment(name, self._find(self.videos, name), *interval) for name in names)
        own_id = "id" in row and not given_task
        question_id = row.text("id") if own_id else _filled(spec.id, row, task=task, index=str(index))
        tags = {**about.tags, **{name: row.text(name.casefold()) for name in spec.tags if name.casefold() in row}}
        draft = Question(question_id, task, "", "", (), None, segments, about.prompt, tags=tags)
        return ADAPTERS[spec.adapter](draft, row) if spec.adapter else self._completed(draft, row)

    def _completed(self, draft: Question, row: InputRow) -> Question:
        answer, options = row.fields.get("answer"), row.candidates() if "candidates" in row else []
        kind = self._spec.kind or next((name for name, kind in KINDS.items() if kind.fits(answer, options)), None)
        if kind is None:
            row.candidates()
            raise RowError(f"`answer` holds {shown(answer)}, which is no kind of answer that apieval knows")
        text, gold = row.text("question"), KINDS[kind].gold(row.get("answer"), options)
        return replace(draft, kind=kind, text=text, options=options, gold=gold, template=draft.template or kind)


def _filled(pattern: str, row: InputRow, **values: str) -> str:
    return re.sub(r"{(\w+)}", lambda found: values.get(found[1]) or row.text(found[1].casefold()), pattern)


def _misspelt(names: set[str], source: Path | str) -> list[str]:
    warnings = []
    for name in sorted(names.difference(_OPTIONAL))[:1000]:
        meant = [known for known in _OPTIONAL[1:] if name.startswith(known)] or get_close_matches(
            name, _OPTIONAL, 1, 0.75
        )
        if meant and meant[0] not in names:
            warnings.append(f"{source}: the field `{name}` is ignored. If you mean `{meant[0]}`, rename it.")
    return warnings


def _tasks_alike(questions: Sequence[Question], source: Path | str) -> list[str]:
    spellings: dict[str, set[str]] = {}
    for question in questions:
        spellings.setdefault(question.task.casefold(), set()).add(question.task)
    return [
        f"{source}: {' and '.join(sorted(names))} count as separate tasks. If they are one, spell them alike."
        for names in spellings.values()
        if len(names) > 1
    ]
