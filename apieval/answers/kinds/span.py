"""A span of time, as its start and end in seconds."""

from collections.abc import Sequence
from typing import Any

from apieval.answers.kinds.kind import AnswerKind, Mark, Parser, texts_or_none
from apieval.answers.reading import strict
from apieval.answers.reading.span import read_span, span_alone
from apieval.answers.reading.text import Reading, plain
from apieval.core.cells import RowError, shown
from apieval.core.rows import Row

_RECALLED_AT = (0.3, 0.5, 0.7)
_CORRECT_AT = 0.5


class Span(AnswerKind):
    # Models copy an example's times, so there is none.
    prompt = (
        "Question: {question}\n"
        "Answer with one span of time, in seconds from the beginning of the video, in the form START - END."
    )
    needs_times = True
    strict_readers = strict.SPAN

    def fits(self, answer: Any, options: Sequence[str]) -> bool:
        return not options and _times(answer) is not None

    def gold(self, answer: Any, options: Sequence[str]) -> list[float]:
        if (times := _times(answer)) is None:
            raise RowError(f'`answer` must be a span of time, such as "2.4-8.1" or "0:02 - 0:08", not {shown(answer)}')
        if times[1] <= times[0]:
            raise RowError(
                f"`answer` is a span from {times[0]:g} to {times[1]:g} s, which must end after it starts. "
                'If it is no span, set `kind = "text"` in a description of the benchmark'
            )
        return times

    def read(self, reply: str, row: Row, parser: Parser) -> Reading:
        return self.strict_reading(reply, row, parser) or read_span(reply, row["question"])

    def mark(self, reading: Reading, row: Row) -> Mark:
        iou = _iou(reading.prediction, row["gold"]) if reading.prediction else 0.0
        recalls = {f"r@{least}": float(iou >= least) for least in _RECALLED_AT}
        return Mark(*reading, iou, {**recalls, "iou": iou}, _CORRECT_AT)


def _times(answer: Any) -> list[float] | None:
    texts = texts_or_none(answer)
    text = " to ".join(texts)
    # ["2", "two"] lists accepted answers, and "twenty-one" is one number.
    if len(text) > 100 or not all(any(map(str.isdigit, one)) for one in texts):
        return None
    return span_alone(plain(text))


def _iou(one: Sequence[float], other: Sequence[float]) -> float:
    overlap = min(one[1], other[1]) - max(one[0], other[0])
    return overlap / (max(one[1], other[1]) - min(one[0], other[0])) if overlap > 0 else 0.0
