"""The row conversions that need code. Each completes a question that has its id, task, tags and videos."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from apieval.answers.kinds.choice import letter_of
from apieval.core.cells import InputRow, RowError, as_text, as_whole_number
from apieval.core.question import LETTERS, Question

Adapter = Callable[[Question, InputRow], Question]
# "B. down", "Option 1: a dog runs" and "Sentence A: a dog runs".
_OPTION_LINE = re.compile(r"\s*([A-Z](?=\.)|[A-Z][a-z]+ \w(?=:))[.:]\s*(\S.*?)\s*")


def tempcompass(question: Question, row: InputRow) -> Question:
    """Options are lines of the question, and the answer is one of those lines."""
    text = row.text("question")
    if question.task == "yes_no":
        return replace(question, kind="text", text=text, gold=row.text("answer").lower())
    asks, answers = ("mc_question", "mc_answer") if question.task == "captioning" else ("question", "answer")
    stem, *lines = filter(str.strip, row.text(asks).splitlines())
    found = [match for line in lines if (match := _OPTION_LINE.fullmatch(line))]
    labels, options = [match[1] for match in found], [match[2] for match in found]
    if not 2 <= len(found) == len(lines) <= len(LETTERS):
        raise RowError(f"`{asks}` must be a question, and then a line such as `A. up` for each option")
    if not (answer := _OPTION_LINE.match(row.text(answers))) or answer[1] not in labels:
        raise RowError(f"`{answers}` must be one of the option lines of `{asks}`")
    question = replace(question, options=options, gold=LETTERS[labels.index(answer[1])])
    if question.task == "captioning":
        marking = {**question.marking, "judge_question": stem}
        return replace(question, kind="caption", template="caption", text=text, marking=marking)
    marking = {**question.marking, **({"labels": labels} if len(labels[0]) > 1 else {})}
    return replace(question, kind="choice", template=question.template or "choice", text=stem, marking=marking)


def vector(question: Question, row: InputRow) -> Question:
    if len(row.items("class_order")) != len(question.segments):
        raise RowError("`class_order` and `videos` must be of one length")
    numbers = [str(number) for number in range(1, len(question.segments) + 1)]
    return _VECTOR_TASKS[question.template](replace(question, options=numbers), row)


def _classes(row: InputRow) -> list[str]:
    subset = row.get("task_subset")
    if isinstance(subset, dict):
        lettered = {letter.strip().upper(): name for letter, name in subset.items()}
        if sorted(lettered) != list(LETTERS[: len(subset)]):
            raise RowError("`task_subset` must be lettered from A without a gap")
        return [as_text(lettered[letter], "task_subset") for letter in sorted(lettered)]
    if len(classes := row.texts("task_subset")) > len(LETTERS):
        raise RowError(f"`task_subset` may have at most {len(LETTERS)} classes")
    return classes


def _whole_order(question: Question, row: InputRow) -> Question:
    classes = _classes(row)
    gold = [letter_of(name, classes, "class_order") for name in row.texts("class_order")]
    return replace(question, kind="sequence", text="In which order do the actions appear?", options=classes, gold=gold)


def _order_between(question: Question, row: InputRow) -> Question:
    classes = _classes(row)
    order = [letter_of(letter, list(LETTERS[: len(classes)]), "class_order") for letter in row.texts("class_order")]
    after = row.whole_number("qaction1", 0, len(order) - 3)
    before = row.whole_number("qaction2", after + 2, len(order) - 1)
    first, second = (classes[LETTERS.index(order[index])] for index in (after, before))
    return replace(
        question,
        kind="sequence",
        text=f'Which actions come between "{first}" and "{second}"?',
        options=classes,
        gold=order[after + 1 : before],
        fields={**question.fields, "first": first, "second": second},
        asked=[first, second],
    )


def _positions(question: Question, row: InputRow) -> Question:
    actions = row.texts("specified_actions")
    gold = [as_whole_number(place, "niah_locs", 1, len(question.segments)) for place in row.items("niah_locs")]
    if len(gold) != len(actions):
        raise RowError("`niah_locs` and `specified_actions` must be of one length")
    listed = ", ".join(f'"{action}"' for action in actions)
    text = f"In which clip does each action appear: {listed}?"
    return replace(question, kind="positions", text=text, gold=gold, fields={"actions": listed}, asked=actions)


def _odd_clip(text: str, question: Question, row: InputRow) -> Question:
    return replace(question, kind="position", text=text, gold=[row.whole_number("answer", 1, len(question.segments))])


_VECTOR_TASKS: dict[str, Adapter] = {
    "task1": _whole_order,
    "task2": _order_between,
    "task3": _positions,
    "task4": partial(_odd_clip, "Which clip is of another category than the rest?"),
    "task5": partial(_odd_clip, "Which clip interrupts the pattern?"),
}
ADAPTERS: dict[str, Adapter] = {"tempcompass": tempcompass, "vector": vector}
