"""Measures apieval, and prints each figure beside its target. The exit status is 1 if any is missed."""

import argparse
import os
import platform
import sys
import tempfile
import time
import traceback
from pathlib import Path

from bench.measure import Measure, Rig, write_figures
from bench.rows import cpu, fetching, memory, pace, protocol, scale, studies, tables, video, waits
from bench.tools import Tools
from bench.workloads import Workloads

MAIN_ROWS = {
    "protocol": protocol.frames_and_native_video,
    "panning": video.panning,
    "slots": pace.busy_slots,
    "qwen": protocol.qwen_vl_utils,
    "plain": cpu.against_plain,
    "long": video.long_video,
    "avi": video.avi_as_native_video,
    "cores": pace.two_cores,
    "small": scale.small_requests,
    "limits": pace.unseen_limits,
    "cached": waits.cached_run,
    "commands": waits.help_and_score,
    "study": studies.ls_and_table,
}
OTHER_ROWS = {
    "inspect": cpu.against_inspect,
    "limit": pace.untold_limit,
    "refusals": pace.random_refusals,
    "first": scale.first_request,
    "report": waits.report,
    "tables": tables.loading,
    "memory": memory.ordinary_run,
    "large": memory.large_requests,
    "many": scale.many_questions,
    "upload": video.large_native_video,
    "fetch": fetching.large_member,
}
ROWS = MAIN_ROWS | OTHER_ROWS
GROUPS = {"main": MAIN_ROWS, "rest": OTHER_ROWS}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    groups = " or ".join(f"{name} ({', '.join(rows)})" for name, rows in GROUPS.items())
    parser.add_argument("rows", nargs="*", default=["main"], metavar="ROW", help=f"{groups}; by default, main")
    parser.add_argument("--rounds", type=int, default=1, help="take short timings this often, and keep the least")
    parser.add_argument("--footage", type=Path, help="make the clips from this video, in place of a drawn scene")
    parser.add_argument("--work", type=Path, default=Path(__file__).with_name(".work"), help="for clips and tools")
    parser.add_argument("--write", action="store_true", help="put the figures into bench/README.md")
    given = parser.parse_args()
    given.rows = [row for name in given.rows for row in GROUPS.get(name, [name])]
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(sorted(unknown))}; there are {groups}")
    if given.rounds < 1 or (given.footage and not given.footage.is_file()):
        parser.error("--rounds must be at least 1, and --footage a file")
    return given


def measured(row: str, given: argparse.Namespace) -> list[Measure]:
    work = given.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    measures = []
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        rig = Rig(Workloads(work, Path(scratch), given.footage), Tools(work, Path(scratch)), given.rounds, work)
        try:
            for measure in ROWS[row](rig):
                print(measure, flush=True)
                measures.append(measure)
        except (SystemExit, Exception):
            # The other rows are still worth their minutes.
            traceback.print_exc()
            measures.append(Measure("The row failed", None, "at most", 0))
    return measures


def main() -> int:
    given = arguments()
    cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
    print(f"Python {platform.python_version()} on {cores} {platform.machine()} cores, load {load:.2f}", flush=True)
    missed = False
    for row in given.rows:
        started = time.monotonic()
        measures = measured(row, given)
        print(f"[{row} took {time.monotonic() - started:.0f} s]", file=sys.stderr)
        missed |= any(measure.missed for measure in measures)
        if given.write:
            write_figures(row, measures, list(ROWS))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
