"""In plain words: what an answer is, where the reader found it, and why it got its mark."""

import math
from collections.abc import Iterator
from typing import Any

from apieval.answers.kinds.kind import JudgedKind, Mark
from apieval.answers.kinds.number import Number, accepted_numbers, unit_of
from apieval.answers.kinds.span import Span, spans_of
from apieval.answers.kinds.text import Text
from apieval.answers.marking import KINDS
from apieval.core.question import LETTERS
from apieval.core.rows import Row
from apieval.report.study.privacy import bare_name
from apieval.scoring.marked_run import Marked

# By the name of the reader's rule. Each follows "from" or "in".
_PLACES = {
    "whole": "the whole reply",
    "json": "its JSON answer field",
    "tagged": "its answer tag",
    "boxed": "its boxed answer",
    "stated": "its last statement of the answer",
    "closing": "the end of the reply",
    "leading": "the start of the reply",
    "endorsed": "the option that it calls correct",
    "supposed": "its tentative statement of the answer",
    "only-marked": "the letters that it cites",
    "named": "the option's text in the reply",
    "set-apart": "what it sets apart from its text",
    "by-action": "the positions beside the actions",
    "lines": "its last lines",
    "numbered": "its numbered list",
    "verdict": "the clip that it calls the exception",
    "other-length": "its last list in brackets",
    "best": "the sentence that is most like the question",
    "said": "its yes or no",
    "restated": "its restating of the question",
    "task": "the whole reply, which the task marked",
    "strict": "what the benchmark's own parser looks at",
}
_SEQUENCE_MEASURES = {"pm": "in their right place", "lm": "in the longest right order", "om": "named at all"}


def option_of(letter: Any, row: Row) -> str | None:
    lettered = KINDS[row["kind"]].lettered and isinstance(letter, str)
    return dict(zip(LETTERS, row["options"], strict=False)).get(letter) if lettered else None


def is_any_of(row: Row) -> bool:
    """Whether a list as its right answer holds alternatives, and not steps."""
    return isinstance(KINDS[row["kind"]], JudgedKind | Number | Span)


def written(answer: Any, row: Row) -> str:
    kind = KINDS[row["kind"]]
    if isinstance(kind, Span):
        return " or ".join(f"{start:g} to {end:g} s" for start, end in spans_of(answer))
    if isinstance(answer, list):
        return (" or " if is_any_of(row) else ", ").join(written(item, row) for item in answer)
    if isinstance(kind, Number) and not isinstance(answer, str) and (unit := unit_of(row)):
        return f"{answer} {unit.symbol}"
    return str(answer) if (option := option_of(answer, row)) is None else f"{answer} ({option})"


def place_of(mark: Mark) -> str:
    """Empty where a judge decides, as the reading is then only shown."""
    if not mark.rule or mark.rule == "judge" or mark.awaits_judge:
        return ""
    return _PLACES.get(mark.rule, "the reply's text")


def reasons(answer: Marked) -> Iterator[str]:
    row, mark = answer
    kind, judge = KINDS[row["kind"]], row.get("judge")
    if row["status"] != "answered":
        return
    if mark.awaits_judge:
        yield "Only a judge can mark this reply, and none has."
    elif judge and mark.rule == "judge":
        verdict = judge["verdict"]
        said = verdict.get("choice") or {True: "yes", False: "no", None: "no option"}[verdict.get("correct")]
        score = f", with {verdict['score']:g} of 5 points" if "score" in verdict else ""
        yield f"The judge {bare_name(judge['model'])} said {said}{score}."
    elif mark.prediction is None:
        return
    elif isinstance(kind, Span):
        side = "at least" if mark.correct else "below"
        # Rounded down, so that the figure is on the same side of the line as the mark.
        overlap = math.floor(mark.value * 1000 + 1e-9) / 1000
        yield f"IoU {overlap:.3f}, {side} {mark.enough:g}. IoU is the overlap of the two spans divided by their union."
    elif isinstance(kind, Number):
        yield from _of_a_number(kind, answer)
    elif isinstance(kind, Text):
        yield "No judge saw this reply. It is correct only if it matches the answer."
    elif not mark.correct and (shares := [(n, w) for n, w in _SEQUENCE_MEASURES.items() if n in mark.extras]):
        listed = ", ".join(f"{mark.extras[name]:.0%} {words} ({name.upper()})" for name, words in shares)
        yield f"Only the whole order counts. Of the items, {listed}."
    elif mark.correct and mark.prediction != row["gold"] and kind.lettered:
        yield "This option has the same text as the right one."


def _of_a_number(kind: Number, answer: Marked) -> Iterator[str]:
    row, mark = answer
    marking, unit = row.get("marking", {}), unit_of(row)
    symbol = f" {unit.symbol}" if unit else ""
    gold = min((kind.meaning(one, row) for one in accepted_numbers(row)), key=lambda one: abs(one - mark.prediction))
    if unit:
        yield f"Numbers are converted to {unit.symbol}."
    if marking.get("mra"):
        off = f"It is {abs(mark.prediction - gold) / abs(gold):.1%} off. " if gold else ""
        yield (
            f"{off}Its relative accuracy is {mark.value:.2f}: the share of the ten limits 5%, 10% … 50% that the error "
            "stays within. Only 1 counts as correct."
        )
    elif tolerance := marking.get("tolerance"):
        amount, percent, _ = str(tolerance).partition("%")
        slack = float(amount) * (abs(gold) / 100 if percent else 1)
        yield f"The tolerance of {tolerance} accepts {gold - slack:.10g} to {gold + slack:.10g}{symbol}."
    else:
        yield f"There is no tolerance, so only {gold}{symbol} is correct."
