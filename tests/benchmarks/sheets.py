"""One table, saved in each format."""

import csv
import json
from pathlib import Path

import openpyxl
import pyarrow.parquet

SUFFIXES = ("csv", "tsv", "xlsx", "parquet", "jsonl", "json")


def save(name, header, rows, above=(), delimiter=None, encoding="utf-8"):
    """None is an empty cell. `above` are rows above the header, where the format has such a thing."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    records = [dict(zip(header, row, strict=True)) for row in rows]
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt" as suffix:
            with path.open("w", newline="", encoding=encoding) as file:
                writer = csv.writer(file, delimiter=delimiter or ("," if suffix == ".csv" else "\t"))
                writer.writerows([*above, header, *rows])
        case ".xlsx":
            workbook({"Questions": [*above, header, *rows]}).save(path)
        case ".parquet":
            columns = {name: _one_type([record[name] for record in records]) for name in header}
            pyarrow.parquet.write_table(pyarrow.table(columns), path)
        case ".json":
            path.write_text(json.dumps(records), encoding=encoding)
        case _:
            path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding=encoding)
    return path


def workbook(sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    return book


def _one_type(cells):
    return [None if cell is None else str(cell) for cell in cells] if str in map(type, cells) else cells
