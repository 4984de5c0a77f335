"""The cap, held against a server that keeps its own bill."""

import re
import shlex
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from apieval.storage.run_folder import Run
from apieval_providers.catalogue import prices
from apieval_providers.contract import Usage
from tests import clips
from tests.conftest import PRICE
from tests.fake.core import Said
from tests.seeds import long

LIMIT = ["--max-output-tokens", 200]


def worst_request(run, benchmark, provider="anthropic"):
    return run(*PRICE, *LIMIT, "--dry-run", provider=provider, benchmark=benchmark).json["worst_request_usd"]


@pytest.mark.parametrize("provider", ["anthropic", long("gemini"), long("openai")])
def test_a_capped_run_uses_its_cap_and_says_how_to_go_on(run, cli, fake, many_questions, provider):
    fake.model = lambda seen: Said("A", 1, 150)
    cap = 50 * worst_request(run, many_questions, provider)
    stopped = run(
        *PRICE, *LIMIT, "--max-cost", cap, "--concurrency", 64, provider=provider, benchmark=many_questions, expect=3
    )
    assert 0.9 * cap <= fake.bill <= cap
    assert stopped.json["cost_usd"] == pytest.approx(fake.bill)
    assert (stopped.json["macro"], stopped.json["micro"], stopped.json["complete"]) == (None, None, False)
    assert stopped.json["estimate"]["macro"]["low"] <= 25 <= stopped.json["estimate"]["macro"]["high"]
    assert "unlikely to finish" in stopped.err
    spent = fake.bill
    cli(*shlex.split(stopped.err.splitlines()[-1])[1:])
    assert len(fake.served) == 120
    assert stopped.json["remaining"]["likely_usd"] == pytest.approx(fake.bill - spent, rel=0.03)


def test_a_cap_too_small_for_one_request_gives_the_figure(run, fake):
    said = run(*PRICE, *LIMIT, "--max-cost", 0.0001, provider="anthropic", expect=3).err
    assert re.search(r"too small for one request.*up to \$0\.001", said)
    assert not fake.arrived


def test_an_unknown_price_is_not_zero(run, fake):
    assert "--price" in run("--model", "gpt-future", "--max-cost", 1, expect=2).err
    assert "--yes" in run("--model", "gpt-future", expect=2).err
    assert not fake.arrived
    assert run("--model", "gpt-future", "--limit", 6, "--yes").json["cost_usd"] is None
    # What was used then counts against a cap that comes later.
    run("--model", "gpt-future", "--price", "1000,0", "--max-cost", 0.3, expect=3)
    assert len(fake.arrived) == 6


def test_a_dry_run_needs_no_key_and_leaves_nothing(cli, fake, aimed, monkeypatch, tmp_path):
    monkeypatch.delenv("OPENAI_API_KEY")
    said = cli("run", *aimed(), "--dry-run").out
    assert re.search(
        r"12 questions.*0 cached.*48 frames.*tokens.*likely \$.*worst \$.*standard.*flex.*batch", said, re.S
    )
    assert not fake.paths
    assert not (tmp_path / "runs").exists()
    assert "OPENAI_API_KEY" in cli("run", *aimed(), expect=2).err


def test_runs_at_the_same_time_share_a_budget(run, spawn, aimed, fake, many_questions):
    fake.model, fake.latency = (lambda seen: Said("A", 1, 190)), (lambda seen: 0.05)
    cap = 40 * worst_request(run, many_questions)
    flags = [*aimed("anthropic", many_questions), *PRICE, *LIMIT, "--max-cost", cap, "--budget", "all.jsonl"]
    runs = [spawn("run", *flags, "--effort", effort, "--concurrency", 16) for effort in ("low", "medium", "high")]
    assert [process.wait() for process in runs] == [3, 3, 3]
    assert 0.9 * cap <= fake.bill <= cap


