"""Many questions, and much video."""

import os
import time
from collections.abc import Iterator

from bench.clips import SD, TINY
from bench.measure import Measure, Rig
from bench.server import serving
from bench.tools import require_same_work

# As in Video-MME.
VIDEOS, VIDEO_BYTES = 900, 112_000_000


def small_requests(rig: Rig) -> Iterator[Measure]:
    few, many = rig.workloads.whole(TINY, 2, each=50), rig.workloads.whole(TINY, 2, each=1050)
    with serving() as server:
        tools = {
            "ours": lambda workload: rig.tools.apieval(server, workload),
            "plain": lambda workload: rig.tools.bare_loop(server, workload, "plain"),
            "stream": lambda workload: rig.tools.bare_loop(server, workload, "stream"),
        }
        each_ms = {}
        for name, tool in tools.items():
            less, more = (min(tool(workload).cost.cpu_s for _ in range(rig.rounds)) for workload in (few, many))
            each_ms[name] = 1000 * (more - less) / (many.count - few.count)
    for name, label in (("plain", "CPU a small request / bare SDK loop"), ("stream", "  with that loop streaming too")):
        detail = f"{each_ms['ours']:.1f} ms against {each_ms[name]:.1f} ms"
        yield Measure(label, each_ms["ours"] / each_ms[name], "at most", 1.3, detail=detail)


def many_questions(rig: Rig) -> Iterator[Measure]:
    peaks = {}
    for count in (256, 2560, 50_000):
        workload = rig.workloads.whole(TINY, count // 8 if count < 10_000 else 500, each=8 if count < 10_000 else 100)
        with serving(latency_s=0.5 if count < 10_000 else 0) as server:
            trial = rig.tools.apieval(server, workload, "--concurrency", 256 if count < 10_000 else 32)
        require_same_work(workload, trial)
        peaks[count] = trial.cost
    few, more = peaks[256].largest_mb, peaks[2560].largest_mb
    detail = f"{more:.0f} MB against {few:.0f} MB"
    yield Measure("Peak of the largest process, 2,560 questions / 256", more / few, "at most", 1.3, detail=detail)
    detail = f"{peaks[50_000].largest_mb:.0f} MB in the largest process, {peaks[50_000].wall_s:.0f} s"
    yield Measure("Peak memory, 50,000 questions", peaks[50_000].peak_mb, "at most", 500, " MB", detail)


def first_request(rig: Rig) -> Iterator[Measure]:
    workload = rig.workloads.whole(SD, VIDEOS, each=3)
    for video in workload.questions.parent.parent.rglob("*.mp4"):
        # A box of padding, which takes no room on disk and must be hashed like any other bytes.
        with video.open("ab") as file:
            file.write((VIDEO_BYTES - file.tell()).to_bytes(4) + b"free")
        os.truncate(video, VIDEO_BYTES)
    with serving() as server:
        started = time.monotonic()
        trial = rig.tools.apieval(server, workload, "--price", "1,4", "--max-cost", 0.3, statuses=(3,), capped=True)
    waited, name = trial.log[0].arrived - started, f"First request on {VIDEOS * VIDEO_BYTES / 1e9:.0f} GB never seen"
    yield Measure(name, waited, "under", 30, " s", f"{VIDEOS} files")
