"""`show`: one question of a run, and its request made again."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from apieval.benchmarks.load import load
from apieval.core.subtitles import SubtitleFile
from tests import clips
from tests.conftest import PRICE


@pytest.mark.parametrize(
    ("provider", "flags"),
    [
        ("openai", ["--system", "Be brief.", "--constrain", "--timestamps", "--probe", "rotate-options"]),
        ("anthropic", ["--effort", "low", "--strategy", "describe-first"]),
        ("gemini", []),
        ("local", ["--probe", "text-only", "--temperature", 0]),
    ],
)
def test_the_saved_body_is_the_one_that_was_sent(run, cli, fake, monkeypatch, provider, flags):
    done = run("--limit", 1, *PRICE, *flags, provider=provider)
    sent, requests = fake.served[-1].body, len(fake.paths)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(name)
    shown = cli("show", done.folder, done.rows[0]["id"], "--save", "saved")
    assert json.loads(Path("saved/request.json").read_bytes()) == sent
    assert not shown.err and len(fake.paths) == requests


def test_a_question_can_be_previewed_before_it_is_asked(run, cli, aimed, fake):
    path, flags = clips.write_questions(Path("data"), 1), ["--frames", 2, "--system", "Be brief."]
    shown = cli("run", "--show", "q0", "--dry-run", *aimed("openai", path), *flags).out
    assert all(words in shown for words in ("Be brief.", "2 frames of 64×48", "Answer with the letter."))
    preview = run(*flags, "--dry-run", "--show", "q0", "--save", "saved", benchmark=path).json["preview"]
    assert "q0" in run("--dry-run", "--show", "0", benchmark=path, expect=2).err
    assert "--dry-run" in run("--show", "q0", benchmark=path, expect=2).err
    assert not fake.paths and not Path("runs").exists()
    run(*flags, benchmark=path)
    assert json.loads(Path("saved/request.json").read_bytes()) == fake.served[-1].body
    assert preview["prompt"] == fake.served[-1].text


@pytest.fixture
def finished(run, monkeypatch):
    """A run with subtitles, and its frames reversed."""

    def subtitled(*given, **named):
        benchmark = load(*given, **named)
        (question,) = benchmark.questions
        segment = question.segments[0]._replace(subtitle_file=SubtitleFile("0.srt", Path("data/0.srt")))
        return replace(benchmark, questions=[replace(question, segments=(segment,))])

    for module in ("workspace", "locate"):
        monkeypatch.setattr(f"apieval.run.{module}.load", subtitled)
    path = clips.write_questions(Path("data"), 1)
    Path("data/0.srt").write_text("1\n00:00:00,000 --> 00:00:02,000\nHello there\n")
    return run("--frames", 3, "--probe", "reverse", "--subtitles", benchmark=path).folder


def test_frames_are_saved_in_the_order_shown(cli, fake, finished):
    assert "Hello there" in cli("show", finished, "q0", "--save", "saved").out
    assert [clips.read(Image.open(path)) for path in sorted(Path("saved").glob("*.jpg"))] == fake.served[-1].codes
    assert json.loads(Path("saved/request.json").read_bytes()) == fake.served[-1].body
    Path("data/0.srt").write_text("1\n00:00:00,000 --> 00:00:02,000\nGoodbye\n")
    assert "cannot be made again" in cli("show", finished, "q0", "--save", "saved", expect=2).err


def test_another_video_never_passes_for_the_one_shown(cli, finished):
    shutil.copytree("data", "copy")
    clips.make(Path("data/0.mp4"), clip=7)
    assert "not the file that the run used" in cli("show", finished, "q0", "--save", "saved", expect=2).err
    assert len(cli("show", finished, "q0", "--save", "saved", "--videos", "copy", "--json").json["saved"]) == 5


def test_a_preview_replaces_only_an_earlier_one(cli, run):
    for frames in (3, 2):
        done = run("--limit", 1, "--frames", frames)
        cli("show", done.folder, question := done.rows[0]["id"], "--save", "saved")
        Path("saved/notes.txt").write_text("mine")
    assert len(list(Path("saved").glob("*.jpg"))) == 2
    shutil.copytree("saved", "mine", ignore=shutil.ignore_patterns("preview.json"))
    assert "not from apieval" in cli("show", done.folder, question, "--save", "mine", expect=2).err


def test_it_shows_the_thoughts_the_reading_and_the_judge(cli, run, fake):
    clips.make(Path("a.mp4"))
    path = clips.write_lines(
        Path("q.jsonl"), [{"id": "seat", "video": "a.mp4", "question": "On what?", "answer": "sofa"}]
    )
    fake.model = lambda seen: "<think>It looks soft.</think>a \x1b[31mcouch" if seen.pictures else "yes"
    done = run("--judge", "local/fake/vlm", "--frames", 2, *PRICE, provider="local", benchmark=path)
    shown = cli("show", done.folder, "seat").out
    for said in (
        "frames: 2",
        "On what?",
        "Thoughts\n  It looks soft.",
        "a \\x1b[31mcouch",
        '"correct": true',
        "Marked right",
    ):
        assert said in shown
    assert cli("show", done.folder, "seat", "--json").json["judge"]["reply"] == "yes"
    assert "Did you mean seat?" in cli("show", done.folder, "saet", expect=2).err
    assert "has 1 repeat" in cli("show", done.folder, "seat", "--repeat", 1, expect=2).err
    assert "needs --save" in cli("show", done.folder, "seat", "--data", ".", expect=2).err
