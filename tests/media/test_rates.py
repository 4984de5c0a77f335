"""Uneven frame rates, the cap on frames, and which clips get new cache keys."""

from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apieval.media.plan.clip import Clip, VideoInfo
from apieval.media.plan.corrections import corrections
from apieval.media.plan.layout import MediaOptions, choose, lay_out
from tests import clips
from tests.media.odd_files import FRAMES, NATIVE, clip_of, shown

SIXTEEN = MediaOptions(fps=None, frames=16)


def test_a_busy_interval_of_a_quiet_file_gets_all_its_frames(tmp_path):
    path = clips.make(tmp_path / "a.mp4", times=[*range(0, 60, 5), *(60 + n / 25 for n in range(50))])
    clip = clip_of(path, 60, 62)
    assert len(set(shown(clip, SIXTEEN).times)) == 16
    assert corrections(clip, SIXTEEN) == ("variable-rate",)
    assert corrections(clip, MediaOptions(fps=None, frames=2)) == ()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_still_counts_for_as_long_as_it_is_on_show(tmp_path, name):
    moving = [round(9 + n / 10, 1) for n in range(20)]
    path = clips.make(tmp_path / name, times=[0, 1, *moving])
    clip = clip_of(path, 2, 10)
    assert shown(clip, SIXTEEN).times == [1, *moving[:10]]
    assert shown(clip, MediaOptions(fps=1)).times == [1] * 7 + [9.5]
    native = shown(clip, NATIVE)
    assert (native.record["frames"], native.times) == (16, [1] * 14 + [9, 9.5])
    assert shown(clip_of(path, 0, 3), NATIVE).times == [0, 0, 1, 1, 1, 1]
    assert shown(clip_of(path, 3, 5), NATIVE).times == [1] * 4
    assert corrections(clip, FRAMES) == corrections(clip, NATIVE) == ("variable-rate",)
    assert corrections(clip_of(path, 9, 10), NATIVE, alone=True) == ()


@pytest.mark.parametrize(("name", "rate"), [("a.mp4", 1), ("a.mp4", 3), ("a.mkv", 30), ("a.avi", 25), ("a.ts", 24)])
def test_a_steady_file_needs_no_correction(tmp_path, name, rate):
    whole = clip_of(clips.make(tmp_path / name, seconds=3, rate=rate, sound=True))
    for start, end in [(0, whole.end), (0.1, 2.2), (1.01, 1.02)]:
        for options in (FRAMES, SIXTEEN, replace(SIXTEEN, spacing="ends"), replace(NATIVE, audio=True)):
            assert corrections(replace(whole, start=start, end=end), options) == ()


@given(
    gaps=st.lists(st.sampled_from([4, 4, 4, 10, 30, 200]), min_size=2, max_size=30),
    bounds=st.tuples(st.floats(0, 0.95), st.floats(0.01, 1)),
    options=st.builds(
        MediaOptions,
        frames=st.none() | st.integers(2, 20),
        spacing=st.sampled_from(["middles", "ends"]),
        paired=st.booleans(),
    ),
    copies=st.integers(1, 2),
)
def test_without_a_correction_an_uneven_file_gets_the_frames_of_a_steady_one(gaps, bounds, options, copies):
    *times, seconds = (total / 100 for total in accumulate([0, *gaps]))
    steady = VideoInfo(seconds, len(times), (64, 48), 0, False, "h264", True, False)
    start = round(bounds[0] * seconds, 2)
    end = min(seconds, start + max(0.01, round(bounds[1] * seconds, 2)))
    before, now = (Clip(Path(), "", info, start, end) for info in (steady, replace(steady, uneven_times=tuple(times))))

    def chosen(clip):
        counts = lay_out([clip] * copies, options).counts
        return [choose(times, start, end, count, options.spacing, clip.frames_among(times)) for count in counts]

    assert corrections(now, options) or chosen(now) == chosen(before)


@pytest.mark.parametrize("form", ["frames", "source"])
def test_the_cap_on_frames_is_recorded_only_where_it_lowers_the_rate(tmp_path, form):
    clip = clip_of(clips.make(tmp_path / "a.mp4", seconds=4))
    capped, free = MediaOptions(form=form, max_frames=4), MediaOptions(form=form, max_frames=8)
    assert (lay_out([clip], capped).capped_from, shown(clip, capped).record["capped_from"]) == (8, 8)
    assert "capped_from" not in shown(clip, free).record
    assert lay_out([clip], free, cap=2).capped_from is None
    assert lay_out([clip], replace(capped, fps=None, frames=8)).capped_from is None
