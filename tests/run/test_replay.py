import json
import shutil
from pathlib import Path

import pytest

from apieval.answers.kinds.choice import Choice
from apieval.core import identity
from apieval.settings import fitting
from tests import clips
from tests.conftest import KEYS, ROOT
from tests.fake.core import KEY, Said


@pytest.fixture
def recorded(run, fake, questions, tmp_path, monkeypatch):
    """Records a run, then takes away the key, the cache and the videos."""

    def record(*flags, provider="anthropic"):
        mine = shutil.copytree(questions.parent, tmp_path / "mine") / questions.name
        result = run("--record", "tape.jsonl", *flags, provider=provider, benchmark=mine)
        for video in mine.parent.glob("*.mp4"):
            video.unlink()
        for name in KEYS:
            monkeypatch.delenv(name)
        monkeypatch.setenv("APIEVAL_CACHE_DIR", "elsewhere")
        fake.paths.clear()
        return result, ["run", "--benchmark", mine, "--replay", "tape.jsonl", "--json"]

    return record


@pytest.mark.parametrize("provider", ["gemini", "openai", "anthropic", "local"])
def test_a_replay_needs_no_network_key_or_videos(recorded, cli, fake, provider):
    live, replay = recorded(provider=provider)
    for flags in ([], ["--provider", provider, "--base-url", fake.url]):
        replayed = cli(*replay, *flags)
        assert (replayed.json["tasks"], fake.paths) == (live.json["tasks"], [])
        assert any("replay of recorded" in note for note in replayed.json["notes"])
    assert (replayed.folder != live.folder, Path("elsewhere").exists()) == (True, False)
    text = Path("tape.jsonl").read_text()
    ids = [json.loads(line)["id"] for line in text.splitlines()[1:]]
    assert (ids == sorted(ids), len(ids), KEY in text) == (True, 12, False)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--effort", "high"], 'effort: recorded "low", now "high"'),
        (["--fps", 1], "fps: recorded 2.0, now 1.0"),
        (["--model", "other"], "model: recorded"),
        (["--repeats", 2], "repeat: recorded 0, now 1"),
        (["--limit", 12], "has no response for"),
    ],
)
def test_a_miss_names_what_differs(recorded, cli, fake, flags, named):
    _, replay = recorded("--effort", "low", "--limit", 6)
    assert named in cli(*replay, *flags, expect=2).err
    assert not fake.paths


def test_a_changed_question_or_video_is_a_miss(recorded, cli):
    _, replay = recorded()
    clips.make(replay[2].with_name("3.mp4"), 99)
    assert "q3:\n  video: recorded" in cli(*replay, expect=2).err
    replay[2].with_name("3.mp4").unlink()
    replay[2].write_text(replay[2].read_text().replace("Question 4", "Query 4"))
    assert "q4:\n  prompt: recorded" in cli(*replay, expect=2).err


def test_an_upgrade_does_not_break_a_replay(recorded, cli, monkeypatch):
    _, replay = recorded()
    monkeypatch.setattr(identity, "MEDIA_VERSION", 99)
    monkeypatch.setattr(fitting, "DEFAULT_FPS", 1.0)
    monkeypatch.setattr(Choice, "prompt", "{question} {options}")
    assert cli(*replay).json["macro"] == 66.67


def test_two_steps_under_a_raised_limit_are_replayed(run, recorded, cli, fake):
    answer = fake.model
    fake.model = lambda seen: Said(answer(seen), thinking_tokens=150 * ("Question 3" in seen.text))
    steps = ["--strategy", "describe-first", "--out", "run"]
    run(*steps, "--max-output-tokens", 100, provider="anthropic")
    live, replay = recorded(*steps, "--max-output-tokens", 400)
    assert (cli(*replay).json["counts"], live.json["counts"]["truncated"]) == (live.json["counts"], 0)


@pytest.mark.parametrize("text", ["", "{}", '{"format": 1}', "[1, 2]", "not json"])
def test_what_is_not_a_cassette_is_named(cli, text):
    Path("tape.jsonl").write_text(text)
    assert "tape.jsonl" in cli("run", "--replay", "tape.jsonl", expect=2).err


@pytest.mark.parametrize("provider", ["gemini", "openai", "anthropic", "openrouter"])
def test_the_example_cassettes_say_that_they_are_synthetic(cli, provider):
    result = cli("run", "--provider", provider, "--replay", ROOT / f"cassettes/{provider}.jsonl", "--json").json
    assert (result["macro"], any("replay of synthetic" in note for note in result["notes"])) == (100, True)


def test_the_demo_replays_a_real_model(cli):
    result = cli("demo", "--replay", "--out", "demo")
    assert "This is a replay of recorded responses" in result.out
    tasks = cli("score", "demo", "--json").json["tasks"]
    assert {name: task["em"] for name, task in tasks.items()} == {
        "colour": 100,
        "shape": 100,
        "order": 50,
        "direction": 50,
        "sequence": 0,
    }


def test_questions_that_differ_only_in_their_subtitles_keep_their_own_replies(run, cli, fake):
    clips.make(Path("0.mp4"))
    for word in ("up", "down"):
        Path(f"{word}.srt").write_text(f"1\n00:00:00,000 --> 00:00:09,000\nGoing {word}.\n")
    row = {"video": "0.mp4", "question": "Which way?", "candidates": ["up", "down"]}
    table = clips.write_lines(Path("q.jsonl"), [row | {"subtitles": f"{w}.srt", "answer": w} for w in ("up", "down")])
    fake.model = lambda seen: "A" if "Going up" in seen.text else "B"
    assert run("--subtitles", "--record", "tape.jsonl", benchmark=table).json["micro"] == 100
    assert cli("run", "--benchmark", table, "--replay", "tape.jsonl", "--json").json["micro"] == 100


def test_a_replayed_shard_is_not_merged_with_a_live_one(run, cli, questions):
    live = run("--shard", "0/2").folder
    run("--shard", "1/2", "--record", "tape.jsonl")
    cli("run", "--benchmark", questions, "--replay", "tape.jsonl", "--out", "replayed")
    assert "--replay" in cli("merge", live, "replayed", "--out", "whole", expect=2).err
