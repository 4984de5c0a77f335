"""Each failure in its class. No outage is ever scored, cached or allowed to show the key."""

import itertools
import sys

import pytest
from starlette.responses import JSONResponse, Response

from apieval.media.store import pool
from tests import clips
from tests.conftest import KEYS, PRICE
from tests.fake.core import BILLED_FAULTS, FREE_FAULTS, KEY, Said, error
from tests.seeds import long


@pytest.mark.parametrize("provider", ["gemini", "local", long("openai"), long("anthropic")])
def test_with_three_in_ten_failing_the_score_is_a_clean_runs(run, fake, many_questions, provider):
    clean = run("--no-cache", "--limit", 30, "--out", "clean", provider=provider, benchmark=many_questions)
    faults = itertools.cycle([*BILLED_FAULTS, *FREE_FAULTS])
    fake.fault = lambda seen: next(faults) if len(fake.arrived) % 10 in (1, 2, 6) else None
    troubled = run("--limit", 30, "--attempts", 12, provider=provider, benchmark=many_questions)
    assert troubled.json["tasks"] == clean.json["tasks"]
    assert len(fake.arrived) >= 30 + 30 / 0.7


def test_one_bad_question_fails_alone_and_is_asked_again(run, cli, fake):
    def trouble(seen):
        return {1: "500", 2: error(413, "Too large")}.get(seen.codes[0].clip)

    fake.fault = trouble
    result = run("--attempts", 3, expect=3)
    failed = {
        row["id"]: (row["attempts"], row["correct"], row["reply"]) for row in result.rows if row["status"] == "failed"
    }
    assert failed == {"q1": (3, None, None), "q2": (1, None, None)}
    assert (result.json["macro"], result.json["counts"]["failed"], result.json["counts"]["wrong"]) == (None, 2, 3)
    closed = cli("score", result.folder, "--failed-as-wrong", "--json").json
    assert (closed["micro"], closed["complete"]) == (58.33, False)
    for form in ("table", "csv", "markdown", "latex"):
        assert "counted as wrong" in cli("score", result.folder, "--failed-as-wrong", "--format", form).out
    fake.fault = lambda seen: None
    assert run().json["micro"] == 66.67
    assert len(fake.served) == 12


def test_if_the_first_several_fail_alike_the_run_stops(run, fake, many_questions):
    fake.fault = lambda seen: error(400, f"Something about {seen.codes[0].clip}")
    assert "all failed alike" in run("--concurrency", 2, benchmark=many_questions, expect=3).err
    assert len(fake.arrived) <= 7


@pytest.mark.parametrize("provider", ["gemini", "openai", "anthropic"])
def test_a_bad_key_stops_the_run_and_is_never_shown(run, fake, many_questions, monkeypatch, tmp_path, provider):
    secret = "wrong-secret-9f8e7d6c"
    for name in KEYS:
        monkeypatch.setenv(name, secret)
    result = run("--concurrency", 4, "--record", "tape.jsonl", provider=provider, benchmark=many_questions, expect=2)
    assert (result.err.count("Error:"), result.json["macro"], result.json["cost_usd"]) == (1, None, 0)
    assert len(fake.paths) <= 4
    assert not (tmp_path / "cache/responses").exists()
    written = [path.read_text() for path in tmp_path.rglob("*.json*")]
    assert "[key]" in result.err
    assert secret not in "".join([result.out, result.err, *written])


def test_the_key_is_masked_in_failed_rows_and_replies(run, fake, tmp_path):
    fake.fault = lambda seen: [error(400, f"Bad {KEY}"), Response(f"<p>{KEY}</p>", 502), None][
        min(2, seen.codes[0].clip)
    ]
    fake.model = lambda seen: f"A {KEY}"
    result = run("--attempts", 1, "--record", "tape.jsonl", expect=3)
    written = "".join([result.out, result.err, *(path.read_text() for path in tmp_path.rglob("*.json*"))])
    assert "Bad [key]" in written
    assert KEY not in written


