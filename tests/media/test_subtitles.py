"""Reading subtitle files, and showing their cues with the frames."""

import json
import re
from dataclasses import replace

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apieval.benchmarks.subtitles import LARGEST_BYTES, read_cues
from apieval.core.subtitles import Cue, Subtitles
from apieval.errors import ApievalError
from apieval.media.plan.layout import MediaOptions
from apieval.media.plan.subtitles import BLOCK_HEADING, nominal_text
from apieval.media.store.frames import FrameStore
from apieval.media.store.preparer import Preparer
from tests import clips
from tests.media.odd_files import InProcess, clip_of

# Four frames of the 8 s clip are at 1, 3, 5 and 7 s.
FOUR = MediaOptions(fps=None, frames=4)
CUES = (
    Cue(0.2, 1.2, "early"),
    Cue(1.6, 2.4, "between"),
    Cue(2.5, 5.5, "long"),
    Cue(5.1, 5.3, "brief"),
    Cue(6.9, 8, "late"),
)
BLOCK, INTERLEAVED = Subtitles(CUES, "block"), Subtitles(CUES, "interleaved")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("subtitles")


@pytest.fixture(scope="module")
def clip(folder):
    return clip_of(clips.make(folder / "a.mp4", seconds=8, rate=5))


def prepare(clip, subtitles, options=FOUR):
    async def prepared():
        preparer = Preparer(options, FrameStore(clip.path.parent / "store", 1e9), InProcess())
        async with preparer.prepared([clip], subtitles) as media:
            return media

    media = anyio.run(prepared)
    assert subtitles is None or media.record["subtitles"] == nominal_text(subtitles, [clip], options)
    return media


def test_a_block_has_the_cues_on_screen_once_each(clip):
    media = prepare(clip, BLOCK)
    assert (media.labels, media.preface) == (None, f"{BLOCK_HEADING}\nearly\nlong\nlate")
    assert prepare(clip, Subtitles((), "block")).preface == ""
    assert "subtitles" not in prepare(clip, None).record


def test_interleaved_cues_stand_by_their_midpoints(clip):
    media = prepare(clip, INTERLEAVED)
    assert (media.labels, media.preface) == (["early", "", "long", "brief"], "late")
    media = prepare(replace(clip, start=2, end=6), INTERLEAVED, replace(FOUR, frames=2, timestamps=True))
    assert (media.labels, media.preface) == (["1.00 s", "long\n3.00 s"], "brief")


@pytest.mark.parametrize("form", ["source", "mp4", "list", "none"])
def test_video_and_text_only_get_one_block(clip, form):
    media = prepare(clip, INTERLEAVED, MediaOptions(form, fps=0.5))
    untimed, times = re.subn(r"\[[\d.]+ - [\d.]+ s] ", "", media.preface)
    assert (media.labels, untimed) == (None, f"{BLOCK_HEADING}\nearly\nlong\nbrief\nlate")
    assert times == (0 if form == "none" else 4)


@pytest.mark.parametrize("probe", ["shuffle", "reverse", "single-frame"])
def test_cues_move_with_their_frames_under_a_probe(clip, probe):
    cues, options = tuple(Cue(t - 0.9, t + 0.5, f"at {t}") for t in (1, 3, 5, 7)), replace(FOUR, probe=probe)
    media = prepare(clip, Subtitles(cues, "interleaved"), options)
    expected = [f"at {time:g}" for time in media.record["times"]]
    assert (media.labels, media.preface) == (expected, "")
    assert prepare(clip, Subtitles(cues, "block"), options).preface.splitlines()[1:] == expected


def test_cues_that_share_a_frame_do_not_keep_their_order_under_a_probe(clip):
    subtitles = Subtitles(tuple(Cue(n / 10, 1.5, str(n)) for n in range(8)), "block")
    texts = [nominal_text(subtitles, [clip], replace(FOUR, probe=probe)) for probe in (None, "reverse", "shuffle")]
    assert texts[1] == texts[0][::-1]
    assert texts[2] not in texts[:2] and sorted(texts[2]) == sorted(texts[0])


def test_two_videos_cannot_share_subtitles(clip):
    with pytest.raises(ApievalError, match="one video"):
        nominal_text(BLOCK, [clip, replace(clip, sha256="other")], FOUR)


