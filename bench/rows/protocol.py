"""A published protocol on a long video: 30 minutes at 2 fps, up to 2,048 frames of 115,000 pixels."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.clips import LONG_PIECE, LONG_S
from bench.measure import Measure, Rig, ratio
from bench.process import cost_of
from bench.server import serving
from bench.tools import BASELINES, NO_PEERS, on_cores, require_same_work
from bench.upload_server import taking_uploads
from bench.workloads import Workload

FPS, FRAMES, PIXELS, QUESTIONS = 2, 2048, 115_000, 3
# qwen-vl-utils holds every frame at full size, as floats and more than once.
_QWEN_NEEDS_MB = 17_000


def _long_video(rig: Rig) -> Workload:
    return rig.workloads.whole(LONG_PIECE, 1, each=QUESTIONS, times=LONG_S // LONG_PIECE.seconds)


def frames_and_native_video(rig: Rig) -> Iterator[Measure]:
    workload = _long_video(rig)
    flags = ["--fps", FPS, "--max-frames", FRAMES, "--max-pixels", PIXELS]
    floor_s = float(cost_of([sys.executable, BASELINES / "floor.py", workload.video]).output)
    yield Measure("The floor: decoding 30 minutes' reference frames", floor_s, unit=" s", detail="of CPU time")
    # OpenAI takes at most 1,500 images.
    as_frames = [*flags, "--model", "mock", "--price", "1,4", "--media", "frames"]
    with serving() as server:
        one, two = (
            rig.tools.apieval(server, workload, *as_frames, provider="chat", launcher=on_cores(count))
            for count in (1, 2)
        )
    require_same_work(workload, one, two)
    if {seen.frames for seen in two.log} != {FRAMES}:
        raise SystemExit(f"The requests did not have {FRAMES} frames each.")
    yield ratio(f"CPU for {FRAMES:,} frames of it / the floor", two.cost.cpu_s, floor_s, 1.2)
    yield Measure("  peak memory", two.cost.peak_mb, "under", 450, " MB")
    detail = f"{two.cost.wall_s:.1f} s against {one.cost.wall_s:.1f} s"
    yield Measure("  speed on two cores / one", one.cost.wall_s / two.cost.wall_s, "at least", 1.7, detail=detail)
    with taking_uploads(FRAMES) as server:
        native = rig.tools.apieval(server, workload, *flags, provider="gemini", launcher=on_cores(2))
    measure = ratio("CPU for it as resized native video / the floor", native.cost.cpu_s, floor_s, 1.8)
    sent_mb, source_mb = sum(piece.size_bytes for piece in native.log) / 1e6, workload.video.stat().st_size / 1e6
    yield measure._replace(detail=f"{measure.detail}; {sent_mb:.0f} MB sent of {source_mb:.0f}")


def qwen_vl_utils(rig: Rig) -> Iterator[Measure]:
    video = _long_video(rig).video
    for library in ("decord", "torchcodec"):
        name = f"CPU of qwen-vl-utils for one question, {library}"
        if not rig.tools.peers:
            yield Measure(name, None, detail=NO_PEERS)
        elif _available_mb() < _QWEN_NEEDS_MB:
            yield Measure(name, None, detail=f"not run: it needs {_QWEN_NEEDS_MB // 1000} GB of free memory")
        else:
            cost = cost_of(
                [rig.tools.peers, "-I", BASELINES / "with_qwen_vl_utils.py", library, video, FPS, FRAMES, PIXELS]
            )
            result = json.loads(cost.output.splitlines()[-1])
            count, _, height, width = result["shape"]
            detail = f"{cost.peak_mb / 1000:.1f} GB, {count:,} frames of {width}x{height}"
            yield Measure(name, result["cpu_s"], unit=" s", detail=detail)


def _available_mb() -> float:
    return int(re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())[0]) / 1000
