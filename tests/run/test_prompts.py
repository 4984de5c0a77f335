"""A system prompt, worked examples and a benchmark's defaults are sent, recorded, keyed and counted in the bound."""

import json
from pathlib import Path

import pytest

from tests import clips
from tests.conftest import PRICE

LONG = "Think of the clip as a whole. " * 400


def settings_of(outcome):
    return json.loads((outcome.folder / "run.json").read_text())["settings"]


@pytest.fixture
def examples():
    return clips.write_lines(Path("examples.jsonl"), [{"question": LONG, "candidates": ["x", "y"], "answer": "y"}])


@pytest.mark.parametrize("provider", ["openai", "gemini", "anthropic", "local"])
def test_they_reach_the_model_and_are_recorded(run, fake, examples, provider):
    done = run("--limit", 1, "--system", "Be brief.", "--examples", examples, provider=provider)
    (seen,) = fake.served
    assert seen.system == settings_of(done)["system"] == done.rows[0]["settings"]["system"] == "Be brief."
    assert [list(pair) for pair in seen.examples] == settings_of(done)["examples"]
    assert seen.examples[0][1] == "B" and "(B) y" in seen.examples[0][0]
    assert not [note for note in done.json["notes"] if "tokens" in note]


def test_each_has_its_own_key_and_folder_and_raises_the_bound(run, fake, examples):
    variants = [[], ["--system", LONG], ["--examples", examples]]
    plain, *longer = [run("--limit", 1, *PRICE, "--dry-run", *flags).json["worst_usd"] for flags in variants]
    assert min(longer) >= plain + len(LONG) / 1e6 * 0.99
    assert len({run("--limit", 1, *flags).folder for flags in variants}) == len(fake.served) == 3


def test_a_description_is_asked_without_the_examples(run, fake, examples):
    run("--limit", 1, "--examples", examples, "--strategy", "describe-first")
    assert [len(seen.examples) for seen in fake.served] == [0, 1]


def test_a_replay_needs_neither_and_refuses_others(run, cli, questions, examples):
    run("--limit", 1, "--system", "Be brief.", "--examples", examples, "--record", "tape.jsonl")
    replay = ["run", "--replay", "tape.jsonl", "--benchmark", questions]
    cli(*replay)
    cli(*replay, "--examples", examples)
    assert "system" in cli(*replay, "--system", "Be long.", expect=2).err


def test_a_benchmarks_defaults_yield_to_flags(run, fake, questions):
    defaults = 'defaults = { fps = 1, max_pixels = 1024, system = "Be brief.", timestamps = true }'
    Path("mine.toml").write_text(f'folder = "{questions.parent}"\nannotations = "{questions.name}"\n{defaults}')

    def used(*flags, provider="local"):
        found = settings_of(run("--limit", 1, *flags, benchmark="mine.toml", provider=provider))
        return [found.get(name) for name in ("fps", "frames", "max_pixels", "system", "timestamps")]

    assert used() == [1, None, 1024, "Be brief.", True]
    assert used("--frames", 4, "--size", "32x32", "--system", "", "--no-timestamps") == [None, 4, None, None, False]
    # Native video has its own clock.
    assert used(provider="gemini")[-1] is False


def test_frames_get_their_times_where_a_question_asks_for_a_span(run, fake):
    clips.make(Path("a.mp4"))
    spans = clips.write_lines(Path("q.jsonl"), [{"video": "a.mp4", "question": "When?", "answer": [0.5, 1.5]}])
    run("--frames", 2, benchmark=spans)
    assert fake.served[0].texts[:2] == ["0.50 s", "1.50 s"]
