"""The data behind the page's browser of questions. Each text is stored once, and named by its place in one list."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from apieval.answers.marking import KINDS
from apieval.answers.reading.text import Reading
from apieval.core.question import LETTERS, values_of
from apieval.core.rows import Row
from apieval.files import Json, digest
from apieval.report.html.entries import Entry, outcome_of
from apieval.report.html.explanations import is_any_of, option_of, place_of, reasons, written
from apieval.report.html.patterns import Answered
from apieval.report.study.privacy import bare_name
from apieval.report.turns import tool_turns
from apieval.scoring.marked_run import Marked
from apieval.scoring.repeats import orders_of
from apieval.text import inert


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
    recorded = [row.get("tags", {}) for _, (row, _) in question.answers]
    return list(dict.fromkeys((tag, value) for tags in recorded for tag in tags for value in values_of(tag, "", tags)))


def _question(question: Answered, texts: Texts) -> Json:
    row, entry = question.row, question.first
    data: Json = {
        "id": inert(row["id"]),
        "benchmark": inert(entry.benchmark.name),
        "task": inert(entry.task_name(row["task"])),
        "tags": [inert(f"{tag}: {value}") for tag, value in tags_of(question)],
        "patterns": question.patterns,
        "text": texts.add_essential(row["question"]),
        "gold": texts.add_essential(written(row["gold"], row)),
        "video": texts.add_essential(_videos(row)),
        "answers": [_answer(entry, answer, row, texts) for entry, answer in question.answers],
    }
    kind = KINDS[row["kind"]]
    if kind.lettered and not isinstance(row["gold"], list):
        data["options"] = [texts.add_essential(option) for option in row["options"]]
        letters = enumerate(LETTERS[: len(row["options"])])
        data["right"] = [
            place for place, letter in letters if letter == row["gold"] or kind.mark(Reading(letter, None), row).correct
        ]
    if judge_question := row.get("marking", {}).get("judge_question"):
        data["judgeQuestion"] = texts.add_essential(judge_question)
    if groups := row.get("groups"):
        data["groups"] = [[inert(tag), digest(name)[:12], place] for tag, (name, place, _) in groups.items()]
    if question.agreeing:
        data["agreeing"] = question.agreeing
    return data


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
        "repeat": entry.marked.repeats > 1 and row["repeat"] // orders_of(entry.record, row["id"]) + 1,
        "probe": entry.settings.probe,
        "uncounted": not entry.marked.counts(answer),
    }
    data |= {name: value for name, value in optional.items() if value}
    if turns := tool_turns(row):
        data["turns"] = [
            {
                "title": texts.add_essential(turn.title),
                "said": texts.add(turn.said),
                "calls": [
                    {"words": texts.add(call.words), "result": texts.add(call.result), "hasFrames": bool(call.media)}
                    for call in turn.calls
                ],
            }
            for turn in turns
        ]
    if place := place_of(mark):
        data["place"] = texts.add_essential(place)
    remarks = list(reasons(answer))
    if row["options"] != shown["options"]:
        remarks.insert(0, "This request had the options in another order.")
    if remarks:
        data["remarks"] = texts.add_essential(" ".join(remarks))
    if mark.prediction is None:
        return data
    read = written(mark.prediction, row)
    # Free text is read as most of its reply, and may be as long.
    data["read"] = texts.add(read) if len(read) > 100 else texts.add_essential(read)
    if (option := option_of(mark.prediction, row)) is not None and option in shown["options"]:
        same_order = row["options"] == shown["options"]
        data["chose"] = LETTERS.index(mark.prediction) if same_order else shown["options"].index(option)
    if data["outcome"] == "wrong" and _is_in_steps(row):
        data["steps"] = [[texts.add_essential(cell) for cell in step] for step in _steps(answer)]
    return data


def _is_in_steps(row: Row) -> bool:
    """Whether the right answer is several items that each have their place."""
    return isinstance(row["gold"], list) and len(row["gold"]) > 1 and not is_any_of(row)


def _steps(answer: Marked) -> Iterator[tuple[str, str, str]]:
    row, mark = answer
    names = [] if KINDS[row["kind"]].lettered else row.get("asked", [])
    for place, items in enumerate(zip_longest(row["gold"], mark.prediction)):
        gold, read = ("nothing" if item is None else written(item, row) for item in items)
        yield names[place] if place < len(names) else str(place + 1), gold, read


def _videos(row: Row) -> str:
    def segment(name: str, start: float | None, end: float | None) -> str:
        interval = f", {start or 0:.2f} s to {f'{end:.2f} s' if end else 'the end'}" if start or end else ""
        return bare_name(name) + interval

    return " + ".join(segment(one["name"], one["start"], one["end"]) for one in row["segments"])