def test_an_unverified_formula_is_tried_alone_and_a_broken_bound_is_raised(run, fake, many_questions, tmp_path):
    def dear(seen):
        seen.input_tokens *= 100

    fake.fault, fake.latency = dear, (lambda seen: 0.02)
    flags = [*PRICE, *LIMIT, "--model", "claude-future", "--concurrency", 32, "--max-cost", 0.05]
    assert "bound has been raised" in run(*flags, provider="anthropic", benchmark=many_questions, expect=3).err
    assert fake.arrived[1].at - fake.arrived[0].at >= 0.02
    run(*flags[:-1], 0.1, provider="anthropic", benchmark=many_questions, expect=3)
    assert 0.09 < fake.bill <= 0.1


def test_a_reported_charge_is_the_cost(run, fake):
    fake.server, fake.flags = "openrouter", {"charge": 0.25}
    assert run("--yes", provider="openrouter").json["cost_usd"] == 3


def test_a_providers_own_error_frees_the_reservation_and_an_unknown_fate_keeps_it(run, fake):
    faults = iter(["503", "429", "gateway", "dropped", None])
    fake.fault = lambda seen: next(faults)
    result = run(*PRICE, "--limit", 1)
    ends = [line for line in clips.read_lines(result.folder / "spend.jsonl") if line["event"] != "reserve"]
    assert [(line["event"], line.get("uncertain", False)) for line in ends] == [
        *[("release", False)] * 2,
        *[("settle", True)] * 2,
        ("settle", False),
    ]
    assert result.rows[0]["attempts"] == 5


def test_listed_prices_follow_tiers_dates_and_caches():
    def cost(provider, model, usage, tier="standard", when=datetime(2026, 12, 25, tzinfo=UTC)):
        return prices.look_up(provider, model).cost(usage, tier, when)

    assert cost("google", "gemini-3.8-flash", Usage(10**5, 10**4, thinking_tokens=9000)) == pytest.approx(0.1125)
    assert cost(
        "google", "gemini-3.8-flash", Usage(10**5, 10**4), when=datetime(2027, 1, 2, tzinfo=UTC)
    ) == pytest.approx(0.225)
    assert cost("google", "gemini-3.1-pro-preview", Usage(300_000, 0)) == pytest.approx(1.2)
    assert cost("openai", "gpt-6-luna", Usage(10**5, 0, cache_write_tokens=10**5)) == pytest.approx(0.0125)
    assert cost("openai", "gpt-6-luna", Usage(10**5, 0, cache_read_tokens=10**5)) == pytest.approx(0.001)
    assert cost("anthropic", "claude-sonnet-5-5", Usage(10**5, 0), "batch") == pytest.approx(0.1)
    luna = prices.look_up("openai", "gpt-6-luna")
    assert prices.worst_cost(luna, Usage(10**5, 0), "flex", cache_write=True) == luna.cost(
        Usage(10**5, 0, cache_write_tokens=10**5)
    )


@pytest.mark.parametrize(
    ("price_list", "model", "usd"),
    [
        ("openai", "gpt-4o-audio-preview", 40),
        ("*", "openai/gpt-4o-mini-audio-preview", 10),
        ("openrouter", "openai/gpt-audio", 32),
        ("openrouter", "google/gemini-3-flash-preview", 1),
        ("google", "gemini-3-flash-preview", 1),
        ("google", "gemini-2.5-flash", 1),
        ("google", "gemini-3.5-flash-lite", 0.3),
    ],
)
def test_sound_costs_its_makers_rate_where_a_list_lacks_that(price_list, model, usd):
    listed = replace(prices.look_up(price_list, model), sound_factor=prices.sound_factor(model))
    assert listed.cost(Usage(1000, 0, audio_tokens=1000)) == pytest.approx(usd / 1000)


@pytest.mark.parametrize(("price_list", "model"), [("azure", "gpt-6-luna"), ("*", "azure/gpt-6-luna")])
def test_azure_is_counted_as_a_region_may_charge(price_list, model):
    usage = Usage(1000, 1000)
    at_openai = prices.look_up("openai", "gpt-6-luna").cost(usage)
    assert prices.look_up(price_list, model).cost(usage) == pytest.approx(1.21 * at_openai)


def test_the_rates_used_are_recorded(run):
    (rates,) = Run(run("--limit", 1).folder).record["prices"]
    assert (rates["priced_as"], rates["usd"].keys() >= {"input_mtok", "output_mtok"}) == ("gpt-6-luna", True)
