"""What gateways and routers make of a maker's replies. Every response here is synthetic."""

import json

import pytest
from starlette.responses import JSONResponse

from apieval_providers.contract import FailureKind, Request, Unsupported, Usage, Video, asking
from tests.conftest import PRICE
from tests.fake import streams
from tests.fake.core import KEY, Said
from tests.providers.conftest import ask, made
from tests.providers.test_verdicts import got, synthetic

LITELLM = {"x-litellm-call-id": "1", "content-type": "text/event-stream"}
STREAMING = ["gemini", "openai", "anthropic", "chat"]


def was_streamed(fake):
    paths = [path for path in fake.paths if path.startswith("POST")]
    return ["stream" in seen.body or "stream" in path for seen, path in zip(fake.arrived, paths, strict=True)]


async def twice(provider):
    return await ask(provider), await ask(provider)


def test_only_the_final_answer_is_scored():
    def message(text, phase):
        return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}

    def reply(*output, **fields):
        found = got("openai", synthetic("openai", "") | {"output": list(output)} | fields)
        return found.text, found.thoughts

    aside = message("I'll look through 0 - 2 seconds first.", "commentary")
    assert reply(aside, message("1.0 - 1.5", "final_answer")) == ("1.0 - 1.5", aside["content"][0]["text"])
    assert reply(message("red", "commentary"), message("red", "final_answer")) == ("red", "red")
    assert reply(message("red", None), message("red", None)) == reply(message("red", "commentary")) == ("red", None)
    assert reply(aside, incomplete_details={"reason": "max_output_tokens"})[0] == ""


@pytest.mark.parametrize("name", STREAMING)
def test_after_a_stream_that_cannot_be_trusted_the_request_is_not_streamed(on_fake, fake, name):
    whole = {"gemini": streams.gemini, "openai": streams.responses, "anthropic": streams.messages, "chat": streams.chat}
    events = whole[name](synthetic(name, "Yes"))
    if name == "openai":
        events = [*events[:-2], streams.event({"type": "response.completed", "response": {"output": []}})]
    fake.fault = lambda seen: len(fake.arrived) == 1 and streams.Stream(e for e in events for _ in range(2))
    first, second = on_fake(name, twice)
    assert (first.kind, first.uncertain, second.text) == (FailureKind.TRANSIENT, True, "A")
    assert was_streamed(fake) == [True, False]


def test_a_request_whose_stream_held_no_text_is_not_streamed_again(on_fake, fake):
    fake.fault = lambda seen: len(fake.arrived) == 1 and streams.Stream(streams.responses(synthetic("openai", "")))

    async def thrice(provider):
        return [(await ask(provider, text)).text for text in ("?", "?", "Another?")]

    assert on_fake("openai", thrice) == ["", "A", "A"]
    assert was_streamed(fake) == [True, False, True]


def test_an_account_that_may_not_stream_goes_on_without(on_fake, fake):
    error = {"message": "Your organization must be verified.", "param": "stream", "code": "unsupported_value"}
    fake.fault = lambda seen: seen.body.get("stream") and JSONResponse({"error": error}, 400)
    first, second = on_fake("openai", twice)
    assert (first.kind, first.uncertain, second.text) == (FailureKind.TRANSIENT, False, "A")


@pytest.mark.parametrize("name", ["chat", "local"])
def test_litellm_is_never_asked_for_a_stream(on_fake, fake, name):
    fake.flags["litellm"] = True
    assert [reply.text for reply in on_fake(name, twice)] == ["A", "A"]
    assert was_streamed(fake) == [False, False]
    assert fake.paths.count("GET /health/liveliness") == 1


@pytest.mark.parametrize("name", ["chat", "anthropic"])
def test_a_stream_that_litellm_has_translated_is_turned_down(connected, httpx2_mock, name):
    events = (streams.chat if name == "chat" else streams.messages)(synthetic(name, "The man", cost=0.5))
    route = httpx2_mock.post().respond(headers=LITELLM, text="".join(events))
    first, _ = connected(name, twice, model="gpt-6-luna")
    assert (first.uncertain, first.charge_usd) == (True, 0.5)
    assert [b'"stream"' in call.request.content for call in route.calls] == [True, False]


def test_the_makers_own_route_through_litellm_streams_only_if_it_must(connected, httpx2_mock):
    route, whole = httpx2_mock.post(), "".join(streams.messages(synthetic("anthropic", "B")))

    async def each(provider):
        for status in (200, 504, 200, 200):
            route.respond(status, headers=LITELLM, text=whole)
            assert (await ask(provider)).usage or status == 504

    connected("anthropic", each, model="claude-haiku-5-5")
    assert [b'"stream"' in call.request.content for call in route.calls] == [True, False, True, True]


