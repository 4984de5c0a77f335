"""An answer that only the tool which brought the question can mark."""

from collections.abc import Sequence
from typing import Any

from apieval.answers.kinds.kind import UNMARKED, AnswerKind, Mark, Parser
from apieval.answers.reading.text import Reading
from apieval.core.cells import RowError
from apieval.core.rows import Row


class External(AnswerKind):
    prompt = "{question}"

    def gold(self, answer: Any, options: Sequence[str]) -> Any:
        raise RowError("the `kind` external is only for lmms-eval's tasks. Choose another")

    def read(self, reply: str, row: Row, parser: Parser) -> Reading:
        return Reading(None, None)

    def mark(self, reading: Reading, row: Row) -> Mark:
        return Mark(None, UNMARKED, 0)
