"""What a kind of answer must say. Each kind is one file, listed in `marking.KINDS`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from apieval.answers.reading.text import Reading
from apieval.core.question import Question
from apieval.core.records import Row
from apieval_providers.contract import AnswerFormat

Parser = Literal["standard", "strict"]


class Mark(NamedTuple):
    prediction: Any
    rule: str | None
    # From 0 to 1.
    value: float
    # More measures from 0 to 1, which a `Metric` can name.
    extras: Mapping[str, float] = {}

    @property
    def correct(self) -> bool:
        return self.value == 1


class AnswerKind(ABC):
    # The default template. Without one, the benchmark must bring its own.
    prompt = ""
    # Its options are shown under letters.
    lettered = False
    has_strict_parser = False

    def fits(self, answer: Any, options: Sequence[str]) -> bool:
        """Whether a row with this `answer` cell and these candidates, if any, asks for this kind."""
        return False

    def gold(self, answer: Any, options: Sequence[str]) -> Any:
        """The right answer as JSON, from the `answer` cell. A bad cell raises `RowError`."""
        return answer

    @abstractmethod
    def read(self, reply: str, row: Row, parser: Parser) -> Reading:
        """The answer that a reply gives, or None, and the name of the rule that found it."""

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
