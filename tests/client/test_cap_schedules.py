"""Seeded schedules of faults, lies, kills and resumes, against a server that keeps its own bill."""

import asyncio
import random

import pytest

from apieval.client.pace.stop import StopSignal
from apieval.core.spec import Layer
from apieval.run.context import Context
from apieval.run.evaluate import evaluate
from apieval.settings.fields import Settings
from apieval.settings.resolve import resolve
from apieval_providers.hosted import gemini
from tests.conftest import wait_until
from tests.fake.core import BILLED_FAULTS, FREE_FAULTS, LIES, PRICE_IN, PRICE_OUT, Said
from tests.seeds import seeds

LIMIT = 200
WAYS = [
    *((provider, "standard") for provider in ("anthropic", "openai", "gemini", "openrouter", "local")),
    ("gemini", "upload"),
    *((provider, "flex") for provider in ("gemini", "openai")),
    *((provider, "batch") for provider in ("gemini", "openai", "anthropic")),
]
# How the server passes our bound, from its first reply on.
DISPROOFS = [None, "output", "input", None, None]


def set_up(fake, dice, provider, disproof):
    trouble, lying = dice.choice([0, 0.2, 0.6]), dice.choice([0, 0, 0.3, 1])
    fake.fault = lambda seen: dice.choice([*BILLED_FAULTS, *FREE_FAULTS]) if dice.random() < trouble else None
    fake.lie = lambda seen: dice.choice(list(LIES)) if dice.random() < lying else None
    if disproof:
        # A reply that is lost, or lies, can disprove nothing.
        fake.fault, fake.lie = (
            (lambda seen: dice.choice(list(FREE_FAULTS)) if dice.random() < trouble else None),
            lambda _: None,
        )
    fake.latency = lambda seen: dice.choice([0, 0, 0.002, 0.01, 0.06])
    fake.batch_fate = lambda seen: (
        dice.choice(["error", "expired", "ok" if disproof else "lost"]) if dice.random() < trouble / 3 else "ok"
    )
    fake.server = "openrouter" if provider == "openrouter" else "plain"
    fake.flags = {"ignores_limit": disproof == "output", "never_streams": dice.random() < 0.2}
    fake.flags["inference_geo"] = dice.choice(["us", None])

    def model(seen):
        seen.input_tokens += 6000 * (disproof == "input")
        return Said("A", 1, dice.choice([199, 199, 199, dice.randrange(199), 199 if disproof else 999]))

    fake.model = model


# The quick seeds cross every way with every disproof.
@pytest.mark.parametrize("seed", seeds(len(WAYS) * len(set(DISPROOFS)), 550))
def test_the_bill_passes_the_cap_only_by_a_reply_that_disproves_a_bound(
    fake, many_questions, tmp_path, monkeypatch, seed
):
    dice = random.Random(seed)
    provider, way = WAYS[seed % len(WAYS)]
    disproof = DISPROOFS[seed // len(WAYS) % len(DISPROOFS)]
    cap = dice.uniform(0.001, 0.009) * (2 if provider in ("gemini", "openrouter", "local") else 1)
    set_up(fake, dice, provider, disproof)
    if way == "upload":
        monkeypatch.setattr(gemini, "INLINE_BYTES", 10)

    async def life(killed_after):
        """A kill gives up the requests in flight and settles nothing, as SIGKILL would."""
        signal = StopSignal()
        settings = Settings(
            provider=provider,
            base_url=fake.base_url(provider),
            benchmark=many_questions,
            limit=60,
            price=(PRICE_IN, PRICE_OUT),
            max_output_tokens=LIMIT,
            max_cost=cap,
            tier="standard" if way == "upload" else way,
            concurrency=dice.choice([1, 3, 16, 64]),
            timeout=5 if disproof or way in ("batch", "upload") else dice.choice([0.04, 5]),
            stall_timeout=60,
            out="run",
        )
        running = asyncio.create_task(evaluate(resolve(Layer("flag", settings.given)), Context(signal=signal)))
        while not running.done() and len(fake.arrived) + len(fake.jobs) < killed_after:
            await asyncio.sleep(0.001)
        signal.interrupt()
        if not disproof:
            signal.interrupt()
        return await running

    for _ in range(dice.randrange(3)):
        asyncio.run(life(len(fake.arrived) + len(fake.jobs) + dice.randint(1, 5)))
        if provider == "anthropic":
            # Its jobs have no label, so one whose submission was cut off shows as ours only once it has ended.
            [job.end(fake) for job in fake.jobs.values() if job.status == "running"]
        for name in dice.sample(["spend.jsonl", "ledger.jsonl"], dice.randrange(3)):
            with (tmp_path / "run" / name).open("ab") as file:
                file.write(b'{"format":1,"event":"rele')
    result = asyncio.run(life(10**6))
    wait_until(lambda: not fake.in_flight)
    assert fake.bill - 1e-9 <= result.score.cost_usd
    if result.score.cost_usd > cap:
        assert (bool(disproof), len(fake.served)) == (True, 1)
    if (way, disproof) == ("batch", "output") and fake.served:
        assert "Use --tier standard" in result.stopped.message
    else:
        assert result.stopped.cause == "cap"
        assert result.score.cost_usd + result.remaining.worst_request_usd > cap
