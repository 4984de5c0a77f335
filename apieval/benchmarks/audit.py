"""What a benchmark's questions give away, which takes no model to find."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from apieval.core.question import LETTERS, Question

# Fewer questions can have one right letter by chance.
_FEWEST_TO_TELL = 10


class Guessing(NamedTuple):
    """Scores in percent, as means over the multiple-choice questions."""

    questions: int
    chance: float
    # For always giving that letter.
    letters: dict[str, float]
    # A tie is split evenly.
    longest_option: float

    @property
    def best_letter(self) -> str:
        return max(self.letters, key=self.letters.__getitem__)


class Audit(NamedTuple):
    # None without labelled multiple-choice questions.
    overall: Guessing | None
    tasks: dict[str, Guessing]
    # The ids of the questions in which two options say the same.
    equal_options: list[str]
    # The ids of each set of questions that ask the same of the same video, and of those sets whose answers differ.
    repeated: list[list[str]]
    contradictory: list[list[str]]


def audit(questions: Sequence[Question]) -> Audit:
    by_task, copies = defaultdict(list), defaultdict(list)
    for question in questions:
        by_task[question.task].append(question)
        copies[_what_is_asked(question)].append(question)
    repeated = [same for same in copies.values() if len(same) > 1]
    return Audit(
        overall=_guessing(questions),
        tasks={task: found for task, own in by_task.items() if (found := _guessing(own))},
        equal_options=[
            q.id for q in questions if q.kind == "choice" and len({*map(_plain, q.options)}) < len(q.options)
        ],
        repeated=[[question.id for question in same] for same in repeated],
        contradictory=[[question.id for question in same] for same in repeated if len({*map(_answer, same)}) > 1],
    )


def giveaways(questions: Sequence[Question]) -> Iterator[str]:
    """What must be said beside any score."""
    choices = _choices(questions)
    if len(choices) >= _FEWEST_TO_TELL and len({question.gold for question in choices}) == 1:
        letter = choices[0].gold
        yield (
            f"The right option is {letter} in all {len(choices):,} multiple-choice questions, so a model that always "
            f"says {letter} scores 100 on them. Shuffle the options in the table, or check with --probe rotate-options."
        )


def _choices(questions: Sequence[Question]) -> list[Question]:
    return [question for question in questions if question.kind == "choice" and question.gold]


def _guessing(questions: Sequence[Question]) -> Guessing | None:
    if not (choices := _choices(questions)):
        return None
    wins: Counter[str] = Counter()
    chances, longest = [], []
    for question in choices:
        options = dict(zip(LETTERS, question.options, strict=False))
        right = {letter for letter, text in options.items() if text == options[question.gold]}
        wins.update({letter: int(letter in right) for letter in options})
        chances.append(len(right) / len(options))
        length = max(map(len, question.options))
        longest.append(fmean(letter in right for letter, text in options.items() if len(text) == length))
    letters = {letter: round(100 * count / len(choices), 2) for letter, count in wins.items()}
    return Guessing(len(choices), round(100 * fmean(chances), 2), letters, round(100 * fmean(longest), 2))


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).removesuffix(".")


def _what_is_asked(question: Question) -> tuple[object, ...]:
    """Shuffled options make no new question."""
    shown = tuple((segment.name, segment.start, segment.end) for segment in question.segments)
    options = tuple(sorted(map(_plain, question.options)))
    return _plain(question.text), options, shown, question.images, tuple(question.fields.items()), question.template


def _answer(question: Question) -> str:
    is_choice = question.kind == "choice" and question.gold
    return _plain(question.options[LETTERS.index(question.gold)] if is_choice else str(question.gold))
