"""The data behind the page's browser of questions. Each text is stored once, and named by its place in one list."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from apieval.answers.kinds.kind import JudgedKind
from apieval.answers.marking import KINDS
from apieval.core.question import LETTERS
from apieval.core.rows import Row
from apieval.files import Json
from apieval.report.html.entries import Entry, outcome_of
from apieval.report.html.patterns import Answered
from apieval.report.study.privacy import bare_name
from apieval.scoring.marked_run import Marked
from apieval.text import inert

_MEASURES = {"iou": "IoU", "pm": "PM", "lm": "LM", "om": "OM"}


class Texts:
    def __init__(self) -> None:
        self.places: dict[str, int] = {}
        # The places of the texts that a card makes no sense without. They are the last to be cut.
        self.essential: set[int] = set()

    def add(self, text: str) -> int:
        return self.places.setdefault(text, len(self.places))

    def add_essential(self, text: str) -> int:
        self.essential.add(place := self.add(text))
        return place


def question_data(questions: Sequence[Answered]) -> tuple[list[Json], Texts]:
    texts = Texts()
    return [_question(question, texts) for question in questions], texts


def tags_of(question: Answered) -> list[tuple[str, str]]:
    """Tags change no hash, so runs on the same data may have recorded different ones."""
    return list(dict.fromkeys(tag for _, (row, _) in question.answers for tag in row.get("tags", {}).items()))


def _question(question: Answered, texts: Texts) -> Json:
    row, entry = question.row, question.first
    data: Json = {
        "id": inert(row["id"]),
        "benchmark": inert(entry.benchmark.name),
        "task": inert(entry.task_name(row["task"])),
        "tags": [inert(f"{tag}: {value}") for tag, value in tags_of(question)],
        "patterns": question.patterns,
        "text": texts.add_essential(row["question"]),
        "video": texts.add_essential(_videos(row)),
        "answers": [_answer(entry, answer, row, texts) for entry, answer in question.answers],
    }
    if KINDS[row["kind"]].lettered and not isinstance(row["gold"], list):
        data["options"] = [texts.add_essential(option) for option in row["options"]]
    if judge_question := row.get("marking", {}).get("judge_question"):
        data["judgeQuestion"] = texts.add_essential(judge_question)
    if "options" in data:
        return data | {"right": LETTERS.index(row["gold"])}
    return data | {"gold": texts.add_essential(_written(row["gold"], row))}


def _answer(entry: Entry, answer: Marked, shown: Row, texts: Texts) -> Json:
    """`shown` is the row whose options the card lists."""
    row, mark = answer
    judge = row.get("judge")
    long = {name: row.get(name) for name in ("prompt", "reply", "thoughts", "description")} | {
        "error": (error := row.get("error")) and entry.discreet(error),
        "judgePrompt": judge and judge["prompt"],
        "judgeReply": judge and judge["reply"],
    }
    data: Json = {"run": entry.number, "outcome": outcome_of(answer)}
    data |= {name: texts.add(str(text)) for name, text in long.items() if text}
    optional = {
        "repeat": entry.marked.repeats > 1 and row["repeat"] + 1,
        "rule": mark.rule,
        "uncounted": not entry.marked.counts(answer),
    }
    data |= {name: value for name, value in optional.items() if value}
    if remarks := " ".join(_remarks(answer, shown)):
        data["remarks"] = texts.add_essential(remarks)
    if mark.prediction is None:
        return data
    written = _written(mark.prediction, row)
    # Free text is read as most of its reply, and may be as long.
    data["read"] = texts.add(written) if len(written) > 100 else texts.add_essential(written)
    if (option := _option(mark.prediction, row)) is not None and option in shown["options"]:
        same_order = row["options"] == shown["options"]
        data["chose"] = LETTERS.index(mark.prediction) if same_order else shown["options"].index(option)
    if data["outcome"] == "wrong" and _is_in_steps(row):
        data["steps"] = [[texts.add_essential(cell) for cell in step] for step in _steps(answer)]
    return data


def _option(letter: Any, row: Row) -> str | None:
    lettered = KINDS[row["kind"]].lettered and isinstance(letter, str)
    return dict(zip(LETTERS, row["options"], strict=False)).get(letter) if lettered else None


def _written(answer: Any, row: Row) -> str:
    kind = KINDS[row["kind"]]
    if not isinstance(answer, list):
        return str(answer) if (option := _option(answer, row)) is None else f"{answer} ({option})"
    if kind.needs_times:
        return f"{' to '.join(f'{time:g}' for time in answer)} s"
    return (" or " if isinstance(kind, JudgedKind) else ", ").join(_written(item, row) for item in answer)


def _is_in_steps(row: Row) -> bool:
    """Whether the right answer is several items that each have their place."""
    kind = KINDS[row["kind"]]
    return (
        isinstance(row["gold"], list)
        and len(row["gold"]) > 1
        and not (kind.needs_times or isinstance(kind, JudgedKind))
    )


def _steps(answer: Marked) -> Iterator[tuple[str, str, str]]:
    row, mark = answer
    names = [] if KINDS[row["kind"]].lettered else row.get("asked", [])
    for place, items in enumerate(zip_longest(row["gold"], mark.prediction)):
        gold, read = ("nothing" if item is None else _written(item, row) for item in items)
        yield names[place] if place < len(names) else str(place + 1), gold, read


def _remarks(answer: Marked, shown: Row) -> Iterator[str]:
    row, mark = answer
    if row["options"] != shown["options"]:
        yield "This run had the options in another order."
    if row["status"] != "answered":
        return
    measures = [f"{word} {mark.extras[name]:.2f}" for name, word in _MEASURES.items() if name in mark.extras]
    if measures and mark.prediction is not None and mark.value < 1:
        yield f"{', '.join(measures)}."
    elif 0 < mark.value < 1:
        yield f"Partial credit {mark.value:.2f}."
    if (judge := row.get("judge")) and (verdict := judge["verdict"]):
        said = verdict.get("choice") or {True: "yes", False: "no", None: "no option"}[verdict.get("correct")]
        score = f", with {verdict['score']:g} of 5 points" if "score" in verdict else ""
        yield f"The judge {bare_name(judge['model'])} said {said}{score}."


def _videos(row: Row) -> str:
    def segment(name: str, start: float | None, end: float | None) -> str:
        interval = f", {start or 0:.2f} s to {f'{end:.2f} s' if end else 'the end'}" if start or end else ""
        return bare_name(name) + interval

    return " + ".join(segment(one["name"], one["start"], one["end"]) for one in row["segments"])
