"""Free text, marked by a match or by a judge."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar

from apieval.answers.kinds.kind import Accepted, JudgedKind, Mark, Option, Parser, one_or_all, texts_of, texts_or_none
from apieval.answers.reading import strict
from apieval.answers.reading.phrase import YES_OR_NO, normalised, read_phrase, read_yes_or_no, says
from apieval.answers.reading.text import Reading
from apieval.answers.reading.verdicts import TOP_SCORE, quoted, read_grade
from apieval.core.cells import RowError, shown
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
_LIST_OF_NUMBERS = re.compile(r"""[\[(<][\[(<\s"']*-?[\d.]+(?:[\[\]()<>\s"',;]+-?[\d.]+)+[\])>\s"']+""")


class Text(JudgedKind):
    prompt = "Question: {question}\nAnswer with a word or a short phrase."
    strict_readers = strict.TEXT
    marking_options: ClassVar = {
        "judge": Option(lambda value: value in ("always", "unparsed"), '"always" or "unparsed"')
    }

    def fits(self, answer: Any, options: Sequence[str]) -> bool:
        # A lone letter is nearly always a choice whose candidates were not found.
        return not options and bool(texts_or_none(answer)) and not re.fullmatch("[A-H]", str(answer).strip())

    def check_guess(self, answer: Any, question: str) -> None:
        if not isinstance(answer, Accepted) and _LIST_OF_NUMBERS.fullmatch(written := str(answer).strip()):
            raise RowError(
                f"`answer` {shown(written)} looks like a box, a point or a series of numbers, which apieval cannot "
                "mark. If each number alone is a right answer, set `kind` to number"
            )

    def gold(self, answer: Any, options: Sequence[str]) -> Any:
        """The accepted answer, or a list of them."""
        parts = [part.strip() for text in texts_of(answer) for part in text.split("|") if part.strip()] or ["|"]
        # A spreadsheet saves JSON's true as TRUE.
        return one_or_all([part.lower() if part.lower() in ("true", "false") else part for part in parts])

    def read(self, reply: str, row: Row, parser: Parser) -> Reading:
        if authors := self.strict_reading(reply, row, parser):
            return authors
        return read_yes_or_no(reply, row["question"]) if is_yes_or_no(row["gold"]) else read_phrase(reply)

    def meaning(self, answer: Any, row: Row) -> Any:
        if isinstance(answer, list):
            return sorted({self.meaning(one, row) for one in answer})
        return answer and YES_OR_NO.get(text := normalised(answer), text)

    def mark(self, reading: Reading, row: Row) -> Mark:
        answer = reading.prediction
        accepted = _accepted(row["gold"])
        if answer is None:
            right = False
        elif is_yes_or_no(row["gold"]) and answer in YES_OR_NO:
            right = self.meaning(answer, row) == self.meaning(accepted[0], row)
        elif reading.rule == "strict":
            right = answer in accepted
        else:
            right = any(says(answer, gold, row["question"]) for gold in accepted)
        return Mark(*reading, float(right), {"judge_score": float(right)})

    def judge_leads(self, row: Row) -> bool:
        return bool(row.get("marking", {}).get("judge", "always") == "always")

    def is_settled(self, marked: Mark, row: Row) -> bool:
        # A clear "no" is not another way to say "yes".
        opposite = is_yes_or_no(row["gold"]) and marked.prediction in YES_OR_NO
        return marked.correct or opposite or not self.judge_leads(row)

    def judge_prompt(self, row: Row) -> str:
        references = "\n".join(f"Reference answer: {answer}" for answer in _accepted(row["gold"]))
        return _JUDGE_PROMPT.format(question=row["question"], references=references, reply=quoted(row["reply"] or ""))

    def read_verdict(self, text: str, row: Row) -> Json | None:
        return read_grade(text, row["reply"] or "")

    def judged(self, verdict: Json, row: Row) -> Mark:
        reply = row["reply"] or ""
        value = float(verdict["correct"])
        answer = self.read(reply, row, "standard").prediction or read_phrase(reply).prediction
        return Mark(answer, "judge", value, {"judge_score": verdict.get("score", value * TOP_SCORE) / TOP_SCORE})


def _accepted(gold: str | list[str]) -> list[str]:
    return gold if isinstance(gold, list) else [gold]


def is_yes_or_no(gold: str | list[str]) -> bool:
    return {YES_OR_NO.get(normalised(answer)) for answer in _accepted(gold)} in ({"yes"}, {"no"})
