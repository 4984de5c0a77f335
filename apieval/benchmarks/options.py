"""A row's options, and the ways in which a table can name the right one."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from apieval.answers.kinds.choice import letter_of
from apieval.core.cells import NUMBER, InputRow, RowError, as_list, as_text, is_empty, loosely, shown
from apieval.core.question import LETTERS

# The styles that name an option by its place, in words.
BY_PLACE = {"letter": "letters", "index0": "positions from 0", "index1": "positions from 1"}
# "B. right", "(b) right" and "B: right", but not "B.C." or the order "B - A".
_LABEL = re.compile(r"[(\[]?([A-Za-z])(?:[.):\]](?!\w\.)\s*|\s-\s(?![A-Za-z](?:$|\s-))|$)")


class Options:
    """Empty cells are dropped, but a letter or a position still counts them, as it does in the table."""

    def __init__(self, row: InputRow, fewest: int = 2) -> None:
        if not isinstance(cells := as_list(row.fields.get("candidates", [])), list):
            example = '["cup", "pen"], or a column for each option'
            raise RowError(f"`candidates` must be a list such as {example}, not {shown(cells)}")
        self._places: list[int] = []
        self.texts: list[str] = []
        for place, cell in enumerate(cells):
            if cell.strip() if type(cell) is str else not is_empty(cell):
                self._places.append(place)
                text = as_text(cell, "candidates")
                self.texts.append(text if text.isprintable() else " ".join(text.splitlines()))
        if self.texts and not fewest <= len(self.texts) <= len(LETTERS):
            raise RowError(f"`candidates` must have {fewest} to {len(LETTERS)} items, not {len(self.texts)}")
        if self.texts and _LABEL.match(self.texts[0]):
            places, texts = zip(*map(_without_label, self.texts), strict=True)
            if all(texts) and list(places) in (self._places, list(range(len(texts)))):
                self._places, self.texts = list(places), list(texts)

    def has(self, answer: Any) -> bool:
        """Whether a cell is one option's text, even if it looks like a list."""
        return isinstance(answer, str) and loosely(answer) in map(loosely, self.texts)

    def index_of(self, answer: Any, style: str) -> int:
        text = as_text(answer, "answer")
        if style == "text":
            return self._by_text(text)
        if (index := self.by_place(text, style)) is None:
            raise RowError(f"`answer` {shown(text)} names no option of this row, with answers as {BY_PLACE[style]}")
        return index

    def by_place(self, text: str, style: str) -> int | None:
        place: float | None
        if style == "letter":
            place, rest = _without_label(text)
        else:
            place, rest = float(text) - int(style[-1]) if NUMBER.fullmatch(text) else None, ""
        if place not in self._places:
            return None
        index = self._places.index(int(place))
        return index if not rest or loosely(rest) == loosely(self.texts[index]) else None

    def _by_text(self, text: str) -> int:
        if text not in self.texts and _without_label(text)[1] and (index := self.by_place(text, "letter")) is not None:
            return index
        try:
            return LETTERS.index(letter_of(text, self.texts))
        except RowError as error:
            if styles := [style for style in BY_PLACE if self.by_place(text, style) is not None]:
                raise RowError(f"{error}, or add --answers {' or '.join(styles)}") from None
            raise


@lru_cache(4096)
def _without_label(text: str) -> tuple[int | None, str]:
    label = _LABEL.match(text)
    return (LETTERS.index(label[1].upper()), text[label.end() :]) if label else (None, text)


class OtherReadings:
    """Those of some styles that fit every answer of a table, and would make another option the right one."""

    def __init__(self, styles: Iterable[str] = ()) -> None:
        self._differs = dict.fromkeys(styles, False)

    def note(self, options: Options, answers: Sequence[Any], indices: Sequence[int]) -> None:
        for style in list(self._differs):
            others = [options.by_place(as_text(answer, "answer"), style) for answer in answers]
            if None in others:
                del self._differs[style]
            elif others != list(indices):
                self._differs[style] = True

    @property
    def styles(self) -> list[str]:
        return [style for style, differs in self._differs.items() if differs]