@pytest.mark.parametrize("name", STREAMING)
def test_a_gateways_charge_is_reported(name):
    assert got(name, synthetic(name, "B"), headers={"x-litellm-response-cost": "1.2e-02"}).charge_usd == 0.012
    assert got(name, synthetic(name, "B"), headers={"x-litellm-response-cost": "None"}).charge_usd is None
    assert name == "gemini" or got(name, synthetic(name, "B", cost=0.5)).charge_usd == 0.5


@pytest.mark.parametrize(
    ("name", "model", "extra", "named", "factor"),
    [
        ("anthropic", "claude-opus-5-5", {"speed": "fast"}, {"usage": {"speed": "fast"}}, 2),
        ("chat", "openai/gpt-6-luna", {"service_tier": "priority"}, {"service_tier": "priority"}, 2),
        ("chat", "unlisted", {"service_tier": "priority"}, {"service_tier": "priority"}, 2.5),
        ("chat", "gpt-6.2-sol", {"service_tier": "ultrafast"}, {"service_tier": "ultrafast"}, 3),
        ("gemini", "gemini-4-neon", {"serviceTier": "PRIORITY"}, {"usageMetadata": {"serviceTier": "priority"}}, 1.8),
    ],
)
def test_a_dearer_tier_is_counted_whoever_names_it(name, model, extra, named, factor):
    plain, asking_for_it = made(name, model=model), made(name, model=model, extra_body=extra)
    assert asking_for_it.surcharge == pytest.approx(factor)
    assert asking_for_it.most_surcharge == pytest.approx(factor * plain.most_surcharge)
    body = synthetic(name, "B")
    assert plain.read(body).surcharge is None
    assert plain.read(body | named).surcharge == asking_for_it.read(body).surcharge == pytest.approx(factor)


@pytest.mark.parametrize(
    ("name", "events", "kind"),
    [
        ("openai", [{"type": "response.created"}, {"type": "error", "code": "rate_limit_exceeded"}], "THROTTLED"),
        ("azure", [{"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded"}}}], "THROTTLED"),
        ("anthropic", [{"type": "error", "error": {"type": "overloaded_error"}}], "TRANSIENT"),
        ("chat", [{"choices": [{"delta": {"role": "assistant"}}]}, {"error": {"code": "429"}}], "THROTTLED"),
    ],
)
def test_a_refusal_in_a_stream_is_free_only_before_any_output(connected, httpx2_mock, name, events, kind):
    output = {"type": "response.reasoning_text.delta", "delta": {"text": "B"}, "choices": [{"text": "B"}]}
    for sent, uncertain in ((events, False), ([output, *events], True)):
        httpx2_mock.post().respond(text="".join(map(streams.event, sent)))
        failure = connected(name, ask)
        assert (failure.kind.name, failure.uncertain) == (kind, uncertain)


@pytest.mark.parametrize("details", [{}, {"metadata": {"error_type": "max_tokens_exceeded"}}])
def test_an_output_limit_reported_as_an_error_is_a_truncated_reply(connected, httpx2_mock, details):
    whole, error = synthetic("openrouter", "The man", reason="length"), {"code": 400, "message": "Token limit reached"}
    last = {"choices": [{"delta": {"content": ""}}], "usage": whole["usage"], "error": error | details}
    streamed = "".join([*streams.chat(whole, usage=False, done=False), streams.event(last)])
    for text in (streamed, streamed + "data: [DONE]\n\n", json.dumps(whole | {"error": error | details})):
        httpx2_mock.post().respond(text=text)
        reply = connected("openrouter", ask)
        assert (reply.outcome, reply.text, reply.usage) == ("truncated", "The man", Usage(9, 3))


