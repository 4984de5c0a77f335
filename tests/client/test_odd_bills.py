"""Usage that cannot be right, bounds that a reply disproves, and outages that would use up the cap."""

import json
import time
from pathlib import Path

import pytest
from starlette.responses import JSONResponse
from tenacity import wait_exponential

from apieval.client.money.tariff import Tariff
from apieval.client.pace import retries
from apieval.core.spec import RunSpec
from apieval_providers.contract import Failure, FailureKind, ModelOptions
from apieval_providers.registry import PROVIDERS
from tests import clips
from tests.conftest import PRICE
from tests.fake import anthropic
from tests.fake.core import Said

LIMIT = ["--max-output-tokens", 200]


@pytest.mark.parametrize("lie", ["zero", "absent", "tiny-input"])
def test_impossible_usage_keeps_its_reservation_and_is_shown_apart(run, cli, fake, lie):
    fake.lie = lambda seen: lie if "Question 3:" in seen.text else None
    result = run(*PRICE, *LIMIT, provider="anthropic")
    (odd,) = [row for row in result.rows if row["id"] == "q3"]
    known = sum(row["cost_usd"] for row in result.rows if row is not odd and row["id"] != "q3")
    unknown = result.json["unknown_usd"]
    assert (odd["cost_usd"], odd["status"], result.json["cost_usd"]) == (
        None,
        "answered",
        pytest.approx(known + unknown),
    )
    assert unknown > 200 * 4e-6 > known
    for command in ("score", "status"):
        assert f"Spent ${known:.6f}, and up to ${unknown:.4f} more" in cli(command, result.folder).out


def test_a_long_reply_that_claims_one_token_is_not_believed(run, fake):
    fake.model = lambda seen: Said("Thinking aloud. " * 40 + "Answer: A", 1)
    result = run(*PRICE, *LIMIT, "--limit", 2, provider="anthropic").json
    assert result["unknown_usd"] == result["cost_usd"] > 0


def test_a_charge_of_nothing_gives_way_to_the_price(run, fake):
    fake.server, fake.flags = "openrouter", {"charge": 0}
    assert run(*PRICE, provider="openrouter").json["cost_usd"] == pytest.approx(fake.bill)


def test_a_server_that_ignores_the_output_limit_stays_under_the_cap(run, fake, many_questions):
    fake.flags, fake.latency = {"ignores_limit": 8000}, lambda seen: 0.01
    flags = ["--price", "0,100", "--max-output-tokens", 1000, "--concurrency", 32, "--max-cost", 4]
    result = run(*flags, provider="local", benchmark=many_questions, expect=3)
    assert (len(fake.served), fake.most_in_flight, result.json["cost_usd"]) == (4, 1, pytest.approx(3.2 + 100e-6))
    assert len(fake.checks) == 1
    run(*flags[:-1], 5.001, provider="local", benchmark=many_questions, expect=3)
    assert (len(fake.served), fake.most_in_flight) == (6, 1)


def test_the_bound_covers_extra_body(run, fake, monkeypatch):
    parse = anthropic.parse

    def counting_the_system_prompt(*arguments):
        seen = parse(*arguments[:-1], {name: value for name, value in arguments[-1].items() if name != "system"})
        seen.input_tokens += len(arguments[-1]["system"]) // 4
        return seen

    monkeypatch.setattr(anthropic, "parse", counting_the_system_prompt)
    flags = ["--price", "1,1", "--max-output-tokens", 20, "--extra-body", json.dumps({"system": "word " * 11_200})]
    run(*flags, "--max-cost", 0.03, provider="anthropic", expect=3)
    assert not fake.served
    result = run(*flags, "--max-cost", 0.1, provider="anthropic", expect=3)
    assert 0.014 < result.json["cost_usd"] <= 0.1
    assert "bound has been raised" not in result.err


