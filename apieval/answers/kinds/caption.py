"""A caption, from which a judge must be able to answer a multiple-choice question that the model never sees."""

from collections.abc import Mapping
from typing import Any, ClassVar

from apieval.answers.kinds.choice import Choice, lettered_lines
from apieval.answers.kinds.kind import SWITCH, Option, Parser
from apieval.answers.reading.text import Reading
from apieval.answers.reading.verdicts import quoted
from apieval.core.cells import RowError
from apieval.core.question import Question
from apieval.core.rows import Row

_JUDGE_PROMPT = """\
A model wrote a caption for a video. Answer the question below from that caption alone.

{reply}

Question: {question}
{options}

Write only the letter of the option that the caption supports. Write the word none if it supports \
no option, or several."""


class Caption(Choice):
    prompt = "{question}"
    needs_judge = True
    strict_readers: ClassVar = {}
    marking_options: ClassVar = {
        "judge_question": Option(lambda value: isinstance(value, str) and bool(value.strip()), "a question"),
        "twins": SWITCH,
    }

    def check_marking(self, marking: Mapping[str, Any]) -> None:
        super().check_marking(marking)
        if "judge_question" not in marking:
            raise RowError("a caption needs `marking.judge_question`, the question that its judge answers")

    def read(self, reply: str, row: Row, parser: Parser) -> Reading:
        return Reading(None, None)

    def constraint(self, question: Question) -> None:
        return None

    def rotated(self, question: Question, shift: int) -> Question:
        return question

    def judge_leads(self, row: Row) -> bool:
        return True

    def judge_prompt(self, row: Row) -> str:
        question = row["marking"]["judge_question"]
        options = lettered_lines(row["options"])
        return _JUDGE_PROMPT.format(question=question, options=options, reply=quoted(row["reply"] or ""))
