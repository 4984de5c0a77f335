"""A file of rows: JSON Lines, a JSON array, CSV or TSV."""

import csv
import io
from pathlib import Path
from typing import Any

from apieval.errors import ApievalError
from apieval.files import parse_records, read_text

_LONGEST_CELL = 2**24


def read_table(path: Path) -> list[tuple[str, Any]]:
    """Each row, with words that say where it stands."""
    text = read_text(path)
    if path.suffix.lower() not in (".csv", ".tsv"):
        return parse_records(text, path)
    lines = text.lstrip()
    skipped = text.count("\n", 0, len(text) - len(lines))
    delimiter = max(",;\t", key=lines.partition("\n")[0].count)
    csv.field_size_limit(_LONGEST_CELL)
    reader = csv.DictReader(io.StringIO(lines), delimiter=delimiter, strict=True)
    records: list[tuple[str, Any]] = []
    try:
        for row in reader:
            if any(row.pop(None, [])):
                raise csv.Error("more cells than the header has; quote a text that holds the separator")
            if any(cell and cell.strip() for cell in row.values()):
                records.append((f"line {reader.line_num + skipped}", row))
    except csv.Error as error:
        raise ApievalError(f"{path}, line {reader.line_num + skipped}: {error}.") from None
    return records
