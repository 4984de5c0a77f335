"""Finding the question that a row of another tool answers, from what the row says of it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from apieval.answers.marking import KINDS
from apieval.core.cells import NUMBER, loosely, shown
from apieval.core.question import LETTERS, Benchmark, Question
from apieval.importing.other_tools import TheirRow

_WORD = re.compile(r"[^_\W]+")
_EXTENSION = re.compile(r"\.(mp4|mkv|webm|avi|mov|gif)$")
# Charades-STA's mirror stores its times as float16.
_NUMBERS_WITHIN = 0.002

# Whether a row's right answer is that of a question with options. One file writes them all in one way.
Notation = Callable[[str, Question], bool]


@dataclass
class Matches:
    questions: dict[TheirRow, Question] = field(default_factory=dict)
    # Why each other row has no question.
    refused: dict[TheirRow, str] = field(default_factory=dict)
    # Rows that fit several questions which differ only in their videos, and were dealt out among them in order.
    interchangeable: int = 0
    # Rows whose right answer is a number that the tool took for an option's position.
    misread: int = 0


class Matcher:
    def __init__(self, benchmark: Benchmark) -> None:
        self._questions = benchmark.questions
        self._places = {question.id: place for place, question in enumerate(benchmark.questions)}
        self._tasks = {_words(n): task for task in benchmark.counts for n in (*benchmark.aliases.get(task, ()), task)}
        self._of_task: dict[str | None, list[Question]] = defaultdict(list, {None: list(benchmark.questions)})
        self._of_video: dict[str, list[Question]] = defaultdict(list)
        for question in benchmark.questions:
            self._of_task[question.task].append(question)
            self._of_video[_video_key(question.video)].append(question)

    def match(self, rows: Sequence[TheirRow], file_name: str) -> Matches:
        """`rows` are one file's, whose name may end in their task."""
        if not any(self._with_text(row.prompt) for row in rows):
            # Prompts in which no question occurs, such as translated ones, say nothing either way.
            for row in rows:
                row.prompt = ""
        endings = (task for task in self._tasks.values() if _words(file_name).endswith(_words(task)))
        named = max(endings, key=len, default=None)
        by_task: dict[str | None, list[TheirRow]] = defaultdict(list)
        for row in rows:
            by_task[self._tasks.get(_words(row.task)) or named].append(row)
        matches = Matches()
        for task, own in by_task.items():
            if not self._by_number(own, task, matches):
                self._by_content(own, task, matches)
        return matches

    def _by_number(self, rows: Sequence[TheirRow], task: str | None, matches: Matches) -> bool:
        """Their numbers are trusted only if they run in our order from some start, and every row then agrees."""
        numbers = [row.number for row in rows if row.number is not None and (row.golds or self._is_telling(row))]
        if len(set(numbers)) < len(rows):
            return False
        starts = [self._places[question.id] - numbers[0] for question in self._candidates(rows[0], task)]
        inside = [start for start in starts if start + min(numbers) >= 0 and start + max(numbers) < len(self._places)]

        def agree(start: int, notation: Notation) -> bool:
            pairs = zip(rows, (self._questions[start + number] for number in numbers), strict=True)
            return all(task in (None, q.task) and not self._difference(row, q, notation) for row, q in pairs)

        for notation in _NOTATIONS:
            fitting = [start for start in inside if agree(start, notation)]
            usual = [start for start in fitting if start == self._places[self._of_task[task][0].id]]
            if len(usual or fitting) == 1:
                for row, number in zip(rows, numbers, strict=True):
                    _add(matches, row, self._questions[(usual or fitting)[0] + number], notation)
                return True
        return False

    def _by_content(self, rows: Sequence[TheirRow], task: str | None, matches: Matches) -> None:
        near: dict[TheirRow, list[Question]] = {}
        for row in sorted(rows, key=lambda row: row.number or 0):
            if not self._is_telling(row):
                matches.refused[row] = "it names no question, and the rows' right answers do not follow our order"
            elif not (candidates := self._candidates(row, task)):
                matches.refused[row] = f"the benchmark has no such question: {shown(row.question or row.prompt)}"
            elif alike := [question for question in candidates if not self._difference(row, question)]:
                # One question's words may be part of another's.
                longest = max(len(_words(q.text) + _option_words(q)) for q in alike)
                by_text = row.question or row.prompt
                near[row] = [q for q in alike if not by_text or len(_words(q.text) + _option_words(q)) == longest]
            else:
                nearest = max(candidates, key=lambda q: _has_text(row, q) + _has_options(row, q))
                matches.refused[row] = f"{self._difference(row, nearest)} in {nearest.id}"
        notation = max(_NOTATIONS, key=lambda n: sum(any(_has_gold(row, q, n) for q in near[row]) for row in near))
        taken = {question.id for question in matches.questions.values()}
        for row, alike in near.items():
            fitting = [question for question in alike if _has_gold(row, question, notation)]
            if not fitting:
                matches.refused[row] = f"{self._difference(row, alike[0], notation)} in {alike[0].id}"
            elif len({repr((q.task, _words(q.text), _option_words(q), q.gold, q.marking)) for q in fitting}) > 1:
                matches.refused[row] = f"it fits {fitting[0].id} as well as {fitting[1].id}, and nothing says which"
            else:
                question = next((question for question in fitting if question.id not in taken), fitting[0])
                taken.add(question.id)
                _add(matches, row, question, notation)
                matches.interchangeable += len(fitting) > 1

    def _is_telling(self, row: TheirRow) -> bool:
        return bool(self._id_of(row) or row.video or row.question or row.prompt)

    def _id_of(self, row: TheirRow) -> str | None:
        return next((name for name in row.ids if name in self._places), None)

    def _candidates(self, row: TheirRow, task: str | None) -> list[Question]:
        """Every question that the row may be about, and a few more."""
        if name := self._id_of(row):
            found = [self._questions[self._places[name]]]
        elif not (found := self._of_video.get(_video_key(row.video), [])):
            found = self._with_text(text) if (text := row.question or row.prompt) else self._of_task[task]
        return [question for question in found if task in (None, question.task)]

    @cached_property
    def _by_rarest_word(self) -> Mapping[str, Mapping[str, list[Question]]]:
        """Questions by their first line, under the word of it that the fewest others have."""
        by_text: dict[str, list[Question]] = defaultdict(list)
        for question in self._questions:
            by_text[_words(question.text.partition("\n")[0])].append(question)
        counts = Counter(word for text in by_text for word in set(text.split()))
        index: dict[str, dict[str, list[Question]]] = defaultdict(dict)
        for text, questions in by_text.items():
            index[min(text.split(), key=counts.__getitem__, default="")][text] = questions
        return index

    def _with_text(self, prompt: str) -> list[Question]:
        words = _words(prompt)
        groups = (self._by_rarest_word.get(word, {}) for word in dict.fromkeys(words.split()))
        return [q for group in groups for text, questions in group.items() if text in words for q in questions]

    def _difference(self, row: TheirRow, question: Question, notation: Notation | None = None) -> str | None:
        """Without a notation, the right answer is not looked at."""
        if (name := self._id_of(row)) and name != question.id:
            return f"its id {shown(name)} is not that"
        if row.video and not _is_video(row.video, question):
            return f"its video {shown(row.video)} is {shown(question.video)}"
        if not _has_text(row, question):
            return f"its question reads {shown(question.text)}"
        if not _has_options(row, question):
            return "it has other options, or another order of them, than those"
        if notation and not _has_gold(row, question, notation):
            theirs = dict.fromkeys([*row.golds, *row.judges_golds])
            ours = _gold_in_words(question)
            return f"its right answer {' or '.join(map(shown, theirs))} is {ours}"
        return None