def test_an_older_llama_servers_error_is_read(connected, httpx2_mock):
    error = {"code": 400, "message": "the request exceeds the available context size", "type": "invalid_request_error"}
    httpx2_mock.post().respond(text=f"error: {json.dumps(error)}\n\ndata: [DONE]\n\n")
    failure = connected("local", ask, server="llama.cpp")
    assert (failure.kind, "--ctx-size" in failure.message) == (FailureKind.BAD_REQUEST, True)


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (429, {"message": "No.", "provider_specific_fields": {"code": "insufficient_quota"}}, "QUOTA"),
        (429, {"message": "No deployments available - crossed budget: Exceeded"}, "QUOTA"),
        (422, {"type": "budget_exceeded"}, "QUOTA"),
        (400, {"message": 'AnthropicException - {"message":"Your credit balance is too low"}'}, "QUOTA"),
        (429, {"message": 'You exceeded your current quota. "quotaId": "RequestsPerDayPerProject"'}, "QUOTA"),
        (429, {"message": 'You exceeded your current quota. "quotaId": "TokensPerMinute"'}, "THROTTLED"),
        (429, {"message": "Provider returned error", "metadata": {"raw": "insufficient_quota"}}, "THROTTLED"),
        (400, {"message": "/chat/completions: Invalid model name passed in model=nope."}, "BAD_CONFIG"),
    ],
)
def test_an_error_in_a_gateways_envelope(status, error, kind):
    for name in STREAMING:
        failure = got(name, {"error": error | {"code": str(status)}}, status)
        assert (failure.kind.name, failure.uncertain) == (kind, False)


def test_a_gateways_500_may_be_billed_unless_the_model_was_overloaded():
    assert got("chat", {"error": {"message": "Oops"}}, 500).uncertain
    assert not got("chat", {"error": {"message": "litellm.InternalServerError: Overloaded"}}, 500).uncertain
    assert not got("openai", {"error": {"message": "Oops"}}, 500).uncertain


def test_a_setting_that_a_gateway_would_change_is_refused_or_spelt_out():
    for model in ("gemini/gemini-3.5-flash-lite", "claude-opus-5-5", "gpt-6-astra"):
        with pytest.raises(Unsupported, match="--effort none"):
            made("chat", model=model, effort="none")
    with pytest.raises(Unsupported, match="--temperature"):
        made("chat", model="gemini-3.8-flash", temperature=0)
    claude = made("chat", model="anthropic/claude-haiku-5-5", effort="none")
    assert (
        json.loads(claude.body(Request(asking("?"), 9)))["thinking"] == claude.sent["thinking"] == {"type": "disabled"}
    )
    for model in ("gpt-6-luna", "gpt-4o", "claude-haiku-4-5", "qwen"):
        assert made("chat", model=model, effort="none").sent == {"reasoning_effort": "none"}


def test_openrouter_is_told_to_sample_a_video():
    body = made("openrouter", media="video").body(Request(asking("?", Video(b"video", "video/mp4", 1)), 9))
    assert json.loads(body)["messages"][0]["content"][0]["video_url"]["processing"] == "static"


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("chat", synthetic("chat", {"content": "Let me look.", "tool_calls": [{"id": "1"}]}, reason="tool_calls")),
        ("anthropic", synthetic("anthropic", "Let me look.", reason="tool_use")),
        (
            "openai",
            synthetic("openai", "")
            | {"output": [{"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"}]},
        ),
        ("gemini", {"candidates": [{"content": {"parts": [{"functionCall": {"name": "f"}}]}, "finishReason": "STOP"}]}),
    ],
)
def test_a_tool_call_is_named(name, body):
    assert "the model called a tool" in got(name, body).message


def test_a_makers_finish_reason_keeps_its_meaning():
    endings = {"MAX_TOKENS": "truncated", "SAFETY": "refused", "guardrail_intervened": "refused", "STOP": "answered"}
    for ending, outcome in endings.items():
        body = synthetic("chat", "B")
        assert got("chat", synthetic("chat", "B", reason=ending)).outcome == outcome
        body["choices"][0]["native_finish_reason"] = ending
        assert got("chat", body).outcome == outcome


def test_a_dearer_tier_keeps_to_the_cap_through_a_resume(run, fake):
    fake.model = lambda seen: Said("A", 1000)
    words = [*PRICE, "--max-output-tokens", 1000, "--extra-body", '{"speed": "fast"}', "--max-cost", 0.05]
    for _ in range(2):
        done = run(*words, provider="anthropic", expect=3)
    assert 0.03 < done.json["cost_usd"] == pytest.approx(fake.bill)
    assert fake.bill <= 0.05


def test_a_gateways_charge_keeps_to_the_cap(run, fake, monkeypatch):
    monkeypatch.setenv("CHAT_API_KEY", KEY)
    fake.server, fake.flags = "gateway", {"charge": 0.012}
    done = run("--model", "gpt-6-luna", "--max-output-tokens", 16, "--max-cost", 0.1, provider="chat", expect=3)
    assert 0 < done.json["cost_usd"] == pytest.approx(0.012 * len(fake.served))
    assert done.json["cost_usd"] <= 0.1
