"""Subtitle files as sites and editors save them."""

from pathlib import Path

import pytest

from apieval.benchmarks.subtitles import read_cues
from apieval.core.subtitles import Cue
from apieval.errors import ApievalError


def cues(*blocks, encoding="utf-8"):
    timed = (f"00:{start:06.3f} --> 00:{end:06.3f}\n{said}" for start, end, said in blocks)
    Path("a.vtt").write_text("\n\n".join(["WEBVTT", *timed]), encoding=encoding)
    return read_cues(Path("a.vtt"))


def test_rolling_captions_give_each_line_once_while_it_is_on_screen():
    rolling = [(0, 2, " \none<c> é</c>"), (2, 2.01, "one é\n "), (2.01, 4, "one é\ntwo"), (4, 6, "two\nthree")]
    assert cues(*rolling) == (Cue(0, 4, "one é"), Cue(2.01, 6, "two"), Cue(4, 6, "three"))


def test_speech_that_repeats_itself_is_kept():
    assert [cue.text for cue in cues((0, 1, "No."), (1, 2, "No."))] == ["No.", "No."]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings(encoding):
    assert cues((0, 1, "It’s a café."), encoding=encoding) == (Cue(0, 1, "It’s a café."),)


def test_an_empty_file_is_no_silent_video():
    Path("a.srt").touch()
    with pytest.raises(ApievalError, match=r"a\.srt is empty"):
        read_cues(Path("a.srt"))
