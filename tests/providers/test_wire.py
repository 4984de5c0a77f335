"""Recorded and synthetic responses, read through the real SDKs."""

import ast
import io
import json
import os
import subprocess
import sys

import httpx2
import pytest
from google.oauth2.credentials import Credentials

from apieval_providers.batches import JobState
from apieval_providers.contract import Failure, FailureKind
from apieval_providers.registry import PROVIDERS
from apieval_providers.wire.http import seconds
from tests.conftest import ROOT
from tests.fake.core import KEY
from tests.providers.conftest import ask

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
    upload = connected("gemini", lambda provider: provider.start_upload(io.BytesIO(b"video"), "video/mp4"))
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


class Expired(Credentials):
    def refresh(self, request):
        self.token = "token-of-the-project"


@pytest.mark.parametrize(
    ("location", "base_url", "host"),
    [
        ("global", None, "https://aiplatform.googleapis.com"),
        ("eu", None, "https://aiplatform.eu.rep.googleapis.com"),
        ("asia-east1", None, "https://asia-east1-aiplatform.googleapis.com"),
        ("global", "http://127.0.0.1:1", "http://127.0.0.1:1"),
    ],
)
def test_gemini_on_vertex_through_the_sdks_variables(connected, httpx2_mock, monkeypatch, location, base_url, host):
    monkeypatch.setattr("google.auth.default", lambda **_: (Expired(None, quota_project_id="payer"), "other"))
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "lab")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", location)
    synthetic = {"candidates": [{"content": {"parts": [{"text": "B"}]}, "finishReason": "STOP"}]}
    route = httpx2_mock.post().respond(json=synthetic)
    model = "publishers/google/models/some-model:streamGenerateContent?alt=sse"

    assert connected("vertex", ask, base_url=base_url).text == "B"
    sent = route.calls.last.request
    assert sent.url == f"{host}/v1beta1/projects/lab/locations/{location}/{model}"
    assert "store" not in json.loads(sent.content)
    names = ("authorization", "x-goog-user-project", "x-goog-api-key")
    assert list(map(sent.headers.get, names)) == ["Bearer token-of-the-project", "payer", None]

    assert connected("vertex", ask, base_url=base_url, key_env="GEMINI_API_KEY").text == "B"
    sent = route.calls.last.request
    assert sent.url == f"{base_url or 'https://aiplatform.googleapis.com'}/v1beta1/{model}"
    assert list(map(sent.headers.get, names)) == [None, None, KEY]


@pytest.mark.parametrize("name", ["openai", "azure"])
def test_the_sdk_takes_nothing_from_the_environment(connected, httpx2_mock, monkeypatch, name):
    for variable in ("ORG_ID", "PROJECT_ID", "ADMIN_KEY"):
        monkeypatch.setenv(f"OPENAI_{variable}", "ambient")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:2/ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: ambient\nAuthorization: ambient")
    route = httpx2_mock.post().respond(429, headers={"retry-after-ms": "1", "x-should-retry": "true"})
    assert connected(name, ask, base_url="http://127.0.0.1:1/v1").kind is FailureKind.THROTTLED
    (call,) = route.calls
    assert call.request.headers["user-agent"].endswith(f"/Python {sys.modules['openai'].__version__}")
    assert "ambient" not in f"{call.request.url} {call.request.headers.raw}"


def test_no_private_name_of_another_package_is_used():
    trees = [ast.parse(path.read_bytes()) for path in (ROOT / "providers").rglob("*.py")]
    used = set()
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.ImportFrom | ast.Import):
            paths = [getattr(node, "module", ""), *(alias.name for alias in node.names)]
            used.update(name for path in paths for name in path.split("."))
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls", "super()"):
            used.add(node.attr)
    # `_replace` is every named tuple's.
    assert {name for name in used if name.startswith("_") and not name.endswith("__")} == {"_replace"}


def test_no_sdk_is_loaded_before_it_is_needed():
    program = """
import sys
from apieval_providers.contract import ModelOptions
from apieval_providers.registry import PROVIDERS
from apieval_providers.wire.http import new_client
PROVIDERS["openai"](ModelOptions())
PROVIDERS["gemini"](ModelOptions(key_env="SOME_KEY")).connect(new_client(1))
print([name for name in ("openai", "google.genai", "google.auth") if name in sys.modules])
"""
    variables = os.environ | {"SOME_KEY": KEY}
    assert subprocess.check_output([sys.executable, "-c", program], env=variables, text=True) == "[]\n"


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
        ({"status_code": 502, "content": b"\xff\xfe<html>"}, True),
        ({"status_code": 503, "json": "busy"}, True),
        ({"status_code": 503, "json": {"error": "oops"}}, False),
        ({"status_code": 500, "json": {"error": "Connection error."}}, True),
        ({"status_code": 500, "json": {"error": "oops"}, "headers": {"x-litellm-call-id": "1"}}, True),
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
