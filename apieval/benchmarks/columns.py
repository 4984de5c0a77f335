"""Which of a table's columns hold our fields, and what becomes of the others."""

import json
import re
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

from apieval.answers.kinds.kind import Accepted
from apieval.benchmarks.spec import Spec
from apieval.benchmarks.tables.shapes import Wanted
from apieval.benchmarks.tables.spreadsheets import NUMBER_FIELDS, TypedCells
from apieval.benchmarks.tables.table import Rows, spellings
from apieval.benchmarks.time_units import TimeUnits, pair
from apieval.core.cells import (
    TABLE_FIELDS,
    InputRow,
    RowError,
    Unreadable,
    as_list,
    as_text,
    folded,
    is_empty,
    loosely,
    plain,
)
from apieval.core.question import Tags
from apieval.errors import ApievalError

REQUIRED = ("video", "question", "answer")
_OPTIONAL = ("id", "task", "start", "end")
# A published benchmark may use these names for something else, so there they count only if `columns` lists them.
_ONLY_IF_LISTED = ("kind", "tolerance", "unit", "judge_question", "frame_rate", "subtitles", "images")
_LOOKS_LIKE_OPTIONS = re.compile(
    r"options|choices|(ans|answer|mc)[ _-]?(options|choices|candidates)|multi(ple)?[ _-]?choice|[a-h]|a\d"
    r"|(option|opt|choice|candidate)[ _-]?[a-z\d]"
)
# A column of one of these names that is given to another field is not also itself: `answer=start,end` cuts no video.
_ONLY_IF_FREE = ("start", "end", *_ONLY_IF_LISTED)
_STARTS, _ENDS = re.compile(r"start|begin|from|onset|^t?[0s]$"), re.compile(r"end|stop|\bto\b|offset|^(t1|t?e)$")
_NAMES_PLACES = re.compile(r"((gt|target)[ _-]?)?(points?|(b|bounding[ _-]?)?box(es)?|coord(inate)?s?|xy)")
_NAMES_SPANS = re.compile(r"time|span|window|moment|interval")
LONGEST_TAG, MOST_TAG_VALUES, MOST_OTHER_COLUMNS = 80, 100, 100
# With more values than this, a column that never repeats one identifies rows and does not group them.
_MOST_UNREPEATED_VALUES = 8


def from_flags(flags: Sequence[str], fields: Sequence[str] = TABLE_FIELDS) -> dict[str, str]:
    columns: dict[str, str] = {}
    for flag in flags:
        ours, _, theirs = (part.strip() for part in flag.partition("="))
        if (ours := ours.lower()) not in fields or not theirs:
            raise ApievalError(f"--column {flag}: write FIELD=COLUMN, where FIELD is one of {', '.join(fields)}.")
        if columns.setdefault(ours, theirs) != theirs:
            raise ApievalError(f"--column gives `{ours}` twice. Give several columns as {ours}=A,B.")
    return columns


def expected_names(spec: Spec) -> list[str]:
    """The columns by which a header is known."""
    given = [spec.columns.get(name, name) for name in (*REQUIRED, "candidates") if name in (*REQUIRED, *spec.columns)]
    return [name for theirs in given for name in ([theirs, *_split(theirs)] if isinstance(theirs, str) else theirs)]


def wanted_of(spec: Spec) -> Wanted:
    """What tells the rows of a nested file."""

    def names(theirs: str | Sequence[str]) -> list[str]:
        return [folded(name) for name in ([theirs, *_split(theirs)] if isinstance(theirs, str) else theirs)]

    named = [name for given in (*spec.columns.values(), spec.tags or (), spec.fields or ()) for name in names(given)]
    is_free = {"video": True, "id": spec.id == Spec.id}
    return Wanted(
        question=[*names(spec.columns.get("question", ())), "question"][0],
        answers=names(spec.columns.get("answer", "answer")),
        named=named,
        from_keys=[field for field, free in is_free.items() if free and field not in spec.columns],
    )


