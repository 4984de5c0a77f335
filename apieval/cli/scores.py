"""Printing one run's score."""

from collections.abc import Iterable

from apieval.cli.terminal import show_json, show_table
from apieval.core.question import TASK
from apieval.core.records import RunRecord
from apieval.files import Json
from apieval.report.text.table import FORMATS
from apieval.report.text.tables import score_table, tag_table
from apieval.scoring.metrics import spellings_of
from apieval.scoring.score import Score


def present_score(
    result: Score,
    record: RunRecord,
    tag: str | None,
    by: str | None,
    format: str,
    json: bool,
    facts: Json | None = None,
) -> None:
    if json:
        return show_json(result.to_json() | (facts or {}))
    flat = format == "csv" or by is not None
    table = tag_table(result, record, tag) if tag else score_table(result, record, flat=flat)
    return show_table(table) if format == "table" else print(FORMATS[format](table), end="")


def tag_named(name: str | None, tags: Iterable[str]) -> str | None:
    """The tag's own spelling. None for the task, which the ordinary table goes by."""
    if name is None:
        return None
    [spelling, *_] = spellings_of(name, tags)
    return None if spelling == TASK else spelling
