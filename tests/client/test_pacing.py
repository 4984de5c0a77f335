import asyncio
import random
from types import SimpleNamespace

import pytest

from apieval.client import client
from apieval.client.pace import pacing
from apieval.client.pace.pacing import Pacer
from apieval.client.pace.throttle import Throttle
from apieval_providers.contract import Failure
from apieval_providers.wire.http import headroom
from bench import simulated_limits
from tests.fake.core import error
from tests.fake.limits import AtRandom, Bucket, FixedWindow, SlidingWindow
from tests.seeds import seeds

ADVICE = {"exact": lambda wait: wait, "whole seconds": lambda wait: -(-wait // 1), "none": lambda wait: None}
LIMITS = {
    "bucket 20/s": lambda: Bucket(20, 20),
    "bucket 1/s": lambda: Bucket(1, 60),
    "bucket 80/s, deep": lambda: Bucket(80, 1000),
    "bucket 10/s, shallow": lambda: Bucket(10, 5),
    "sliding 20 in 1 s": lambda: SlidingWindow(20, 1),
    "sliding 50 in 5 s": lambda: SlidingWindow(50, 5),
    "sliding 300 a minute": lambda: SlidingWindow(300, 60),
    "sliding 100 in 10 s": lambda: SlidingWindow(100, 10),
    "fixed 30 in 2 s": lambda: FixedWindow(30, 2),
    "fixed 150 a minute": lambda: FixedWindow(150, 60),
}


def simulate(limit, advice, seconds, throttle=None, now=0.0):
    """On a pretend clock: a client that could send 200 a second, and hears of a refusal 30 ms later."""
    throttle, log, coming = throttle or Throttle(), [], []
    while now < seconds:
        while coming and coming[0][0] + 0.03 <= now:
            sent_at, wait = coming.pop(0)
            throttle.refused(sent_at, now, advice(wait)) if wait else throttle.answered([], 0)
        if (due := throttle.next_at(now)) <= now:
            throttle.sent(now)
            coming.append((now, limit.wait(now)))
            log.append(coming[-1])
        now += min(0.03, max(0.005, due - now))
    return log


@pytest.mark.parametrize("advice", ADVICE)
@pytest.mark.parametrize("name", LIMITS)
def test_an_untold_limit_is_found(name, advice):
    limit = LIMITS[name]()
    seconds = 600 if limit.rate < 10 else 70
    log = simulate(limit, ADVICE[advice], seconds)
    later = [wait for time, wait in log if time > 10]
    assert sum(not wait for _, wait in log) >= 0.85 * limit.rate * seconds
    assert sum(map(bool, later)) < 0.05 * len(later)


@pytest.mark.parametrize("start", range(8))
@pytest.mark.parametrize("advice", ADVICE)
def test_a_first_guess_that_is_too_low_is_soon_made_good(advice, start):
    log = simulate(SlidingWindow(50, 2), ADVICE[advice], 30 + start / 7, now=start / 7)
    assert sum(not wait for time, wait in log if time > 10 + start / 7) >= 0.85 * 25 * 20


def test_a_stray_refusal_at_the_start_is_soon_forgotten():
    throttle = Throttle()
    throttle.sent(0)
    throttle.refused(0, 0.03, 1)
    assert len(simulate(Bucket(500, 500), ADVICE["exact"], 10, throttle)) > 500


@pytest.mark.parametrize("seed", seeds(2, 5))
def test_refusals_that_come_at_any_rate_do_not_slow_a_run_for_ever(seed):
    dice = random.Random(seed)
    log = simulate(SimpleNamespace(wait=lambda now: dice.random() < 0.1), ADVICE["none"], 600)
    early, late = (sum(start <= time < start + 100 for time, _ in log) for start in (20, 500))
    assert late > max(300, 0.7 * early)


# A slow refusal lets a whole burst leave before the first comes back.
@pytest.mark.parametrize("refusal_s", [0.02, 0.15])
@pytest.mark.parametrize("share", [0.05, 0.1, 0.3])
def test_refusals_at_random_cost_little_time(share, refusal_s):
    unrefused, _ = simulated_limits.simulate(AtRandom(0), 160)
    seconds = [simulated_limits.simulate(AtRandom(share, seed), 160, refusal_s=refusal_s)[0] for seed in range(100)]
    assert sorted(seconds)[95] < 3 * unrefused
    assert max(seconds) < 10 * unrefused


def test_a_real_limit_is_found_again_after_a_spell_of_random_refusals():
    throttle = Throttle()
    simulate(AtRandom(0.3), ADVICE["none"], 20, throttle)
    later = [wait for time, wait in simulate(Bucket(10, 10), ADVICE["none"], 200, throttle, now=20) if time > 60]
    assert sum(not wait for wait in later) > 0.8 * 10 * 140
    assert sum(map(bool, later)) < 0.1 * len(later)


@pytest.mark.parametrize("advice", ADVICE)
def test_a_limit_that_falls_is_followed(advice):
    throttle = Throttle()
    simulate(Bucket(50, 50), ADVICE[advice], 60, throttle)
    later = [wait for time, wait in simulate(Bucket(2, 2), ADVICE[advice], 400, throttle, now=60) if time > 200]
    assert sum(not wait for wait in later) > 0.7 * 2 * 200
    assert sum(map(bool, later)) < 0.4 * len(later)


@pytest.mark.parametrize("shut_at", [0, 30])
def test_the_pace_returns_after_a_spell_of_refusals(shut_at):
    log = simulate(SimpleNamespace(wait=lambda now: shut_at <= now < shut_at + 120), ADVICE["exact"], shut_at + 160)
    assert sum(time > shut_at + 150 for time, _ in log) > 1000


def test_the_rate_recovers_when_the_limit_lifts():
    throttle = Throttle()
    simulate(Bucket(5, 5), ADVICE["exact"], 60, throttle)
    simulate(Bucket(500, 500), ADVICE["exact"], 240, throttle, now=60)
    assert throttle.rate(240) > 100


def test_headers_slow_the_run_before_any_refusal():
    throttle, headers = Throttle(), {"x-ratelimit-limit-tokens": "60000", "x-ratelimit-reset-tokens": "59s"}
    throttle.sent(100)
    throttle.answered(headroom(headers | {"x-ratelimit-remaining-tokens": "1000"}), 2000)
    assert throttle.next_at(100) == 102
    throttle.answered(headroom(headers | {"x-ratelimit-remaining-tokens": "50000"}), 2000)
    assert throttle.next_at(100) == 100


@pytest.mark.parametrize(("rpm", "tpm", "passing"), [(3, None, 3), (None, 250_000, 2), (0.5, None, 1)])
def test_ceilings_hold_back_what_is_over(rpm, tpm, passing):
    async def count():
        pacer = Pacer(rpm, tpm)
        done, waiting = await asyncio.wait([asyncio.create_task(pacer.wait(100_000)) for _ in range(5)], timeout=0.3)
        for task in waiting:
            task.cancel()
        return len(done)

    assert asyncio.run(count()) == passing


def test_a_request_over_the_token_ceiling_fails():
    with pytest.raises(Failure, match="--tpm 1000"):
        asyncio.run(Pacer(None, 1000).wait(1001))


def test_one_refusal_holds_every_worker(run, fake):
    fake.fault = lambda seen: error(429, headers={"retry-after": "0.4"}) if len(fake.arrived) == 1 else None
    fake.latency = lambda seen: 0.2
    run("--concurrency", 3, "--limit", 6)
    assert fake.arrived[3].at - fake.arrived[0].at >= 0.4


def test_requests_that_waited_for_the_cap_still_heed_a_refusal(run, fake):
    fake.fault = lambda seen: error(429, headers={"retry-after": "0.4"}) if len(fake.arrived) == 1 else None
    run("--limit", 6, "--max-cost", 5, "--price", "1,4")
    assert fake.arrived[1].at - fake.arrived[0].at >= 0.4


def test_concurrency_and_bytes_in_flight_are_bounded(run, fake, monkeypatch):
    fake.latency = lambda seen: 0.15
    size = max(row["media"]["bytes"] for row in run("--concurrency", 5).rows)
    assert fake.most_in_flight == 5
    fake.most_in_flight = 0
    monkeypatch.setattr(client, "MEDIA_BYTES_IN_FLIGHT", 2 * size)
    run("--concurrency", 12, "--effort", "low", "--limit", 6)
    assert fake.most_in_flight == 2


def test_the_default_concurrency_rises(run, fake, many_questions):
    fake.latency = lambda seen: 0.2
    run(provider="anthropic", benchmark=many_questions)
    assert pacing.FIRST_CONCURRENCY < fake.most_in_flight <= 32
