"""Free text, marked by a match or by a judge."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar

from apieval.answers.kinds.kind import JudgedKind, Mark, Option, Parser, texts_of, texts_or_none
from apieval.answers.reading import strict
from apieval.answers.reading.phrase import YES_OR_NO, normalised, read_phrase, read_yes_or_no, says
from apieval.answers.reading.text import Reading
from apieval.answers.reading.verdicts import TOP_SCORE, quoted, read_grade
from apieval.core.rows import Row
from apieval.files import Json

_JUDGE_PROMPT = """\
A model was asked a question about a video. Grade its reply against the reference. You do not need the video.

Question: {question}
{references}

{reply}

Does the reply mean the same as a reference? Other wording and added detail are fine. A reply that contradicts it, \
evades the question or offers several answers does not count.
Write one JSON object and nothing else. Its "verdict" is the word yes if the reply counts, and the word no otherwise. \
Its "score" is a whole number, from 0 for nothing in common to 5 for the same meaning."""


class Text(JudgedKind):
    prompt = "Question: {question}\nAnswer with a word or a short phrase."
    strict_readers = strict.TEXT
    marking_options: ClassVar = {
        "judge": Option(lambda value: value in ("always", "unparsed"), '"always" or "unparsed"')
    }

    def fits(self, answer: Any, options: Sequence[str]) -> bool:
        # A lone letter is nearly always a choice whose candidates were not found.
        return not options and bool(texts_or_none(answer)) and not re.fullmatch("[A-H]", str(answer).strip())

    def gold(self, answer: Any, options: Sequence[str]) -> str | list[str]:
        """The accepted answer, or a list of them."""
        parts = [part.strip() for text in texts_of(answer) for part in text.split("|") if part.strip()] or ["|"]
        # A spreadsheet saves JSON's true as TRUE.
        accepted = [part.lower() if part.lower() in ("true", "false") else part for part in parts]
        return accepted if len(accepted) > 1 else accepted[0]

    def read(self, reply: str, row: Row, parser: Parser) -> Reading:
        if authors := self.strict_reading(reply, row, parser):
            return authors
        return read_yes_or_no(reply, row["question"]) if _is_yes_or_no(row) else read_phrase(reply)

    def meaning(self, answer: Any, row: Row) -> Any:
        if isinstance(answer, list):
            return sorted({self.meaning(one, row) for one in answer})
        return answer and YES_OR_NO.get(text := normalised(answer), text)

    def mark(self, reading: Reading, row: Row) -> Mark:
        answer, accepted = reading.prediction, _accepted(row)
        if answer is None:
            right = False
        elif _is_yes_or_no(row) and answer in YES_OR_NO:
            right = self.meaning(answer, row) == self.meaning(accepted[0], row)
        elif reading.rule == "strict":
            right = answer in accepted
        else:
            right = any(says(answer, gold, row["question"]) for gold in accepted)
        return Mark(*reading, float(right), {"judge_score": float(right)})

    def judge_leads(self, row: Row) -> bool:
        return bool(row.get("marking", {}).get("judge", "always") == "always")

    def judge_prompt(self, row: Row) -> str:
        references = "\n".join(f"Reference answer: {answer}" for answer in _accepted(row))
        return _JUDGE_PROMPT.format(question=row["question"], references=references, reply=quoted(row["reply"] or ""))

    def read_verdict(self, text: str, row: Row) -> Json | None:
        return read_grade(text, row["reply"] or "")

    def judged(self, verdict: Json, row: Row) -> Mark:
        reply, value = row["reply"] or "", float(verdict["correct"])
        answer = self.read(reply, row, "standard").prediction or read_phrase(reply).prediction
        return Mark(answer, "judge", value, {"judge_score": verdict.get("score", value * TOP_SCORE) / TOP_SCORE})


def _accepted(row: Row) -> list[str]:
    return row["gold"] if isinstance(row["gold"], list) else [row["gold"]]


def _is_yes_or_no(row: Row) -> bool:
    return {YES_OR_NO.get(normalised(answer)) for answer in _accepted(row)} in ({"yes"}, {"no"})
