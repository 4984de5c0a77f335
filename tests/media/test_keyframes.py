"""`--seek keyframe`, judged by the pictures that come out."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apieval.media.decode import frames as decode
from apieval.media.decode.header import read_header
from apieval.media.plan.clip import Clip, VideoInfo
from apieval.media.plan.layout import MediaOptions, choose, lay_out, snapped
from apieval.media.store import saving
from apieval.media.store.frames import FrameStore
from tests import clips
from tests.media.odd_files import clip_of, shown

# Twelve seconds with a keyframe every two.
STEADY = {"sc_threshold": "0"}
ENCODINGS = {
    "h264.mp4": {"options": STEADY},
    "open_gop.mp4": {"options": STEADY | {"x264-params": "open-gop=1:bframes=3:b-adapt=0"}},
    "h264.mkv": {"options": STEADY},
    "h264.ts": {"options": STEADY},
    "vp9.webm": {"options": {"keyint_min": "20", "deadline": "realtime"}},
    "mpeg2.mkv": {"codec": "mpeg2video", "options": {"sc_threshold": "1000000000", "bf": "0"}},
    "mpeg4.avi": {"options": {"sc_threshold": "1000000000", "bf": "0"}},
}
HOUR = VideoInfo(3600, 108_000, (1280, 720), 0, False, "h264", True, False, keyframes=432)


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keyframes")
    return {name: clips.make(folder / name, seconds=12, **how) for name, how in ENCODINGS.items()}


@pytest.fixture
def long_questions(tmp_path):
    return clips.write_questions(tmp_path / "q", 2, clips=1, seconds=12, options=STEADY)


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize(
    ("interval", "count", "spacing", "times"),
    [
        # From 1.5, 4.5, 7.5 and 10.5.
        ((0, 12), 4, "middles", [2, 4, 8, 10]),
        # From 3.2 to 5.2 in steps of 0.5, so only 4.2 is near enough.
        ((3, 5.5), 5, "middles", [3.2, 3.7, 4, 4.7, 5.2]),
        # Exactly half the gap away is too far.
        ((3, 5), 2, "middles", [3.5, 4.5]),
        # From 3.3 and 4.6. Both are nearest to 4, and only one is near enough.
        ((2.1, 6), 2, "ends", [3.3, 4]),
        # The keyframes at 2 and 6 are outside the interval.
        ((2.1, 6), 3, "ends", [2.1, 4, 5.9]),
        ((3, 6), 1, "middles", [4]),
        ((2.5, 3.5), 1, "middles", [3]),
    ],
)
def test_the_pictures_sent_are_those_of_the_recorded_times(encoded, name, interval, count, spacing, times):
    options = MediaOptions(fps=None, frames=count, spacing=spacing, seek="keyframe")
    sent = shown(clip_of(encoded[name], *interval), options)
    assert sent.times == sent.record["times"] == times


@pytest.mark.parametrize("name", ["h264.mp4", "open_gop.mp4", "h264.mkv", "vp9.webm", "mpeg2.mkv"])
def test_keyframes_alone_give_the_same_pictures_as_decoding_everything(encoded, name, monkeypatch):
    clip, plain = clip_of(encoded[name]), clips.watch(encoded[name].read_bytes()).pictures
    monkeypatch.delattr(decode, "every_frame")
    got = decode.sample(clip, 4, "middles", lambda frame: (frame.key_frame, frame.to_image()), "keyframe")
    assert got == [(time, (True, plain[10 * time].to_image())) for time in (2, 4, 8, 10)]


@given(
    gaps=st.lists(st.tuples(st.integers(1, 300), st.booleans()), min_size=2, max_size=60),
    count=st.integers(1, 20),
    spacing=st.sampled_from(["middles", "ends"]),
)
def test_no_frames_meet_or_change_places(gaps, count, spacing):
    times = [sum(gap for gap, _ in gaps[:index]) / 100 for index in range(len(gaps))]
    keyframes = [time for time, (_, is_key) in zip(times, gaps, strict=True) if is_key]
    clip = Clip(Path(), "", HOUR, times[1], times[-1] + 0.01)
    chosen = choose(times, clip.start, clip.end, count, spacing)
    moved = snapped(chosen, times, keyframes, clip)
    assert (moved, len(set(moved))) == (sorted(moved), len(set(chosen)))
    assert all(new == old or (new > 0 and times[new] in keyframes) for old, new in zip(chosen, moved, strict=True))


def test_a_run_shares_neither_frames_nor_answers_with_an_exact_one(run, fake, long_questions):
    exact, quick, spelt = (
        run("--frames", 4, "--timestamps", *flags, benchmark=long_questions).rows[0]
        for flags in ([], ["--seek", "Keyframe"], ["--seek", "exact"])
    )
    assert (exact["media"]["times"], quick["media"]["times"]) == ([1.5, 4.5, 7.5, 10.5], [2, 4, 8, 10])
    assert (len(fake.arrived), spelt["key"], "seek" in exact["settings"]) == (4, exact["key"], False)
    assert quick["settings"]["seek"] == "keyframe"
    assert "8.00 s" in str(fake.arrived[-1].body)


def test_it_is_refused_where_the_server_picks_the_frames(run, fake):
    assert "Use --media frames" in run("--seek", "keyframe", provider="gemini", expect=2).err
    assert not fake.arrived
    run("--seek", "keyframe", "--media", "frames", "--limit", 1, provider="gemini")


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "vp9.webm"])
def test_a_header_tells_how_many_keyframes_there_are(encoded, name):
    assert read_header(encoded[name]).keyframes == clip_of(encoded[name]).info.keyframes == 6


def test_the_saving_counts_each_long_clip_once(tmp_path):
    def minutes(videos, info=HOUR, **options):
        options = MediaOptions(**{"fps": None, "frames": 64} | options)
        found = saving.KeyframeSaving(options, FrameStore(tmp_path, 1))
        for clip in [Clip(Path(), str(video), info, 0, 3600) for video in videos]:
            found.add([clip], lay_out([clip], options))
        return found.minutes(decoders=2)

    assert minutes(range(100)) == minutes([*range(100)] * 3) == 15
    assert minutes(range(10)) == minutes(range(100), frames=1000) == minutes(range(100), seek="keyframe") == 0
    assert minutes(range(100), replace(HOUR, orderly=False)) == minutes(range(100), form="none") == 0


def test_it_is_suggested_only_while_the_decoding_is_still_to_do(run, long_questions, monkeypatch):
    def suggested(*flags):
        result = run("--frames", 4, "--frame-dir", "frames", *flags, benchmark=long_questions)
        return "--seek keyframe would save about" in result.out + result.err

    assert not suggested("--dry-run")
    monkeypatch.setattr(saving, "_PIXELS_A_SECOND", 100)
    assert suggested()
    assert not suggested("--effort", "low")
