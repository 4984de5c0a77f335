"""The batch and flex tiers, against a fake server that keeps its own bill."""

import random
import signal
from collections import Counter
from pathlib import Path

import pytest

from apieval.client.batch import queue as batch
from apieval_providers.hosted import gemini
from apieval_providers.hosted.openai_batches import OpenAIBatches
from tests import clips
from tests.conftest import PRICE, wait_until
from tests.fake.core import KEY, Dropped, Said, error

PROVIDERS = ["gemini", "openai", "anthropic"]
# Models whose token formula is known, so that no request goes alone first.
MODELS = {"gemini": "gemini-3.5-flash-lite", "openai": "gpt-6-astra", "anthropic": "claude-haiku-5-5"}
BATCH = ["--tier", "batch", "--out", "run", "--max-output-tokens", 100, *PRICE, "--yes"]


def times_served(fake):
    return Counter(seen.text for seen in fake.served)


def assert_nothing_is_left(fake, result):
    assert not fake.files
    assert (result.json["macro"], result.json["complete"]) == (66.67, True)
    steps = {line["job"]: line["step"] for line in clips.read_lines(result.folder / "batches.jsonl")}
    assert set(steps.values()) == {"closed"}


@pytest.mark.parametrize("provider", [*PROVIDERS, "gemini inline"])
def test_a_batch_run_is_a_live_run_at_half_the_bill(run, fake, provider):
    provider, _, fake.flags["inline_results"] = provider.partition(" ")
    live = run("--no-cache", "--max-output-tokens", 100, *PRICE, provider=provider)
    live_bill, fake.bill, live_bodies = fake.bill, 0, {seen.text: seen.body for seen in fake.served}
    fake.served.clear()
    result = run(*BATCH, provider=provider)
    assert_nothing_is_left(fake, result)
    assert result.json["tasks"] == live.json["tasks"]
    assert fake.bill == pytest.approx(live_bill / 2) == result.json["cost_usd"]
    assert all(
        seen.body | {"service_tier": 0, "stream": 0} == live_bodies[seen.text] | {"service_tier": 0, "stream": 0}
        for seen in fake.served
    )
    assert {(row["key"], row["tier"]) for row in result.rows} == {(row["key"], "batch") for row in live.rows}
    fake.paths.clear()
    assert run("--out", "later", "--max-output-tokens", 100, provider=provider).json["macro"] == 66.67
    assert not fake.paths


STEPS = ["staged", "creating", "created", "polled", "results", "deleted"]


@pytest.mark.parametrize(
    ("provider", "step"), [(p, step) for p in PROVIDERS for step in STEPS if (p, step) != ("anthropic", "staged")]
)
def test_a_kill_at_any_step_loses_nothing_and_pays_nothing_twice(run, spawn, aimed, fake, provider, step):
    dice, reached = random.Random(step), Counter()
    fake.batch_fate = lambda seen: dice.choice(["ok", "ok", "error", "expired"]) if len(fake.jobs) < 3 else "ok"
    cap = 0.009 if provider == "gemini" else 0.0015
    flags = [*BATCH, "--model", MODELS[provider], "--max-cost", cap]

    def kill_the_first_time(now):
        reached[now] += 1
        if now == step and reached[now] == 1:
            process.kill()
            process.wait()
            return error(500) if step == "creating" else None
        return None

    fake.batch_hook = kill_the_first_time
    process = spawn("run", *aimed(provider), *flags)
    assert process.wait() == -signal.SIGKILL, process.stderr.read()
    if (provider, step) == ("anthropic", "created"):
        # Its jobs have no label, so the job shows as ours only once it has ended.
        unsure = run(*flags, provider=provider, expect=3)
        assert ("not clear whether" in unsure.err, len(fake.jobs), unsure.json["cost_usd"] > 0) == (True, 1, True)
        next(iter(fake.jobs.values())).end(fake)
    result = run(*flags, provider=provider, expect=None)
    assert fake.bill <= cap
    assert fake.bill == pytest.approx(result.json["cost_usd"])
    assert all(len(job.items) < 12 for job in fake.jobs.values()), "the cap did not bind"
    result = run(*flags[:-1], 1, provider=provider)
    assert_nothing_is_left(fake, result)
    assert list(times_served(fake).values()) == [1] * 12


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(("step", "trouble"), [("created", Dropped), ("creating", lambda: error(500))])
def test_an_uncertain_submission_is_looked_for_before_it_is_sent_again(run, fake, provider, step, trouble):
    troubles = [trouble]

    def once(now):
        if now != step or not troubles:
            return None
        for job in fake.jobs.values():
            job.end(fake)
        return troubles.pop()()

    fake.batch_hook = once
    assert_nothing_is_left(fake, run(*BATCH, provider=provider))
    assert (len(fake.jobs), len(fake.served), troubles) == (1, 12, [])


@pytest.mark.parametrize(("provider", "other"), [*((provider, "ok") for provider in PROVIDERS), ("openai", "expired")])
def test_a_result_that_a_finished_job_lacks_keeps_its_reservation(run, fake, provider, other):
    fates = {"Question 3:": "lost", "Question 4:": other}
    fake.batch_fate = lambda seen: next((fates.pop(start) for start in list(fates) if start in seen.text), "ok")
    result = run(*BATCH, provider=provider)
    assert_nothing_is_left(fake, result)
    assert (len(fake.served), result.json["cost_usd"] > fake.bill) == (13, True)


