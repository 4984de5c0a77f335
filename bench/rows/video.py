"""Long, large and awkward videos."""

import json
import math
import time
from collections.abc import Iterator

from apieval.media.decode import worker
from apieval.media.plan.clip import Clip
from apieval.media.store import fingerprint
from bench import clips
from bench.clips import AVI, HEAVY_PIECE, LONG_PIECE, LONG_S, PANNING, TINY
from bench.measure import Measure, Rig, ratio
from bench.process import cost_of
from bench.rows.cpu import _least_cpu
from bench.server import serving
from bench.tools import BASELINES, NO_PEERS, Trial, require_same_work
from bench.upload_server import taking_uploads
from bench.workloads import Workload

FRAMES, LARGE_BYTES = 64, 1e9


def long_video(rig: Rig) -> Iterator[Measure]:
    workload = rig.workloads.whole(LONG_PIECE, 1, times=LONG_S // LONG_PIECE.seconds)
    with serving() as server:

        def quickest(asked: Workload, *flags: object) -> Trial:
            trials = [rig.tools.apieval(server, asked, "--frames", FRAMES, *flags) for _ in range(rig.rounds)]
            require_same_work(asked, *trials)
            return min(trials, key=lambda trial: trial.cost.cpu_s)

        start_up = quickest(rig.workloads.whole(TINY, 1)).cost.cpu_s
        trials = quickest(workload), quickest(workload, "--seek", "keyframe")
    exact, keyframe = (trial.cost.cpu_s - start_up for trial in trials)
    yield ratio(f"{FRAMES} frames of 30 minutes: CPU by keyframes / exact", keyframe, exact, 1 / 3)
    if not rig.tools.peers:
        yield Measure("  exact / decord and torchcodec", None, detail=NO_PEERS)
        return
    decord = _peer_cpu(rig, "decord", workload, trials[0])
    yield ratio("  by keyframes / decord", keyframe, decord, 1 / 8)
    yield ratio("  exact / decord", exact, decord, 0.46)
    yield ratio("  exact / torchcodec", exact, _peer_cpu(rig, "torchcodec", workload, trials[0]), 1)


def _peer_cpu(rig: Rig, library: str, workload: Workload, ours: Trial) -> float:
    command = [rig.tools.peers, "-I", BASELINES / "decoders.py", library, workload.video, FRAMES]
    results = [json.loads(cost_of(command).output.splitlines()[-1]) for _ in range(rig.rounds)]
    sizes, sent = results[0]["sizes"], ours.log[0]
    if len(sizes) != sent.frames or not math.isclose(sum(sizes) * 4 / 3, sent.size_bytes, rel_tol=0.02):
        raise SystemExit(f"{library} made {len(sizes)} frames of {sum(sizes)} bytes, unlike those that apieval sent.")
    return min(result["cpu_s"] for result in results)


def panning(rig: Rig) -> Iterator[Measure]:
    workload = rig.workloads.whole(PANNING, 24)
    with serving() as server:
        start_up = _least_cpu(rig, server, rig.workloads.whole(TINY, 2), rig.rounds + 1)
        whole = _least_cpu(rig, server, workload, rig.rounds)
    plain, ours, _ = ((cpu - base) / workload.count for cpu, base in zip(whole, start_up, strict=True))
    detail = f"{ours * 1000:.0f} ms against {plain * 1000:.0f} ms"
    yield Measure("CPU a question / plain script, 480p panning", ours / plain, "at most", 0.65, detail=detail)


def avi_as_native_video(rig: Rig) -> Iterator[Measure]:
    """In this process, since start-up varies by more than a tenth of the target."""
    path, seconds = rig.work / f"drawn-{AVI.name}.avi", []
    if not path.exists():
        clips.encode_avi(unfinished := path.with_suffix(".tmp"), AVI)
        unfinished.rename(path)
    for _ in range(rig.rounds + 1):
        started, sha256 = time.process_time(), fingerprint.hash_of(path)
        info = worker.inspect(path, sha256)
        clip = Clip(path, sha256, info, 0, info.seconds)
        made = worker.cut(rig.tools.new_folder() / "entry.zip", clip, info.size, False, rate=2)
        seconds.append(time.process_time() - started)
    detail = f"{info.frames} frames, {made['method']} into {made['bytes'][0] / 1e6:.1f} MB"
    yield Measure("CPU to prepare a 5 s 720p AVI as native video", min(seconds), "at most", 1.5, " s", detail)


def large_native_video(rig: Rig) -> Iterator[Measure]:
    times = math.ceil(LARGE_BYTES / rig.workloads.whole(HEAVY_PIECE, 1).video.stat().st_size * 1.01)
    with taking_uploads(frames=512) as server:
        trial = rig.tools.apieval(server, rig.workloads.whole(HEAVY_PIECE, 1, times=times), provider="gemini")
    if (uploaded := sum(piece.size_bytes for piece in trial.log)) < LARGE_BYTES:
        raise SystemExit(f"Only {uploaded} bytes were uploaded.")
    detail = f"{uploaded / 1e6:.0f} MB uploaded, {trial.cost.wall_s:.0f} s"
    yield Measure("Peak memory with a 1 GB native video", trial.cost.peak_mb, "under", 300, " MB", detail)
