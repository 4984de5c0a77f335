"""What hosted services refuse, charge and forget. Every response here is synthetic."""

import json
from datetime import date

import pytest

from apieval_providers.batches import JobState
from apieval_providers.catalogue import names
from apieval_providers.contract import Failure, FailureKind, Frames, Request, Unsupported, asking
from apieval_providers.registry import PROVIDERS
from tests.fake import schemas
from tests.fake.anthropic import WORKSPACE
from tests.fake.core import Rejected
from tests.providers.conftest import ask, made


@pytest.mark.parametrize(
    ("name", "model", "options", "named"),
    [
        ("anthropic", "claude-opus-5-5", {"effort": "none"}, "--effort none"),
        ("anthropic", "claude-opus-5-6", {"effort": "none"}, "--effort none"),
        ("anthropic", "claude-sonnet-5-6", {"effort": "none"}, "--effort none"),
        ("gemini", "gemini-flash-latest", {"temperature": 0}, "--temperature"),
        ("gemini", "gemini-flash-lite-latest", {"temperature": 0}, "--temperature"),
        ("anthropic", "claude-fable-5", {"effort": "none"}, "--effort none"),
        ("anthropic", "claude-mythos-5", {"temperature": 0}, "--temperature"),
        ("anthropic", "claude-haiku-4-5", {"effort": "low", "temperature": 0}, "--temperature"),
        ("anthropic", "claude-opus-4-6", {"effort": "xhigh"}, "--effort xhigh"),
        ("openai", "gpt-6-luna", {"temperature": 0}, "--effort none"),
        ("openai", "gpt-5.4", {"effort": "low", "temperature": 0}, "--temperature"),
        ("openai", "gpt-6-luna", {"effort": "minimal"}, "--effort minimal"),
        ("gemini", "gemini-4-neon", {"max_output_tokens": 65_537}, "--max-output-tokens 65536"),
        ("gemini", "gemini-4-carbon", {"max_output_tokens": 65_536, "tier": "batch"}, "--max-output-tokens 32768"),
    ],
)
def test_what_a_model_would_reject_is_refused_first(name, model, options, named):
    with pytest.raises(Unsupported, match=named):
        made(name, model=model, **options)


@pytest.mark.parametrize(
    ("name", "model", "options"),
    [
        ("anthropic", "claude-sonnet-5-5", {"effort": "none"}),
        ("anthropic", "claude-haiku-4-5", {"effort": "low", "temperature": 1}),
        ("anthropic", "claude-opus-4-6", {"effort": "none", "temperature": 0}),
        ("openai", "gpt-6-luna", {"effort": "none", "temperature": 0}),
        ("openai", "gpt-5.4", {"temperature": 0}),
        ("gemini", "gemini-4-neon", {"max_output_tokens": 65_536}),
    ],
)
def test_what_a_model_takes_is_sent(on_fake, name, model, options):
    async def roomy(provider):
        return provider.read((await provider.send(provider.body(Request(asking("?"), 2000))))[0])

    assert on_fake(name, roomy, model=model, **options).text == "A"


@pytest.mark.parametrize("name", PROVIDERS)
def test_extra_fields_cannot_change_the_responses_shape_or_length(name):
    for field in ("stream", "stream_options", "background", "n", "n_predict", "max_completion_tokens"):
        with pytest.raises(Unsupported, match=f"`{field}`"):
            made(name, extra_body={field: 2})
    with pytest.raises(Unsupported, match="`candidateCount`"):
        made(name, extra_body={"generation_config": {"candidateCount": 2}})
    assert made(name, extra_body={"metadata": {"n": 2}}).notes == made(name).notes


def test_a_secret_in_extra_fields_is_refused_and_not_shown(monkeypatch):
    monkeypatch.setenv("LAB_API_KEY", "of-the-environment")
    secrets = [
        *({name: "hush-0123456789"} for name in ("api_key", "apiKey", "key", "token", "aws_secret_access_key")),
        {"extra_headers": {"Authorization": "hush-0123456789"}},
        {"fallbacks": [{"x-api-key": "hush-0123456789"}]},
        {"user": "sk-hush-0123456789abcdef"},
        {"api_base": "https://me:hush@example.com"},
        {"user": "of-the-environment"},
    ]
    for extra in secrets:
        with pytest.raises(Unsupported, match="holds a secret") as raised:
            made("chat", extra_body=extra)
        assert "hush" not in str(raised.value)
    harmless = {"prompt_cache_key": "video-0123", "eos_token": "<|endoftext|>", "api_key": "EMPTY", "author": "someone"}
    assert made("chat", extra_body=harmless).options.extra_body == harmless


def test_gemini_is_told_not_to_log_unless_the_user_says():
    def store(**extra):
        return json.loads(made("gemini", extra_body=extra).body(Request(asking("?"), 9)))["store"]

    assert (store(), store(store=True)) == (False, True)


