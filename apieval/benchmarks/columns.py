"""Which of a table's columns hold our fields, and what becomes of the others."""

import json
import re
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import chain, islice
from pathlib import Path
from typing import Any

from apieval.answers.marking import KINDS
from apieval.benchmarks.spec import Spec
from apieval.core.cells import TABLE_FIELDS, InputRow, RowError, Unreadable, as_text, folded, is_empty, loosely, plain
from apieval.errors import ApievalError

REQUIRED = ("video", "question", "answer")
_OPTIONAL = ("id", "task", "start", "end")
# A published benchmark may use these names for something else, so there they count only if `columns` lists them.
_ONLY_IF_LISTED = ("kind", "tolerance", "unit", "judge_question", "frame_rate", "subtitles")
_LOOKS_LIKE_OPTIONS = re.compile(r"options|choices|[a-h]|a\d|(option|opt|choice|candidate)[ _-]?[a-z\d]")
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


def _split(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


def _spellings(rows: Sequence[tuple[str, Any]]) -> dict[str, None]:
    return dict.fromkeys(chain.from_iterable(row for _, row in rows if isinstance(row, dict)))


def header_of(rows: Sequence[tuple[str, Any]]) -> dict[str, str]:
    """Each column's folded name, and its first spelling."""
    header: dict[str, str] = {}
    for name in _spellings(rows):
        header.setdefault(folded(name.strip()), name.strip())
    return header


class Columns:
    def __init__(self, spec: Spec, source: Path | str, rows: Sequence[tuple[str, Any]]) -> None:
        self._spec, self._source, self._header = spec, source, header_of(rows)
        self._mapped = {ours: self._names(theirs) for ours, theirs in spec.columns.items()}
        self._sources = {ours: list(map(folded, names)) for ours, names in self._mapped.items()}
        self._hidden = [name for name in _ONLY_IF_LISTED if spec.published and name not in self._mapped]
        # A task or a kind is worth a breakdown under its own column's name, too.
        used = {folded(n) for ours, names in self._mapped.items() if ours not in ("task", "kind") for n in names}
        taken = used | set(TABLE_FIELDS) - {"kind"}
        others = {} if spec.published else {key: name for key, name in self._header.items() if key not in taken}
        others = dict(islice(others.items(), MOST_OTHER_COLUMNS))
        texts = _texts_by_column(rows, others)
        if "kind" not in self._mapped and not KINDS.keys() & set(map(str.lower, texts.get("kind", KINDS))):
            # It names no kind of answer, so it is the user's own label.
            self._hidden.append("kind")
        found = [others[key] for key in texts if _groups_rows(texts[key])]
        self._tags = {folded(name): name for name in (found if spec.tags is None else spec.tags)}
        self._tags |= {folded(name): name for name in spec.grouping_tags()}
        self._fields = dict.fromkeys([*(texts if spec.fields is None else map(folded, spec.fields)), *self._tags])
        self._spellings: dict[tuple[str, str], str] = {}

    def _names(self, theirs: str | Sequence[str]) -> list[str]:
        if isinstance(theirs, str) and folded(theirs) in self._header:
            return [theirs]
        return (_split(theirs) if isinstance(theirs, str) else list(theirs)) or [str(theirs)]

    def check(self, required: Sequence[str] = REQUIRED) -> None:
        """What is wrong with the header is said once, and not for each row."""
        has = f"Its columns are {', '.join(self._header.values())[:400]}."
        listed = [*(n for names in self._mapped.values() for n in names), *(self._spec.tags or ())]
        if absent := [name for name in [*listed, *(self._spec.fields or ())] if folded(name) not in self._header]:
            raise ApievalError(f"{self._source} has no column `{absent[0]}`. {has}")
        if self._spec.adapter or not self._header:
            return
        known = {*self._header, *self._mapped}.difference(self._hidden)
        alike = [
            name for key, name in self._header.items() if _LOOKS_LIKE_OPTIONS.fullmatch(key) and name not in listed
        ]
        unsaid = not ({"candidates", "kind"} & known or self._spec.kind)
        has_options = unsaid and (len(alike) > 1 or len("".join(alike)) > 2)
        candidates = f'--column "candidates={",".join(alike)}"'
        if absent := [name for name in required if name not in known]:
            names, flags = " or ".join(f"`{n}`" for n in absent), " ".join(f"--column {n}=NAME" for n in absent)
            more = f" {candidates}" if has_options else ""
            raise ApievalError(f"{self._source} has no column {names}. {has} Say which to use: {flags}{more}")
        if has_options:
            raise ApievalError(
                f"{self._source} has no column `candidates`, but seems to have options. If so, add "
                f"{candidates}. If not, add a column `kind` that says what is asked."
            )

    def row(self, value: Any) -> tuple[InputRow, dict[str, str], dict[str, str]]:
        """The row under our names, its tags, and the values that a prompt may use."""
        row = InputRow(value)
        cells = row.fields
        fields = {key: _as_field(cells.get(key)) for key in self._fields}
        tags = {
            name: self._spellings.setdefault((key, loosely(text)), text)
            for key, name in self._tags.items()
            if (text := fields[key])
        }
        ours = [
            (field, _joined(field, list(map(cells.get, keys))) if keys[1:] else cells.get(keys[0]))
            for field, keys in self._sources.items()
        ]
        for field in self._hidden:
            cells.pop(field, None)
        for field, cell in ours:
            if cell is None:
                cells.pop(field, None)
            else:
                cells[field] = cell
        return row, tags, fields

    def explained(self, error: RowError) -> str:
        """With the table's own name for each field that the message names."""

        def both(found: re.Match[str]) -> str:
            return f"{found[0]} (column {', '.join(self._mapped[found[1]])})" if found[1] in self._mapped else found[0]

        return re.sub(r"`(\w+)`", both, str(error))

    def misspelt(self) -> list[str]:
        known = {*self._header, *self._mapped}
        used = {folded(name) for names in self._mapped.values() for name in names}
        warnings = []
        for name in sorted(self._header.keys() - {*TABLE_FIELDS, *used})[:1000]:
            meant = [n for n in _OPTIONAL[1:] if name.startswith(n)] or get_close_matches(name, _OPTIONAL, 1, 0.75)
            if meant and meant[0] not in known:
                warnings.append(
                    f"{self._source}: `{self._header[name]}` is not one of apieval's fields. "
                    f'If you mean `{meant[0]}`, add --column "{meant[0]}={self._header[name]}".'
                )
        return warnings


def _joined(field: str, cells: list[Any]) -> Any:
    """Several columns as one cell. Options keep their places; an answer is a list only if several are filled."""
    if not (filled := [cell for cell in cells if cell is not None]):
        return None
    return cells if field == "candidates" else filled if filled[1:] else filled[0]


def _texts_by_column(rows: Sequence[tuple[str, Any]], columns: dict[str, str]) -> dict[str, list[str]]:
    """The filled cells of each column, unless they are objects."""
    texts: dict[str, list[str]] = {key: [] for key in columns}
    objects = set()
    for name in _spellings(rows) if columns else ():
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
