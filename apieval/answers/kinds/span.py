"""A span of time, as its start and end in seconds."""

import re
from collections.abc import Sequence
from typing import Any

from apieval.answers.kinds.kind import Accepted, AnswerKind, Mark, Parser, items_of, one_or_all, texts_or_none
from apieval.answers.reading import strict
from apieval.answers.reading.span import read_span, span_alone
from apieval.answers.reading.text import Reading, plain
from apieval.core.cells import RowError, shown
from apieval.core.rows import Row

_RECALLED_AT = (0.3, 0.5, 0.7)
_CORRECT_AT = 0.5
_BARE_PAIRS = re.compile(r"[\[(][\d\s.,()\[\]]+")
_ASKS_FOR_A_PLACE = re.compile(
    r"(?i)\b(?:co-?ordinates|pixels?|bounding box|bbox)\b|\bx ?, ?y\b|^(?:point (?:to|at)|click|where (?:is|are))\b"
)
_BARE_RANGE = re.compile(r"[\d.,]+ ?(?:[-–]|to) ?[\d.,]+")
_ASKS_FOR_AN_AMOUNT = re.compile(
    r"(?i)^how (?:old|many|much|tall|far|heavy)\b|^wh(?:at|ich) (?:\w+ the (?:\w+ )?)?(?:score|years?|age)\b"
)


class Span(AnswerKind):
    # Models copy an example's times, so there is none.
    prompt = (
        "Question: {question}\n"
        "Answer with one span of time, in seconds from the beginning of the video, in the form START - END."
    )
    needs_times = True
    strict_readers = strict.SPAN

    def fits(self, answer: Any, options: Sequence[str]) -> bool:
        return not options and bool(_spans_in(answer))

    def check_guess(self, answer: Any, question: str) -> None:
        if _BARE_PAIRS.fullmatch(written := str(answer).strip()) and _ASKS_FOR_A_PLACE.search(question):
            raise RowError(
                f"the question asks for a place, so `answer` {shown(written)} looks like a point, which apieval "
                "cannot mark. If it is a span of time, set `kind` to span"
            )
        if _BARE_RANGE.fullmatch(written) and _ASKS_FOR_AN_AMOUNT.search(question):
            raise RowError(
                f"the question asks for an amount, so `answer` {shown(written)} looks like no span of time. Set `kind` "
                "to text, or else to span"
            )

    def gold(self, answer: Any, options: Sequence[str]) -> Any:
        """The start and the end, or a list of such spans, of which any is right."""
        if not (spans := _spans_in(answer)):
            raise RowError(f'`answer` must be a span of time, such as "2.4-8.1" or "0:02 - 0:08", not {shown(answer)}')
        for start, end in spans:
            if end <= start:
                raise RowError(
                    f"`answer` is a span from {start:g} to {end:g} s, which must end after it starts. A point in the "
                    "picture cannot be marked. If the answer is a text, set `kind` to text"
                )
        return one_or_all(spans)

    def read(self, reply: str, row: Row, parser: Parser) -> Reading:
        return self.strict_reading(reply, row, parser) or read_span(reply, row["question"])

    def mark(self, reading: Reading, row: Row) -> Mark:
        iou = max(_iou(reading.prediction, span) for span in spans_of(row["gold"])) if reading.prediction else 0.0
        recalls = {f"r@{least}": float(iou >= least) for least in _RECALLED_AT}
        return Mark(*reading, iou, {**recalls, "iou": iou}, _CORRECT_AT)


def spans_of(gold: Any) -> list[list[float]]:
    """The accepted spans of a stored right answer."""
    return gold if isinstance(gold[0], list) else [gold]


def _spans_in(answer: Any) -> list[list[float]]:
    """Empty unless the cell holds spans and nothing else."""
    if isinstance(answer, Accepted):
        each = [_spans_in(cell) for cell in answer]
        return [span for spans in each for span in spans] if all(each) else []
    if one := _times(answer):
        return [one]
    items = items_of(answer)
    if len(items) == 1 and isinstance(items[0], str):
        items = re.split(r"[|;\n]|(?<=[\])]), ?|, (?=[\d:.]+ ?s? ?[-–])", items[0])
    spans = [span for item in items if (span := _times(item))]
    return spans if len(spans) == len(items) else []


def _times(answer: Any) -> list[float] | None:
    if isinstance(answer, dict):
        answer = [answer.get("start"), answer.get("end")]
    texts = texts_or_none(answer)
    text = " to ".join(texts)
    # ["2", "two"] lists accepted answers, and "twenty-one" is one number.
    if len(text) > 100 or not all(any(map(str.isdigit, one)) for one in texts):
        return None
    return span_alone(plain(text))


def _iou(one: Sequence[float], other: Sequence[float]) -> float:
    overlap = min(one[1], other[1]) - max(one[0], other[0])
    if overlap <= 0:
        return 0.0
    # Rounded, since in floats 6.9 / 13.8 falls just short of a half.
    return round(overlap / (max(one[1], other[1]) - min(one[0], other[0])), 12)
