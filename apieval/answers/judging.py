"""What to ask a judge about an answered row, and what its reply means. The calls are made elsewhere."""

from collections.abc import Iterable
from typing import cast

from apieval.answers.kinds.kind import JudgedKind, Parser
from apieval.answers.kinds.text import is_yes_or_no
from apieval.answers.marking import KINDS
from apieval.answers.reading.verdicts import answer_part
from apieval.core.question import Question
from apieval.core.rows import Row
from apieval.files import Json


def needs_judge(kind: str) -> bool:
    return KINDS[kind].needs_judge


def is_free_text(question: Question) -> bool:
    """Whether only a judge can tell a wrong reply from a right one in other words."""
    return question.kind == "text" and may_be_judged(question, unparsed=False) and not is_yes_or_no(question.gold)


def way_on(kinds: Iterable[str]) -> str:
    """What to do about replies of these kinds that await a judge."""
    if set(kinds) == {"text"}:
        return "Add --judge PROVIDER/MODEL, or --judge exact to count as wrong each reply that is not the answer."
    return "Add --judge PROVIDER/MODEL."


def may_be_judged(question: Question, *, unparsed: bool) -> bool:
    kind = KINDS[question.kind]
    return isinstance(kind, JudgedKind) and (unparsed or kind.judge_leads(cast(Row, {"marking": question.marking})))


def judge_prompt(row: Row, *, unparsed: bool, parser: Parser = "standard") -> str | None:
    """None if the row needs no judge. `unparsed` also sends it the replies in which `parser` finds no answer."""
    kind = KINDS[row["kind"]]
    reply = row.get("reply") or ""
    # An empty reply is wrong, whatever a judge would say.
    if row["status"] != "answered" or not isinstance(kind, JudgedKind) or not answer_part(reply):
        return None
    if kind.judge_leads(row):
        wanted = not kind.mark(kind.read(reply, row, "standard"), row).correct
    else:
        wanted = unparsed and kind.read(reply, row, parser).prediction is None
    return kind.judge_prompt(row) if wanted else None


def read_verdict(text: str, row: Row) -> Json | None:
    """None if the judge's reply cannot be read."""
    kind = KINDS[row["kind"]]
    return kind.read_verdict(text, row) if isinstance(kind, JudgedKind) else None
