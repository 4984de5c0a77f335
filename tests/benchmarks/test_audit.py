"""What `data check` finds out with no model."""

from pathlib import Path

from apieval.benchmarks.audit import audit
from apieval.benchmarks.load import load
from tests import clips

ROWS = [
    ("a", "0.mp4", "Which?", ["a long one", "short"], "a long one"),
    ("a", "0.mp4", " which? ", ["short", "a long one"], "short"),
    ("a", "1.mp4", "Which?", ["a long one", "short"], "a long one"),
    ("b", "0.mp4", "Twins?", ["x", "y", "y", "z"], "y"),
]


def write(rows):
    names = ("task", "video", "question", "candidates", "answer")
    numbered = [{"id": f"q{n}", **dict(zip(names, row, strict=True))} for n, row in enumerate(rows)]
    return clips.write_lines(Path("questions.jsonl"), numbered)


def test_guessing_twins_and_repeats_are_found_without_videos(cli):
    found = cli("data", "check", write(ROWS), "--json", expect=2).json["audit"]
    letters = {"A": 75, "B": 25, "C": 25, "D": 0}
    assert found["overall"] == {"questions": 4, "chance": 50, "letters": letters, "longest_option": 62.5}
    assert found["tasks"]["a"]["letters"] == {"A": 100, "B": 0}
    assert (found["equal_options"], found["repeated"], found["contradictory"]) == (["q3"], *[[["q0", "q1"]]] * 2)
    said = " ".join(cli("data", "check", "questions.jsonl", expect=2).out.split())
    assert "all multiple choice 4 50.0 A 75.0 62.5" in said and "different answers: 1 (q0 = q1)" in said


def test_open_questions_have_no_guessing_but_may_repeat():
    found = audit(load(str(write([("n", "0.mp4", "How many?", None, 3)] * 2))).questions)
    assert (found.overall, found.repeated, found.contradictory) == (None, [["q0", "q1"]], [])


def test_a_letters_score_is_what_that_reply_scores_on_tvbench(cli, shared_data):
    questions = load("tvbench", shared_data / "tvbench").questions
    clips.write_lines(Path("b.jsonl"), [{"id": question.id, "reply": "B"} for question in questions])
    scored = cli("score", "--predictions", "b.jsonl", "--data", shared_data / "tvbench", "--json").json
    assert audit(questions).overall.letters["B"] == scored["micro"]
