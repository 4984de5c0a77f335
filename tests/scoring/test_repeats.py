"""Votes among repeats, their seeds, and --circular."""

import json
import re
from collections import Counter
from pathlib import Path
from statistics import stdev

import pytest

import apieval
from apieval.scoring.repeats import tie_breaks
from apieval_providers.wire.extra_body import reseeded
from tests import clips
from tests.conftest import PRICE

COLOURS = ["red", "green", "blue"]


def scored(questions, replies, **fields):
    """One question, which gets these replies in turn."""
    question = apieval.Question(video=questions.parent / "0.mp4", question="Which?", **fields)
    settings, each = apieval.Settings(repeats=len(replies), judge="exact"), iter(replies)
    return apieval.evaluate_sync(settings, questions=[question], model=lambda _: next(each)).score


@pytest.mark.parametrize(
    ("fields", "replies", "majority", "any_right"),
    [
        ({"candidates": COLOURS, "answer": "green"}, ["B", "It is green.", "A"], 100, 100),
        ({"candidates": COLOURS, "answer": "green"}, ["A", "B", "C"], 100 / 3, 100),
        ({"candidates": COLOURS, "answer": "green"}, ["No idea.", "No idea.", "B"], 100, 100),
        ({"candidates": COLOURS, "answer": "green"}, ["No idea.", ""], 0, 0),
        ({"candidates": COLOURS, "answer": ["blue", "red"]}, ["[C, A]", "blue, red", "[A, C]"], 100, 100),
        ({"answer": "2 m"}, ["200 cm", "2.0", "3", "3 m", "2 m"], 100, 100),
        ({"answer": 1}, ["0", "zero", "1"], 0, 100),
        ({"answer": "0.2-0.8", "kind": "span"}, ["0.2 - 0.8", "From 0.2 s to 0.8 s", "0 - 0.1"], 100, 100),
        ({"answer": "a cat"}, ["A cat.", "a cat", "dog", "Dog!"], 50, 100),
    ],
)
def test_votes_are_on_meaning_and_a_tie_earns_its_share(questions, fields, replies, majority, any_right):
    metrics = scored(questions, replies, **fields).metrics
    assert (metrics["majority"].value, metrics["any_right"].value) == pytest.approx((majority, any_right))


def test_ties_are_broken_in_every_way_or_by_a_fair_sample():
    assert sorted(tie_breaks([[0, 1], [1, 1], [1, 0]])) == [(0, 1, 0), (0, 1, 1), (1, 1, 0), (1, 1, 1)]
    sample = list(tie_breaks([[0, 1]] * 60))
    assert sum(map(sum, sample)) / len(sample) == pytest.approx(30, abs=0.3)


def test_a_tie_in_a_group_earns_its_share_of_the_group(questions):
    rows = [{"video": "0.mp4", "question": f"{n}?", "candidates": COLOURS, "answer": "red"} for n in range(2)]
    clips.write_lines(Path("pair.jsonl"), rows)
    Path("pair.toml").write_text(
        'annotations = "pair.jsonl"\n[[metrics]]\nname = "both"\ngroup = "video"\nreduce = "all"\n'
    )
    settings, replies = apieval.Settings(benchmark="pair.toml", videos=questions.parent, repeats=2), iter("ABAB")
    score = apieval.evaluate_sync(settings, model=lambda _: next(replies)).score
    assert (score.headline.value, score.metrics["majority"].value, score.by_repeat) == (50, 25, {"0": 100, "1": 0})


def test_a_stored_run_gives_each_repeats_score_and_their_deviation(run, cli, fake):
    turns, right = Counter(), fake.model

    def answer(seen):
        turns[seen.text] += 1
        return right(seen) if turns[seen.text] < 3 else "A"

    fake.model = answer
    folder = run("--repeats", 3, "--limit", 6, "--frames", 1, *PRICE).folder
    rows, score = apieval.load_run(folder).rows, apieval.score(folder)
    each = [100 * sum(row["correct"] for row in rows if row["repeat"] == repeat) / 6 for repeat in range(3)]
    assert [*score.by_repeat.values(), score.deviation] == pytest.approx([*each, stdev(each)])
    printed = cli("score", folder).out
    assert all(words in printed for words in ("majority", "any_right", "deviation between the 3 repeats"))
    table = cli("table", folder, "--metric", "questions=any_right", "--format", "csv").out
    assert f"{score.metrics['any_right'].value:.2f}" in table != cli("table", folder, "--format", "csv").out
    assert len(fake.served) == 18
    assert "majority" not in run("--limit", 6, "--frames", 1, "--out", "once", *PRICE).json["metrics"]


@pytest.mark.parametrize("seeded", [("--extra-body", '{"seed": 7}'), ("--sampling-seed", 7)])
def test_each_repeat_has_a_seed_of_its_own_and_the_same_one_every_time(run, fake, seeded):
    fake.server = "vllm"
    sent = []
    for out in "ab":
        run("--repeats", 3, "--limit", 1, "--frames", 1, "--no-cache", "--out", out, *seeded, provider="local")
        sent.append({seen.body["seed"] for seen in fake.served[-3:]})
    assert sent[0] == sent[1] and len(sent[0]) == 3 and 7 in sent[0]


def test_a_seed_is_derived_wherever_an_api_takes_one():
    extra = {"generationConfig": {"seed": 1}, "options": {"seed": 1}, "seed": -1, "metadata": {"seed": 1}}
    assert reseeded(extra, 0) == extra
    derived = reseeded(extra, 1)
    assert derived["generationConfig"] == derived["options"] != {"seed": 1}
    # To llama.cpp, -1 asks for a random seed.
    assert (derived["seed"], derived["metadata"]) == (-1, {"seed": 1})


