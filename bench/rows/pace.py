"""Whether the cores, the request slots and the provider's allowance are kept in use."""

import os
from collections.abc import Iterator

from bench.clips import SD, TINY
from bench.measure import Measure, Rig
from bench.server import serving
from bench.tools import APIEVAL, require_same_work
from tests.fake import limits

SLOTS, REPLY_S = 256, 2.0
SETTLING_S, LIMITED_RUN_S = 10, 30
LIMITS = {
    "bucket, Retry-After": (("Bucket", 20, 20), True),
    "sliding window, no advice": (("SlidingWindow", 50, 2), False),
}


def two_cores(rig: Rig) -> Iterator[Measure]:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise SystemExit("The row `cores` needs two cores.")
    workload = rig.workloads.whole(SD, 32)
    rates = []
    with serving() as server:
        for count in (1, 2):
            pinned = ["taskset", "-c", ",".join(map(str, cores[:count])), *APIEVAL]
            trials = [rig.tools.apieval(server, workload, launcher=pinned) for _ in range(rig.rounds)]
            require_same_work(workload, *trials)
            # From when each core has delivered its first clip, which leaves start-up out.
            spans = [trial.log[-1].arrived - trial.log[count - 1].arrived for trial in trials]
            rates.append((workload.count - count) / min(spans))
    detail = f"{rates[1]:.2f} against {rates[0]:.2f} clips a second"
    yield Measure("Decoding on two cores / one", rates[1] / rates[0], "at least", 1.7, detail=detail)


def busy_slots(rig: Rig) -> Iterator[Measure]:
    workload = rig.workloads.whole(TINY, 256, each=10)
    with serving(latency_s=REPLY_S) as server:
        trial = rig.tools.apieval(server, workload, "--concurrency", SLOTS)
    require_same_work(workload, trial)
    span = max(seen.answered for seen in trial.log) - min(seen.arrived for seen in trial.log)
    busy = 100 * workload.count * REPLY_S / (SLOTS * span)
    detail = f"{span:.1f} s from first request to last reply, {trial.cost.wall_s:.1f} s in all"
    yield Measure(f"{SLOTS} slots busy, {workload.count:,} questions", busy, "at least", 85, "%", detail)


def untold_limit(rig: Rig) -> Iterator[Measure]:
    for name, (limit, advises) in LIMITS.items():
        allowed = getattr(limits, limit[0])(*limit[1:]).rate
        workload = rig.workloads.whole(TINY, 10, each=round(allowed * LIMITED_RUN_S / 10))
        with serving(latency_s=0.3, limit=limit, gives_retry_after=advises) as server:
            trial = rig.tools.apieval(server, workload)
        require_same_work(workload, trial)
        # The first seconds are left out of the rate too, since a full allowance at the start would flatter it.
        settled = min(seen.arrived for seen in trial.log) + SETTLING_S
        later = [seen for seen in trial.log if seen.arrived > settled]
        refused = sum(seen.refused for seen in later)
        rate = (len(later) - refused) / (max(seen.arrived for seen in later) - settled)
        detail = f"{rate:.1f} of {allowed:g} a second"
        yield Measure(f"Allowed rate used, {name}", 100 * rate / allowed, "at least", 85, "%", detail)
        yield Measure("  requests refused", 100 * refused / len(later), "under", 5, "%", f"{refused} of {len(later)}")
