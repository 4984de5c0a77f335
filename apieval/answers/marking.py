"""The kinds of answer by name, and the marking of a ledger row."""

from apieval.answers.choice import Choice
from apieval.answers.kind import AnswerKind, Mark, Parser
from apieval.answers.lists import Order, Position, Positions
from apieval.answers.reading.text import READER_VERSION, Reading
from apieval.core.records import OUTCOMES, Row

# Rows store these names. A question whose kind is not given gets the first that fits.
KINDS: dict[str, AnswerKind] = {
    "choice": Choice(),
    "sequence": Order(),
    "positions": Positions(),
    "position": Position(),
}


def mark(row: Row, parser: Parser = "standard") -> Mark:
    kind = KINDS[row["kind"]]
    # An unfinished reply has not chosen, and an error is not a reply.
    reading = kind.read(row["reply"] or "", row, parser) if row["status"] == "answered" else Reading(None, None)
    return kind.mark(reading, row)


def with_mark(row: Row, marked: Mark) -> Row:
    correct = marked.correct if row["status"] in OUTCOMES else None
    row = row.copy()
    row |= {
        "prediction": marked.prediction,
        "correct": correct,
        "rule": marked.rule,
        "reader_version": READER_VERSION,
    }
    return row
