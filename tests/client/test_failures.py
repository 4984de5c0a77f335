"""Each failure in its class. No outage is ever scored, cached or allowed to show the key."""

import asyncio
import itertools
import json
import sys

import httpx2
import pytest
from google.oauth2.credentials import Credentials
from starlette.responses import JSONResponse, Response

from apieval.media import pool
from apieval_providers.batches import JobState
from apieval_providers.contract import Failure, FailureKind, ModelOptions, Request
from apieval_providers.http import new_client, seconds
from apieval_providers.registry import PROVIDERS
from tests import clips
from tests.conftest import KEYS, PRICE
from tests.fake.core import BILLED_FAULTS, FREE_FAULTS, KEY, Said, error

# For a reply: outcome, the start of its text, and tokens in, out and thinking. For a failure: its kind and wait.
WIRE = {
    "anthropic_529_overloaded": (FailureKind.TRANSIENT, None),
    "anthropic_ok_thinking": ("answered", "2 + 2", (13, 44, 33)),
    "gemini_400_bad_key": (FailureKind.BAD_CONFIG, None),
    "gemini_429_per_day": (FailureKind.QUOTA, 47),
    "gemini_429_per_minute": (FailureKind.THROTTLED, 48),
    "gemini_503_high_demand": (FailureKind.TRANSIENT, None),
    "gemini_max_tokens_thoughts_only": ("truncated", "", (15, 2, 2)),
    "gemini_ok_thinking": ("answered", "5 + 3", (9, 40, 33)),
    "gemini_ok_video": ("answered", "This ", (1087, 769, 622)),
    "gemini_safety_stop": ("refused", "", (14, 0, 0)),
    "ollama_ok_reasoning": ("answered", '{ "ci', (136, 15, 0)),
    "openai_401_bad_key": (FailureKind.BAD_CONFIG, None),
    "openai_429_insufficient_quota": (FailureKind.QUOTA, None),
    "openai_429_rate_limit": (FailureKind.THROTTLED, 0.644),
    "openai_responses_incomplete": ("truncated", "Sure!", (14, 50, 0)),
    "openai_responses_ok_reasoning": ("answered", "A glo", (38, 729, 640)),
    "openai_responses_refusal": ("refused", "I'm v", (54, 13, 0)),
    "openrouter_429_upstream": (FailureKind.THROTTLED, None),
    "vertex_prompt_blocked": ("refused", "", None),
}
BATCH_WIRE = {"anthropic_batch_results", "gemini_batch_done", "openai_batch_output"}
UPLOAD_WIRE = {"gemini_upload_1_start", "gemini_upload_2_finalize"}


@pytest.fixture
def connected(monkeypatch):
    """Runs `step` with a provider whose real SDK talks to respx."""
    for name in KEYS:
        monkeypatch.setenv(name, KEY)

    def call(name, step, **wish):
        async def main():
            name_ = {"vertex": "gemini", "ollama": "local"}.get(name, name)
            provider = PROVIDERS[name_](ModelOptions(model="some-model", **wish))
            async with new_client(5) as http:
                provider.connect(http)
                return await step(provider)

        return asyncio.run(main())

    return call


async def ask(provider):
    try:
        return provider.read((await provider.send(provider.body(Request("?", None, 100))))[0])
    except Failure as failure:
        return failure


def replying(route, wire):
    text = wire["body"] if isinstance(wire["body"], str) else json.dumps(wire["body"])
    return route.respond(wire["status"], headers=wire["headers"], text=text)


@pytest.fixture
def wire(shared_data):
    found = {path.stem: json.loads(path.read_text()) for path in (shared_data / "wire").glob("*.json")}
    assert found.keys() == WIRE.keys() | BATCH_WIRE | UPLOAD_WIRE
    return found


