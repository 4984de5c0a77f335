"""Reading protocols: the published ones in this folder, and a user's own.

A file is a table, as in a model card. A figure has the keys at the top, then its column's, then its row's.
"""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

from apieval.benchmarks.spec import built_in
from apieval.benchmarks.typed import typed
from apieval.core.field_checks import checked
from apieval.core.fields import SETTINGS
from apieval.core.protocol import Protocol, Reporter
from apieval.errors import ApievalError
from apieval.files import Json, read_toml
from apieval.settings.model_file import spelt_plainly

FOLDER = Path(__file__).parent
# Protocols get passed around, so one has no say in where a key goes, what is started or what is spent.
_ALLOWED = {name for name, declared in SETTINGS.items() if declared.role == "asking"} - {"deployment", "server"}
_ALLOWED |= {"parser", "repeats", "prompt", "examples"}


@cache
def shipped() -> list[Protocol]:
    """In the order of preference. The tests put these files through `read`, so that no command waits for its checks."""
    files = {path: tomllib.loads(path.read_text(encoding="utf-8")) for path in sorted(FOLDER.glob("*.toml"))}
    found = [Protocol(**facts) for path, document in files.items() for facts in _figures(document, path)]
    return sorted(found, key=lambda protocol: get_args(Reporter).index(protocol.by))


def from_source(source: str) -> list[Protocol]:
    return [protocol for protocol in shipped() if protocol.source == source]


def read(path: Path) -> list[Protocol]:
    return [
        replace(one, settings=_allowed(one.settings, path), assumed=_allowed(one.assumed, path))
        for one in (typed(Protocol, facts, path) for facts in _figures(read_toml(path), path))
    ]


def plain(name: str) -> str:
    """Equal for the spellings of one model's name, with or without its publisher."""
    return re.sub(r"[\W_]", "", name.rstrip("/").rpartition("/")[2].lower())


def of_model(name: str) -> list[Protocol]:
    """Its rows in every source, whichever name each gives it."""
    known = [(row, {plain(row.name), plain(row.model or row.name)}) for row in shipped()]
    names = {each for _, own in known if plain(name) in own for each in own}
    return [row for row, own in known if own & names]


def benchmark_named(name: str) -> str:
    """A user's own table keeps its suffix, so it never passes for a published benchmark."""
    return ours.name if (ours := built_in(name)) else Path(name).name


def _figures(top: Json, path: Path) -> Iterator[Json]:
    columns, rows = top.pop("columns", {}), top.pop("rows", [{}])
    if not (isinstance(columns, dict) and isinstance(rows, list) and rows and _are_tables(*columns.values(), *rows)):
        raise ApievalError(f"{path}: write each column as [columns.NAME] and each row as [[rows]].")
    for row in rows:
        scores = _joined(top, row).get("scores")
        if scores is not None and not _are_tables(scores):
            raise ApievalError(f"{path}: give `scores` by benchmark, as in scores = {{ videomme = 71.4 }}.")
        for column, figure in (scores or dict.fromkeys(columns or [""], None)).items():
            facts = _joined({"name": path.stem, "benchmark": column}, top, columns.get(column, {}), row)
            metric = facts.pop("metric", "accuracy")
            facts["scores"] = figure if isinstance(figure, dict) else {} if figure is None else {str(metric): figure}
            yield facts


def _are_tables(*values: Any) -> bool:
    return all(isinstance(value, dict) for value in values)


def _joined(*levels: Json) -> Json:
    """Tables and lists add up. Of any other value, the last counts."""
    joined: Json = {}
    for level in levels:
        for name, value in level.items():
            before = joined.get(name)
            if isinstance(before, dict) and isinstance(value, dict):
                value = before | value
            elif isinstance(before, list) and isinstance(value, list):
                value = before + value
            joined[name] = value
    return joined


def _allowed(table: Json, path: Path) -> Json:
    values = spelt_plainly(table, path)
    if refused := sorted(values.keys() & SETTINGS.keys() - _ALLOWED):
        raise ApievalError(f"{path}: a protocol may not set `{refused[0]}`. Remove it, and give it with the command.")
    try:
        values = checked(values)
    except ApievalError as error:
        raise ApievalError(f"{path}: {error}") from None
    for name in values.keys() & {"prompt", "examples"}:
        # Its content goes to the provider.
        file = (path.parent / values[name]).resolve()
        if not file.is_relative_to(path.parent.resolve()) or file.name.startswith("."):
            raise ApievalError(f"{path}: `{name}` must name a file in the protocol's own folder, and no hidden one.")
        values[name] = str(file)
    return values
