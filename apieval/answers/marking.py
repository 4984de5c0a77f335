"""The kinds of answer by name, and the marking of a ledger row."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from apieval.answers.kinds.caption import Caption
from apieval.answers.kinds.choice import Choice
from apieval.answers.kinds.external import External
from apieval.answers.kinds.kind import AWAITS_JUDGE, UNMARKED, AnswerKind, JudgedKind, Mark, Parser
from apieval.answers.kinds.lists import Order, Position, Positions
from apieval.answers.kinds.number import Number
from apieval.answers.kinds.span import Span
from apieval.answers.kinds.text import Text
from apieval.answers.reading.text import READER_VERSION, Reading
from apieval.answers.reading.verdicts import answer_part
from apieval.core.cells import RowError, shown
from apieval.core.question import Question
from apieval.core.rows import OUTCOMES, Row
from apieval.errors import ApievalError
from apieval.files import Json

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
    "external": External(),
}


def kind_for(answer: Any, options: Sequence[str], question: str) -> str:
    """The kind of a row that names none. Raises `RowError` if its answer fits none, or only looks like one."""
    for name, kind in KINDS.items():
        if kind.fits(answer, options):
            kind.check_guess(answer, question)
            return name
    KINDS["text"].check_guess(answer, question)
    advice = "" if options else ". If it names an option, give `candidates`; if it is the text, set `kind` to text"
    raise RowError(f"`answer` holds {shown(answer)}, which fits no kind of answer{advice}")


def marking_for(kind: str, marking: Mapping[str, Any]) -> dict[str, Any]:
    """The checked options for one kind, from a table that several kinds share."""
    others = {name for other in KINDS.values() for name in other.known_options()} - KINDS[kind].known_options().keys()
    own = {name: value for name, value in marking.items() if name not in others}
    KINDS[kind].check_marking(own)
    return own


def asks_exact(record: Mapping[str, Any]) -> bool:
    """Whether a run has `--judge exact`."""
    return bool((record.get("marking") or {}).get("judge") == "exact")


def mark(row: Row, parser: Parser = "standard", exact: bool = False) -> Mark:
    """With `exact`, free text that does not match is wrong. Otherwise it awaits a judge until it has a verdict."""
    kind = KINDS[row["kind"]]
    # An unfinished reply has not chosen, and an error is not a reply.
    if row["status"] != "answered":
        return kind.mark(Reading(None, None), row)
    reply = row["reply"] or ""
    marked = kind.mark(kind.read(reply, row, parser), row)
    if not isinstance(kind, JudgedKind):
        return marked
    by_match = exact and not kind.needs_judge
    # The authors' own reading gives way to a judge only where it finds nothing.
    by_authors = marked.rule == "strict"
    judge_decides = marked.prediction is None or (kind.judge_leads(row) and not by_authors)
    if judge_decides and not by_match and (verdict := _verdict(kind, row)):
        return kind.judged(verdict, row)
    if by_match:
        return marked
    unreadable_verdict = marked.prediction is None and row.get("judge")
    needs_verdict = unreadable_verdict or not (by_authors or kind.is_settled(marked, row))
    if needs_verdict and answer_part(reply):
        return marked._replace(rule=AWAITS_JUDGE)
    return marked


def _verdict(kind: JudgedKind, row: Row) -> Json | None:
    """Read again, as a reply is, so that a better reader also corrects stored runs."""
    judge = row.get("judge")
    return kind.read_verdict(judge["reply"] or "", row) if judge and judge["verdict"] else None


def with_mark(row: Row, marked: Mark) -> Row:
    is_marked = row["status"] in OUTCOMES and row["gold"] is not None and marked.rule not in (AWAITS_JUDGE, UNMARKED)
    correct = marked.correct if is_marked else None
    marked_row: Row = row | {
        "prediction": marked.prediction,
        "correct": correct,
        "rule": marked.rule,
        "reader_version": READER_VERSION,
    }
    return marked_row


def check_parser(parser: Parser | None, rows: Iterable[Row]) -> None:
    if parser == "strict" and not any(KINDS[row["kind"]].has_strict_parser(row) for row in rows):
        raise ApievalError(
            "--parser strict follows a benchmark's own rule, and these questions have none. Leave it out."
        )


def in_every_order(question: Question) -> list[Question]:
    """With each rotation of its options, the usual order first. Options that name others stay where they are."""
    rotations = (KINDS[question.kind].rotated(question, shift) for shift in range(1, len(question.options)))
    distinct = {tuple(question.options): question}
    for rotated in rotations:
        distinct.setdefault(tuple(rotated.options), rotated)
    return list(distinct.values())
