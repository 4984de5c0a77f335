"""Code for the benchmarks that a description alone cannot read. A description names its `adapter`."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from apieval.answers.kinds.choice import letter_of
from apieval.answers.kinds.number import Number
from apieval.benchmarks.tables.rows import read_table
from apieval.benchmarks.tables.shapes import Wanted, rows_within
from apieval.benchmarks.tables.table import Rows
from apieval.core.cells import InputRow, RowError, as_text, as_whole_number
from apieval.core.question import LETTERS, Question
from apieval.errors import ApievalError
from apieval.files import Json, read_text

Completion = Callable[[Question, InputRow], Question]


class Adapter(NamedTuple):
    # Gives one form of row for all copies of the data. It takes the file, and whether the split has labels.
    rows: Callable[[Path, bool], Rows] | None = None
    # Completes a question that has its id, task, tags and videos.
    question: Completion | None = None


_ACTIVITYNET_TYPES = ("motion", "spatial", "temporal", "yes_no", "color", "object", "location", "number", "other")
# "B. down", "Option 1: a dog runs" and "Sentence A: a dog runs".
_OPTION_LINE = re.compile(r"\s*([A-Z](?=\.)|[A-Z][a-z]+ \w(?=:))[.:]\s*(\S.*?)\s*")

_DISCIPLINES = {
    "Art": "Art Art_Theory Design Music",
    "Business": "Accounting Economics Finance Manage Marketing",
    "Science": "Biology Chemistry Geography Math Physics",
    "Medicine": "Basic_Medical_Science Clinical_Medicine Diagnostics_and_Laboratory_Medicine Pharmacy Public_Health",
    "Humanities": "History Literature Psychology Sociology",
    "Engineering": "Agriculture Architecture_and_Engineering Computer_Science Electronics Energy_and_Power Materials "
    "Mechanical_Engineering",
}


def _changed(rows: Rows, change: Callable[[Json], Json]) -> Rows:
    """A row that is no object stays as it is, to be reported with the other bad rows."""
    return [(place, row | change(row) if isinstance(row, dict) else row) for place, row in rows]


def _table(path: Path) -> Rows:
    return read_table(path, ())


def _object(path: Path) -> Json:
    rows = _table(path)
    if len(rows) != 1 or not isinstance(found := rows[0][1], dict) or rows[0][0].startswith("row"):
        raise ApievalError(f"{path} must hold one JSON object, as the benchmark's authors publish it.")
    return found


def _mlvu(path: Path, labelled: bool) -> Rows:
    """A few candidates are empty, and two of those are right. They keep their letters."""

    def visible(cell: object) -> object:
        return list(map(visible, cell)) if isinstance(cell, list) else "(blank)" if cell == "" else cell

    return _changed(_table(path), lambda row: {name: visible(row.get(name)) for name in ("candidates", "answer")})


def _charades_sta(path: Path, labelled: bool) -> Rows:
    if path.suffix.lower() == ".parquet":
        return _table(path)
    rows: Rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        head, _, caption = line.partition("##")
        if words := head.split():
            rows.append((f"line {number}", {"video": f"{words[0]}.mp4", "timestamp": words[1:], "caption": caption}))
    return rows


def _longvideobench(path: Path, labelled: bool) -> Rows:
    def candidates(row: Json) -> Json:
        padded = [row.get(f"option{place}") for place in range(5)]
        while padded and padded[-1] == "N/A":
            padded.pop()
        return {"candidates": row.get("candidates", padded)}

    return _changed(_table(path), candidates)


def _egoschema(path: Path, labelled: bool) -> Rows:
    if path.suffix.lower() == ".parquet":
        return _changed(_table(path), lambda row: {"q_uid": row.get("video_idx")})
    rows = _changed(_table(path), lambda row: {"option": [row.get(f"option {place}") for place in range(5)]})
    if not labelled:
        return rows
    answers = _object(path.with_name("subset_answers.json"))
    rows = _changed(rows, lambda row: {"answer": answers.get(str(row.get("q_uid")))})
    return [(place, row) for place, row in rows if not isinstance(row, dict) or row["answer"] is not None]


def _activitynet_qa(path: Path, labelled: bool) -> Rows:
    rows = _table(path)
    if path.suffix.lower() == ".json":
        listed = _table(path.with_name("test_a.json"))
        answers = {str(row.get("question_id")): row for _, row in listed if isinstance(row, dict)}
        rows = _changed(rows, lambda row: answers.get(str(row.get("question_id")), {}))
    names = {str(number): name for number, name in enumerate(_ACTIVITYNET_TYPES)}
    return _changed(rows, lambda row: {"task": names.get(str(row.get("type")), row.get("type"))})


def _mmvu(path: Path, labelled: bool) -> Rows:
    """A video is given by its address, and many share the last part of that."""

    def own(row: Json) -> Json:
        subject = about.get("subject") if isinstance(about := row.get("metadata"), dict) else None
        return {"video": str(row.get("video") or "").rpartition("/videos/")[2], "subject": subject}

    return _changed(_table(path), own)


def _videommmu(path: Path, labelled: bool) -> Rows:
    """A row without options is open, whatever its type says. One lists its accepted forms, with a quote missing."""

    def own(row: Json) -> Json:
        subject = str(row.get("id")).partition("_")[2].rpartition("_")[0]
        discipline = next((name for name, subjects in _DISCIPLINES.items() if subject in subjects.split()), None)
        facts = {"subject": subject, "discipline": discipline, "kind": "choice"}
        if row.get("options"):
            return facts
        answer = str(row.get("answer") or "")
        forms = [form.strip(" '\"") for form in answer[1:-1].split(",")] if answer.startswith("[") else [answer]
        return facts | {"answer": forms, "kind": "number" if Number().fits(forms[0], ()) else "text"}

    return _changed(_table(path), own)


def _motionbench(path: Path, labelled: bool) -> Rows:
    rows = rows_within(_table(path), path, Wanted("question", ["answer"]))
    return [(place, row) for place, row in rows if not isinstance(row, dict) or (row.get("answer") != "NA") == labelled]


def _videomme_v2(path: Path, labelled: bool) -> Rows:
    """A group has the level and the heads of its last row."""
    rows = _table(path)
    last = {str(row.get("video_id")): row for _, row in rows if isinstance(row, dict)}

    def of_group(row: Json) -> Json:
        own = last[str(row.get("video_id"))]
        shape = "relevance" if own.get("group_type") == "relevance" else str(own.get("group_structure"))
        return {name: own.get(name) for name in ("level", "second_head", "third_head")} | {
            "shape": shape.replace(" ", "")
        }

    return _changed(rows, of_group)


def _worldsense(path: Path, labelled: bool) -> Rows:
    rows: Rows = []
    for video, about in _object(path).items():
        if not isinstance(about, dict):
            rows.append((f"key {video}", about))
            continue
        for key in (key for key in about if "task" in key):
            row = about | about[key] | {"id": f"{video}/{key}", "video": video} if type(about[key]) is dict else None
            rows.append((f"key {video}, key {key}", row))
    return rows


def _timelens(path: Path, labelled: bool) -> Rows:
    """The authors' loader tidies each query."""
    rows = rows_within(_table(path), path, Wanted("queries", ["spans"]))
    return _changed(
        rows,
        lambda row: {"video": row.get("key"), "queries": " ".join(str(row.get("queries") or "").split()).strip(".")},
    )


