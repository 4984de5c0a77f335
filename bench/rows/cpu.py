"""CPU time, beside the two baselines."""

from collections.abc import Iterator

from bench.clips import HD, SD, TINY
from bench.measure import Measure, Rig
from bench.server import Server, serving
from bench.tools import require_same_work
from bench.workloads import Workload


def against_plain(rig: Rig) -> Iterator[Measure]:
    sets = rig.workloads
    workloads = {
        "480p": sets.whole(SD, 16),
        "480p intervals": sets.intervals(SD, 12),
        "1080p": sets.whole(HD, 3),
        "1080p intervals": sets.intervals(HD, 2),
        "VECTOR-shaped": sets.joined(SD, 4, clip_count=16),
    }
    with serving() as server:
        # Start-up is what a run costs when its questions cost next to nothing. Two start two decoders.
        start_up = _least_cpu(rig, server, sets.whole(TINY, 2), rig.rounds + 1)
        for name, workload in workloads.items():
            whole = _least_cpu(rig, server, workload, rig.rounds)
            plain, first, second = ((cpu - base) / workload.count for cpu, base in zip(whole, start_up, strict=True))
            for label, ours, target in (("CPU a question", first, 0.7), ("  for a second effort", second, 0.1)):
                detail = f"{ours * 1000:.0f} ms against {plain * 1000:.0f} ms"
                yield Measure(f"{label} / plain script, {name}", ours / plain, "at most", target, detail=detail)


def _least_cpu(rig: Rig, server: Server, workload: Workload, rounds: int) -> list[float]:
    """Of the plain script, apieval with nothing cached, and apieval again at another effort."""
    seconds = []
    for _ in range(rounds):
        cache = rig.tools.new_folder()
        trials = [
            rig.tools.plain(server, workload),
            rig.tools.apieval(server, workload, cache=cache),
            rig.tools.apieval(server, workload, cache=cache, effort="medium"),
        ]
        require_same_work(workload, *trials)
        seconds.append([trial.cost.cpu_s for trial in trials])
    return [min(column) for column in zip(*seconds, strict=True)]


def against_inspect(rig: Rig) -> Iterator[Measure]:
    workload, cache = rig.workloads.whole(SD, 25, each=2), rig.tools.new_folder()
    with serving() as server:
        for name, effort, target in (("Whole-run CPU", "low", 1 / 3), ("  for a second effort", "medium", 0.1)):
            theirs = rig.tools.inspect_ai(server, workload, effort)
            ours = rig.tools.apieval(server, workload, cache=cache, effort=effort)
            require_same_work(workload, ours, theirs)
            detail = " against ".join(f"{t.cost.cpu_s:.1f} s and {t.cost.peak_mb:.0f} MB" for t in (ours, theirs))
            yield Measure(f"{name} / Inspect AI", ours.cost.cpu_s / theirs.cost.cpu_s, "at most", target, detail=detail)
