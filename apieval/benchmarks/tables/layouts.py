"""Annotation files that are not a plain table, or whose copies differ. Each function gives one form of row for all."""

from collections.abc import Callable
from pathlib import Path

from apieval.benchmarks.tables.rows import Rows, read_table
from apieval.errors import ApievalError
from apieval.files import Json, read_text

# It takes the file, and whether the split has labels.
Layout = Callable[[Path, bool], Rows]
_ACTIVITYNET_TYPES = ("motion", "spatial", "temporal", "yes_no", "color", "object", "location", "number", "other")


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


def mlvu(path: Path, labelled: bool) -> Rows:
    """A few candidates are empty, and two of those are right. They keep their letters."""

    def visible(cell: object) -> object:
        return list(map(visible, cell)) if isinstance(cell, list) else "(blank)" if cell == "" else cell

    return _changed(_table(path), lambda row: {name: visible(row.get(name)) for name in ("candidates", "answer")})


def tomato(path: Path, labelled: bool) -> Rows:
    rows = _object(path).items()
    return [(f"key {key}", row | {"number": key} if isinstance(row, dict) else row) for key, row in rows]


def charades_sta(path: Path, labelled: bool) -> Rows:
    if path.suffix.lower() == ".parquet":
        return _table(path)
    rows: Rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        head, _, caption = line.partition("##")
        if words := head.split():
            rows.append((f"line {number}", {"video": f"{words[0]}.mp4", "timestamp": words[1:], "caption": caption}))
    return rows


def longvideobench(path: Path, labelled: bool) -> Rows:
    def candidates(row: Json) -> Json:
        padded = [row.get(f"option{place}") for place in range(5)]
        while padded and padded[-1] == "N/A":
            padded.pop()
        return {"candidates": row.get("candidates", padded)}

    return _changed(_table(path), candidates)


def egoschema(path: Path, labelled: bool) -> Rows:
    if path.suffix.lower() == ".parquet":
        return _changed(_table(path), lambda row: {"q_uid": row.get("video_idx")})
    rows = _changed(_table(path), lambda row: {"option": [row.get(f"option {place}") for place in range(5)]})
    if not labelled:
        return rows
    answers = _object(path.with_name("subset_answers.json"))
    rows = _changed(rows, lambda row: {"answer": answers.get(str(row.get("q_uid")))})
    return [(place, row) for place, row in rows if not isinstance(row, dict) or row["answer"] is not None]


def activitynet_qa(path: Path, labelled: bool) -> Rows:
    rows = _table(path)
    if path.suffix.lower() == ".json":
        listed = _table(path.with_name("test_a.json"))
        answers = {str(row.get("question_id")): row for _, row in listed if isinstance(row, dict)}
        rows = _changed(rows, lambda row: answers.get(str(row.get("question_id")), {}))
    names = {str(number): name for number, name in enumerate(_ACTIVITYNET_TYPES)}
    return _changed(rows, lambda row: {"task": names.get(str(row.get("type")), row.get("type"))})


LAYOUTS: dict[str, Layout] = {
    layout.__name__: layout for layout in (activitynet_qa, charades_sta, egoschema, longvideobench, mlvu, tomato)
}