def _add(matches: Matches, row: TheirRow, question: Question, notation: Notation) -> None:
    matches.questions[row] = question
    matches.misread += notation is _as_misread_letter and not _has_gold(row, question, _as_letter)


@lru_cache(2**15)
def _words(text: str) -> str:
    """With a space at each end, so that one text is in another only as whole words."""
    return f" {' '.join(_WORD.findall(loosely(text)))} "


def _video_key(name: str) -> str:
    """ActivityNet's files have a prefix that its annotations lack."""
    return _EXTENSION.sub("", name.casefold().rstrip("/").rpartition("/")[2]).removeprefix("v_")


def _is_video(name: str, question: Question) -> bool:
    """A copy of a benchmark with its intervals already cut may have added their times to the names."""
    return f"{_video_key(name)}_".startswith(f"{_video_key(question.video)}_") and (
        _video_key(name) == _video_key(question.video) or any(s.start or s.end for s in question.segments)
    )


def _has_text(row: TheirRow, question: Question) -> bool:
    """Line by line, since the options may stand between a question and its closing instruction."""
    lines = [words for line in question.text.splitlines() if (words := _words(line)).strip()]
    return all(line in _words(text) for text in (row.question, row.prompt) if text for line in lines)


def _labelled(question: Question) -> Iterator[tuple[str, str]]:
    # A few of MLVU's candidates are empty, and we show that word for them.
    texts = ("" if text == "(blank)" else text for text in question.options)
    return zip(question.marking.get("labels", LETTERS), texts, strict=False)