def test_a_regional_surcharge_is_billed_and_reserved(run, fake):
    plain = run(*PRICE, *LIMIT, "--no-cache", provider="anthropic").json["cost_usd"]
    fake.flags, fake.bill = {"inference_geo": "us"}, 0
    dearer = run(*PRICE, *LIMIT, "--out", "us", provider="anthropic")
    assert dearer.json["cost_usd"] == pytest.approx(fake.bill) == pytest.approx(1.1 * plain)
    first = clips.read_lines(dearer.folder / "spend.jsonl")[0]
    assert first["usd"] == pytest.approx(1.1 * (first["bound"]["input_tokens"] + 4 * 200) / 1e6)


def test_in_an_outage_one_request_at_a_time_probes(run, fake, many_questions, monkeypatch):
    monkeypatch.setattr(retries, "BACKOFF", wait_exponential(0.02))
    fake.fault = lambda seen: (
        "gateway" if len(fake.arrived) > 1 and time.monotonic() - fake.arrived[1].at < 0.6 else None
    )
    flags = ["--price", "10,1000", "--max-output-tokens", 100, "--max-cost", 3.5, "--limit", 40]
    result = run(*flags, provider="anthropic", benchmark=many_questions)
    assert (result.json["counts"]["answered"], 8 < len(fake.arrived) - 40 <= 20) == (40, True)


def test_an_unreadable_response_is_retried_once_and_kept(run, fake, tmp_path):
    odd = {"content": [{"type": "text", "text": "kept words"}], "stop_reason": "new_reason"}
    odd["usage"] = {"input_tokens": 50, "output_tokens": 3}
    fake.fault = lambda seen: JSONResponse(odd) if "Question 3:" in seen.text else None
    result = run(*PRICE, provider="anthropic", expect=3)
    (failed,) = [row for row in result.rows if row["status"] == "failed"]
    (kept,) = [path for path in (tmp_path / "cache/responses").rglob("*.json") if "kept words" in path.read_text()]
    assert (failed["attempts"], str(kept) in failed["error"]) == (2, True)
    assert result.json["cost_usd"] == pytest.approx(fake.bill + 2 * 62e-6)
    fake.fault = lambda seen: None
    assert run(*PRICE, provider="anthropic").json["macro"] == 66.67


def test_a_budget_that_is_another_runs_own_journal_holds(spawn, aimed, cli, fake, many_questions):
    fake.model, fake.latency = (lambda seen: Said("A", 1, 190)), (lambda seen: 0.02)
    flags = [*aimed("anthropic", many_questions), *PRICE, *LIMIT, "--max-cost", 0.04, "--budget", "a/spend.jsonl"]
    runs = [spawn("run", *flags, "--out", out, "--effort", effort) for out, effort in (("a", "low"), ("b", "high"))]
    assert [process.wait() for process in runs] == [3, 3]
    assert 0.035 < fake.bill <= 0.04
    assert cli("score", "a", "--json").json["cost_usd"] == pytest.approx(fake.bill)


@pytest.mark.parametrize("tier", ["standard", "batch"])
def test_two_identical_runs_at_once_pay_once(spawn, aimed, fake, tier):
    fake.latency, fake.polls_to_finish = (lambda seen: 0.2), 8
    both = [spawn("run", *aimed("anthropic"), "--tier", tier, "--out", out) for out in "ab"]
    assert ([process.wait() for process in both], len(fake.served)) == ([0, 0], 12)
    assert [len(clips.read_lines(Path(out, "ledger.jsonl"))) for out in "ab"] == [12, 12]


@pytest.mark.parametrize(("charge", "counted"), [(0.5, 0.5), (0.0001, 0.01)])
def test_a_gateways_charge_for_a_failed_attempt_counts_where_it_passes_the_worst_case(charge, counted):
    provider = PROVIDERS["chat"](ModelOptions(model="any", base_url="http://127.0.0.1:1"))
    tariff = Tariff(RunSpec().changed(price="1,4"), provider)
    failure = Failure(FailureKind.TRANSIENT, "cut", uncertain=True, charge_usd=charge)
    assert tariff.bill({"worst_usd": 0.01}, failure, "standard").usd == counted
