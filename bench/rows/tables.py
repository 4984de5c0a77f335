"""Loads 100,000 questions from each format, in a process of its own."""

import csv
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.measure import Measure, Rig
from bench.process import cost_of

ROWS, MOST_CPU_S, MOST_MB = 100_000, 10, 500
HEADER = ["ID", "Clip", "Prompt", "A", "B", "C", "D", "Gold", "Start", "End", "Category", "Difficulty"]
COLUMNS = ["video=Clip", "question=Prompt", "candidates=A,B,C,D", "answer=Gold", "task=Category"]
SUFFIXES = ("csv", "tsv", "xlsx", "parquet", "jsonl", "json")
_LOAD = f"""
import sys
from apieval.benchmarks.load import load
loaded = load(sys.argv[1], column=sys.argv[2:], answers="letter")
assert (len(loaded.questions), loaded.problems) == ({ROWS}, [])
"""


def _row(n: int) -> list[object]:
    question = f"What does the person pick up after opening the door in scene {n}?"
    options = [f"The {thing} on shelf {n % 997}" for thing in ("cup", "pen", "key", "book")]
    return [f"q{n}", f"clips/{n // 4}.mp4", question, *options, "ABCD"[n % 4], 1.5, 9, f"task{n % 9}", f"level {n % 3}"]


def _write(folder: Path) -> None:
    import openpyxl
    import pyarrow.parquet

    rows = list(map(_row, range(ROWS)))
    records = [dict(zip(HEADER, cells, strict=True)) for cells in rows]
    for suffix, delimiter in (("csv", ","), ("tsv", "\t")):
        with (folder / f"q.{suffix}").open("w", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([HEADER, *rows])
    (folder / "q.json").write_text(json.dumps(records))
    (folder / "q.jsonl").write_text("\n".join(map(json.dumps, records)))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), folder / "q.parquet")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    # One formula is enough for every cell to be searched, which is the slower case.
    for cells in [["=TODAY()"], HEADER, *rows]:
        sheet.append(cells)
    book.save(folder / "q.xlsx")
    (folder / "clips").mkdir()
    for number in range(ROWS // 4):
        (folder / f"clips/{number}.mp4").touch()


def loading(rig: Rig) -> Iterator[Measure]:
    _write(folder := rig.tools.new_folder())
    costs = {suffix: cost_of([sys.executable, "-c", _LOAD, folder / f"q.{suffix}", *COLUMNS]) for suffix in SUFFIXES}
    slowest = max(costs, key=lambda suffix: costs[suffix].cpu_s)
    largest = max(costs, key=lambda suffix: costs[suffix].peak_mb)
    name = f"CPU to load {ROWS:,} questions, worst of {len(SUFFIXES)} formats"
    yield Measure(name, costs[slowest].cpu_s, "under", MOST_CPU_S, " s", slowest)
    yield Measure("  peak memory", costs[largest].peak_mb, "under", MOST_MB, " MB", largest)
