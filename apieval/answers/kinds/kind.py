"""What a kind of answer must say. Each kind is one file, listed in `marking.KINDS`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from apieval.answers.reading.strict import Readers
from apieval.answers.reading.text import Reading
from apieval.core.cells import RowError, as_list, as_text, shown
from apieval.core.question import Question
from apieval.core.rows import Row
from apieval.files import Json
from apieval_providers.contract import AnswerFormat
from apieval_providers.wire.thoughts import split_thoughts

Parser = Literal["standard", "strict"]
AWAITS_JUDGE = "awaits-judge"
# The rule of a reply that another tool is to mark.
UNMARKED = "unmarked"


class Mark(NamedTuple):
    prediction: Any
    rule: str | None
    # From 0 to 1.
    value: float
    # More measures from 0 to 1, which a `Metric` can name.
    extras: Mapping[str, float] = {}
    # The least value that counts as correct.
    enough: float = 1

    @property
    def correct(self) -> bool:
        return self.value >= self.enough

    @property
    def awaits_judge(self) -> bool:
        """The reply is then neither right nor wrong, and must not be counted."""
        return self.rule == AWAITS_JUDGE


class Accepted(list[Any]):
    """The cells of several `answer` columns. Each is a whole answer, so 2 and 3 are no span."""


class Option(NamedTuple):
    """A key of a `marking` table."""

    accepts: Callable[[Any], bool]
    must_be: str


SWITCH = Option(lambda value: isinstance(value, bool), "true or false")


class AnswerKind(ABC):
    # The default template. Without one, the benchmark must bring its own.
    prompt = ""
    # Its options are shown under letters.
    lettered = False
    # The model must be told the frames' times.
    needs_times = False
    # It cannot be scored without a judge.
    needs_judge = False
    marking_options: ClassVar[Mapping[str, Option]] = {}
    # The names that `marking.strict` may have.
    strict_readers: ClassVar[Readers] = {}

    def known_options(self) -> dict[str, Option]:
        names = list(self.strict_readers)
        strict = {"strict": Option(lambda value: value in names, f"one of {', '.join(names)}")} if names else {}
        return {**self.marking_options, **strict}

    def check_marking(self, marking: Mapping[str, Any]) -> None:
        """Raises `RowError` for an unknown option or a bad value."""
        known = self.known_options()
        for name, value in marking.items():
            if name not in known:
                takes = ", ".join(f"`{option}`" for option in known) or "no options"
                raise RowError(f"`marking` has {shown(name)}, but this kind of answer takes {takes}")
            if not known[name].accepts(value):
                raise RowError(f"`marking.{name}` must be {known[name].must_be}, not {shown(str(value))}")

    def fits(self, answer: Any, options: Sequence[str]) -> bool:
        """Whether a row with this `answer` cell and these candidates, if any, asks for this kind."""
        return False

    def check_guess(self, answer: Any, question: str) -> None:
        """Raises `RowError` if an answer that fits, in a row that names no kind, may well mean something else."""
        return

    def gold(self, answer: Any, options: Sequence[str]) -> Any:
        """The right answer as JSON, from the `answer` cell. A bad cell raises `RowError`."""
        return answer

    @abstractmethod
    def read(self, reply: str, row: Row, parser: Parser) -> Reading:
        """The answer that a reply gives, or None, and the name of the rule that found it."""

    def has_strict_parser(self, row: Row) -> bool:
        return row.get("marking", {}).get("strict") in self.strict_readers

    def strict_reading(self, reply: str, row: Row, parser: Parser) -> Reading | None:
        """The authors' own reading, if that is wanted and the row names one."""
        if parser == "strict" and self.has_strict_parser(row):
            return Reading(self.strict_readers[row["marking"]["strict"]](split_thoughts(reply)[0], row), "strict")
        return None

    def meaning(self, answer: Any, row: Row) -> Any:
        """Equal for two answers that say the same."""
        return answer

    def mark(self, reading: Reading, row: Row) -> Mark:
        return Mark(*reading, float(self.meaning(reading.prediction, row) == self.meaning(row["gold"], row)))

    def chance(self, row: Row) -> float | None:
        """The value of a uniform guess, where there is such a thing."""
        return None

    def constraint(self, question: Question) -> AnswerFormat | None:
        """The replies that --constrain allows."""
        return None

    def rotated(self, question: Question, shift: int) -> Question:
        """The question with every option `shift` letters earlier."""
        return question


class JudgedKind(AnswerKind):
    """A kind whose replies a second model can mark. `judging.py` is the way in."""

    @abstractmethod
    def judge_leads(self, row: Row) -> bool:
        """Whether the judge marks wrong-looking replies, and not only those in which the reader finds nothing."""

    def is_settled(self, marked: Mark, row: Row) -> bool:
        """Whether the reader's mark can stand without a verdict."""
        return not self.judge_leads(row)

    @abstractmethod
    def judge_prompt(self, row: Row) -> str: ...

    @abstractmethod
    def read_verdict(self, text: str, row: Row) -> Json | None: ...

    @abstractmethod
    def judged(self, verdict: Json, row: Row) -> Mark: ...


def items_of(answer: Any) -> list[Any]:
    """The items of a list, also of one written as text. Any other cell is a list of one."""
    items = as_list(answer)
    return items if isinstance(items, list) and items else [answer]


def texts_of(answer: Any) -> list[str]:
    cells = answer if isinstance(answer, Accepted) else [answer]
    return [as_text(item, "answer") for cell in cells for item in items_of(cell)]


def texts_or_none(answer: Any) -> list[str]:
    """Empty for a cell that `texts_of` refuses."""
    try:
        return texts_of(answer)
    except RowError:
        return []


def one_or_all(answers: Sequence[Any]) -> Any:
    """A right answer is stored as a list only where several differ."""
    distinct = list({repr(answer): answer for answer in answers}.values())
    return distinct if len(distinct) > 1 else distinct[0]
