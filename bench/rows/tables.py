"""Loads 100,000 questions from each format, in a process of its own: `python -m bench.tables`."""

import csv
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

ROWS, MOST_CPU_S, MOST_MB = 100_000, 10, 500
HEADER = ["ID", "Clip", "Prompt", "A", "B", "C", "D", "Gold", "Start", "End", "Category", "Difficulty"]
COLUMNS = ["video=Clip", "question=Prompt", "candidates=A,B,C,D", "answer=Gold", "task=Category"]
SUFFIXES = ("csv", "tsv", "xlsx", "parquet", "jsonl", "json")


def row(n: int) -> list[object]:
    question = f"What does the person pick up after opening the door in scene {n}?"
    options = [f"The {thing} on shelf {n % 997}" for thing in ("cup", "pen", "key", "book")]
    return [f"q{n}", f"clips/{n // 4}.mp4", question, *options, "ABCD"[n % 4], 1.5, 9, f"task{n % 9}", f"level {n % 3}"]


def write(folder: Path) -> None:
    import openpyxl
    import pyarrow.parquet

    rows = list(map(row, range(ROWS)))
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


def measure(path: Path) -> bool:
    from apieval.benchmarks.load import load

    loaded = load(str(path), column=COLUMNS, answers="letter")
    assert (len(loaded.questions), loaded.problems) == (ROWS, [])
    used = resource.getrusage(resource.RUSAGE_SELF)
    cpu_s, megabytes = used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
    met = cpu_s < MOST_CPU_S and megabytes < MOST_MB
    print(f"{path.suffix[1:]:<8}{cpu_s:5.1f} CPU s{megabytes:6.0f} MB  {'met' if met else 'MISSED'}")
    return met


def main(step: str = "", path: str = "") -> int:
    if step == "write":
        write(Path(path))
        return 0
    if step == "measure":
        return not measure(Path(path))
    with tempfile.TemporaryDirectory() as folder:
        # A child inherits its parent's peak memory, so the files are written in a child too.
        steps = [["write", folder], *(["measure", f"{folder}/q.{suffix}"] for suffix in SUFFIXES)]
        return max([subprocess.call([sys.executable, "-m", "bench.tables", *words]) for words in steps])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