@pytest.fixture
def mixed(questions):
    """With 2, 3, 4 and 2 orders, and a number. The right option is the one that says so."""
    options = [["right", "x"], ["x", "right", "y"], ["x", "y", "z", "right"], ["right", "x", "None of the above"]]
    rows = [{"candidates": own, "answer": "right"} for own in options] + [{"answer": 3}]
    rows = [row | {"id": f"q{n}", "question": f"{n}?", "video": f"{n}.mp4"} for n, row in enumerate(rows)]
    return clips.write_lines(questions.parent / "mixed.jsonl", rows)


def never_picks_d(seen):
    if "Choices" not in seen.text:
        return "3"
    return next(iter(re.findall(r"^\(([ABC])\) right", seen.text, re.MULTILINE)), "A")


@pytest.fixture
def circular(run, fake, mixed):
    fake.model = never_picks_d
    return lambda *words, **more: run("--circular", "--frames", 1, *PRICE, *words, benchmark=mixed, **more)


def test_a_question_counts_only_if_it_is_right_in_every_order(circular, run, fake, mixed):
    assert circular("--dry-run").json["requests"] == 12
    score = (outcome := circular()).json
    assert (score["headline"]["name"], score["headline"]["value"], score["complete"]) == (
        "right_in_every_order",
        80,
        True,
    )
    assert [(task["correct"], task["total"]) for task in score["tasks"].values()] == [(4, 5)]
    assert Counter(row["id"] for row in outcome.rows) == {"q0": 2, "q1": 3, "q2": 4, "q3": 2, "q4": 1}
    assert {row["options"][2] for row in outcome.rows if row["id"] == "q3"} == {"None of the above"}
    plain = run("--frames", 1, *PRICE, benchmark=mixed).json
    assert (plain["micro"], len(fake.served)) == (score["metrics"]["usual_order"]["value"], 12)


def test_a_model_that_keeps_to_one_letter_scores_nothing(questions):
    settings = apieval.Settings(benchmark=questions, circular=True, repeats=2, batch_size=7)
    score = apieval.evaluate_sync(settings, model=lambda requests: ["A"] * len(requests)).score
    values = {name: found.value for name, found in score.metrics.items()}
    assert values == dict.fromkeys(values, 0) | {"usual_order": 25}
    assert (score.chance["micro"], score.counts["answered"]) == (100 / 4**4, 96)


def test_a_trial_a_cap_a_resume_and_a_cassette_buy_each_order_once(circular, cli, fake, mixed):
    trial = circular("--limit", 2, "--out", "run").json
    assert trial["finished"] and not trial["complete"]
    worst = circular("--dry-run", "--out", "run").json["worst_request_usd"]
    cap = fake.bill + worst + 1e-7
    stopped = circular("--out", "run", "--max-cost", cap, expect=None).json
    assert (stopped["headline"], stopped["counts"]["not_attempted"]) == (None, 12 - len(fake.served))
    assert fake.bill <= cap
    whole = circular("--out", "run", "--max-cost", 5, "--record", "tape.jsonl").json
    assert (whole["micro"], len(fake.served)) == (80, 12)
    assert cli("run", "--replay", "tape.jsonl", "--benchmark", mixed, "--json").json["headline"] == whole["headline"]
    twice = circular("--out", "run", "--repeats", 2).json
    assert (twice["metrics"]["majority"]["value"], twice["deviation"], len(fake.served)) == (80, 0, 24)
    assert circular("--out", "run", "--repeats", 1).json["counts"]["answered"] == 12


def test_shards_merge_into_the_whole(circular, cli):
    for index in range(2):
        circular("--shard", f"{index}/2", "--out", index)
    cli("merge", 0, 1, "--out", "whole")
    assert (apieval.score("whole").micro, apieval.score("whole").complete) == (80, True)


def test_it_is_named_and_compared_only_with_its_like(circular, run, cli, fake, mixed):
    circular("--out", "a")
    run("--frames", 1, "--out", "plain", *PRICE, benchmark=mixed)
    fake.model = lambda seen: "A"
    circular("--out", "b", "--temperature", 1, "--effort", "none")
    assert cli("compare", "a", "b", "--json").json["headline"]["difference"] == -80
    assert "Only B has --circular" in cli("compare", "plain", "a", expect=2).err
    table = cli("table", "a", "b", "plain", "--format", "csv").out
    assert "(circular evaluation)" in table.splitlines()[0] and "†" not in table
    assert "repeat 3 of 0 to 3" in cli("show", "a", "q2", "--repeat", 3, "--save", "shown").out
    cli("report", "a", "b", "plain", "--out", "report.html")
    assert "circular evaluation" in Path("report.html").read_text(encoding="utf-8")


def test_verify_knows_each_order_and_finds_one_that_was_dropped(circular, cli):
    rows = circular("--out", "run").rows
    cli("verify", "run")
    clips.write_lines(Path("run/ledger.jsonl"), [row for row in rows if row["id"] != "q2" or not row["repeat"]])
    record = json.loads(Path("run/run.json").read_text())
    del record["orders"]["q2"]
    Path("run/run.json").write_text(json.dumps(record))
    assert "not asked in every order" in cli("verify", "run", expect=None).out


def test_what_cannot_be_rotated_is_refused(questions):
    number = apieval.Question(video=questions.parent / "0.mp4", question="How many?", answer=3)
    with pytest.raises(apieval.ApievalError, match="--circular needs questions with lettered options"):
        apieval.evaluate_sync(apieval.Settings(circular=True), questions=[number], model=str)
    with pytest.raises(apieval.ApievalError, match="adds nothing"):
        apieval.evaluate_sync(apieval.Settings(benchmark=questions, circular=True, probe="rotate-options"), model=str)
