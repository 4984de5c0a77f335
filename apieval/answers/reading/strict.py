"""How benchmarks' authors read a reply, for `--parser strict`. A description picks one as `marking.strict`.

Their quirks are kept, since the point is to match their figures. But a reply that they would guess for, drop, or count
as right whatever the answer, has no answer here. OVO-Bench is the exception: its figures rest on such replies.
"""

import ast
import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

from apieval.answers.reading.text import END_LENGTH
from apieval.core.question import LETTERS
from apieval.core.rows import Row

Readers = Mapping[str, Callable[[str, Row], Any]]

# VSI-Bench's ten tolerances as floats give them, so that an error of exactly 0.45 or 0.2 can miss its own.
VSIBENCH_TOLERANCES = [1 - (0.5 + step * ((0.95 - 0.5) / 9)) for step in range(9)] + [1 - 0.95]
# No list this long can be right, and reading all of a runaway one would stall scoring.
_LONGEST_LIST = 2000

_LETTER_LIST = re.compile(r"\[ ?(?:(?:'[A-Z]'|[A-Z]), ?)*(?:'[A-Z]'|[A-Z]) ?\]")
# Python refuses to convert very long numbers, so digits past the 18th are dropped.
_NUMBER = re.compile(r"(\d{1,18})\d*")


def _option(letter: str, row: Row) -> str | None:
    return letter if letter in list(LETTERS[: len(row["options"])]) else None


def _mvbench(reply: str, row: Row) -> str | None:
    word = reply.lower().partition(" ")[0]
    marks = {letter: f"({letter.lower()})" for letter in LETTERS}
    fitting = [letter for letter, mark in marks.items() if word.replace(".", "") in mark or mark in word]
    return _option(fitting[0], row) if len(fitting) == 1 else None


def _videomme(reply: str, row: Row) -> str | None:
    # Of the stock openings that they remove, only this one holds a capital from A to D.
    found = re.search("[A-D]", reply.replace("Answer:", ""))
    return _option(found[0], row) if found else None


def _mlvu(reply: str, row: Row) -> str | None:
    """Their prompt ends with the opening bracket, and of two equal options they accept only the later."""
    if (letter := _option(reply.removeprefix("(").partition(")")[0], row)) is None:
        return None
    text, *later = row["options"][LETTERS.index(letter) :]
    return None if text in later else letter


def _longvideobench(reply: str, row: Row) -> str | None:
    """Papers score it through lmms-eval, so this follows that tool's task."""
    found = re.search("[A-E]", re.sub("Best (?:answer|option):", "", reply))
    return _option(found[0], row) if found else None


def _tempcompass_choice(reply: str, row: Row) -> str | None:
    reply = reply.replace("</s>", "")
    if not (labels := row.get("marking", {}).get("labels")):
        return _option(reply[0], row) if re.match(r"[A-D](?:[.)]|\Z)", reply) else None
    after_bracket = reply.split(") ")[1:2]
    for letter, label, text in zip(LETTERS, labels, row["options"], strict=False):
        if reply in (f"{label}: {text}", text) or after_bracket == [text]:
            return letter
        if reply.replace(".", "") in (label, label.split()[-1]):
            return letter
    return None


def _tempcompass_yes_or_no(reply: str, row: Row) -> str | None:
    return next((word for word in ("yes", "no") if reply.replace("</s>", "").lower().startswith(word)), None)


def _tomato(reply: str, row: Row) -> str | None:
    reply = reply.strip()
    if found := re.fullmatch(r"([A-Za-z])|Answer is:?\(?([A-Fa-f])\)?", reply):
        return _option((found[1] or found[2]).upper(), row)
    lines = {f"{letter}: {text}": letter for letter, text in zip(LETTERS, row["options"], strict=False)}
    return lines.get(reply.upper())


def _videomme_v2(reply: str, row: Row) -> str | None:
    found = re.search("[A-H]", re.sub("(?:Final )?Answer:", "", reply))
    return _option(found[0], row) if found else None