def test_surcharges_by_host_and_location(monkeypatch):
    def factors(name, **options):
        return made(name, **options).surcharge, made(name, **options).most_surcharge

    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "europe-west4")
    assert factors("openai") == factors("gemini") == (1, 1)
    assert factors("anthropic") == (1, 1.1)
    assert factors("anthropic", extra_body={"inference_geo": "us"}) == (1.1, 1.1)
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "1")
    assert factors("openai", base_url="https://eu.api.openai.com/v1") == factors("gemini") == (1.1, 1.1)
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "global")
    assert factors("gemini") == (1, 1)


def test_a_workspaces_region_shows_in_the_stream(on_fake, fake):
    fake.flags["inference_geo"] = "us"
    assert (on_fake("anthropic", ask).surcharge, fake.bill) == (1.1, pytest.approx(1.1 * 13e-6))


def test_vertex_at_a_base_url_needs_its_project(connected, monkeypatch):
    monkeypatch.setattr("google.auth.default", lambda **_: pytest.fail("it looked for credentials"))
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "1")
    monkeypatch.delenv("GEMINI_API_KEY")
    with pytest.raises(Unsupported, match="GOOGLE_CLOUD_PROJECT"):
        connected("vertex", ask, base_url="http://127.0.0.1:1")


def test_a_key_that_spans_workspaces(on_fake, fake, monkeypatch):
    fake.flags["spans_workspaces"] = True
    failure = on_fake("anthropic", ask)
    assert (failure.kind, "ANTHROPIC_WORKSPACE_ID" in failure.message) == (FailureKind.BAD_CONFIG, True)
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", WORKSPACE)
    assert on_fake("anthropic", ask).text == "A"
    assert on_fake("anthropic", lambda provider: provider.batches.find("job", 0, 1, ())) is None


def test_retired_models_and_missing_discounts_are_noted():
    for name, model in [("gemini", "gemini-4-argon"), ("openai", "gpt-5"), ("anthropic", "claude-sonnet-4-5")]:
        assert "retired" in made(name, model=model).notes[0]
    assert "due to be retired on 2027-01-14" in names.retirement_notes("gpt-4o", date(2027, 1, 13))[0]
    assert "retired since 2027-01-14" in names.retirement_notes("gpt-4o", date(2027, 1, 14))[0]
    assert made("openai", model="gpt-5.6").notes == made("gemini", model="gemini-4-neon", tier="flex").notes == []
    assert "No batch price" in made("gemini", model="gemini-3.7-flash", tier="batch").notes[0]


@pytest.mark.parametrize(
    ("name", "status", "said", "kind"),
    [
        *((name, 404, "Not found", FailureKind.GONE) for name in ("gemini", "openai", "anthropic")),
        ("gemini", 403, "You do not have permission to access the File or it may not exist.", FailureKind.GONE),
        ("gemini", 403, "Your API key was reported as leaked.", FailureKind.BAD_CONFIG),
        ("openai", 403, "Forbidden", FailureKind.BAD_CONFIG),
    ],
)
def test_a_job_that_has_vanished(connected, httpx2_mock, name, status, said, kind):
    httpx2_mock.route().respond(status, json={"error": {"code": status, "message": said}})

    async def each(provider):
        api, job = provider.batches, "batches/job"
        for step in (api.poll(job), api.cancel(job), anext(api.results(job, JobState("", True, files=["files/f"])))):
            with pytest.raises(Failure) as raised:
                await step
            assert raised.value.kind is kind

    connected(name, each)


@pytest.mark.parametrize(
    ("state", "code", "kind"),
    [("FAILED", 3, FailureKind.BAD_CONFIG), ("FAILED", 8, FailureKind.THROTTLED), ("CANCELLED", 1, None)],
)
def test_a_failed_gemini_job_gives_its_reason(connected, httpx2_mock, state, code, kind):
    operation = {"done": True, "metadata": {"state": f"BATCH_STATE_{state}"}, "error": {"code": code, "message": "Why"}}
    httpx2_mock.get(path="/v1beta/batches/job").respond(json=operation)
    job = connected("gemini", lambda provider: provider.batches.poll("batches/job"))
    assert (job.ended, job.failure and (job.failure.kind, job.failure.message[-3:])) == (True, kind and (kind, "Why"))


@pytest.mark.parametrize(
    ("name", "check", "right", "wrong"),
    [
        ("openai", lambda body: schemas.check("openai", body), '"original"', '"best"'),
        ("openai", lambda body: schemas.check("openai", body), '"image_url"', '"url"'),
        ("anthropic", schemas.check_anthropic, '"oversized_image"', '"too_large"'),
        ("anthropic", schemas.check_anthropic, ":100", ':"100"'),
        ("openrouter", schemas.check_openrouter, '"url"', '"uri"'),
        ("local", schemas.check_local, '"include_usage"', '"with_usage"'),
        ("gemini", schemas.check_gemini, "RESOLUTION_HIGH", "RESOLUTION_BEST"),
        ("gemini", schemas.check_gemini, '"mimeType"', '"type"'),
    ],
)
def test_the_fake_holds_bodies_to_the_makers_schemas(name, check, right, wrong):
    body = made(name).body(Request(asking("?", Frames([b"jpeg"], 1)), 100)).decode()
    check(json.loads(body))
    with pytest.raises(Rejected):
        check(json.loads(body.replace(right, wrong)))
