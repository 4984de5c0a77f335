"""The page's data as the content of script elements, within a number of bytes."""

import gzip
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from pybase64 import b64encode_as_string

from apieval.report.html.patterns import Answered
from apieval.report.html.questions import Texts, question_data
from apieval.text import inert

# Up to this size data stays plain JSON, which can be searched with any tool.
PLAIN_BYTES = 3_000_000
# What a phone can still unpack and search.
MOST_CHARACTERS = 60_000_000
# The most characters that a text keeps. The first limit at which all texts fit is taken.
TEXT_LIMITS = (20_000, 8000, 4000, 3000, 2000, 1500, 1000, 700, 500, 400, 300, 200, 150, 100, 60)
_ESSENTIAL_LIMIT = 1000


class Packed(NamedTuple):
    type: str
    content: str

    @property
    def size_bytes(self) -> int:
        return len(self.content.encode())


class Fitted(NamedTuple):
    data: Packed
    # The first questions, which are all of them unless even the shortest texts do not fit.
    questions: Sequence[Answered]
    # The length to which texts were cut, if any was.
    cut_to: int | None


def plain(value: Any) -> Packed:
    """JSON that cannot end the script element which holds it."""
    content = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return Packed("application/json", content.replace("<", "\\u003c"))


def packed(value: Any, room_bytes: int) -> Packed:
    if (data := plain(value)).size_bytes <= min(PLAIN_BYTES, room_bytes):
        return data
    return Packed("application/gzip", b64encode_as_string(gzip.compress(data.content.encode(), 5, mtime=0)))


def fitted(questions: Sequence[Answered], room_bytes: int) -> Fitted:
    items, texts = question_data(questions)
    whole = [inert(text.replace("\r\n", "\n")) for text in texts.places]
    # Packing is slow, so a limit is tried only if the last try suggests that it may fit.
    most_characters: float = MOST_CHARACTERS
    for limit in TEXT_LIMITS:
        cut = _all_cut(whole, texts, limit)
        if (characters := sum(map(len, cut))) > most_characters and limit != TEXT_LIMITS[-1]:
            continue
        data = packed({"texts": cut, "questions": items}, room_bytes)
        if data.size_bytes <= room_bytes or not questions:
            return Fitted(data, questions, limit if cut != whole else None)
        most_characters = characters * room_bytes / data.size_bytes
    return fitted(questions[: max(0, int(0.9 * len(questions) * room_bytes / data.size_bytes))], room_bytes)


def _all_cut(whole: Sequence[str], texts: Texts, limit: int) -> list[str]:
    gentle = max(limit, _ESSENTIAL_LIMIT)
    return [_cut(text, gentle if place in texts.essential else limit) for place, text in enumerate(whole)]


def _cut(text: str, limit: int) -> str:
    """The middle goes, since a reply gives its answer at the start or at the end."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return min(text, f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}", key=len)