def _ovo_contained(reply: str, gold: str, answers: Sequence[str]) -> str | None:
    """The right answer anywhere in a reply counts, even among all the others."""
    return next((answer for answer in (gold, *answers) if answer in reply), None)


def _ovo_yes_or_no(reply: str, row: Row) -> str | None:
    found = _ovo_contained({"Y": "Yes", "N": "No"}.get(reply, reply), str(row["gold"]).capitalize(), ("Yes", "No"))
    return found and found.lower()


def _ovo_count(reply: str, row: Row) -> int | None:
    """All of a reply's digits are joined, and compared as text."""
    digits = "".join(re.findall("[0-9]", reply))
    return int(digits) if re.fullmatch("0|[1-9][0-9]{0,17}", digits) else None


def _first_word(reply: str) -> str:
    return reply.partition(" ")[0].rstrip(".").strip()


def _vsibench_number(reply: str, row: Row) -> float | None:
    try:
        value = float(_first_word(reply))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _charades_sta(reply: str, row: Row) -> list[float] | None:
    """The authors have no reader, so this follows lmms-eval's."""
    text = reply[: 10 * END_LENGTH].lower().replace("a specific example is : 20.8 - 30.0 seconds", "")
    number = r"(?<!\d)(\d{1,18}(?::\d\d){0,2}(?:\.\d{0,20})?)"
    if dashed := re.search(rf"{number}s?\s*(?:-|to)\s*{number}", text):
        clocks = (reversed(time.split(":")) for time in dashed.groups())
        return sorted(sum(float(part) * 60**place for place, part in enumerate(clock)) for clock in clocks)
    timed = (part for part in re.split(r"[!?\n]", text) if re.search("start|end|happen", part))
    firsts = [float(found[0]) for part in timed if (found := re.search(r"\b\d{1,18}(?:\.\d+)?\b", part))]
    return sorted(firsts[:2]) if len(firsts) > 1 else None


def _first_bracket(reply: str) -> str:
    inside, closed, _ = reply.partition("[")[2].partition("]")
    return f"[{inside}]" if closed else ""


def _vector_sequence(reply: str, row: Row) -> list[str] | None:
    """Their prompt asks for quoted letters and ours for bare ones, so both count."""
    bracket = _first_bracket(reply)[:_LONGEST_LIST]
    if _LETTER_LIST.fullmatch(bracket):
        return re.findall("[A-Z]", bracket)
    try:
        with warnings.catch_warnings(action="ignore"):
            return [str(item) for item in ast.literal_eval(bracket)] or None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _numbers(text: str, most: int) -> list[int] | None:
    return [int(number[1]) for number in islice(_NUMBER.finditer(text), most)] or None


CHOICE: Readers = {
    "mvbench": _mvbench,
    "videomme": _videomme,
    "mlvu": _mlvu,
    "longvideobench": _longvideobench,
    "tempcompass": _tempcompass_choice,
    "tomato": _tomato,
    "vsibench": lambda reply, row: _option(_first_word(reply).upper(), row),
    "videomme_v2": _videomme_v2,
    "ovo_bench": lambda reply, row: _ovo_contained(reply, row["gold"], LETTERS[: len(row["options"])]),
    "first_character": lambda reply, row: _option(reply[:1], row),
}
NUMBER: Readers = {"vsibench": _vsibench_number, "ovo_bench": _ovo_count}
SPAN: Readers = {"charades_sta": _charades_sta}
TEXT: Readers = {
    "tempcompass": _tempcompass_yes_or_no,
    "activitynet_qa": lambda reply, row: reply or None,
    "ovo_bench": _ovo_yes_or_no,
}
SEQUENCE: Readers = {"vector": _vector_sequence}
POSITIONS: Readers = {"vector": lambda reply, row: _numbers(_first_bracket(reply) or reply, _LONGEST_LIST)}
POSITION: Readers = {"vector": lambda reply, row: _numbers(reply, 1)}
