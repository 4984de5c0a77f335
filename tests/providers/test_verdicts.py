"""Answer, refusal, outage or bad set-up, and what the bill says. Every response here is synthetic."""

import json

import pytest

from apieval_providers.contract import Failure, FailureKind, Frames, Request, Response, Usage, asking
from apieval_providers.local import server as local
from apieval_providers.registry import PROVIDERS
from apieval_providers.wire import verdict
from apieval_providers.wire.http import headroom
from tests.fake.core import LIES, Said
from tests.providers.conftest import ask, made

NORMAL = {"gemini": "STOP", "openai": "completed", "anthropic": "end_turn", "openrouter": "stop", "local": "stop"}


def synthetic(name, text, output=3, reason=..., **usage):
    name = {"azure": "openai", "chat": "local"}.get(name, name)
    reason = NORMAL[name] if reason is ... else reason
    if name == "gemini":
        candidate = {"content": {"parts": [{"text": text}]}, "finishReason": reason}
        return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": output}}
    counts = {"usage": {"input_tokens": 9, "output_tokens": output} | usage}
    if name == "anthropic":
        return {"content": [{"type": "text", "text": text}], "stop_reason": reason} | counts
    if name == "openai":
        message = {"type": "message", "content": [{"type": "output_text", "text": text}]}
        return {"status": reason, "output": [message]} | counts
    choice = {"message": text if isinstance(text, dict) else {"content": text}, "finish_reason": reason}
    return {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": output} | usage}


def got(name, body, status=200, headers=None, **options):
    provider = made(name, **options)
    try:
        raw = provider.accept(Response(status, headers or {}, json.dumps(body)))
        # As the cache would keep it.
        return provider.read(json.loads(json.dumps(raw, ensure_ascii=False, allow_nan=False).encode()))
    except Failure as failure:
        return failure


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_lie_about_usage_is_unknown_or_corrected_and_spoils_no_answer(on_fake, fake, name):
    fake.model = lambda seen: Said("B", 10, 50)
    believed = {"reasoning-outside": (100, 60), "total-only": (100, 60), "tiny-input": (1, 60), None: (100, 60)}

    async def each(provider):
        for lie in [*LIES, None]:
            fake.lie, fake.bill = lambda seen, lie=lie: lie, 0
            reply = await ask(provider, "?" * 400)
            counts = reply.usage and (reply.usage.input_tokens, reply.usage.output_tokens)
            assert (reply.text, counts, fake.bill) == ("B", believed.get(lie), pytest.approx(340e-6)), lie

    on_fake(name, each)


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_server_that_ignores_the_limit_shows_it_in_its_usage(on_fake, fake, name):
    fake.flags["ignores_limit"] = True
    assert on_fake(name, ask).usage.output_tokens == 800


@pytest.mark.parametrize("name", PROVIDERS)
def test_more_impossible_usage(name):
    for output in (float("nan"), float("inf"), 1.5, True, [3], None, 0):
        reply = got(name, synthetic(name, "B", output))
        assert (reply.text, reply.usage) == ("B", None)
    assert got(name, synthetic(name, "B") | {"usage": 5, "usageMetadata": "none"}).usage is None
    assert got(name, synthetic(name, "word " * 1000, 1)).usage is None


def test_reasoning_beside_the_output_counts_without_a_total():
    assert got("local", synthetic("local", "B", 1, reasoning_tokens=99)).usage == Usage(9, 100, 99)


@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({"cost": 0.02, "cost_details": {"upstream_inference_cost": 0.02}}, 0.02),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5),
        ({"cost": 0.25, "is_byok": True}, None),
        *(({"cost": cost}, None) for cost in (0, -1, float("nan"), 1e30, "free", True)),
    ],
)
def test_a_charge_is_believed_only_if_credible(usage, usd):
    assert got("openrouter", synthetic("openrouter", "B", **usage)).charge_usd == usd


def test_a_free_model_may_cost_nothing_and_an_own_key_costs_the_whole_bill(on_fake, fake):
    assert got("openrouter", synthetic("openrouter", "B", cost=0), model="a/b:free").charge_usd == 0
    fake.flags["byok"] = True
    assert on_fake("openrouter", ask).charge_usd == pytest.approx(fake.bill) == 1.05 * 13e-6


@pytest.mark.parametrize(("region", "factor"), [("us", 1.1), ("global", 1), ("not_available", 1), (None, None)])
def test_claude_shows_its_region(region, factor):
    assert got("anthropic", synthetic("anthropic", "B", inference_geo=region)).surcharge == factor