def clock(ms, mark):
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{mark}{ms % 1000:03}"


WORDS = st.lists(st.sampled_from(["42", "x<y", "Tom & Jo", "日本語", "a --> b", "3:30", "♪"]), min_size=1, max_size=3)


@given(
    st.lists(st.tuples(st.integers(0, 10**7), st.integers(1, 9000), WORDS), min_size=1, max_size=4),
    st.sampled_from(["srt", "vtt", "line", "text"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(["{}", "<i>{}</i>", '<FONT color="#fff">{}</FONT>', "{{\\an8}}{}", "<v Jo><c.red>{}</c>"]),
    st.integers(0, 3),
)
def test_every_way_of_saving_gives_the_same_cues(folder, rows, form, newline, bom, tags, blanks):
    rows = sorted((start, start + length, words) for start, length, words in rows)
    spoken = [(start, end, tags.format("\n".join(words))) for start, end, words in rows]
    if form == "srt":
        cues = (f"{n}\n{clock(a, ',')} --> {clock(b, ',')}\n{said}\n" for n, (a, b, said) in enumerate(spoken, 1))
        text = ("\n" * blanks).join(cues)
    elif form == "vtt":
        cues = (f"cue\n{clock(a, '.')} --> {clock(b, '.')} line:0\n{said}\n\nNOTE aside\n" for a, b, said in spoken)
        text = ("\n" * (blanks + 1)).join(["WEBVTT\nKind: captions\n", "STYLE\n::cue {}\n", *cues])
    elif form == "line":
        text = json.dumps([{"start": clock(a, "."), "end": clock(b, "."), "line": said} for a, b, said in spoken])
    else:
        text = json.dumps([{"timestamp": [a / 1000, b / 1000], "text": said} for a, b, said in spoken], indent=1)
    path = folder / f"cues.{form if form in ('srt', 'vtt') else 'JSON'}"
    path.write_text(bom + text, encoding="utf-8", newline=newline)
    assert read_cues(path) == tuple(Cue(a / 1000, b / 1000, " ".join(words)) for a, b, words in rows)


def test_shift_missing_ends_and_blank_cues(tmp_path):
    path = tmp_path / "a.json"
    path.write_text('[{"timestamp": [11, 12], "text": " "}, {"timestamp": [12, null], "text": "a &amp; b"}]')
    assert read_cues(path, shift=10, duration=30) == (Cue(2, 20, "a & b"),)
    path = tmp_path / "a.vtt"
    path.write_text("WEBVTT\n\n00:01.000 --> 00:02.000\n\nid\n00:02.000 --> 00:03.000\n \nhi<00:00:02.500><c> you</c>")
    assert read_cues(path) == (Cue(2, 3, "hi you"),)


FIRST = b"1\n00:00:01,000 --> 00:00:02,000\nHi\n\n2\n"


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.srt", FIRST + b"00:00:03,000 -> 00:00:04,000\nHo", "a.srt, line 6: expected times"),
        ("a.srt", FIRST + b"00:00:03,000 00:00:04,000\nHo", "a.srt, line 6: expected times"),
        ("a.srt", FIRST + b"00:00:03,000 --> soon\nHo", "a.srt, line 6: expected times"),
        ("a.srt", b"\n<html>Not found</html>", "a.srt, line 2: expected times"),
        ("a.json", b'[\n{"start": ', "a.json, line 2"),
        ("a.json", b'[{"timestamp": [1, null], "text": "a"}]', "a.json, row 0: the cue has no end"),
        ("a.json", b'[{"start": "soon", "end": 2, "line": "a"}]', 'row 0: "soon" is not a time'),
        ("a.json", b'[{"start": 1, "end": 2, "speech": "a"}]', "row 0: `text` is missing"),
    ],
)
def test_errors_name_the_place(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ApievalError, match=message):
        read_cues(tmp_path / name)


def test_a_huge_file_is_refused(tmp_path):
    (tmp_path / "a.srt").write_bytes(bytes(LARGEST_BYTES + 1))
    with pytest.raises(ApievalError, match="larger than 8 MB"):
        read_cues(tmp_path / "a.srt")