def _split(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


def header_of(rows: Rows) -> dict[str, str]:
    """Each column's folded name, and its first spelling."""
    header: dict[str, str] = {}
    for name in spellings(rows):
        header.setdefault(folded(name.strip()), name.strip())
    return header


class Columns:
    def __init__(self, spec: Spec, source: Path | str, rows: Rows) -> None:
        self._spec, self._source, self._rows = spec, source, rows
        self._header = header_of(rows)
        self._written = [(name, folded(name.strip())) for name in spellings(rows)]
        self._mapped = {ours: self._names(theirs) for ours, theirs in spec.columns.items()}
        self._sources = {ours: list(map(folded, names)) for ours, names in self._mapped.items()}
        self._hidden = [name for name in TABLE_FIELDS if name not in self._mapped and self._is_something_else(name)]
        self.typed = TypedCells(rows, {field: self._cells_of(field) for field in ("answer", *NUMBER_FIELDS)})
        self._answer_is_a_span = self._has_ends_of_a_span()
        is_timed = self._answer_is_a_span or any(map(_NAMES_SPANS.search, self._sources.get("answer", ())))
        self._lists_are_spans = is_timed and not (spec.kind or any(task.kind for task in spec.tasks.values()))
        self._units = TimeUnits({} if spec.published else self._sources, self._cells, spec.frame_rate)
        # A task or a kind is worth a breakdown under its own column's name, too.
        used = {key for ours, keys in self._sources.items() if ours not in ("task", "kind") for key in keys}
        taken = used | set(TABLE_FIELDS)
        others = {} if spec.published else {key: name for key, name in self._header.items() if key not in taken}
        others = dict(islice(others.items(), MOST_OTHER_COLUMNS))
        texts = _texts_by_column(rows, others)
        found = [others[key] for key in texts if _groups_rows(texts[key])]
        self._tags = {folded(name): name for name in (found if spec.tags is None else spec.tags)}
        self._tags |= {folded(name): name for name in spec.grouping_tags()}
        self._fields = dict.fromkeys([*(texts if spec.fields is None else map(folded, spec.fields)), *self._tags])
        # Of the values of a tag or of `task` that differ only in letter case or spacing, the first stands for all.
        self._spellings = {("task", loosely(task)): task for task in spec.tasks}

    def _names(self, theirs: str | Sequence[str]) -> list[str]:
        if isinstance(theirs, str) and folded(theirs) in self._header:
            return [theirs]
        return (_split(theirs) if isinstance(theirs, str) else list(theirs)) or [str(theirs)]

    def _cells(self, key: str) -> list[Any]:
        """The cells of a column."""
        names = [name for name, its_key in self._written if its_key == key]
        return [row[name] for name in names for _, row in self._rows if isinstance(row, dict) and name in row]

    def _cells_of(self, field: str) -> list[Any]:
        return [cell for key in self._sources.get(field, [field]) for cell in self._cells(key)]

    def _repeats(self, key: str) -> bool:
        texts = list(filter(None, map(_as_field, self._cells(key))))
        return len(set(texts)) < len(texts)

    def _is_something_else(self, field: str) -> bool:
        """Whether the column that has a field's name does not hold that field."""
        if self._spec.published and field in _ONLY_IF_LISTED:
            return True
        is_used = any(field in keys for keys in self._sources.values())
        return is_used and (field in _ONLY_IF_FREE or (field == "id" and self._repeats(field)))

    def _has_ends_of_a_span(self) -> bool:
        """Whether two columns of answers are a start and an end, and not two accepted answers."""
        if len(keys := self._sources.get("answer", [])) != 2:
            return False
        if _STARTS.search(keys[0]) and _ENDS.search(keys[1].replace("_", " ")):
            return True
        firsts, seconds = map(self._cells, keys)
        pairs = [pair([first, second]) for first, second in zip(firsts, seconds, strict=False)]
        kinds = {_as_field(cell).lower() for cell in self._cells_of("kind")}
        if kinds := (kinds | {self._spec.kind or ""}) - {""}:
            return kinds == {"span"} and any(pairs)
        could_be = pairs and len(firsts) == len(seconds) and all(both and both[0] < both[1] for both in pairs)
        if not could_be or any(re.search("ans|gold|accept|alt", key) for key in keys):
            return False
        raise ApievalError(
            f"{self._source}: {' and '.join(self._mapped['answer'])} could be the start and end of a span, or two "
            'accepted numbers. Name the columns start and end, or answer1 and answer2. In a TOML file, kind = "span" '
            'or kind = "number" says it too.'
        )

    def check(self, required: Sequence[str] = REQUIRED) -> None:
        """What is wrong with the header is said once, and not for each row."""
        has = self._in_words
        listed = [*(n for names in self._mapped.values() for n in names), *(self._spec.tags or ())]
        if absent := [name for name in [*listed, *(self._spec.fields or ())] if folded(name) not in self._header]:
            raise ApievalError(f"{self._source} has no column `{absent[0]}`. {has}")
        if not self._header:
            return
        known = {*self._header, *self._mapped}.difference(self._hidden)
        alike = [
            name for key, name in self._header.items() if _LOOKS_LIKE_OPTIONS.fullmatch(key) and name not in listed
        ]
        unsaid = not ({"candidates", "kind"} & known or self._spec.kind or self._spec.adapter)
        has_options = unsaid and (len(alike) > 1 or len("".join(alike)) > 2)
        candidates = f'--column "candidates={",".join(alike)}"'
        if absent := [name for name in required if name not in known]:
            names, flags = " or ".join(f"`{n}`" for n in absent), " ".join(f"--column {n}=NAME" for n in absent)
            more = f" {candidates}" if has_options else ""
            raise ApievalError(f"{self._source} has no column {names}. {has} Say which to use: {flags}{more}")
        if has_options:
            raise ApievalError(
                f"{self._source} has no column `candidates`, but seems to have options. If so, add "
                f"{candidates}. If not, say what is asked in a column `kind`, or as `kind` in a TOML file."
            )
        place = next(filter(_NAMES_PLACES.fullmatch, self._sources.get("answer", ())), None)
        if unsaid and place and any(isinstance(as_list(cell), list) for cell in self._cells(place)):
            raise ApievalError(
                f"{self._source}: `{self._header[place]}` looks like points or boxes, which apieval cannot mark. If it "
                "holds spans of time, say so in a column `kind`, or as `kind` in a TOML file."
            )

    def require_options(self) -> None:
        """For answers that name an option by its place, where no question has any."""
        if "candidates" not in {*self._header, *self._mapped}:
            raise ApievalError(
                f"No row of {self._source} has options, but --answers {self._spec.answers} says that each answer names "
                f"one. Add --column candidates=NAME, or leave out --answers. {self._in_words}"
            )

    @property
    def _in_words(self) -> str:
        return f"Its columns are {', '.join(self._header.values())[:400]}."

    def row(self, value: Any) -> tuple[InputRow, Tags, dict[str, str]]:
        """The row under our names, its tags, and the values that a prompt may use."""
        row = InputRow(value)
        cells = row.fields
        fields = {key: _as_field(cells.get(key)) for key in self._fields}
        tags = {name: values for key, name in self._tags.items() if (values := self._tag(key, cells, fields[key]))}
        ours = [
            (field, self._joined(field, list(map(cells.get, keys))) if keys[1:] else cells.get(keys[0]))
            for field, keys in self._sources.items()
        ]
        for field in self._hidden:
            cells.pop(field, None)
        for field, cell in ours:
            if cell is None:
                cells.pop(field, None)
            else:
                cells[field] = cell
        self.typed.restore(row)
        if type(task := cells.get("task")) is str and task not in self._spec.tasks:
            cells["task"] = self._spellings.setdefault(("task", loosely(task)), task)
        # The column's name says what [2, 9] is, even if the question speaks of a place.
        if self._lists_are_spans and "candidates" not in cells and isinstance(as_list(cells.get("answer")), list):
            cells.setdefault("kind", "span")
        self._units.make_seconds(row)
        return row, tags, fields

    def _tag(self, key: str, cells: dict[str, Any], text: str) -> str | list[str]:
        """A list of texts is several values."""
        items = as_list(cells[key]) if text.startswith("[") else None
        if not (isinstance(items, list) and all(isinstance(item, str) for item in items)):
            return self._spellings.setdefault((key, loosely(text)), text)
        texts = filter(None, map(_as_field, items))
        values = list(dict.fromkeys(self._spellings.setdefault((key, loosely(one)), one) for one in texts))
        return values[0] if len(values) == 1 else values

    def _joined(self, field: str, cells: list[Any]) -> Any:
        """Several columns as one cell. Options keep their places."""
        if not (filled := [cell for cell in cells if cell is not None]):
            return None
        if field == "candidates":
            return cells
        if field == "id":
            return "_".join(as_text(cell, "id") for cell in filled)
        if field == "answer" and self._answer_is_a_span:
            return _span_or_spans(filled)
        return filled[0] if len(filled) == 1 else Accepted(filled) if field == "answer" else filled

    def explained(self, error: RowError) -> str:
        """With the table's own name for each field that the message names."""

        def both(found: re.Match[str]) -> str:
            return f"{found[0]} (column {', '.join(self._mapped[found[1]])})" if found[1] in self._mapped else found[0]

        return re.sub(r"`(\w+)`", both, str(error))

    @property
    def advice_on_ids(self) -> str:
        if self._spec.published or "video" not in {*self._header, *self._mapped}:
            return ""
        names = [*self._mapped.get("video", ["video"]), *self._mapped.get("id", ["id"])]
        return f'. If ids start again for each video, add --column "id={",".join(names)}"'

    def warnings(self) -> list[str]:
        known = {*self._header, *self._mapped, *(["id"] if self._spec.id != Spec.id else [])}
        used = {key for keys in self._sources.values() for key in keys}
        warnings = []
        for key in sorted(self._header.keys() - {*TABLE_FIELDS, *used})[:1000]:
            meant = [n for n in _OPTIONAL[1:] if key.startswith(n)] or get_close_matches(key, _OPTIONAL, 1, 0.75)
            if meant and meant[0] not in known and not (meant[0] == "id" and self._repeats(key)):
                warnings.append(
                    f"{self._source}: `{self._header[key]}` is not one of apieval's fields. "
                    f'If you mean `{meant[0]}`, add --column "{meant[0]}={self._header[key]}".'
                )
        return [*warnings, *(f"{self._source}: {note}" for note in self._units.notes())]


def _span_or_spans(starts_and_ends: list[Any]) -> list[Any]:
    """From a start and an end, or from a list of each."""
    lists = [cell for cell in map(as_list, starts_and_ends) if isinstance(cell, list)]
    if len(starts_and_ends) == 2 and not lists:
        return starts_and_ends
    if len(lists) != 2 or len(lists[0]) != len(lists[1]):
        raise RowError("`answer` needs an end for each start")
    return [list(span) for span in zip(*lists, strict=True)]


def _texts_by_column(rows: Rows, columns: dict[str, str]) -> dict[str, list[str]]:
    """The filled cells of each column, unless they are objects."""
    texts: dict[str, list[str]] = {key: [] for key in columns}
    objects = set()
    for name in spellings(rows) if columns else ():
        if (key := folded(name.strip())) in texts:
            cells = [row[name] for _, row in rows if isinstance(row, dict) and name in row]
            texts[key] += filter(None, map(_as_field, map(plain, cells)))
            if dict in map(type, cells):
                objects.add(key)
    return {key: found for key, found in texts.items() if key not in objects}


def _as_field(cell: Any) -> str:
    """A column that nothing may ever use must not make its row a bad one."""
    if type(cell) is str and cell.isprintable():
        return cell.strip()
    if is_empty(cell) or isinstance(cell, Unreadable):
        return ""
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    try:
        return as_text(cell, "")
    except RowError:
        return str(cell).encode(errors="replace").decode()


def _groups_rows(texts: Sequence[str]) -> bool:
    values = set(texts)
    repeats = len(values) < len(texts) or len(values) <= _MOST_UNREPEATED_VALUES
    return repeats and 0 < len(values) <= MOST_TAG_VALUES and all(len(v) <= LONGEST_TAG for v in values)