@pytest.mark.parametrize("name", PROVIDERS)
def test_an_empty_reply_is_an_outage_unless_a_model_was_billed_for_it(name):
    for body in (synthetic(name, "", 0), synthetic(name, "\n", None), synthetic(name, "", 5, None)):
        failure = got(name, body)
        assert (failure.kind, failure.uncertain) == (FailureKind.TRANSIENT, True)
    reply = got(name, synthetic(name, "", 2))
    assert (reply.outcome, reply.warnings) == ("answered", (verdict.SAID_NOTHING,))


@pytest.mark.parametrize("name", PROVIDERS)
def test_what_cannot_be_read_is_kept_with_its_usage(name):
    body = synthetic(name, "" if name in ("local", "openrouter", "chat") else "B", reason="brand_new")
    failure = got(name, body)
    assert (failure.kind, failure.response, failure.usage) == (FailureKind.UNREADABLE, body, Usage(9, 3))
    for odd in ({"candidates": 5, "choices": 5, "output": 5, "content": 5, "usage": 5}, {"result": "B"}):
        failure = got(name, odd)
        assert (failure.kind, failure.uncertain, failure.response) == (FailureKind.UNREADABLE, True, odd)


def test_a_chat_servers_own_finish_reason_is_read_with_a_warning():
    reply = got("local", synthetic("local", "B", reason="brand_new"))
    assert (reply.text, "brand_new" in reply.warnings[0]) == ("B", True)


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_an_answer_filed_as_reasoning(field):
    def filed(thoughts, reason="stop"):
        return got("local", synthetic("local", {"content": None, field: thoughts}, reason=reason))

    sign = local.ONLY_REASONING
    for answer in ("B", "(B)", "Answer: B", "The answer is B.", "[2, 10]", '{"answer": "B"}', "B. She sits down."):
        assert (filed(f"\n{answer}").text, filed(answer).warnings) == (answer, (sign, verdict.ANSWER_AS_THOUGHTS))
    for thought in ("Perhaps (D).", "A man walks in", "A. No, wait. Let me see"):
        assert (filed(thought).text, filed(thought).warnings) == ("", (sign, verdict.ONLY_THOUGHTS))
    assert (filed("B", "length").text, filed("B", "length").outcome) == ("", "truncated")
    assert filed("B", None).kind is FailureKind.TRANSIENT


@pytest.mark.parametrize("name", PROVIDERS)
def test_thoughts_and_lone_surrogates_are_taken_out_everywhere(name):
    body = synthetic(name, "<think>A</think>B \ud83d")
    for reply in (got(name, body), made(name).read(body)):
        assert (reply.text, reply.thoughts) == ("B \ufffd", "A")
    assert got(name, {"error": {"message": "\ud83d"}}, 500).message == "HTTP 500: \ufffd"
    sent = made(name).body(Request(asking("Half \ud83d", Frames([b"jpeg"], 1)), 100)).decode()
    assert ("Half \ufffd" in sent, "anBlZw==" in sent) == (True, True)


GUIDE = "Invalid prompt: flagged. See https://example.com/docs/guides/reasoning"


@pytest.mark.parametrize(
    ("name", "status", "error"),
    [
        ("openai", 400, {"code": "invalid_prompt", "message": GUIDE}),
        ("openai", 400, {"code": "content_filter", "innererror": {"code": "ResponsibleAIPolicyViolation"}}),
        ("openai", 200, {"code": "bio_policy"}),
        ("openai", 200, {"code": "misalignment_policy_violation"}),
        ("openai", 200, {"code": "image_content_policy_violation"}),
        ("anthropic", 400, {"type": "invalid_request_error", "message": "Output blocked by content filtering policy"}),
        ("openrouter", 400, {"code": 400, "metadata": {"error_type": "refusal"}}),
        ("openrouter", 200, {"code": 400, "metadata": {"error_type": "content_policy_violation"}}),
        ("openrouter", 400, {"code": 400, "metadata": {"raw": '{"error": {"code": "content_filter"}}'}}),
        ("openrouter", 403, {"code": 403, "metadata": {"reasons": ["violence"]}}),
        ("gemini", 400, {"code": "content_filter"}),
    ],
)
def test_a_content_block_is_a_refusal_and_free_only_if_turned_away(connected, httpx2_mock, name, status, error):
    httpx2_mock.post().respond(status, json={"error": error})
    reply = connected(name, ask)
    assert (reply.outcome, reply.text, reply.charge_usd) == ("refused", "", None if status == 200 else 0)


