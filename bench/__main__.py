"""Measures apieval, and prints each figure beside its target. The exit status is 1 if any is missed."""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

from bench.measure import Rig
from bench.rows import cpu, fetching, memory, pace, scale, studies, video, waits
from bench.tools import Tools
from bench.workloads import Workloads

WORK = Path(__file__).with_name(".work")
ROWS = {
    "plain": cpu.against_plain,
    "inspect": cpu.against_inspect,
    "cores": pace.two_cores,
    "slots": pace.busy_slots,
    "limit": pace.untold_limit,
    "refusals": pace.random_refusals,
    "limits": pace.unseen_limits,
    "small": scale.small_requests,
    "many": scale.many_questions,
    "first": scale.first_request,
    "cached": waits.cached_run,
    "commands": waits.help_and_score,
    "report": waits.report,
    "study": studies.ls_and_table,
    "memory": memory.ordinary_run,
    "large": memory.large_requests,
    "long": video.long_video,
    "panning": video.panning,
    "avi": video.avi_as_native_video,
    "upload": video.large_native_video,
    "fetch": fetching.large_member,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; by default, all")
    parser.add_argument("--rounds", type=int, default=1, help="take short timings this often, and keep the least")
    parser.add_argument("--footage", type=Path, help="make the clips from this video, in place of a drawn scene")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(sorted(unknown))}; there are {', '.join(ROWS)}")
    if given.rounds < 1 or (given.footage and not given.footage.is_file()):
        parser.error("--rounds must be at least 1, and --footage a file")
    cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
    print(f"Python {platform.python_version()} on {cores} {platform.machine()} cores, load {load:.2f}", flush=True)
    WORK.mkdir(exist_ok=True)
    missed = 0
    for row in given.rows or ROWS:
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            rig = Rig(Workloads(WORK, Path(scratch), given.footage), Tools(WORK, Path(scratch)), given.rounds)
            for measure in ROWS[row](rig):
                print(measure, flush=True)
                missed += not measure.met
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
