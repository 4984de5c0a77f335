"""Whether the cores, the request slots and the provider's allowance are kept in use."""

import math
import random
from collections.abc import Iterator
from statistics import median

from bench.clips import SD, TINY
from bench.measure import Measure, Rig
from bench.server import serving
from bench.simulated_limits import simulate
from bench.tools import on_cores, require_same_work
from tests.fake import limits

SLOTS, REPLY_S = 256, 2.0
SETTLING_S, LIMITED_RUN_S = 10, 30
LIMITS = {
    "bucket, Retry-After": (("Bucket", 20, 20), True),
    "sliding window, no advice": (("SlidingWindow", 50, 2), False),
}


def two_cores(rig: Rig) -> Iterator[Measure]:
    workload = rig.workloads.whole(SD, 32)
    rates = []
    with serving() as server:
        for count in (1, 2):
            trials = [rig.tools.apieval(server, workload, launcher=on_cores(count)) for _ in range(rig.rounds)]
            require_same_work(workload, *trials)
            # From when each core has delivered its first clip, which leaves start-up out.
            spans = [trial.log[-1].arrived - trial.log[count - 1].arrived for trial in trials]
            rates.append((workload.count - count) / min(spans))
    detail = f"{rates[1]:.2f} against {rates[0]:.2f} clips a second"
    yield Measure("Decoding on two cores / one", rates[1] / rates[0], "at least", 1.7, detail=detail)


def busy_slots(rig: Rig) -> Iterator[Measure]:
    workload = rig.workloads.whole(TINY, 256, each=10)
    for name, capped in (
        (f"{SLOTS} slots busy, {workload.count:,} questions", False),
        ("  with the default cap", True),
    ):
        with serving(latency_s=REPLY_S) as server:
            trial = rig.tools.apieval(server, workload, "--concurrency", SLOTS, capped=capped)
        require_same_work(workload, trial)
        span = max(seen.answered for seen in trial.log) - min(seen.arrived for seen in trial.log)
        busy = 100 * workload.count * REPLY_S / (SLOTS * span)
        yield Measure(name, busy, "at least", 95, "%", f"{span:.1f} s from first request to last reply")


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


def random_refusals(rig: Rig) -> Iterator[Measure]:
    workload, spans = rig.workloads.whole(TINY, 10, each=16), []
    for limit in (None, *(("AtRandom", 0.3, seed) for seed in range(5))):
        with serving(latency_s=0.5, limit=limit, gives_retry_after=False) as server:
            trial = rig.tools.apieval(server, workload)
        require_same_work(workload, trial)
        spans.append(max(seen.answered for seen in trial.log) - min(seen.arrived for seen in trial.log))
    slowdowns = [span / spans[0] for span in spans[1:]]
    detail = f"the worst of {', '.join(f'{slowdown:.1f}' for slowdown in slowdowns)}"
    yield Measure("Slowdown with 30% refused at random", max(slowdowns), "at most", 3, detail=detail)


def unseen_limits(_: Rig) -> Iterator[Measure]:
    """Limits of any kind, rate and window, which the throttle's constants were not chosen on."""
    dice, used, refused = random.Random(2026), [], []
    for _ in range(150):
        rate, seconds = 0.5 * 100 ** dice.random(), dice.choice([1, 2, 5, 10, 30, 60])
        count = max(1, round(rate * seconds))
        limit = dice.choice(
            [limits.Bucket(rate, count), limits.SlidingWindow(count, seconds), limits.FixedWindow(count, seconds)]
        )
        beyond_the_first = int(limit.rate * max(60, 5 * seconds))
        took_s, share = simulate(limit, count + beyond_the_first, dice.choice([lambda _: None, math.ceil]))
        used.append(100 * beyond_the_first / limit.rate / took_s)
        refused.append(100 * share)
    detail = f"simulated; a tenth use under {sorted(used)[15]:.0f}%"
    yield Measure("Allowed rate used, median of 150 random limits", median(used), "at least", 85, "%", detail)
    detail = f"a tenth have over {sorted(refused)[135]:.0f}%"
    yield Measure("  requests refused", median(refused), "under", 5, "%", detail)