def test_a_blocked_response_keeps_its_usage():
    reply = got("openai", synthetic("openai", "", reason="failed") | {"error": {"code": "bio_policy"}})
    assert (reply.outcome, reply.usage, reply.charge_usd) == ("refused", Usage(9, 3), None)


@pytest.mark.parametrize(
    ("name", "status", "error", "kind"),
    [
        ("openai", 403, {"code": "content_filter", "message": "Suspended"}, FailureKind.BAD_CONFIG),
        ("openai", 400, {"message": "Odd. See https://example.com/reasoning"}, FailureKind.BAD_REQUEST),
        ("openai", 400, {"code": "image_parse_error", "message": "Bad for reasoning"}, FailureKind.BAD_REQUEST),
        ("openai", 400, {"code": "unsupported_value", "message": "It is too large"}, FailureKind.BAD_CONFIG),
        ("openai", 200, {"code": "data_residency_mismatch"}, FailureKind.BAD_CONFIG),
        ("openrouter", 402, {"metadata": "odd"}, FailureKind.QUOTA),
        ("gemini", 429, {"details": [{"retryDelay": 5, "violations": 5}]}, FailureKind.THROTTLED),
    ],
)
def test_codes_count_before_words_and_odd_details_do_no_harm(name, status, error, kind):
    assert got(name, {"error": error}, status).kind is kind


def test_credit_that_is_only_held_is_waited_for():
    error = {"code": 402, "metadata": {"reason": "in_flight_budget_exhausted"}}
    failure = got("openrouter", {"error": error}, 402, {"retry-after": "7"})
    assert (failure.kind, failure.wait_s) == (FailureKind.THROTTLED, 7)


@pytest.mark.parametrize("nonsense", ["-5", "NaN", "inf", "9" * 400, "1798199353", "9999-12-31T23:59:59Z", "²", "1..s"])
def test_nonsense_advice_is_ignored(nonsense):
    error = {"message": f"Please retry in {nonsense}s", "details": [{"retryDelay": nonsense}]}
    assert got("gemini", {"error": error}, 429, {"retry-after": nonsense}).wait_s is None
    sound = {f"x-ratelimit-{part}-requests": "60" for part in ("limit", "remaining", "reset")}
    assert len(headroom(sound)) == 1
    for part in ("remaining", "reset"):
        assert headroom(sound | {f"x-ratelimit-{part}-requests": nonsense}) == []


@pytest.mark.parametrize(
    ("said", "most"),
    [
        ("Too many images in this request: 120. The maximum allowed is 50.", 50),
        ("Exceeded maximum number of images (50) allowed in the request.", 50),
        ("At most 8 image(s) may be provided in one prompt.", 8),
        ("Image count 40 exceeds limit 8 per request.", 8),
        ("Too much media: 0 document pages + 120 images > 100", 100),
        ("This model supports up to 1,500 images", 1500),
        ("Max number of images exceeded: got 120, allowed 20", 20),
        ("Part 1 image exceeds 5 MB maximum", None),
        ("With 120 images it exceeds the context of 8192", None),
    ],
)
def test_a_limit_on_images_names_the_flag_and_its_value(said, most):
    behind_a_router = {"message": "Provider returned error", "metadata": {"raw": said}}
    for name, error in [*((name, {"message": said}) for name in PROVIDERS), ("openrouter", behind_a_router)]:
        failure = got(name, {"error": error}, 400)
        assert failure.kind is FailureKind.BAD_REQUEST
        assert f"--max-frames {most}." in failure.message if most else "Add --max-frames" not in failure.message


def test_a_chat_only_gateway_is_recognised():
    failure = got("openai", {"detail": "Not Found"}, 404)
    assert (failure.kind, "/responses" in failure.message) == (FailureKind.BAD_CONFIG, True)
    assert "--provider chat" in failure.message
    assert "--provider local" in failure.message
    assert "--provider local" not in got("openai", {"error": {"code": "model_not_found"}}, 404).message


def test_geminis_warnings():
    status = {"modelStatus": {"retirementTime": "2027-05-07T00:00:00Z"}}
    assert "2027-05-07" in got("gemini", synthetic("gemini", "B") | status).warnings[0]
    paused = got("gemini", synthetic("gemini", "B", reason="CONTINUATION"))
    assert (paused.outcome, "paused" in paused.warnings[0]) == ("truncated", True)