def _option_words(question: Question) -> str:
    return _words(" ".join(f"{label} {text}" for label, text in _labelled(question)))


def _has_options(row: TheirRow, question: Question) -> bool:
    kind = KINDS[question.kind]
    # A caption's options are for its judge alone.
    if not kind.lettered or kind.needs_judge:
        return not row.options
    if row.options:
        pairs = zip(row.options, _labelled(question), strict=False)
        return len(row.options) == len(question.options) and all(_is_option(theirs, *ours) for theirs, ours in pairs)
    shown_in = row.prompt or row.question
    return not shown_in or _words(shown_in) == _words(question.text) or _option_words(question) in _words(shown_in)


def _is_option(theirs: str, label: str, text: str) -> bool:
    if NUMBER.fullmatch(theirs) and NUMBER.fullmatch(text):
        return float(theirs) == float(text)
    return _words(theirs) in (_words(text), _words(f"{label} {text}"))


def _has_gold(row: TheirRow, question: Question, notation: Notation) -> bool:
    if question.gold is None:
        return True
    if KINDS[question.kind].needs_judge:
        return all(_as_text(gold, question) for gold in row.judges_golds)
    if not (question.options and isinstance(question.gold, str)):
        return all(_is_value(gold, question.gold) for gold in row.golds)
    # A metric or the benchmark's own row may repeat it in another notation.
    return all(notation(gold, question) for gold in row.golds[:1]) and all(
        any(other(gold, question) for other in _NOTATIONS) for gold in row.golds[1:]
    )


def _is_value(theirs: str, gold: Any) -> bool:
    ours = gold if isinstance(gold, list) else [gold]
    if isinstance(ours[0], list):
        # Of several accepted spans, the tool may keep one or all.
        return any(_is_value(theirs, span) for span in [*ours, [time for span in ours for time in span]])
    if not all(isinstance(value, int | float) for value in ours):
        return _words(theirs) in [_words(str(gold)), *(_words(str(value)) for value in ours)]
    numbers = [float(found[0]) for found in NUMBER.finditer(re.sub(r"float\d+", "", theirs))]
    close = (abs(a - b) <= _NUMBERS_WITHIN * abs(b) for a, b in zip(numbers, ours, strict=False))
    return len(numbers) == len(ours) and all(close)


def _right_option(question: Question) -> tuple[str, str]:
    return list(_labelled(question))[LETTERS.index(question.gold)]


def _gold_in_words(question: Question) -> str:
    lettered = question.options and isinstance(question.gold, str)
    return f"{question.gold}, {shown(_right_option(question)[1])}," if lettered else str(question.gold)


def _as_text(gold: str, question: Question) -> bool:
    return _is_option(gold, *_right_option(question))


def _as_letter(gold: str, question: Question) -> bool:
    return _words(gold) == _words(question.gold)


def _as_index(gold: str, question: Question) -> bool:
    return gold == str(LETTERS.index(question.gold))


def _as_misread_letter(gold: str, question: Question) -> bool:
    """lmms-eval's TVBench task takes a right answer such as 2 for a position, and so gets another option's letter."""
    text = _right_option(question)[1]
    count = len(question.options)
    if re.fullmatch("[0-9]{1,2}", text) and int(text) <= count:
        return gold.upper() == LETTERS[min(int(text), count - 1)]
    return _as_letter(gold, question)


_NOTATIONS: Sequence[Notation] = (_as_letter, _as_text, _as_index, _as_misread_letter)
