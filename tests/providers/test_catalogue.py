"""What the catalogue makes of a model's name."""

from datetime import date

import pytest

from apieval_providers.catalogue import models, names
from apieval_providers.contract import Unsupported
from tests.providers.conftest import ask, made


def test_every_row_has_known_keys():
    kinds = {kind.table: kind for kind in (models.Gemini, models.OpenAI, models.OpenAIReasoning, models.Claude)}
    tables = models.tables("models")
    assert tables.keys() == {*kinds, "deaf"}
    for table, kind in kinds.items():
        assert all(kind(**row).names for row in tables[table])


def test_a_makers_name_is_known_and_a_users_own_is_not():
    makers = {
        "gemini": ["gemini-3.5-flash-lite", "gemini-flash-latest", "gemini-3.1-pro-preview", "Gemini-4-Neon"],
        "openai": ["gpt-6-luna", "gpt-5.6", "o3", "gpt-4o-2024-05-13"],
        "anthropic": ["claude-haiku-5-5", "claude-haiku-4-5-20251001"],
        None: ["gpt-6-luna-azure", "gemini-3.8-flash-mine", "claude", "gpt-oss-20b", "openai/gpt-6-luna", "qwen", ""],
    }
    for maker, listed in makers.items():
        assert [names.maker_of(name) for name in listed] == [maker] * len(listed)


@pytest.mark.parametrize(
    ("asked", "same", "other"),
    [
        (
            "gpt-6-luna",
            ["gpt-6-luna-2026-09-30", "azure/gpt-6-luna", "lab-eval", "", None],
            ["gpt-4o-mini", "gpt-6-sol"],
        ),
        ("gpt-4o", ["gpt-4o-2024-05-13"], ["gpt-4o-mini-2024-07-18"]),
        ("gpt-5.6", ["gpt-5.6-sol-2026-07-09", "gpt-5.6-terra"], ["claude-haiku-5-5"]),
        ("gemini-2.5-pro", ["models/gemini-2.5-pro-preview-05-06"], ["gemini-3.8-flash"]),
        ("gemini-3.5-flash", ["gemini-3.5-flash-001", "gemini-3.5-flash-new"], ["gemini-3.5-flash-lite"]),
        ("gemini-flash-latest", ["gemini-3.8-flash", "gemini-4-neon"], ["gpt-6-luna"]),
        (
            "anthropic/claude-haiku-4.5:nitro",
            ["anthropic/claude-4.5-haiku-20251001", "us.anthropic.claude-haiku-4-5-20251001-v1:0"],
            ["claude-sonnet-4-5@20250929"],
        ),
        ("claude-opus-5", ["claude-opus-5-20260724"], ["claude-opus-5-5"]),
        ("lab-eval", ["gpt-6-luna"], []),
        ("openrouter/auto", ["openai/gpt-6-luna"], []),
    ],
)
def test_only_another_known_model_is_surely_another(asked, same, other):
    assert [name for name in [*same, *other] if names.is_other_model(asked, name)] == other


def test_a_deployment_may_have_any_name():
    assert not names.is_other_model("gpt-6-luna", "gpt-4o", deployment="gpt-4o")


def test_retirements():
    days = {"gpt-5-mini": "2026-12-11", "o3-2025-04-16": "2026-12-11", "gpt-4.1-nano": "2026-10-23"}
    days |= {"gpt-4o-mini": "2027-01-14", "claude-opus-4-5-20251101": "2027-01-22"}
    for name, day in days.items():
        assert f"due to be retired on {day}" in names.retirement_notes(name, date(2026, 1, 1))[0]
    assert names.retirement_notes("gemini-2.5-flash-lite") == names.retirement_notes("o3-pro") == []


@pytest.mark.parametrize(("model", "heir"), [("gemini-2.5-pro", "3.8-flash"), ("gemini-2.5-flash", "3.5-flash-lite")])
def test_a_name_that_another_model_answers_is_not_asked(on_fake, fake, model, heir):
    assert heir in made("gemini", model=model).notes[0]
    with pytest.raises(Unsupported, match=f"--model gemini-{heir}"):
        on_fake("gemini", ask, model=model)
    assert not fake.arrived
    assert on_fake("gemini", ask, model=model, deployment=model).text == "A"


def test_what_a_local_server_reports_of_its_weights():
    def weights(**report):
        return made("local", report=report).weights

    assert weights(weights="/ckpt/step-100") == "/ckpt/step-100"
    assert weights(weights=["m.gguf", 7, 9], weights_folder="/step-100") == "/step-100 m.gguf 7 9"
    assert weights() is weights(weights=[None, None]) is None
