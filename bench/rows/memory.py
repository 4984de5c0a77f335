"""Peak memory of the whole process tree."""

from collections.abc import Iterator

from bench.clips import HD, SD
from bench.measure import Measure, Rig
from bench.server import Seen, serving
from bench.tools import require_same_work


def ordinary_run(rig: Rig) -> Iterator[Measure]:
    peaks = []
    # Replies are slow enough that requests pile up to the default concurrency.
    with serving(latency_s=3) as server:
        for clips in (12, 120):
            workload = rig.workloads.whole(SD, clips, each=4)
            trial = rig.tools.apieval(server, workload)
            require_same_work(workload, trial)
            peaks.append((trial.cost.peak_mb, f"{workload.count} questions, {_most_in_flight(trial.log)} in flight"))
    (few, few_detail), (many, many_detail) = peaks
    yield Measure("Peak memory, 480p", few, "under", 300, " MB", few_detail)
    yield Measure("  with ten times the questions", many / few, "at most", 1.5, detail=f"{many:.0f} MB, {many_detail}")


def large_requests(rig: Rig) -> Iterator[Measure]:
    workload = rig.workloads.whole(HD, 2, each=32, times=2)
    # Gemini takes 20 MB a request, so the frames are thinned to fit, and more requests are in flight at once.
    shown = {"openai": ["--frames", 512], "gemini": ["--media", "frames", "--fps", 2]}
    for provider, flags in shown.items():
        with serving(latency_s=1 if provider == "openai" else 3) as server:
            trial = rig.tools.apieval(server, workload, "--concurrency", 64, *flags, provider=provider)
        require_same_work(workload, trial)
        frames, size_mb = trial.log[0].frames, trial.log[0].size_bytes / 1e6
        detail = f"{size_mb:.0f} MB a request, {_most_in_flight(trial.log)} in flight, {trial.cost.wall_s:.0f} s"
        name = f"Peak memory, {frames} frames of 1080p, {provider}"
        yield Measure(name, trial.cost.peak_mb, "under", 900, " MB", detail)


def _most_in_flight(log: list[Seen]) -> int:
    return max(sum(other.arrived <= seen.arrived < other.answered for other in log) for seen in log)