@pytest.mark.parametrize("name", WIRE)
def test_recorded_responses(connected, wire, httpx2_mock, name):
    route = replying(httpx2_mock.post(), wire[name])
    got = connected(wire[name]["provider"], ask)
    assert route.call_count == 1
    if isinstance(got, Failure):
        assert (got.kind, got.wait_s, got.uncertain) == (*WIRE[name], False)
    else:
        usage = got.usage and (got.usage.input_tokens, got.usage.output_tokens, got.usage.thinking_tokens)
        assert (got.outcome, got.text[:5], usage) == WIRE[name]


def test_recorded_upload(connected, wire, httpx2_mock):
    replying(httpx2_mock.post(headers={"x-goog-upload-command": "start"}), wire["gemini_upload_1_start"])
    replying(httpx2_mock.post(params__contains={"upload_id": "example"}), wire["gemini_upload_2_finalize"])
    upload = connected("gemini", lambda provider: provider.start_upload(b"video", "video/mp4"))
    assert (upload.name, upload.ready) == ("files/example", True)


@pytest.mark.parametrize("name", sorted(BATCH_WIRE))
def test_recorded_batch_results(connected, wire, httpx2_mock, name):
    replying(httpx2_mock.get(), wire[name])

    async def collect(provider):
        batches = provider.batches
        state = await batches.poll("batches/example") if provider.name == "gemini" else JobState("", True, files=["f"])
        assert state.ended
        return {r.name: provider.read(provider.accept(r.outcome)).text async for r in batches.results("b", state)}

    assert connected(wire[name]["provider"], collect) == {"0": "4", "1": "Jupiter"}


