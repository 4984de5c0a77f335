"""A row's options, and the ways in which a table can name the right one."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from apieval.answers.kinds.choice import letter_of
from apieval.core.cells import NUMBER, RowError, as_list, as_object, as_text, is_empty, loosely, shown
from apieval.core.question import LETTERS

# The styles that name an option by its place, in words.
BY_PLACE = {"letter": "letters", "index0": "positions from 0", "index1": "positions from 1"}
# "B. right", "(b) right" and "B: right", but not "B.C." or the order "B - A".
_LABEL = re.compile(r"[(\[]?([A-Za-z])(?:[.):\]](?!\w\.)\s*|\s-\s(?![A-Za-z](?:$|\s-))|$)")
# The label of a line, or of an option within a line, with what stands before and after its letter.
_LINE_LABEL = re.compile(r"(?m)^[ \t]*(?:[-*] )?(?:Option )?([(\[（]?)([A-Za-z])([.):\]．）：、])(?!\w\.)[ \t]*")
_INNER_LABEL = re.compile(r"(?:^|[,;]?\s+)([(\[]?)([A-Z])([.):\]])\s+")
# "B", "option_b" or "choice 2".
_KEY = re.compile(r"(?:(?:option|opt|choice|answer)[ _-]?)?\(?([a-z]|\d\d?)[.):]?", re.IGNORECASE)
# apieval's templates have these words themselves.
_HEADINGS = re.compile(r"\AQuestion ?: *|\s(?:Choices|Options|Candidates) ?:\Z", re.IGNORECASE)


class Options:
    """Empty cells are dropped, but a letter or a position still counts them, as it does in the table."""

    def __init__(self, given: Any, fewest: int = 2) -> None:
        cells = _cells(given)
        self._places: list[int] = []
        self.texts: list[str] = []
        for place, cell in enumerate(cells):
            if cell.strip() if type(cell) is str else not is_empty(cell):
                self._places.append(place)
                text = as_text(cell, "candidates")
                self.texts.append(text if text.isprintable() else " ".join(text.splitlines()))
        # As {"A": "", "B": ""} marks an open question.
        self.are_left_blank = bool(cells) and not self.texts and isinstance(as_object(given), dict)
        if self.texts and not fewest <= len(self.texts) <= len(LETTERS):
            raise RowError(f"`candidates` must have {fewest} to {len(LETTERS)} items, not {len(self.texts)}")
        if self.texts and _LABEL.match(self.texts[0]):
            places, texts = zip(*map(_without_label, self.texts), strict=True)
            if all(texts) and list(places) in (self._places, list(range(len(texts)))):
                self._places, self.texts = list(places), list(texts)

    def fit(self, answer: Any) -> bool:
        """Whether an answer names options, by their texts or letters."""
        texts = [str(item).strip() for item in (answer if isinstance(answer, list) else [answer])]
        return all(self.has(text) or self.by_place(text, "letter") is not None for text in texts)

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


def options_within(question: str) -> tuple[str, Options] | None:
    """A question that ends in lettered options, as its own text and those options."""
    if not (labels := _lettered(_LINE_LABEL, question) or _lettered(_INNER_LABEL, question)):
        return None
    texts = _after_each(labels, question)
    # Words after the last option, such as an instruction, belong to the question.
    wraps = any("\n" in text for text in texts[:-1])
    texts[-1], _, after = texts[-1].partition("\n\n" if wraps else "\n")
    stem = _HEADINGS.sub("", question[: labels[0].start()].strip()).strip()
    if not stem or not any(texts):
        return None
    return f"{stem}\n{after.strip()}".strip(), Options(texts)


def _lettered(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """The last run of labels A, B, C and so on that are written alike."""
    best: list[re.Match[str]] = []
    run: list[re.Match[str]] = []
    for label in pattern.finditer(text):
        if run and label.group(1, 3) == run[0].group(1, 3) and ord(label[2]) == ord(run[-1][2]) + 1:
            run.append(label)
            best = run
        elif label[2] in "Aa":
            run = [label]
        elif run and label.group(1, 3) == run[0].group(1, 3):
            # With a letter left out or given twice, there is no telling what an answer's letter means.
            best, run = [], []
    return best


def _after_each(labels: Sequence[re.Match[str]], text: str) -> list[str]:
    ends = [*(label.start() for label in labels[1:]), len(text)]
    return [text[label.end() : end].strip() for label, end in zip(labels, ends, strict=True)]


def _cells(cell: Any) -> list[Any]:
    """A list, an object from letters to options, or a text of lettered options."""
    if cell is None:
        return []
    if isinstance(cell := as_list(cell), list):
        if cell and isinstance(first := cell[0], dict):
            raise RowError(
                "`candidates` holds objects. Say which value is the option's text, with --column "
                f"candidates=COLUMN.NAME, where NAME is one of {', '.join(map(str, first))[:200]}"
            )
        return cell
    if isinstance(cell := as_object(cell), dict):
        return _in_order_of_keys(cell)
    if isinstance(cell, str):
        for pattern in (_LINE_LABEL, _INNER_LABEL):
            if (labels := _lettered(pattern, cell.strip())) and labels[0].start() == 0:
                return _after_each(labels, cell.strip())
    raise RowError(
        f'`candidates` must be a list such as ["cup", "pen"], lines such as "A. cup", or a column for each option, '
        f"not {shown(cell)}"
    )


def _in_order_of_keys(options: dict[Any, Any]) -> list[Any]:
    """An option keeps its letter, even if the object lacks an earlier one."""
    keys = [found[1].upper() for key in options if (found := _KEY.fullmatch(str(key).strip()))]
    by_key = dict(zip(keys, options.values(), strict=False))
    if len(by_key) == len(options) and all(map(str.isalpha, keys)):
        return [by_key.get(letter) for letter in LETTERS[: LETTERS.index(max(keys, default="A")) + 1]]
    if len(by_key) == len(options) and all(map(str.isdigit, keys)):
        by_number = {int(key): option for key, option in by_key.items()}
        return [by_number.get(number) for number in range(min(1, *by_number), max(by_number) + 1)]
    raise RowError(f"the keys of `candidates` must be letters or numbers, not {shown(', '.join(map(str, options)))}")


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
