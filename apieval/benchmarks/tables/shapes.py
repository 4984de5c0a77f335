"""Finding the rows of a file whose questions are under a key, keyed by video or id, or nested under their video."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from apieval.benchmarks.tables.table import Rows, require_within_limits, spellings
from apieval.core.cells import Unreadable, folded
from apieval.errors import ApievalError
from apieval.files import Json

_DEEPEST = 6
_SPLIT = re.compile(r"(train(ing)?|val(id(ation)?)?|dev|test(ing)?)([ _-]?(\d|set|mini))?")
_NAMES_A_VIDEO = re.compile(
    r"(video|vid|clip|movie|gif|youtube|file)[ _-]?(u?id|idx|name|path|file|url)?|path|url|link.*"
)


class Wanted(NamedTuple):
    """Folded names of columns."""

    question: str
    answers: Collection[str] = ()
    # All that were asked for. One such as metadata.subject reaches into an object.
    named: Collection[str] = ()
    # Those of `video` and `id` that an object's keys may fill.
    from_keys: Collection[str] = ()


class _Found(NamedTuple):
    place: str
    value: Any
    # The columns of the objects around it, and the keys that lead to it.
    inherited: Json
    keys: tuple[str, ...]
    # It is the whole value of its last key.
    is_keyed: bool = False
    # It lies under the key that the user chose.
    is_chosen: bool = False


def rows_within(records: Rows, path: Path, wanted: Wanted, part: str | None = None) -> Rows:
    """A row is an object that has the question. With `part`, only the rows under that key."""
    names = [name for name in spellings(records) if folded(name.strip()) == wanted.question]
    cells = (row.get(name) for name in names for _, row in records if isinstance(row, dict))
    is_flat = names and not any(isinstance(cell, list | dict) for cell in cells)
    if is_flat and not part:
        return _with_inner_columns(records, wanted)
    search = _Search(path, wanted, part)
    if not any(search.holds_rows(value) for _, value in records):
        # The question's column has another name. The rows are still sought, so that a message can list their columns.
        search = _Search(path, wanted._replace(question=""), part)
    found = search.rows(records)
    if part and not found:
        raise ApievalError(f"{path} has no sheet or key {part} that holds questions. Check the name, or leave it out.")
    return _with_inner_columns(_with_keys(found, wanted.from_keys), wanted)


class _Search:
    def __init__(self, path: Path, wanted: Wanted, part: str | None) -> None:
        self._path, self._wanted = path, wanted
        self._part = part and folded(part)
        self._lists_of_rows: set[str] = set()

    def rows(self, records: Rows) -> list[_Found]:
        found = []
        cells = size_bytes = 0
        for place, value in records:
            is_whole_file = len(records) == 1 and place == "line 1"
            for one in self._walk(_Found("" if is_whole_file else place, value, {}, ())):
                found.append(one._replace(place=one.place or place))
                cells += len(one.inherited)
                size_bytes += sum(len(cell) for cell in one.inherited.values() if isinstance(cell, str | list | dict))
                require_within_limits(self._path, rows=len(found), cells=cells, size_bytes=size_bytes)
        return [one for one in found if (one.is_chosen or not self._part) and not self._has_no_questions(one.value)]

    def holds_rows(self, value: Any, depth: int = _DEEPEST) -> bool:
        if not isinstance(value, dict | list) or not depth:
            return False
        require_within_limits(self._path, rows=len(value))
        if isinstance(value, dict) and self._is_row(value):
            return True
        return any(self.holds_rows(item, depth - 1) for item in (value.values() if isinstance(value, dict) else value))

    def _is_row(self, value: Json) -> bool:
        if not self._wanted.question:
            return not (any(map(_is_list_of_objects, value.values())) or all(type(v) is dict for v in value.values()))
        name = _named(value, self._wanted.question)
        return name is not None and not self.holds_rows(value[name], 2)

    def _has_no_questions(self, value: Any) -> bool:
        """A video whose list of questions is empty. Any other object without a question is a bad row."""
        if not isinstance(value, dict) or (self._wanted.question and self._is_row(value)):
            return False
        return any(name in value and not value[name] for name in self._lists_of_rows)

    def _walk(self, at: _Found) -> Iterator[_Found]:
        if _is_list_of_objects(at.value):
            for number, item in enumerate(at.value):
                yield from self._walk(at._replace(place=_step(at, f"row {number}"), value=item, is_keyed=False))
        elif isinstance(at.value, dict) and self._is_row(at.value):
            yield from self._one_for_each_question(at)
        elif isinstance(at.value, dict) and (holders := self._holders(at.value)):
            yield from self._walk_into(at, holders)
        else:
            yield at

    def _holders(self, value: Json) -> Json:
        """The parts of an object that hold rows, and those that were meant to, so that none is lost in silence."""
        if not self._wanted.question and any(map(_is_list_of_objects, value.values())):
            return {name: cell for name, cell in value.items() if _is_list_of_objects(cell)}
        holders = {name: cell for name, cell in value.items() if self.holds_rows(cell)}
        usual = _names_in(next(iter(holders.values()), None))

        def is_meant(cell: Any) -> bool:
            names = _names_in(cell)
            return bool(holders and names) and (names <= usual or not names.isdisjoint(self._wanted.answers))

        return {name: cell for name, cell in value.items() if name in holders or is_meant(cell)}

    def _walk_into(self, at: _Found, holders: Json) -> Iterator[_Found]:
        splits = [name for name in holders if _SPLIT.fullmatch(folded(name))]
        if len(splits) > 1 and not self._part:
            raise ApievalError(
                f"{self._path} holds several sets of questions: {', '.join(splits)}. Choose one with --split, or as "
                "`sheet` in a benchmark's TOML file."
            )
        own = {name: cell for name, cell in at.value.items() if name not in holders and cell not in ([], {})}
        inherited = _merged(at.inherited, {self._as_inherited(name): cell for name, cell in own.items()})
        for name, cell in holders.items():
            is_part = folded(name) == self._part
            # Beside columns, a key such as `qa` or `task0` says nothing of a row.
            is_keyed = not own and not is_part
            if len(holders) == 1 or (own and isinstance(cell, list)):
                self._lists_of_rows.add(name)
            keys = (*at.keys, name) if is_keyed else at.keys
            place = _step(at, f"key {name[:80]}")
            yield from self._walk(_Found(place, cell, inherited, keys, is_keyed, at.is_chosen or is_part))

    def _as_inherited(self, name: str) -> str:
        """A video's id is not that of its questions."""
        return f"parent.{name}" if folded(name) == "id" and "id" not in self._wanted.named else name

    def _one_for_each_question(self, at: _Found) -> Iterator[_Found]:
        """A row may list several questions, and their answers in the same order."""
        row = at.value
        questions = row.get(_named(row, self._wanted.question))
        answers = [name for name in row if folded(name.strip()) in self._wanted.answers]
        if not isinstance(questions, list | dict) or not any(type(row[name]) is type(questions) for name in answers):
            yield at
            return
        places = _places(questions)
        listed = {name: cell for name, cell in row.items() if _places(cell) == places and not _is_shared(cell, name)}
        shared = {name: cell for name, cell in row.items() if name not in listed}
        for name in answers:
            if type(row[name]) is type(questions) and name not in listed:
                shared[name] = Unreadable(f"{len(row[name])} answers for {len(questions)} questions")
        inherited = _merged(at.inherited, {self._as_inherited(name): cell for name, cell in shared.items()})
        for place in places or ():
            own = {name: cell[place] for name, cell in listed.items()}
            yield _Found(_step(at, f"question {place}"), own, inherited, at.keys, False, at.is_chosen)


