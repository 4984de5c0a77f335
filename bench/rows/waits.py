"""Commands that ask no model, and so should answer at once."""

import os
import sys
from collections.abc import Iterator

from bench.clips import SHORT, TINY
from bench.measure import Measure, Rig
from bench.process import cost_of
from bench.server import serving
from bench.tools import APIEVAL, require_same_work

HEAVY_MODULES = {"openai", "google.genai", "av", "PIL"}
_LONG_REPLY = "The thing moves steadily from one frame to the next. " * 10 + "\nAnswer: C"
_SEQUENCE_REPLY = "The clips show four actions, one after another.\n\nAnswer: [C, A, F, B]"


def cached_run(rig: Rig) -> Iterator[Measure]:
    workload, cache = rig.workloads.whole(TINY, 2525), rig.tools.new_folder()
    with serving() as server:
        require_same_work(workload, rig.tools.apieval(server, workload, "--frames", 1, cache=cache))
        for entry in (cache / "frames").iterdir():
            entry.unlink()
        trials = [
            rig.tools.apieval(server, workload, "--frames", 1, cache=cache, launcher=launcher)
            for launcher in [APIEVAL] * rig.rounds + [[sys.executable, "-X", "importtime", *APIEVAL[1:]]]
        ]
    wall_s = min(trial.cost.wall_s for trial in trials[:-1])
    yield Measure(f"Fully cached run, {workload.count:,} questions", wall_s, "under", 3, " s", "into a new folder")
    imported = HEAVY_MODULES & {line.rpartition("|")[2].strip() for line in trials[-1].cost.output.splitlines()}
    work = len(imported) + len(list((cache / "frames").iterdir())) + sum(len(trial.log) for trial in trials)
    yield Measure("  SDKs imported, clips decoded, requests sent", work, "at most", 0, detail=" ".join(imported))


def help_and_score(rig: Rig) -> Iterator[Measure]:
    def least_wall_s(*words: object) -> float:
        return min(cost_of([*APIEVAL, *words]).wall_s for _ in range(rig.rounds + 3))

    yield Measure("apieval --help", least_wall_s("--help"), "under", 0.3, " s")
    workload = rig.workloads.joined(TINY, 4800, clip_count=101)
    with serving(reply=_SEQUENCE_REPLY) as server:
        trial = rig.tools.apieval(server, workload, "--size", "32x32")
    require_same_work(workload, trial)
    name = f"apieval score, {workload.count:,} VECTOR-shaped rows"
    yield Measure(name, least_wall_s("score", trial.folder / "run"), "under", 1, " s")


def report(rig: Rig) -> Iterator[Measure]:
    """No two questions share a clip, so none shares a picture."""
    workload, cache = rig.workloads.whole(SHORT, 2525), rig.tools.new_folder()
    with serving(reply=_LONG_REPLY) as server:
        trial = rig.tools.apieval(server, workload, cache=cache)
    page = trial.folder / "report.html"
    command = [*APIEVAL, "report", trial.folder / "run", "--out", page]
    costs = [cost_of(command, os.environ | {"APIEVAL_CACHE_DIR": str(cache)}) for _ in range(rig.rounds)]
    yield Measure(f"Report, {workload.count:,} questions", page.stat().st_size / 1e6, "under", 25, " MB")
    wall_s, cpu_s = min(cost.wall_s for cost in costs), min(cost.cpu_s for cost in costs)
    yield Measure("  written from the frame store in", wall_s, "at most", 25, " s", f"{cpu_s:.0f} s of CPU")
