"""A time in a label, a joined video, a subtitle and an answer means the same moment."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apieval.benchmarks.load import load
from apieval.benchmarks.spec import built_in
from apieval.core.subtitles import Cue, Subtitles
from apieval.media.plan.clip import Clip, VideoInfo
from apieval.media.plan.clock import nominal_moments
from apieval.media.plan.corrections import clock_corrections
from apieval.media.plan.layout import MediaOptions, lay_out
from apieval.media.plan.subtitles import nominal_text
from tests import clips
from tests.media.odd_files import NATIVE, clip_of, shown

SPAN = {"id": "span", "video": "a.mp4", "question": "When?", "answer": "3-5"}
CHOICE = {"id": "choice", "video": "a.mp4", "question": "Which?", "candidates": ["x", "y"], "answer": "x"}
SRT = "1\n00:00:02,500 --> 00:00:05,000\nHello\n"


def imagined(seconds, frames=None, **more):
    info = VideoInfo(seconds, frames or round(seconds * 25), (64, 48), 0, False, "h264", True, False)
    return replace(Clip(Path("a.mp4"), "a", info, 0, seconds), **more)


def questions(*rows):
    clips.make(Path("d/a.mp4"), seconds=8, rate=5)
    return clips.write_lines(Path("d/q.jsonl"), rows)


def test_a_span_counts_from_the_start_of_its_interval(run, fake):
    fake.model = lambda _: "1 - 3"
    done = run("--frames", 2, benchmark=questions(SPAN | {"start": 2, "end": 6}))
    assert [code.time for code in fake.served[0].codes] == [3, 5]
    assert fake.served[0].texts[:2] == ["1.00 s", "3.00 s"]
    assert (done.rows[0]["gold"], done.rows[0]["correct"]) == ([1, 3], True)


@pytest.mark.parametrize("interval", [{"start": 30, "end": 60}, {"start": 4}, {"end": 4}])
def test_a_span_outside_its_interval_is_a_bad_row(interval):
    (problem,) = load(str(clips.write_lines(Path("q.jsonl"), [SPAN | interval]))).problems
    assert "from the start of the video file" in problem.example


def test_a_span_that_starts_after_the_video_is_refused(cli):
    said = cli("data", "check", questions(SPAN | {"answer": [120, 340], "kind": "span"}), expect=2).out
    assert "from 120 to 340 s, and 8.00 s are shown" in said


def test_a_joined_video_states_its_true_times_where_they_are_asked_for(run, cli, fake):
    done = run("--frames", 4, provider="gemini", benchmark=questions(SPAN, CHOICE))
    span, choice = sorted(fake.served, key=lambda seen: "Which?" in seen.text)
    stated = re.search(r"they are (.*) s\.", span.text)[1]
    assert [float(time) for time in stated.split(",")] == [code.time for code in span.codes] == [1, 3, 5, 7]
    assert "frames" not in choice.text
    marks = {row["id"]: row["segments"][0].get("corrections") for row in done.rows}
    assert marks == {"span": ["frame-times"], "choice": None}
    assert stated in cli("show", done.folder, "span", "--save", "s").out + Path("s/prompt.txt").read_text()
    Path("d/a.mp4").unlink()
    run("--frames", 4, provider="gemini", benchmark="d/q.jsonl")
    assert len(fake.served) == 2


def test_native_video_starts_at_zero_where_times_are_asked_for(run, fake):
    interval = {"start": 1}
    run(provider="gemini", benchmark=questions(SPAN | interval, CHOICE | interval))
    span, choice = sorted(fake.served, key=lambda seen: "Which?" in seen.text)
    first = [clips.read(seen.video.pictures[0].to_image()).time for seen in (span, choice)]
    assert first == [1, 0]


def test_a_copy_that_starts_on_a_keyframe_is_still_a_copy():
    clip = replace(clip_of(clips.make(Path("a.mp4"), seconds=8, rate=5, options={"sc_threshold": "0"}), 2), timed=True)
    record = shown(clip, NATIVE).record
    assert (record["method"], record["offsets"]) == ("remuxed", None)


def test_subtitles_that_belong_among_frames_have_times_beside_a_video(run, fake):
    questions(CHOICE | {"subtitles": "a.srt", "start": 1, "end": 5})
    Path("d/a.srt").write_text(SRT)
    Path("d/b.toml").write_text('annotations = "q.jsonl"\nsubtitles = { rule = "interleaved" }')
    done = run("--subtitles", "--frames", 2, provider="gemini", benchmark="d/b.toml")
    assert "[1.50 - 4.00 s] Hello" in fake.served[0].text
    assert "1.00, 3.00 s" in fake.served[0].text
    assert done.rows[0]["segments"][0]["corrections"] == ["cue-times", "frame-times"]


def test_the_times_of_cues_give_no_probe_away():
    subtitles = Subtitles((Cue(0.5, 1.5, "first"), Cue(6.5, 7.5, "last")), "interleaved")
    text = nominal_text(subtitles, [imagined(8)], MediaOptions("mp4", frames=4, probe="reverse"))
    assert text == "[1.00 s] last\n[7.00 s] first"


def test_labels_run_through_clips_of_unequal_length(run, fake):
    clips.make(Path("d/b.mp4"), seconds=2, rate=10)
    done = run("--frames", 4, benchmark=questions(SPAN | {"video": ["b.mp4", "a.mp4"]}))
    assert fake.served[0].texts[:4] == ["0.50 s", "1.50 s", "4.00 s", "8.00 s"]
    assert done.rows[0]["segments"][0]["corrections"] == ["clip-labels"]


@given(st.floats(2, 30_000), st.integers(2, 48))
def test_a_joined_video_lasts_as_long_as_its_clip(seconds, frames):
    clip, options = imagined(seconds), MediaOptions("mp4", None, frames)
    rate = lay_out([clip], options).rate
    assert frames / rate == pytest.approx(seconds, abs=0.5)
    as_before = rate == lay_out([clip], replace(options, form="frames")).rate
    assert clock_corrections([clip], None, options) == ([] if as_before else ["joined-rate"])


def test_a_long_joined_video_plays_on_time():
    folder = clips.make_folder(Path("frames"), seconds=32, rate=1)
    clip = clip_of(folder, rate=32 / 2950)
    seen = shown(clip, MediaOptions("mp4", None, 32))
    assert 32 / seen.record["fps"] == pytest.approx(2950, abs=0.25)
    assert seen.times == list(range(32))


@pytest.mark.parametrize(
    ("name", "clip", "numbers"),
    [
        ("tomato", imagined(15.1, 151), range(0, 151, 10)),
        ("longvideobench", imagined(10.5, 105), range(0, 100, 10)),
        ("longvideobench", imagined(100, 1000), range(0, 31 * 32, 31)),
    ],
)
def test_a_benchmark_shows_the_frames_that_its_authors_show(name, clip, numbers):
    defaults = built_in(name).defaults
    options = MediaOptions(fps=None, frames=defaults["frames"], spacing=defaults["spacing"])
    assert [round(moment.time * 10) for moment in nominal_moments([clip], options)] == list(numbers)


@pytest.mark.parametrize("flags", [[], ["--out", "run"]])
def test_a_new_span_question_changes_no_other(run, cli, fake, flags):
    run("--frames", 2, *flags, benchmark=questions(CHOICE))
    done = run("--frames", 2, *flags, benchmark=questions(CHOICE, SPAN))
    assert [seen.texts[:-1] for seen in fake.served] == [[], ["2.00 s", "6.00 s"]]
    assert {row["id"]: row["settings"]["timestamps"] for row in done.rows} == {"choice": False, "span": True}
    assert not cli("show", done.folder, "span", "--save", "saved").err
    run("--frames", 2, "--out", "alone", benchmark=questions(SPAN))
    assert len(fake.served) == 2


def test_labels_can_be_turned_off_for_a_span_question(run, fake):
    folders = [
        run("--frames", 2, *flag, benchmark=questions(CHOICE, SPAN)).folder for flag in ([], ["--no-timestamps"])
    ]
    assert folders[0] != folders[1] and [len(seen.texts) for seen in fake.served[2:]] == [1]