@pytest.mark.parametrize(
    ("flags", "fault", "status", "said"),
    [
        (["--model", "gpt-nonesuch", "--yes"], None, 2, "does not exist"),
        (["--model", "gpt-future-sol", "--effort", "none", "--yes"], None, 2, "Unsupported value"),
        ([], lambda: error(429, type="insufficient_quota"), 3, "quota"),
        ([], lambda: error(429, headers={"retry-after": "86400"}), 3, "86400"),
    ],
)
def test_what_dooms_the_whole_run_stops_it(run, fake, many_questions, flags, fault, status, said):
    fake.fault = lambda seen: fault and fault()
    assert said in run(*flags, "--concurrency", 3, benchmark=many_questions, expect=status).err
    assert len(fake.paths) <= 3


def test_a_rate_limit_uses_no_attempts_but_no_progress_stops_the_run(run, fake):
    fake.fault = lambda seen: "429" if len(fake.arrived) <= 5 else None
    assert run("--attempts", 1, "--limit", 1).rows[0]["attempts"] == 6
    fake.fault = lambda seen: "429"
    assert "No answer in 0.3 s" in run("--stall-timeout", 0.3, expect=3).err


def test_a_request_over_the_token_quota_is_not_waited_for(run, fake):
    quota = {"violations": [{"quotaId": "InputTokensPerModelPerMinute", "quotaValue": "100"}]}
    fake.fault = lambda seen: error(429, details=[quota, {"retryDelay": "48s"}])
    assert "quota is 100" in run("--limit", 1, provider="gemini", expect=3).rows[0]["error"]


@pytest.mark.no_shortcuts
@pytest.mark.parametrize(("mishap", "said"), [("os.abort()", "crashed"), ("ctypes.PyDLL(None).sleep(99)", "took over")])
def test_a_decoder_that_crashes_or_hangs_fails_one_question(run, fake, monkeypatch, mishap, said):
    script = (
        "import ctypes, os; from apieval.media.decode import worker; extract = worker.extract\n"
        f"worker.JOBS['extract'] = lambda *job: {mishap} if job[1].path.stem == '5' else extract(*job)\n"
        "worker.serve()"
    )
    monkeypatch.setattr(pool, "WORKER", [sys.executable, "-c", script])
    result = run("--frame-dir", "fresh", "--decode-timeout", 4, expect=3)
    assert [(row["id"], said in row["error"]) for row in result.rows if row["status"] == "failed"] == [("q5", True)]
    assert len(fake.served) == 11


def test_a_video_that_breaks_half_way_fails_its_question(run, tmp_path):
    mine = clips.write_questions(tmp_path / "q", 2, seconds=8, size=(160, 96))
    data = (tmp_path / "q/1.mp4").read_bytes()
    start, stop = (data.index(b"mdat") + data.index(b"moov")) // 2, data.index(b"moov") - 4
    (tmp_path / "q/1.mp4").write_bytes(data[:start] + b"\xff" * (stop - start) + data[stop:])
    assert ["cannot be decoded" in row["error"] for row in run(benchmark=mine, expect=3).rows if row["error"]] == [True]


def test_usage_that_contradicts_the_request_is_warned_of(run, cli, fake):
    def quarter(seen):
        seen.input_tokens //= 4

    fake.fault = quarter
    fake.model = lambda seen: Said("A", model=f"gemini-3.5-flash-lite-00{len(fake.served) // 6}")
    result = run(*PRICE, provider="gemini")
    assert result.err.count("may not have seen every frame") == result.err.count("served model changed") == 1
    assert "served model changed" in cli("score", result.folder).out


@pytest.mark.parametrize(
    ("choice", "tokens", "status"),
    [
        ({"finish_reason": None}, 0, "failed"),
        ({"finish_reason": "stop"}, 0, "failed"),
        ({"finish_reason": "stop", "native_finish_reason": "network_error"}, 5, "failed"),
        ({"finish_reason": "stop"}, 1, "answered"),
    ],
)
def test_an_empty_reply_counts_only_if_a_model_gave_it(run, fake, choice, tokens, status):
    fake.server = "openrouter"
    usage = {"prompt_tokens": 300, "completion_tokens": tokens}
    fake.fault = lambda seen: JSONResponse({"choices": [choice | {"message": {"content": ""}}], "usage": usage})
    assert run("--limit", 1, "--attempts", 2, provider="openrouter", expect=None).rows[0]["status"] == status
