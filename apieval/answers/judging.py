"""What to ask a judge about an answered row, and what its reply means. The calls are made elsewhere."""

from typing import cast

from apieval.answers.kinds.kind import JudgedKind, Parser
from apieval.answers.marking import KINDS
from apieval.answers.reading.verdicts import answer_part
from apieval.core.question import Question
from apieval.core.rows import Row
from apieval.files import Json


def needs_judge(kind: str) -> bool:
    return KINDS[kind].needs_judge


def may_be_judged(question: Question, *, unparsed: bool) -> bool:
    kind = KINDS[question.kind]
    return isinstance(kind, JudgedKind) and (unparsed or kind.judge_leads(cast(Row, {"marking": question.marking})))


def judge_prompt(row: Row, *, unparsed: bool, parser: Parser = "standard") -> str | None:
    """None if the row needs no judge. `unparsed` also sends it the replies in which `parser` finds no answer."""
    kind, reply = KINDS[row["kind"]], row.get("reply") or ""
    # An empty reply is wrong, whatever a judge would say.
    if row["status"] != "answered" or not isinstance(kind, JudgedKind) or not answer_part(reply):
        return None
    if kind.judge_leads(row) or (unparsed and kind.read(reply, row, parser).prediction is None):
        return kind.judge_prompt(row)
    return None


def read_verdict(text: str, row: Row) -> Json | None:
    """None if the judge's reply cannot be read."""
    kind = KINDS[row["kind"]]
    return kind.read_verdict(text, row) if isinstance(kind, JudgedKind) else None