def test_an_item_that_always_fails_is_given_up(run, fake):
    fake.batch_fate = lambda seen: "error" if "Question 3:" in seen.text else "ok"
    result = run(*BATCH, expect=3)
    assert [(row["id"], row["attempts"]) for row in result.rows if row["status"] == "failed"] == [("q3", 3)]


def test_jobs_keep_to_the_size_limit_and_the_queue(run, fake, monkeypatch):
    monkeypatch.setattr(OpenAIBatches, "most_bytes", 60_000)
    fake.flags["queue_items"] = 3
    assert_nothing_is_left(fake, run(*BATCH))
    assert all(len(file["data"]) <= 60_000 for file in fake.deleted)
    assert {job.status for job in fake.jobs.values()} == {"failed", "done"}
    assert list(times_served(fake).values()) == [1] * 12


def test_uploaded_videos_last_until_their_job_ends(run, fake, monkeypatch):
    monkeypatch.setattr(gemini, "INLINE_BYTES", 10)
    assert_nothing_is_left(fake, run(*BATCH, provider="gemini"))
    assert sum(file["data"][4:8] == b"ftyp" for file in fake.deleted) == 12


def test_both_steps_of_describe_first_go_as_jobs(run, fake):
    answer = fake.model
    fake.model = lambda seen: answer(seen) if "Choices" in seen.text else "1. A pattern."
    assert_nothing_is_left(fake, run(*BATCH, "--strategy", "describe-first", provider="anthropic"))
    assert [len(job.items) for job in fake.jobs.values()] == [12, 12]


def left_out(spawn, aimed, fake, provider):
    """A run whose laptop was closed while its job was out."""
    fake.polls_to_finish = 10**6
    process = spawn("run", *aimed(provider), *BATCH)
    wait_until(lambda: '"submitted"' in (Path("run/batches.jsonl").read_text() if fake.jobs else ""))
    process.send_signal(signal.SIGINT)
    assert ("same command collects" in process.communicate()[1], process.returncode) == (True, 130)
    return next(iter(fake.jobs.values()))


def test_cancel_takes_the_address_and_the_keys_variable_again(cli, spawn, aimed, fake, monkeypatch):
    job = left_out(spawn, aimed, fake, "openai")
    monkeypatch.setenv("MY_KEY", KEY)
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "OPENAI_API_KEY" in cli("cancel", "run", expect=2).err
    assert "Cancelled 1 job" in cli("cancel", "run", "--base-url", fake.base_url("openai"), "--key-env", "MY_KEY").out
    assert job.status == "cancelled"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_status_and_cancel(run, cli, spawn, aimed, fake, provider):
    left_out(spawn, aimed, fake, provider)
    status = cli("status", "run", "--json").json
    assert (status["state"], status["spent_usd"], status["reserved_usd"] > 0) == ("waiting for batch jobs", 0, True)
    assert [(job["items"], job["state"][:7]) for job in status["jobs"]] in ([(12, "running")], [(12, "in_prog")])
    assert "12 requests" in cli("status", "run").out
    assert "Cancelled 1 job" in cli("cancel", "run").out
    result = run(*BATCH, "--max-cost", 0, provider=provider, expect=3)
    assert (result.json["counts"]["answered"], len(fake.jobs), fake.files) == (6, 1, {})
    assert result.json["cost_usd"] == pytest.approx(fake.bill)
    fake.polls_to_finish = 1
    assert_nothing_is_left(fake, run(*BATCH, "--max-cost", 1, provider=provider))
    assert (len(fake.served), cli("status", "run", "--json").json["state"]) == (12, "finished")


def test_a_live_run_first_collects_the_jobs_that_are_out(run, spawn, aimed, fake):
    left_out(spawn, aimed, fake, "anthropic").polls_left = 2
    assert_nothing_is_left(fake, run(*BATCH[2:], provider="anthropic"))
    assert (len(fake.served), fake.arrived) == (12, [])


def test_precision_stops_between_jobs(run, fake, many_questions, monkeypatch):
    monkeypatch.setattr(batch, "SMALL_JOB_SIZE", 25)
    result = run(*BATCH, "--precision", 25, provider="anthropic", benchmark=many_questions)
    assert (result.json["stopped"]["cause"], len(fake.served) % 25, len(fake.served) < 120) == ("precision", 0, True)


@pytest.mark.parametrize("provider", ["gemini", "openai"])
def test_flex_is_priced_by_the_tier_that_the_response_names(run, fake, provider):
    fake.fault = lambda seen: "429" if len(fake.arrived) <= 3 else None
    result = run("--tier", "flex", "--attempts", 1, *PRICE, provider=provider)
    assert ({row["tier"] for row in result.rows}, result.json["cost_usd"]) == ({"flex"}, pytest.approx(fake.bill))

    def served_as_standard(seen):
        seen.body.pop("service_tier" if provider == "openai" else "serviceTier")
        return Said("A")

    half, fake.model = result.json["cost_usd"], served_as_standard
    assert run("--tier", "flex", "--no-cache", "--out", "full", *PRICE, provider=provider).json[
        "cost_usd"
    ] == pytest.approx(2 * half)


def test_a_dry_run_shows_every_tier(cli, aimed):
    tiers = cli("run", *aimed(), "--dry-run", "--json").json["tiers_usd"]
    assert tiers["flex"] == tiers["batch"] == pytest.approx(tiers["standard"] / 2)
    assert "By --tier: standard $" in cli("run", *aimed(), "--dry-run").out
