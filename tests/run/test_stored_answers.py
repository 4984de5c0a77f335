"""Which stored reply serves a call: output limits, identical requests, weights, and what a row's steps hold."""

import shutil
from pathlib import Path

import pytest

import apieval
from apieval.core.rows import steps_of
from tests import clips
from tests.conftest import PRICE, wait_until
from tests.fake.core import Said, error, reads_the_clip

FEW = ["--limit", 4]


def thinks_for(tokens, clip=None):
    """A model that needs this much room, for one clip or for all."""
    return lambda seen: Said(reads_the_clip(seen), 1, tokens if clip in (None, seen.codes[0].clip) else 0)


def limits(fake):
    return sorted(seen.limit for seen in fake.served)


@pytest.mark.parametrize("where", ["ledger", "cache", "old cache"])
def test_a_reply_that_ended_normally_serves_a_higher_limit(run, fake, where):
    fake.model = thinks_for(500, clip=0)
    assert run("--max-output-tokens", 100, "--out", "first").json["counts"]["truncated"] == 1
    fake.served.clear()
    if where != "cache":
        shutil.rmtree("cache/responses" if where == "ledger" else "cache/index")
    higher = ["--max-output-tokens", 900, "--out", "first" if where == "ledger" else "second"]
    assert run(*higher, "--dry-run").json["requests"] == 1
    result = run(*higher)
    assert (result.json["macro"], limits(fake)) == (66.67, [900])
    sent = [row["settings"]["max_output_tokens"] for row in apieval.load_run(result.folder).rows]
    assert sorted(sent) == [100] * 11 + [900]


def test_no_reply_serves_a_lower_limit(run, fake):
    fake.model = thinks_for(500)
    run(*FEW, "--max-output-tokens", 900)
    assert run(*FEW, "--max-output-tokens", 100).json["counts"]["truncated"] == 4


@pytest.mark.parametrize(("provider", "words"), [("local", []), ("openai", ["--effort", "none", "--tier", "batch"])])
def test_a_reply_that_our_default_limit_cut_is_asked_once_more(run, cli, fake, provider, words):
    fake.model = thinks_for(6000, clip=0)
    flags = [*PRICE, *words, "--out", "run"]
    result = run(*flags, "--record", "tape.jsonl", provider=provider)
    assert (result.json["macro"], limits(fake)[-2:]) == (66.67, [4096 if provider == "local" else 1024, 16_384])
    assert result.json["cost_usd"] == pytest.approx(fake.bill)
    (row,) = [row for row in result.rows if len(row["steps"]) > 1]
    assert [step["status"] for step in steps_of(row)] == ["truncated", "answered"]
    shutil.rmtree("cache", ignore_errors=True)
    shutil.rmtree("run/cache", ignore_errors=True)
    assert (len(run(*flags, provider=provider).rows), len(fake.served)) == (12, 13)


def test_the_second_try_is_replayed(run, cli, fake, questions):
    fake.model = thinks_for(6000, clip=0)
    run("--effort", "none", "--record", "tape.jsonl")
    assert cli("run", "--replay", "tape.jsonl", "--benchmark", questions, "--json").json["macro"] == 66.67


def test_only_a_second_cut_or_a_chosen_limit_counts_as_wrong(run, fake):
    fake.model = thinks_for(10**6)
    assert run("--limit", 1, "--effort", "none").json["counts"]["truncated"] == 1
    chosen = run("--limit", 1, "--effort", "none", "--max-output-tokens", 1024, "--no-cache", "--out", "chosen")
    assert (chosen.json["counts"]["truncated"], limits(fake)) == (1, [1024, 1024, 16_384])


def test_the_second_try_is_in_the_worst_case_and_under_the_cap(run, fake):
    fake.model = thinks_for(6000)
    flags = [*FEW, "--effort", "none", "--price", "0,10"]
    ours, chosen = (run(*flags, *words, "--dry-run").json for words in ([], ["--max-output-tokens", 1024]))
    assert ours["worst_usd"] / chosen["worst_usd"] == pytest.approx((1024 + 16_384) / 1024, rel=0.01)
    assert ours["likely_usd"] == chosen["likely_usd"]
    stopped = run(*flags, "--max-cost", 0.1, expect=3).json
    assert (stopped["stopped"]["cause"], stopped["counts"]["truncated"], stopped["macro"]) == ("cap", 0, None)
    assert run(*flags, "--max-cost", 1).json["counts"]["answered"] == 4
    assert limits(fake) == [1024] * 4 + [16_384] * 4


def test_a_model_that_refuses_the_second_limit_fails_only_that_question(run, fake):
    fake.model = thinks_for(6000, clip=0)
    too_high = error(400, "max_output_tokens is too large", param="max_output_tokens", code="invalid_value")
    fake.fault = lambda seen: too_high if seen.limit > 1024 else None
    result = run("--effort", "none", expect=3)
    (failed,) = [row for row in result.rows if row["status"] == "failed"]
    assert "--max-output-tokens 1024" in failed["error"]
    assert run("--effort", "none", "--max-output-tokens", 1024).json["counts"]["truncated"] == 1
    assert len(fake.served) == 12


