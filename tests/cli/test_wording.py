"""What the terminal says agrees with the numbers beside it, and with the other commands."""

import json
import re
from pathlib import Path

from apieval.benchmarks.spec import Spec, TaskSpec
from apieval.text import spent
from tests import clips


def saved(cli, out, questions, replies):
    clips.write_lines(Path("mine.jsonl"), [{"video": "a.mp4", "question": "?"} | row for row in questions])
    clips.write_lines(Path("replies.jsonl"), [{"id": name, "reply": reply} for name, reply in replies.items()])
    return cli("score", "--predictions", "replies.jsonl", "--benchmark", "mine.jsonl", "--out", out).out


def test_a_span_is_correct_without_full_credit(cli):
    table = saved(cli, "run", [{"id": "q", "answer": "0-10"}], {"q": "0 - 8"})
    assert re.search(r"mine +1/1 +80.00", table) and "IoU of 0.5" in table
    assert "Read as: [0.0, 8.0]\n  Found by the rule" in cli("show", "run", "q").out


def test_compare_lists_flips_in_natural_order(cli):
    ids = ["q10", "q2", "q1"]
    for out, reply in (("a", "3"), ("b", "4")):
        saved(cli, out, [{"id": name, "answer": 3} for name in ids], dict.fromkeys(ids, reply))
    assert "Right only in A (3): q1, q2, q10" in cli("compare", "a", "b").out


def test_compare_lists_tasks_as_score_does(run, cli, monkeypatch):
    folder = run().folder
    for tasks in (["one", "two"], ["two", "one"]):
        spec = Spec("questions", tasks=dict.fromkeys(tasks, TaskSpec()))
        monkeypatch.setattr("apieval.report.text.tables.spec_of", lambda _, spec=spec: spec)
        for words in (["score", folder], ["compare", folder, folder]):
            assert re.findall(r"^(one|two) ", cli(*words).out, re.M) == tasks


def test_an_estimate_says_why_it_leaves_answers_out(run, cli):
    done = run()
    order = [entry[0] for entry in json.loads((done.folder / "run.json").read_text())["order"] if entry[1] == "one"]
    rows = done.rows
    for lost, explained in ((order[-1], False), (order[1], True)):
        clips.write_lines(done.folder / "ledger.jsonl", [row for row in rows if row["id"] != lost])
        table = cli("score", done.folder).out
        assert ("Estimate, not a result" in table, "ahead of their turn" in table) == (True, explained)


def test_status_and_score_agree_on_what_a_killed_run_spent(run, cli):
    folder = run("--limit", 1, "--max-cost", 1).folder
    journal = folder / "spend.jsonl"
    journal.write_text(journal.read_text().splitlines(keepends=True)[0])
    sentence = re.search(r"Spent .* bill is unknown", cli("score", folder).out)[0]
    assert f"{sentence}, cap $1.00" in cli("status", folder).out


def test_a_run_without_an_answer_says_what_it_may_have_spent(cli, aimed, fake):
    fake.fault = lambda seen: "dropped"
    said = cli("run", *aimed(), "--max-cost", 1, "--attempts", 1, expect=3).err
    assert "more for requests whose bill is unknown" in said


def test_rounding_shows_no_spending_of_its_own():
    assert spent(0.3, 0.1 + 0.2).startswith("Spent $0.00, and up to $0.3000 more")
    assert spent(0.1 + 0.2, 0.3).startswith("Spent $0.00, and up to $0.3000 more")


def test_a_mix_with_open_questions_has_no_chance(cli):
    choice = {"candidates": ["cup", "pen"], "answer": "cup"}
    rows = [{"id": "a", "task": "choice", **choice}, {"id": "b", **choice}, {"id": "c", "answer": 3}]
    saved(cli, "run", rows, {"a": "A", "b": "A", "c": "3"})
    found = cli("score", "run", "--json").json
    assert (found["chance"], found["tasks"]["choice"]["chance"], found["tasks"]["mine"]["chance"]) == (None, 50, None)