def test_gemini_on_vertex_through_the_sdks_variables(connected, httpx2_mock, monkeypatch):
    monkeypatch.setattr("google.auth.default", lambda **_: (Credentials("token-of-the-project"), "lab"))
    for name, value in {
        "GOOGLE_GENAI_USE_VERTEXAI": "true",
        "GOOGLE_CLOUD_PROJECT": "lab",
        "GOOGLE_CLOUD_LOCATION": "global",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("GEMINI_API_KEY")
    synthetic = {"candidates": [{"content": {"parts": [{"text": "B"}]}, "finishReason": "STOP"}]}
    path = "/v1beta1/projects/lab/locations/global/publishers/google/models/some-model:generateContent"
    route = httpx2_mock.post(path=path).respond(json=synthetic)
    assert connected("vertex", ask).text == "B"
    assert route.calls.last.request.headers["authorization"] == "Bearer token-of-the-project"


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(
    ("trouble", "uncertain"),
    [
        ({"side_effect": httpx2.ConnectError("refused")}, False),
        ({"side_effect": httpx2.ReadTimeout("slow")}, True),
        ({"side_effect": httpx2.RemoteProtocolError("dropped")}, True),
        ({"status_code": 200, "text": "<html>"}, True),
        ({"status_code": 200, "text": ""}, True),
        ({"status_code": 200, "json": {}}, True),
        ({"status_code": 200, "json": [1]}, True),
        ({"status_code": 200, "json": {"candidates": 5, "choices": 5, "output": 5, "usage": 5}}, True),
        ({"status_code": 502, "content": b"\xff\xfe<html>"}, True),
        ({"status_code": 503, "json": "busy"}, True),
        ({"status_code": 500, "json": {"error": "oops"}}, False),
    ],
)
def test_passing_failures_are_sent_once_by_the_sdk(connected, httpx2_mock, provider, trouble, uncertain):
    route = httpx2_mock.post()
    route.mock(**trouble) if "side_effect" in trouble else route.respond(**trouble)
    failure = connected(provider, ask)
    assert (failure.kind, failure.uncertain, route.call_count) == (FailureKind.TRANSIENT, uncertain, 1)


@pytest.mark.parametrize(
    ("provider", "status", "body", "kind"),
    [
        (
            "openai",
            429,
            {"error": {"message": "Request too large for it", "code": "rate_limit_exceeded"}},
            FailureKind.BAD_REQUEST,
        ),
        ("openai", 429, {"error": {"message": "No.", "code": "project_spend_limit_exceeded"}}, FailureKind.QUOTA),
        (
            "openai",
            400,
            {"error": {"message": "Too many tokens", "code": "context_length_exceeded"}},
            FailureKind.BAD_REQUEST,
        ),
        ("openai", 200, {"status": "failed", "error": {"code": "invalid_image"}}, FailureKind.BAD_REQUEST),
        ("openai", 200, {"status": "failed", "error": {"code": "server_error"}}, FailureKind.TRANSIENT),
        ("anthropic", 429, {"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}, FailureKind.QUOTA),
        ("anthropic", 413, {"error": {"message": "Request exceeds the maximum size"}}, FailureKind.BAD_REQUEST),
        (
            "gemini",
            400,
            {"error": {"message": "The input token count (2000000) exceeds the maximum"}},
            FailureKind.BAD_REQUEST,
        ),
        (
            "gemini",
            400,
            {"error": {"message": "Thinking level is not supported for this model."}},
            FailureKind.BAD_CONFIG,
        ),
        ("gemini", 200, {"candidates": [{"finishReason": "OTHER"}]}, FailureKind.TRANSIENT),
        ("local", 400, {"detail": "The prompt has 9009 tokens, and max_tokens more"}, FailureKind.BAD_REQUEST),
        ("local", 400, {"detail": "Server is pinned to 'x'"}, FailureKind.BAD_CONFIG),
        (
            "local",
            400,
            {"object": "error", "message": "is longer than the model's context length"},
            FailureKind.BAD_REQUEST,
        ),
        ("openrouter", 200, {"error": {"code": 429, "message": "Upstream"}}, FailureKind.THROTTLED),
        ("openrouter", 402, {"error": {"code": 402, "message": "Insufficient credits"}}, FailureKind.QUOTA),
    ],
)
def test_synthetic_errors(connected, httpx2_mock, provider, status, body, kind):
    httpx2_mock.post().respond(status, json=body)
    assert connected(provider, ask).kind is kind


def test_waits_in_every_notation():
    assert [seconds(text) for text in ("2", "48s", "12ms", "1m30s", "Wed, 21 Oct 2015 07:28:00 GMT", "soon")] == [
        2,
        48,
        0.012,
        90,
        0,
        None,
    ]
    assert seconds("2999-01-01T00:00:00Z") > 10**9


@pytest.mark.parametrize("provider", ["gemini", "openai", "anthropic", "local"])
def test_with_three_in_ten_failing_the_score_is_a_clean_runs(run, fake, many_questions, provider):
    clean = run("--no-cache", "--limit", 60, "--out", "clean", provider=provider, benchmark=many_questions)
    faults = itertools.cycle([*BILLED_FAULTS, *FREE_FAULTS])
    fake.fault = lambda seen: next(faults) if len(fake.arrived) % 10 in (1, 2, 6) else None
    troubled = run("--limit", 60, "--attempts", 12, provider=provider, benchmark=many_questions)
    assert troubled.json["tasks"] == clean.json["tasks"]
    assert len(fake.arrived) >= 60 + 60 / 0.7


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
        (["--model", "gpt-nonesuch"], None, 2, "does not exist"),
        (["--model", "gpt-future-sol", "--effort", "none"], None, 2, "Unsupported value"),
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


@pytest.mark.parametrize(("mishap", "said"), [("os.abort()", "crashed"), ("ctypes.PyDLL(None).sleep(99)", "took over")])
def test_a_decoder_that_crashes_or_hangs_fails_one_question(run, fake, monkeypatch, mishap, said):
    script = (
        "import ctypes, os; from apieval.media import worker; extract = worker.extract\n"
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
    assert run("--limit", 1, "--attempts", 1, provider="openrouter", expect=None).rows[0]["status"] == status
