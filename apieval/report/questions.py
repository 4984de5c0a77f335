"""The data behind the page's browser of questions. Each text is stored once, and cut if there is too much of it."""

import json
from collections.abc import Sequence
from typing import Any

from pybase64 import b64encode_as_string

from apieval.answers.marking import KINDS
from apieval.core.records import Row
from apieval.files import Json
from apieval.report.entries import Entry
from apieval.report.privacy import bare_name
from apieval.report.strips import Strips
from apieval.scoring.marked_run import Marked
from apieval.text import inert

TEXT_BYTES = 6_000_000
# The most characters that a text keeps. The first limit at which all texts fit is taken.
TEXT_LIMITS = (20_000, 8000, 4000, 3000, 2000, 1500, 1000, 700, 500, 300, 200, 100)
# In an item these are places in the list of texts.
_TEXT_FIELDS = ("id", "task", "question", "video", "prompt", "reply", "thoughts", "description", "error")


def script_json(value: Any) -> str:
    """JSON that cannot end the script element which holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def listed(entries: Sequence[Entry]) -> list[tuple[Entry, Marked]]:
    """In the order of asking, which mixes the tasks, with the runs' answers to one question side by side."""
    asked = dict.fromkeys((entry.data, question) for entry in entries for question, *_ in entry.run.record["order"])
    places = {question: place for place, question in enumerate(asked)}
    answers = [(entry, marked) for entry in entries for marked in entry.marked.rows()]
    return sorted(answers, key=lambda one: (places[one[0].data, one[1].row["id"]], one[0].number, one[1].row["repeat"]))


def outcome_of(marked: Marked) -> str:
    row, mark = marked
    if row["status"] != "answered":
        return str(row["status"])
    return "correct" if mark.correct else "unparsed" if mark.prediction is None else "wrong"


def question_data(answers: Sequence[tuple[Entry, Marked]]) -> Json:
    places: dict[str, int] = {}

    def place(text: str) -> int:
        return places.setdefault(text, len(places))

    items = []
    for entry, marked in answers:
        row, mark = marked
        texts: Json = {**row, "video": _shown(row), "error": entry.discreet(row.get("error") or "")}
        item = {name: place(texts[name]) for name in _TEXT_FIELDS if texts.get(name)}
        extras = {
            "options": KINDS[row["kind"]].lettered and [place(option) for option in row["options"]],
            "repeat": entry.marked.repeats > 1 and row["repeat"] + 1,
            "rule": mark.rule,
        }
        answer = {"run": entry.number, "outcome": outcome_of(marked), "gold": row["gold"], "read": mark.prediction}
        items.append(item | answer | {name: value for name, value in extras.items() if value})
    return {"texts": _fitted([inert(text.replace("\r\n", "\n")) for text in places]), "items": items}


def _shown(row: Row) -> str:
    def segment(name: str, start: float | None, end: float | None) -> str:
        interval = f", {start or 0:.2f} s to {f'{end:.2f} s' if end else 'the end'}" if start or end else ""
        return bare_name(name) + interval

    return " + ".join(segment(one["name"], one["start"], one["end"]) for one in row.get("segments", ()))


def _fitted(texts: list[str]) -> list[str]:
    for limit in TEXT_LIMITS:
        cut = [_cut(text, limit) for text in texts]
        if len(script_json(cut).encode()) <= TEXT_BYTES:
            break
    return cut


def _cut(text: str, limit: int) -> str:
    """The middle goes, since a reply gives its answer at the start or at the end."""
    half = limit // 2
    cut = (
        f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out; the run's ledger has them …]\n{text[-half:]}"
    )
    return min(text, cut, key=len)


def strip_data(made: Strips) -> Json:
    """`of` has, for each item, its place in `strips`."""
    pictures = {shot: place for place, shot in enumerate(made.pictures)}
    strips = {strip: place for place, strip in enumerate(dict.fromkeys(made.strips))}
    captions = {caption: place for place, caption in enumerate(dict.fromkeys(strip.caption for strip in strips))}
    return {
        "of": [strips[strip] for strip in made.strips],
        "captions": list(captions),
        "strips": [[captions[s.caption], [[pictures[shot], label] for shot, label in s.frames]] for s in strips],
        "pictures": [b64encode_as_string(picture) for picture in made.pictures.values()],
    }