def _places(cell: Any) -> Sequence[Any] | None:
    return range(len(cell)) if isinstance(cell, list) else list(cell) if isinstance(cell, dict) else None


def _is_shared(cell: Any, name: str) -> bool:
    """One list of options serves all the questions, even if there are as many of each."""
    return (
        folded(name) in ("candidates", "options", "choices")
        and isinstance(cell, list)
        and not any(
            isinstance(item, list | dict) or item is None or "\n" in str(item) or str(item)[:1] == "[" for item in cell
        )
    )


def _step(at: _Found, step: str) -> str:
    return f"{at.place}, {step}" if at.place else step


def _is_list_of_objects(cell: Any) -> bool:
    return isinstance(cell, list) and any(isinstance(item, dict) for item in cell)


def _names_in(cell: Any) -> set[str]:
    """Of an object, or of the first in a list."""
    first = cell[0] if isinstance(cell, list) and cell else cell
    return {folded(name.strip()) for name in first} if isinstance(first, dict) else set()


def _named(row: Json, column: str) -> str | None:
    return column if column in row else next((name for name in row if folded(name.strip()) == column), None)


def _merged(outer: Json, inner: Json) -> Json:
    """Of two columns with one name, the outer one becomes parent.NAME."""
    if not outer:
        return inner
    names = _names_in(inner)
    return {f"parent.{name}" if folded(name.strip()) in names else name: cell for name, cell in outer.items()} | inner


def _with_keys(found: Sequence[_Found], may_fill: Collection[str]) -> Rows:
    """The keys become the columns `key`, `key2` and so on. They are also the video or the id, if nothing else is."""
    depth = max((len(one.keys) for one in found), default=0)
    varying = [level for level in range(depth) if len({one.keys[level : level + 1] for one in found}) > 1]
    levels = varying or range(depth)
    columns = set().union(*(_names_in(part) for one in found for part in (one.inherited, one.value)))
    is_id = "id" in may_fill and "id" not in columns and all(one.is_keyed for one in found)
    # Keys 0, 1, 2 only count the rows.
    counts = bool(varying) and all(len(key) < 3 and key.isdigit() for key in found[0].keys[varying[0] :][:1])
    is_video = "video" in may_fill and varying and not (counts or any(map(_NAMES_A_VIDEO.fullmatch, columns)))
    rows = []
    for one in found:
        row = one.value
        if isinstance(row, dict):
            keys = [one.keys[level] for level in levels if level < len(one.keys)]
            row = _merged(dict(zip(_key_names(len(keys)), keys, strict=True)), _merged(one.inherited, row))
            if keys and is_video:
                row["video"] = keys[0]
            if keys and is_id:
                row["id"] = "/".join(keys)
        rows.append((one.place, row))
    return rows


@lru_cache
def _key_names(count: int) -> list[str]:
    return [f"key{number}" if number > 1 else "key" for number in range(1, count + 1)]


def _with_inner_columns(rows: Rows, wanted: Wanted) -> Rows:
    for name in (name for name in wanted.named if "." in name):
        for _, row in rows:
            cell = row
            for step in name.split("."):
                cell = _inner(cell, step)
            if cell is not None and _named(row, name) is None:
                row[name] = cell
    return rows


def _inner(cell: Any, name: str) -> Any:
    """Of an object, or of each object in a list."""
    if _is_list_of_objects(cell):
        values = [item.get(_named(item, name)) if isinstance(item, dict) else None for item in cell]
        return values if any(value is not None for value in values) else None
    return cell.get(_named(cell, name)) if isinstance(cell, dict) else None
