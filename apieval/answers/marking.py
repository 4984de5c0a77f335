"""The kinds of answer by name, and the marking of a ledger row."""

from collections.abc import Mapping
from typing import Any

from apieval.answers.kinds.caption import Caption
from apieval.answers.kinds.choice import Choice
from apieval.answers.kinds.kind import AnswerKind, JudgedKind, Mark, Parser
from apieval.answers.kinds.lists import Order, Position, Positions
from apieval.answers.kinds.number import Number
from apieval.answers.kinds.span import Span
from apieval.answers.kinds.text import Text
from apieval.answers.reading.text import READER_VERSION, Reading
from apieval.core.rows import OUTCOMES, Row

# Rows store these names. A question whose kind is not given gets the first that fits.
KINDS: dict[str, AnswerKind] = {
    "choice": Choice(),
    "sequence": Order(),
    "positions": Positions(),
    "position": Position(),
    "number": Number(),
    "span": Span(),
    "text": Text(),
    "caption": Caption(),
}


def marking_for(kind: str, marking: Mapping[str, Any]) -> dict[str, Any]:
    """The checked options for one kind, from a table that several kinds share."""
    others = {name for other in KINDS.values() for name in other.known_options()} - KINDS[kind].known_options().keys()
    own = {name: value for name, value in marking.items() if name not in others}
    KINDS[kind].check_marking(own)
    return own


def mark(row: Row, parser: Parser = "standard") -> Mark:
    kind = KINDS[row["kind"]]
    # An unfinished reply has not chosen, and an error is not a reply.
    if row["status"] != "answered":
        return kind.mark(Reading(None, None), row)
    reading = kind.read(row["reply"] or "", row, parser)
    verdict = row["judge"]["verdict"] if row.get("judge") else None
    # The authors' own reading gives way to a judge only where it finds nothing.
    if verdict and isinstance(kind, JudgedKind):
        overruled = kind.judge_leads(row) and reading.rule != "strict"
        if overruled or reading.prediction is None:
            return kind.judged(verdict, row)
    return kind.mark(reading, row)


def with_mark(row: Row, marked: Mark) -> Row:
    correct = marked.correct if row["status"] in OUTCOMES and row["gold"] is not None else None
    marked_row: Row = row | {
        "prediction": marked.prediction,
        "correct": correct,
        "rule": marked.rule,
        "reader_version": READER_VERSION,
    }
    return marked_row
