"""The way of a question, through each provider's real SDK and the fake server."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from apieval_providers.hosted import gemini
from tests import clips
from tests.conftest import KEYS, PRICE
from tests.fake.core import Said

EVERY_PROVIDER = ["gemini", "openai", "anthropic", "local", "openrouter"]


@pytest.mark.parametrize("provider", EVERY_PROVIDER)
def test_a_run_scores_what_the_model_saw(run, fake, provider):
    fake.server = "openrouter" if provider == "openrouter" else "plain"
    result = run(provider=provider)
    assert (result.json["macro"], result.json["micro"], result.json["complete"]) == (66.67, 66.67, True)
    assert {name: (task["correct"], task["total"]) for name, task in result.json["tasks"].items()} == {
        "one": (4, 6),
        "two": (4, 6),
    }
    assert [len(seen.pictures) for seen in fake.served] == [4] * 12
    assert "\n(A) 0\n(B) 1\n(C) 2\n(D) 3\n" in fake.served[0].text
    assert "Warning" not in result.err


def test_gemini_gets_the_published_setting(run, fake):
    row = run("--effort", "medium", provider="gemini").rows[0]
    body = fake.served[0].body
    video = body["contents"][0]["parts"][0]
    assert (video["inlineData"]["mimeType"], video["videoMetadata"], video["mediaProcessing"]) == (
        "video/mp4",
        {"fps": 2},
        "STATIC",
    )
    assert body["generationConfig"]["mediaResolution"] == "MEDIA_RESOLUTION_HIGH"
    assert body["generationConfig"]["thinkingConfig"] == {"thinkingLevel": "MEDIUM"}
    wanted = {"fps": 2, "media": "video", "media_resolution": "MEDIA_RESOLUTION_HIGH", "thinking_level": "MEDIUM"}
    assert wanted.items() <= row["settings"].items()
    assert (row["media"]["kind"], row["media"]["fps"], row["media"]["method"]) == ("video", 2, "remuxed")


def test_openai_gets_the_published_setting(run, fake):
    row = run("--effort", "medium").rows[0]
    body = fake.served[0].body
    assert [part.get("detail") for part in body["input"][0]["content"]] == ["original"] * 4 + [None]
    assert (body["reasoning"], body["store"]) == ({"effort": "medium"}, False)
    assert {"fps": 2, "media": "frames", "detail": "original", "effort": "medium"}.items() <= row["settings"].items()
    assert row["media"]["times"] == [code.time for code in fake.served[0].codes] == [0.2, 0.7, 1.2, 1.7]


def test_local_sends_no_extra_field(run, fake):
    run(provider="local")
    assert fake.served[0].body.keys() == {"model", "messages", "max_tokens", "stream", "stream_options"}


@pytest.mark.parametrize(
    ("provider", "flags", "path", "expected"),
    [
        (
            "gemini",
            "--model gemini-2.5-flash-lite --effort none",
            "generationConfig.thinkingConfig",
            {"thinkingBudget": 0},
        ),
        (
            "gemini",
            "--model gemini-2.5-flash-lite --effort low",
            "generationConfig.thinkingConfig",
            {"thinkingBudget": 1024},
        ),
        ("gemini", "--model gemini-9 --yes --effort high --temperature 0.5", "generationConfig.temperature", 0.5),
        ("gemini", "--media frames --resolution low", "generationConfig.mediaResolution", "MEDIA_RESOLUTION_LOW"),
        ("openai", "--model gpt-future --yes --effort max", "reasoning.effort", "max"),
        ("openai", "--model gpt-4o", "input.0.content.0.detail", "high"),
        ("anthropic", "--effort high", "output_config.effort", "high"),
        ("anthropic", "--effort high", "thinking.type", "adaptive"),
        ("anthropic", "--effort none", "thinking.type", "disabled"),
        ("anthropic", "--model claude-haiku-4-5 --effort medium", "thinking.budget_tokens", 8192),
    ],
)
def test_settings_reach_the_wire(run, fake, provider, flags, path, expected):
    run(*flags.split(), "--limit", 1, provider=provider)
    value = fake.served[0].body
    for step in path.split("."):
        value = value[int(step) if step.isdigit() else step]
    assert value == expected


@pytest.mark.parametrize(
    ("provider", "flags", "named"),
    [
        ("gemini", "--effort none", "--effort none"),
        ("gemini", "--model gemini-3.8-flash --effort minimal", "low, medium, high"),
        ("gemini", "--temperature 0", "--temperature"),
        ("gemini", "--fps 30", "--fps 30"),
        ("gemini", "--timestamps", "--timestamps"),
        ("anthropic", "--audio", "--no-audio"),
        ("gemini", '--extra-body {"generationConfig":{"maxOutputTokens":9}}', "maxOutputTokens"),
        ("openai", "--media video", "--media video"),
        ("openai", "--model gpt-6.1-sol --effort none", "--effort none"),
        ("openai", "--model gpt-4o --effort low", "--effort low"),
        ("openai", "--model gpt-4o --resolution original", "--resolution original"),
        ("openai", "--frames 2000", "1500"),
        ("openai", "--revision v1", "--provider local"),
        ("anthropic", "--size 3000x3000", "--max-pixels"),
        ("anthropic", "--model claude-haiku-4-5 --max-frames 200", "100 frames"),
        ("anthropic", "--tier flex", "no flex tier"),
        ("local", "--media video", "--media frames"),
        ("local", "--resolution low", "--resolution"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_any_request(run, fake, provider, flags, named):
    assert named in run(*flags.split(), provider=provider, expect=2).err
    assert not fake.arrived


@pytest.mark.parametrize("provider", ["gemini", "openai", "local"])
def test_a_second_run_sends_nothing(run, fake, provider):
    weights = ["--revision", "v1"] if provider == "local" else []
    first = run(*weights, provider=provider)
    resumed, elsewhere = run(*weights, provider=provider), run(*weights, "--out", "other", provider=provider)
    assert len(fake.arrived) == len(resumed.rows) == 12
    assert resumed.folder == first.folder
    assert all(row["cached"] for row in elsewhere.rows)
    assert (elsewhere.json["tasks"], elsewhere.json["cost_usd"]) == (first.json["tasks"], 0)


def test_a_cached_run_needs_no_key_and_loads_no_sdk_or_decoder(run, aimed, monkeypatch):
    run()
    for name in KEYS:
        monkeypatch.delenv(name)
    heavy = "{'openai', 'google.genai', 'av', 'PIL', 'genai_prices'}"
    script = f"import sys; from apieval.cli.main import main; assert main() == 0; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script, "run", *map(str, aimed()), "--out", "other"], check=True)


def test_unknown_weights_share_nothing_and_say_what_is_old(run, fake):
    run(provider="local")
    run("--out", "other", provider="local")
    assert len(fake.arrived) == 24
    assert "12 answers are from an earlier start" in run(provider="local").err
    assert len(fake.arrived) == 24


def test_a_change_sends_exactly_the_affected_questions(run, fake, questions, tmp_path):
    mine = shutil.copytree(questions.parent, tmp_path / "mine") / questions.name

    def sent(*flags):
        before = len(fake.served)
        result = run(*flags, benchmark=mine)
        assert result.json["complete"]
        return sorted(int(re.search(r"\d+", seen.text)[0]) for seen in fake.served[before:])

    everything = list(range(12))
    assert sent() == sent("--fps", 1) == sent("--effort", "low") == everything
    assert sent("--concurrency", 2, "--seed", 5, "--max-cost", 9) == []
    (tmp_path / "prompt.toml").write_text('two = "{question}\\n{options}\\nPick one."')
    assert sent("--prompt", "prompt.toml") == everything[1::2]
    rows = clips.read_lines(mine)
    rows[3]["start"] = 1
    clips.write_lines(mine, rows)
    assert sent() == [3]
    clips.make(mine.parent / "7.mp4", 7, rate=12)
    assert sent() == [7]


def test_a_corrected_answer_is_marked_again_for_free(run, fake, questions, tmp_path):
    mine = shutil.copytree(questions.parent, tmp_path / "mine") / questions.name
    run(benchmark=mine)
    clips.write_lines(mine, [row | {"answer": "3"} if row["id"] == "q2" else row for row in clips.read_lines(mine)])
    assert run(benchmark=mine).json["micro"] == 75
    assert len(fake.arrived) == 12


def test_an_answer_to_an_old_request_does_not_count(run, cli, fake, questions, tmp_path):
    mine = shutil.copytree(questions.parent, tmp_path / "mine") / questions.name
    run(benchmark=mine)
    clips.make(mine.parent / "7.mp4", 7, rate=12)
    stopped = run("--max-cost", 0, benchmark=mine, expect=3)
    assert cli("score", stopped.folder, "--json").json["counts"]["not_attempted"] == 1


def test_finished_questions_do_not_need_their_videos(run, fake, questions, tmp_path):
    mine = shutil.copytree(questions.parent, tmp_path / "mine") / questions.name
    run(benchmark=mine)
    (mine.parent / "7.mp4").unlink()
    assert run(benchmark=mine).json["complete"]


def test_other_settings_for_a_folder_are_refused_by_name(run):
    run("--out", "here", "--limit", 1)
    refusal = run("--out", "here", "--fps", 1, "--effort", "low", expect=2).err
    assert "--fps is 2.0, not 1.0" in refusal
    assert "--effort is None, not low" in refusal


def test_identical_requests_are_paid_for_once(run, fake, questions, tmp_path):
    row = clips.read_lines(questions)[0] | {"video": str(questions.parent / "0.mp4")}
    twins = clips.write_lines(tmp_path / "twins.jsonl", [row | {"id": name} for name in "abc"])
    assert run(benchmark=twins).json["counts"]["correct"] == 3
    assert len(fake.arrived) == 1


def test_a_limit_is_a_seeded_sample_over_the_tasks_and_never_a_result(run, many_questions):
    def sample(*flags):
        result = run("--limit", 6, "--no-cache", "--out", str(flags), *flags, benchmark=many_questions)
        assert not result.json["complete"]
        assert [task["total"] for task in result.json["tasks"].values()] == [3, 3]
        return {row["id"] for row in result.rows}

    assert sample() == sample("--concurrency", 1) != sample("--seed", 1)


def test_openai_writes_its_prompt_cache_only_for_media_that_is_shown_again(run, fake, tmp_path):
    fake.latency = lambda seen: 0.05
    run("--size", "800x800", benchmark=clips.write_questions(tmp_path / "q", 4, clips=3))
    marked = [seen for seen in fake.served if "prompt_cache_breakpoint" in json.dumps(seen.body)]
    assert all(seen.body["prompt_cache_options"] == {"mode": "explicit"} for seen in fake.served)
    assert [seen.codes[0].clip for seen in marked] == [0, 0]
    assert all("prompt_cache_breakpoint" in seen.body["input"][0]["content"][-2] for seen in marked)
    assert marked[1].at - marked[0].at >= 0.05


def test_time_labels_count_from_the_interval(run, fake, tmp_path):
    clips.make(tmp_path / "v.mp4", seconds=6)
    row = {"video": "v.mp4", "question": "?", "candidates": ["x", "y"], "answer": "x", "start": 3, "end": 4}
    run("--timestamps", benchmark=clips.write_lines(tmp_path / "q.jsonl", [row]))
    assert fake.served[0].texts[:-1] == ["0.20 s", "0.70 s"]
    assert [code.time for code in fake.served[0].codes] == [3.2, 3.7]


def test_frames_are_thinned_evenly_to_fit_a_request(run, fake, monkeypatch):
    whole = run("--media", "frames", "--fps", 10, "--limit", 1, provider="gemini").rows[0]["media"]
    monkeypatch.setattr(gemini, "INLINE_BYTES", whole["bytes"] // 2)
    result = run("--media", "frames", "--fps", 10, "--limit", 1, "--no-cache", "--out", "thin", provider="gemini")
    media = result.rows[0]["media"]
    assert (media["thinned_from"], media["frames"], media["fps"]) == (20, 9, 4.5)
    assert (media["times"][0], media["times"][-1]) == (0.1, 1.8)
    assert "fewer frames" in result.err
    fixed = run("--media", "frames", "--frames", 20, "--limit", 1, provider="gemini", expect=3)
    assert "--max-pixels" in fixed.rows[0]["error"]


@pytest.mark.parametrize("provider", ["gemini", "openai", "anthropic", "local"])
def test_truncation_and_refusal_are_the_models_outcomes(run, fake, provider):
    fake.model = lambda seen: [Said("A", 1, 10**6), Said("No.", refused=True), "Who knows", "D"][seen.codes[0].clip % 4]
    result = run(*PRICE, provider=provider)
    wanted = {"truncated": 3, "refused": 3, "unparsed": 3, "correct": 3, "failed": 0}
    assert wanted.items() <= result.json["counts"].items()
    assert (result.json["micro"], result.json["complete"]) == (25, True)
    assert result.json["cost_usd"] == pytest.approx(fake.bill)
    assert "To ask only those again" in result.err


def test_describe_first_shares_caches_and_records_the_description(run, fake, tmp_path):
    fake.model = lambda seen: "A" if "(A)" in seen.text else f"1. Clip {seen.codes[0].clip} plays"
    mine = clips.write_questions(tmp_path / "q", 6, clips=2)
    result = run("--strategy", "describe-first", *PRICE, benchmark=mine)
    answers = [seen for seen in fake.served if "(A)" in seen.text]
    assert (len(fake.served), len(answers)) == (8, 6)
    assert all(
        f"1. Clip {seen.codes[0].clip} plays" in seen.text and seen.text.endswith("the letter.") for seen in answers
    )
    assert {row["description"] for row in result.rows} == {"1. Clip 0 plays", "1. Clip 1 plays"}
    assert result.json["cost_usd"] == pytest.approx(fake.bill)
    run("--strategy", "describe-first", benchmark=mine)
    run("--strategy", "describe-first", "--out", "other", benchmark=mine)
    assert len(fake.served) == 8


def test_repeats_are_asked_and_cached_apart(run, fake):
    run()
    result = run("--repeats", 3)
    assert len(fake.served) == len({row["key"] for row in result.rows}) == 36
    assert (result.json["tasks"]["one"]["total"], result.json["macro"]) == (18, 66.67)


def test_extra_fields_in_another_spelling_join_ours_and_never_replace_them(run, fake):
    run("--limit", 1, "--extra-body", '{"generation_config": {"topK": 20}}', provider="gemini")
    assert fake.served[0].body["generationConfig"].keys() == {"topK", "maxOutputTokens", "mediaResolution"}
    clash = '{"generation_config": {"max_output_tokens": 8000}}'
    assert "would replace `maxOutputTokens`" in run("--extra-body", clash, provider="gemini", expect=2).err
