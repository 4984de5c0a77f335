"""Telling what a model said from what an outage, an output limit or a spreadsheet left of it. No file labels these."""

import re
from collections.abc import Sequence
from itertools import groupby
from statistics import median
from typing import NamedTuple, cast

from apieval.answers.judging import may_be_judged
from apieval.answers.marking import KINDS
from apieval.answers.reading.text import sentences
from apieval.core.question import Question, question_fields
from apieval.core.rows import Row
from apieval_providers.contract import Outcome, Reply
from apieval_providers.wire.thoughts import split_thoughts

NO_REPLY = "the other tool got no reply"
OUTAGE = "the other tool's reply is empty, as in an outage"
CUT_BY_SPREADSHEET = "a spreadsheet cut the reply at 32,767 characters"

_LONGEST_CELL = 32_767
# A table of ids often holds extracted answers, and is then empty wherever none was found.
_MOST_EMPTY_IN_A_LOG, _MOST_EMPTY_IN_A_TABLE = 1 / 5, 2 / 3
_LONG_RUN, _LONG_LAST_RUN = 10, 5
# A video that was refused or did not decode leaves an empty reply for each of its questions, however many.
_FEWEST_VIDEOS = 4
# Short limits are part of some protocols, whose replies count as they stand.
_LONG_REPLY = 1000
_EXPLICIT = ("whole", "json", "tagged", "boxed", "stated", "leading", "set-apart")
_MID_SENTENCE = re.compile(r"(?:\b[a-z]+|[,:;(=-])\Z")


class Given(NamedTuple):
    question: Question
    # None where the other tool got no reply.
    text: str | None
    # Whether the tool counted as many tokens as it allowed.
    at_limit: bool = False


def as_replies(files: Sequence[Sequence[Given]], *, from_tool: bool) -> dict[str, Reply | str]:
    """By id: the model's reply, or why there is none. Each file's rows are in its own order."""
    usual_thoughts = _usual_thoughts([text for file in files for _, text, _ in file if text])
    replies: dict[str, Reply | str] = {}
    for file in files:
        empty = [given.text is not None and not given.text.strip() for given in file]
        videos = [given.question.video for given in file]
        lost = _outage(empty, videos, _MOST_EMPTY_IN_A_LOG if from_tool else _MOST_EMPTY_IN_A_TABLE)
        for place, given in enumerate(file):
            replies[given.question.id] = OUTAGE if place in lost else _reply(given, usual_thoughts)
    return replies


def _outage(empty: Sequence[bool], videos: Sequence[str], most: float) -> set[int]:
    """The places of the empty replies that are too many, or too close together, to be the model's."""
    places = {place for place, is_empty in enumerate(empty) if is_empty}
    if len(places) >= 3 and len(places) > most * len(empty):
        return places
    lost = set()
    for is_empty, group in groupby(range(len(empty)), empty.__getitem__):
        run = list(group)
        if not is_empty or len(run) < 3:
            continue
        if run[-1] == len(empty) - 1:
            is_long = len(run) >= _LONG_LAST_RUN
        else:
            is_long = len(run) >= _LONG_RUN and not _is_a_few_whole_videos(run, videos)
        share_elsewhere = (len(places) - len(run)) / max(1, len(empty) - len(run))
        if (is_long or len(run) > len(empty) / 5) and len(empty) * share_elsewhere ** len(run) < 0.001:
            lost.update(run)
    return lost


def _is_a_few_whole_videos(run: Sequence[int], videos: Sequence[str]) -> bool:
    """An outage begins and ends at any question."""
    own = {videos[place] for place in run}
    neighbours = {videos[place] for place in (run[0] - 1, run[-1] + 1) if place >= 0}
    return len(own) < _FEWEST_VIDEOS and own.isdisjoint(neighbours)


def _usual_thoughts(texts: Sequence[str]) -> float | None:
    """Their median length, if this model's replies begin inside thoughts that its chat template opened."""
    lengths = []
    for text in texts:
        answer, thoughts = split_thoughts(text)
        if answer and thoughts and text.lstrip().startswith(thoughts[:20]):
            lengths.append(len(thoughts))
    # A model that does not think may still write a stray marker.
    return median(lengths) if lengths and len(lengths) >= len(texts) / 20 else None


def _reply(given: Given, usual_thoughts: float | None) -> Reply | str:
    if given.text is None:
        return NO_REPLY
    # Excel counts UTF-16 units, and the libraries that write its files count characters.
    if _LONGEST_CELL in (len(given.text), len(given.text.encode("utf-16-le", "replace")) // 2):
        return CUT_BY_SPREADSHEET
    answer, thoughts = split_thoughts(given.text)
    if not thoughts and usual_thoughts and len(answer) >= min(usual_thoughts / 2, 200) and len(answer.split()) > 12:
        answer, thoughts = "", answer
    is_cut = _stops_short(answer, given) if answer.strip() else bool(thoughts)
    outcome: Outcome = "truncated" if is_cut else "answered"
    return Reply(outcome, answer, None, None, thoughts=thoughts or None)


def _stops_short(text: str, given: Given) -> bool:
    """Whether a long reply breaks off, with no answer at either end. One in its middle was only being considered."""
    question = given.question
    text = text.strip()
    if len(text) < _LONG_REPLY or may_be_judged(question, unparsed=False):
        return False
    if not (given.at_limit or _MID_SENTENCE.search(text[-100:])):
        return False
    row = cast(Row, question_fields(question))
    kind = KINDS[question.kind]
    ends = (sentences(text[:300])[0], sentences(text[-300:])[-1])
    return all(kind.read(end, row, "standard").rule not in _EXPLICIT for end in ends)