@pytest.mark.parametrize("tier", ["standard", "batch"])
def test_an_empty_reply_is_asked_again_and_only_a_repeated_one_is_wrong(run, fake, tier):
    def empty_at_first(seen):
        first = all(other.text != seen.text for other in fake.served)
        return "" if first or seen.codes[0].clip == 0 else reads_the_clip(seen)

    fake.model = empty_at_first
    for out in ("first", "first", "second"):
        result = run(*PRICE, "--tier", tier, "--out", out)
        assert (result.json["counts"]["correct"], result.json["counts"]["unparsed"], len(fake.served)) == (7, 1, 24)
    assert run(*PRICE, "--tier", tier, "--out", "first").json["cost_usd"] == pytest.approx(fake.bill)


@pytest.mark.parametrize("tier", ["standard", "batch"])
def test_identical_requests_are_bought_once(run, fake, tier):
    flags = [*FEW, "--tier", tier]
    first = run(*flags)
    same = run(*flags, "--max-frames", 100, "--max-pixels", 200_704)
    assert (same.json["tasks"], len(fake.served)) == (first.json["tasks"], 4)
    for count, words in enumerate((["--size", "56x56"], ["--timestamps"], ["--probe", "reverse"]), 2):
        run(*flags, *words)
        assert len(fake.served) == 4 * count


@pytest.mark.parametrize("words", [[], ["--revision", "latest"]])
def test_answers_belong_to_the_weights_that_the_server_reports(run, fake, words):
    def score_of(weights, model):
        fake.server, fake.flags, fake.model = "vllm", {"weights": weights}, model
        result = run(*words, provider="local")
        assert "/ckpt" not in (result.folder / "ledger.jsonl").read_text()
        return result.json["macro"], len(fake.served)

    assert score_of("/ckpt/step-100", lambda seen: "A") == (25, 12)
    assert score_of("/ckpt/step-9000", reads_the_clip) == (66.67, 24)
    assert score_of("/ckpt/step-9000", reads_the_clip) == (66.67, 24)
    assert score_of("/ckpt/step-100", lambda seen: "A") == (25, 24)


def test_a_server_that_restarts_with_other_weights_stops_the_run(run, fake):
    def restart(seen):
        if len(fake.arrived) == 2:
            fake.flags["weights"] = "new"
            return "dropped"
        return None

    fake.server, fake.flags, fake.fault = "vllm", {"weights": "old"}, restart
    assert "other weights" in run("--limit", 2, provider="local", expect=2).err
    run("--limit", 2, provider="local")
    assert len(fake.arrived) == 4


def test_verdicts_belong_to_the_judges_weights(run, fake, tmp_path):
    clips.make(tmp_path / "0.mp4")
    table = clips.write_lines(tmp_path / "q.jsonl", [{"video": "0.mp4", "question": "On what?", "answer": "sofa"}])
    Path("apieval.toml").write_text(f'[models.grader]\nprovider = "local"\nbase_url = "{fake.base_url("local")}"')
    for weights, verdict, score, served in (("a", "No.", 0, 2), ("b", "Yes.", 100, 3), ("b", "No.", 100, 3)):
        fake.server, fake.flags = "vllm", {"weights": weights}
        fake.model = lambda seen, verdict=verdict: "a couch" if seen.pictures else verdict
        assert (run("--judge", "grader", benchmark=table).json["micro"], len(fake.served)) == (score, served)


def test_no_note_on_empty_verdicts_stays_once_they_have_arrived(run, fake, tmp_path):
    clips.make(tmp_path / "0.mp4")
    table = clips.write_lines(tmp_path / "q.jsonl", [{"video": "0.mp4", "question": "On what?", "answer": "sofa"}])
    for verdict, status in (("", 3), ("No, I cannot grade this without seeing the video.", 3), ("Yes.", 0)):
        fake.model = lambda seen, verdict=verdict: "a couch" if seen.pictures else verdict
        result = run("--judge", "openai/gpt-6-sol", benchmark=table, expect=status)
    assert result.json["micro"] == 100
    assert not [note for note in result.json["notes"] if "wrong" in note]
    assert [step["role"] for step in steps_of(result.rows[-1])] == ["answer", "verdict", "verdict", "verdict"]


@pytest.mark.parametrize("tier", ["standard", "batch"])
def test_a_batch_job_that_is_still_out_is_not_bought_again(run, spawn, aimed, fake, tier):
    flags = [*PRICE, "--model", "claude-haiku-5-5"]
    fake.polls_to_finish = 10**9
    process = spawn("run", *aimed("anthropic"), *flags, "--tier", "batch", "--out", "first")
    log = Path("first/batches.jsonl")
    wait_until(lambda: log.exists() and '"submitted"' in log.read_text())
    process.kill()
    process.wait()
    second = [*flags, "--tier", tier, "--out", "second"]
    assert "apieval run --out" in run(*second, provider="anthropic", expect=2).err
    assert (len(fake.jobs), fake.arrived) == (1, [])
    next(iter(fake.jobs.values())).polls_left = 1
    run(*flags, "--out", "first", provider="anthropic")
    assert (run(*second, provider="anthropic").json["macro"], len(fake.served)) == (66.67, 12)


def test_the_usual_rows_step_repeats_nothing_that_the_row_has(run):
    (row,) = run("--limit", 1, *PRICE).rows
    assert row["steps"] == [{"role": "answer", "key": row["key"], "max_output_tokens": 16_384}]
    (step,) = steps_of(row)
    assert all(step[name] == row[name] for name in ("reply", "usage", "cost_usd", "status"))
