"""`--like`: a published row's settings, what it leaves open, and its score beside ours."""

import json
import re
import socket

import pytest

from apieval.benchmarks import leaderboard
from apieval.settings import like as published
from tests import clips
from tests.specs import resolved

PROVIDERS = {"Gemini": "gemini", "GPT": "openai"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two questions in TVBench's layout. The fake's model gets one right."""
    folder = tmp_path_factory.mktemp("TVBench")
    rows = [{"video": "0.mp4", "question": f"{n}?", "candidates": ["1", "2", "3", "4"], "answer": n} for n in "12"]
    (folder / "json").mkdir()
    (folder / "json/action_count.json").write_text(json.dumps(rows))
    clips.make(folder / "video/action_count/0.mp4", 0, seconds=20)
    return folder


@pytest.fixture
def like(cli, fake, data):
    def call(name, *words, provider="local", expect=0):
        fake.server = "vllm"
        return cli("run", "--like", name, "--base-url", fake.base_url(provider), "--data", data, *words, expect=expect)

    return call


def name_of(row):
    twins = sum(other.model == row.model for other in leaderboard.rows()) > 1
    return f"{row.model} {row.setting.rpartition('; ')[2]}" if twins else row.model


def settings_like(name, wanted, **given):
    return {setting: getattr(resolved(like=name, **given).asking, setting) for setting in wanted}


def test_every_row_has_a_dry_run_that_says_what_is_unknown(cli, data):
    assert len(leaderboard.rows()) == 47
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        words = ["--base-url", f"http://127.0.0.1:{unheard.getsockname()[1]}", "--data", data, "--dry-run", "--json"]
        for row in leaderboard.rows():
            result = cli("run", "--like", name_of(row), *words)
            assert f"Like {row.model} ({row.setting})" in result.err
            assert "unknown: " in result.err
            assert (result.json["requests"], result.json["frames"] > 0) == (2, True)
            assert (result.json["likely_usd"] is not None) == (row.family in PROVIDERS)


def test_no_part_of_a_rows_setting_is_lost():
    left_to_the_server = {part for row in leaderboard.rows() for part in published.read(row).server_only}
    assert left_to_the_server == {"≤80K visual tokens", "groups of 3", "384×384 + 378×378", "EVS50"}


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("gemini 3.5 flash lite", {"model": "gemini-3.5-flash-lite", "media": "video", "resolution": "high"}),
        ("GPT-6.1 Sol", {"model": "gpt-6.1-sol", "media": "frames", "resolution": "original", "effort": "medium"}),
        ("Qwen3.5-27B", {"model": "Qwen/Qwen3.5-27B", "fps": 2, "max_frames": 512, "effort": "none"}),
        ("Qwen3.5-27B Thinking", {"effort": "on", "constrain": False}),
        ("Qwen3-VL-4B", {"model": "Qwen/Qwen3-VL-4B-Instruct", "fps": 8, "max_frames": 2048, "max_pixels": 448**2}),
        ("Qwen3-VL-235B-A22B-Thinking", {"model": "Qwen/Qwen3-VL-235B-A22B-Thinking", "effort": "on"}),
        ("InternVL3.5-8B", {"model": "OpenGVLab/InternVL3_5-8B", "frames": 16, "size": "448x448", "constrain": True}),
        ("GLM-4.6V", {"max_frames": 640, "fps": None, "fps_rule": "30:6,300:2,1", "temperature": 0}),
        ("Eagle2.5-8B", {"model": None, "media": "frames", "temperature": None}),
        ("Tarsier2-7B", {"model": None, "frames": 16, "max_pixels": 460_800, "effort": None}),
        ("VideoChat3-4B", {"max_pixels": 448**2, "size": None}),
        ("Video-R1", {"max_frames": 32, "max_pixels": 200_704, "effort": "on"}),
    ],
)
def test_a_row_becomes_settings(name, wanted):
    assert settings_like(name, wanted) == wanted


@pytest.mark.parametrize(
    ("name", "given", "dropped"),
    [
        ("InternVL3.5-8B", {"fps": 1}, "frames"),
        ("InternVL3.5-8B", {"max_frames": 8}, "frames"),
        ("InternVL3.5-8B", {"max_pixels": 9000}, "size"),
        ("GLM-4.6V", {"fps": 1}, "fps_rule"),
        ("PLM-8B", {"effort": "on"}, "temperature"),
        ("Qwen3.5-27B", {"frames": 8}, "max_frames"),
        ("Video-R1", {"size": "64x64"}, "max_pixels"),
    ],
)
def test_the_users_flags_win(name, given, dropped):
    assert settings_like(name, [*given, dropped], **given) == given | {dropped: None}


def test_published_assumed_overruled_and_unknown_settings_are_told_apart(like):
    told = like("Qwen3-VL-4B", "--fps", 1, "--dry-run").err
    assert dict(re.findall(r"(?m)^  ([a-z ]+): (.*)$", told)) == {
        "published": "--max-frames 2048 --max-pixels 200704 --provider local",
        "assumed": "--media video --model Qwen/Qwen3-VL-4B-Instruct",
        "set otherwise by you": "--fps 8.0",
        "only the server can apply": "≤80K visual tokens",
        "unknown": "the temperature; whether the model thinks; the prompt and the output limit",
    }


def test_an_open_row_reaches_the_server_as_published(like, fake):
    fake.flags = {"model": "OpenGVLab/InternVL3_5-8B", "can_think": True}
    like("InternVL3.5-8B")
    seen = fake.served[0]
    assert [image.size for image in seen.pictures] == [(448, 448)] * 16
    assert (seen.rate, seen.thinks, bool(seen.constraint)) == (0.8, False, True)


@pytest.mark.parametrize(
    ("name", "provider", "words", "figures"),
    [
        ("Gemini 3.8 Flash", "gemini", [], "Gemini 3.8 Flash: macro 82.59, micro 82.30"),
        ("Qwen3.5-27B", "local", ["--effort", "on"], "Qwen3.5-27B Thinking: macro 74.91, micro 74.69"),
        ("Eagle2.5-8B", "local", [], "Eagle2.5-8B: macro --, micro 62.00"),
    ],
)
def test_our_score_is_shown_beside_the_published_one(like, fake, name, provider, words, figures):
    fake.flags = {"model": "Qwen/Qwen3.5-27B"}
    shown = like(name, *words, provider=provider).out
    assert f"Published for {figures}" in shown
    assert "This run, which is not complete: macro 50.00, micro 50.00" in shown


def test_other_questions_get_the_settings_but_not_the_published_score(cli, aimed, fake):
    shown = cli("run", "--like", "GPT-6.1 Sol", *aimed(), "--limit", 1).out
    assert fake.served[0].body["model"] == "gpt-6.1-sol"
    assert "Published" not in shown


def test_a_wrong_name_or_benchmark_is_refused(like):
    assert "Did you mean 'Gemini 3.8 Flash'" in like("Gemini 3.9 Flash", expect=2).err
    assert "vector has its own" in like("PLM-8B", "--benchmark", "vector", expect=2).err
