"""`run --against` through the command: it stops at a sure verdict, and wastes nothing."""

import json
import re
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from apieval.core.question import Question, Segment
from apieval.run.plan.selection import fair_order
from tests import clips
from tests.conftest import PRICE
from tests.fake.core import error
from tests.seeds import long

COUNT = 300


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Each question has a video's name to itself. All names lead to one file, which is decoded once."""
    folder = tmp_path_factory.mktemp("against")
    clips.make(folder / "clip.mp4")
    for number in range(COUNT):
        (folder / f"{number}.mp4").hardlink_to(folder / "clip.mp4")
    row = {"candidates": ["yes", "no"], "answer": "yes"}
    rows = [row | {"video": f"{n}.mp4", "question": f"Is it {n}?", "task": "ab"[n % 2]} for n in range(COUNT)]
    return clips.write_lines(folder / "q.jsonl", rows)


@pytest.fixture
def ask(run, fake, table):
    """The base model is wrong on every fifth question, and the weak one on three of five."""

    def reply(wrong, seen):
        return "B" if int(re.search(r"\d+", seen.text)[0]) % 5 < wrong else "A"

    def call(model, *words, expect=0):
        fake.model = partial(reply, 3 if model == "weak" else 1)
        flags = ["--frames", 1, "--max-output-tokens", 50, *PRICE, "--system", model, "--out", model]
        return run(*flags, *words, benchmark=table, expect=expect)

    if not (base := table.with_name("base")).exists():
        shutil.copytree(call("base").folder, base)
    shutil.copytree(base, "base", dirs_exist_ok=True)
    fake.arrived.clear(), fake.served.clear()
    return call


@pytest.mark.parametrize("tier", ["standard", long("batch")])
def test_a_drop_is_caught_early_and_the_plain_command_finishes(ask, fake, tier):
    flags = ["--against", "base", "--tier", tier, "--max-cost", 5]
    found = ask("weak", *flags).json["against"]
    assert (found["verdict"], found["questions"] < 220) == ("worse", True)
    assert found["low"] < -40 < found["high"] < 0
    assert (asked := len(fake.served)) < 220
    assert ask("weak", *flags, "--fail-if-worse", 0, expect=4).json["against"] == found
    ask("weak", *flags, "--fail-if-worse", 60)
    assert len(fake.served) == asked
    assert (ask("weak").json["complete"], len(fake.served)) == (True, COUNT)
    exact = {"verdict": "better", "difference": 40, "low": 40, "high": 40, "questions": COUNT}
    assert ask("base", "--against", "weak", "--fail-if-worse", 0).json["against"] == exact


def test_the_margin_says_what_counts_as_the_same(ask):
    assert ask("twin", "--against", "base", "--margin", 10).json["against"] | {"low": 0, "high": 0} == {
        "verdict": "same",
        "difference": 0,
        "low": 0,
        "high": 0,
        "questions": pytest.approx(115, abs=20),
    }


def test_a_cap_leaves_no_verdict_and_bad_partners_cost_nothing(ask, fake, run):
    capped = ask("weak", "--against", "base", "--fail-if-worse", 1, "--max-cost", 0.002, expect=3)
    assert capped.json["against"]["verdict"] is None
    assert "--against base" in capped.err and "--fail-if-worse 1" in capped.err
    fake.arrived.clear()
    assert "has no answer to" in ask("twin", "--against", "weak", expect=2).err
    assert "has no answer to 12" in run("--against", "base", expect=2).err
    assert "this very run" in ask("base", "--against", "base", expect=2).err
    assert "needs --against" in run("--fail-if-worse", 1, expect=2).err
    assert not fake.arrived and not Path("twin").exists()


def test_an_even_order_favours_no_video_whatever_its_tasks():
    """Video 0 alone has two tasks. Taking the tasks in turn would always put it among the first."""
    pairs = [(0, "a"), (0, "b"), *((video, "ab"[video % 2]) for video in range(1, 20))]
    questions = [Question(f"{v}{t}", t, "choice", "?", "xy", "A", (Segment(str(v), None),), "") for v, t in pairs]
    early = Counter()
    for seed in range(600):
        early.update(list(dict.fromkeys(q.video for q in fair_order(questions, seed, evenly=True)))[:5])
    assert all(110 < early[str(video)] < 190 for video in range(20))


def test_a_failed_question_does_not_make_the_same_command_buy_the_rest(ask, fake):
    first = json.loads(Path("base/run.json").read_text())["order"][0][0]
    text = next(row["question"] for row in clips.read_lines(Path("base/ledger.jsonl")) if row["id"] == first)
    fake.fault = lambda seen: error(400) if text in seen.text else None
    flags = ["--against", "base", "--concurrency", 2]
    assert ask("weak", *flags, expect=None).json["against"]["verdict"] == "worse"
    assert ask("weak", *flags, expect=None).json["against"]["verdict"] == "worse"
    assert len(fake.served) < 200
