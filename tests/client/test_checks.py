"""A reply is refused only on evidence that holds for any honest server."""

import json

import pytest

from apieval.client.checks import ServerCheck
from apieval.client.model import Model
from apieval.core.config import RunConfig
from apieval_providers.contract import FailureKind, ModelOptions, Reply, Usage
from apieval_providers.registry import PROVIDERS
from tests.conftest import PRICE
from tests.fake.core import Said, reads_the_clip

PROMPT = "What happens in the video?"


def reviewed(reply, provider="chat", asked="gpt-6-luna", frames=0, side=448, prompt=PROMPT, **config):
    """The fault, and the kinds of warning."""
    address = "http://127.0.0.1:1" if provider == "chat" else None
    options = ModelOptions(model=asked, base_url=address)
    model = Model(PROVIDERS[provider](options), RunConfig(provider=provider, model=asked, **config), {})
    entry = {
        "fields": {"prompt": prompt, "answer_format": None, "max_output_tokens": 4096},
        "media": {"kind": "frames", "frames": frames, "width": side, "height": side},
    }
    return ServerCheck(model).review(entry, reply), set(entry["warnings"])


def counted(tokens, model="gpt-6-luna", cached=0):
    return Reply("answered", "A", model, Usage(tokens, 1, cache_read_tokens=cached))


@pytest.mark.parametrize(
    ("served", "deployment", "fails", "warns"),
    [
        ("gpt-6-luna-2026-09-01", None, False, False),
        ("openai/gpt-6-luna", None, False, False),
        ("lab-eval", "lab-eval", False, False),
        ("lab-eval", None, False, True),
        ("gpt-4o-mini", None, True, True),
        ("claude-haiku-5-5", "lab-eval", True, True),
    ],
)
def test_only_another_model_of_the_catalogue_fails_a_reply(served, deployment, fails, warns):
    fault, warnings = reviewed(counted(20, served), deployment=deployment)
    assert (fault is not None, bool(warnings)) == (fails, warns)


@pytest.mark.parametrize(
    ("tokens", "words", "stops"), [(24, 1, True), (8 * 85, 1, False), (2600, 400, True), (2600 + 8 * 85, 400, False)]
)
def test_a_count_that_hardly_exceeds_the_text_stops_and_one_that_only_differs_does_not(tokens, words, stops):
    fault, _ = reviewed(counted(tokens, cached=tokens - 4), "openai", frames=8, side=1024, prompt=PROMPT * words)
    assert (fault is not None and fault.kind is FailureKind.BAD_CONFIG) == stops


def test_no_recorded_reply_of_a_working_service_is_a_fault(shared_data):
    """The recordings lack their requests, so we assume these: a small icon, a video of 13 frames, and else text."""
    shown = {"openai_responses_ok_reasoning": (1, 128), "gemini_ok_video": (13, 448)}
    replies = 0
    for path in (shared_data / "wire").glob("*.json"):
        wire = json.loads(path.read_text())
        if wire["status"] != 200 or "upload" in wire["api"]:
            continue
        provider = {"vertex": "gemini", "ollama": "local"}.get(wire["provider"], wire["provider"])
        for body in responses_in(wire):
            reply = PROVIDERS[provider](ModelOptions(model="any")).read(body)
            frames, side = shown.get(path.stem, (0, 0))
            name = reply.model or "gemini-2.5-flash"
            for asked in {name, name.removesuffix("-2025-08-07").removesuffix("-2024-08-06")}:
                assert reviewed(reply, provider, asked, frames, side)[0] is None, path.name
            replies += 1
    assert replies >= 14


def responses_in(wire):
    body = wire["body"]
    if wire["api"] == "batches.get":
        return [item["response"] for item in body["response"]["inlinedResponses"]["inlinedResponses"]]
    if not isinstance(body, str):
        return [body]
    lines = [json.loads(line) for line in body.splitlines()]
    return [line["result"]["message"] if "result" in line else line["response"]["body"] for line in lines]


def test_another_models_answers_fail_are_paid_for_and_are_not_kept(run, fake):
    fake.model = lambda seen: Said("A", model="gpt-4o-mini") if seen.codes[0].clip % 2 else reads_the_clip(seen)
    result = run(*PRICE, "--model", "gpt-6-luna", expect=3).json
    assert (result["macro"], result["counts"]["failed"], result["cost_usd"]) == (None, 6, pytest.approx(fake.bill))
    fake.model = reads_the_clip
    assert (run("--model", "gpt-6-luna", "--out", "other").json["macro"], len(fake.served)) == (66.67, 18)


def test_an_alias_may_be_any_model_but_not_two(run, fake):
    fake.model = lambda seen: Said("A", model="gpt-4o-mini" if fake.served else "gpt-6-luna")
    flags = [*PRICE, "--model", "gpt-future", "--limit", 2]
    for _ in range(2):
        assert "gpt-6-luna answered at first" in run(*flags, expect=3).err


def test_a_gateway_that_drops_the_frames_stops_the_run_at_its_first_reply(run, fake):
    fake.server, fake.flags = "openrouter", {"keeps_pictures": 0}
    flags = [*PRICE, "--max-cost", 1]
    assert "does not see" in run(*flags, provider="openrouter", expect=2).err
    assert (len(fake.served), fake.checks) == (1, [])
    assert "does not see" in " ".join(run(*flags, "--trust-server", provider="openrouter").json["notes"])
    fake.flags = {}
    assert run(*flags, provider="openrouter").json["macro"] == 66.67