def _ovo_bench(path: Path, labelled: bool) -> Rows:
    """A forward row is a question for each entry of its test_info. The authors round each time up."""
    rows: Rows = []
    for place, row in _table(path):
        if not (isinstance(row, dict) and isinstance(entries := row.get("test_info"), list)):
            rows.append((place, row))
            continue
        for number, entry in enumerate(entries):
            own = row | entry | {"id": f"{row.get('id')}_{number}"} if isinstance(entry, dict) else entry
            rows.append((f"{place}, entry {number}", own))
    if untimed := [
        place for place, row in rows if isinstance(row, dict) and type(row.get("realtime")) not in (int, float)
    ]:
        raise ApievalError(f"{path}, {untimed[0]}: `realtime` must be the seconds at which the question is asked.")

    def asked(row: Json) -> Json:
        yes_or_no = {"1": "yes", "0": "no"}.get(str(row.get("type")))
        forward: dict[str, Json] = {
            "REC": {"question": row.get("activity"), "answer": row.get("count")},
            "SSR": {"question": row.get("step"), "answer": yes_or_no},
            "CRR": {"answer": yes_or_no},
        }
        return {"end": math.ceil(row["realtime"]), **forward.get(str(row.get("task")), {"answer": row.get("gt")})}

    return _changed(rows, asked)


def _tempcompass(question: Question, row: InputRow) -> Question:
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


def _vector(question: Question, row: InputRow) -> Question:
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


_VECTOR_TASKS: dict[str, Completion] = {
    "task1": _whole_order,
    "task2": _order_between,
    "task3": _positions,
    "task4": partial(_odd_clip, "Which clip is of another category than the rest?"),
    "task5": partial(_odd_clip, "Which clip interrupts the pattern?"),
}
ADAPTERS = {
    "activitynet_qa": Adapter(rows=_activitynet_qa),
    "charades_sta": Adapter(rows=_charades_sta),
    "egoschema": Adapter(rows=_egoschema),
    "longvideobench": Adapter(rows=_longvideobench),
    "mlvu": Adapter(rows=_mlvu),
    "mmvu": Adapter(rows=_mmvu),
    "motionbench": Adapter(rows=_motionbench),
    "ovo_bench": Adapter(rows=_ovo_bench),
    "tempcompass": Adapter(question=_tempcompass),
    "timelens": Adapter(rows=_timelens),
    "vector": Adapter(question=_vector),
    "videomme_v2": Adapter(rows=_videomme_v2),
    "videommmu": Adapter(rows=_videommmu),
    "worldsense": Adapter(rows=_worldsense),
}


def adapter_named(name: str | None) -> Adapter:
    return ADAPTERS[name] if name else Adapter()
