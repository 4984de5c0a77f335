"""A user's table or objects, from the command or the API to a score."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest

import apieval
from apieval.core.fields import PROBES
from apieval.report.text.table import to_terminal
from apieval.report.text.tables import probe_tables
from apieval.scoring.compare import compare
from apieval.storage.run_folder import Run, marked
from tests import clips
from tests.benchmarks.sheets import SUFFIXES, save
from tests.specs import TVBENCH_COUNTS

HEADER = ["QID", "video", "question", "A", "B", "answer", "tolerance", "Level", "task"]
ROWS = [
    ["choice", "a.mp4", "What falls?", "cup", "pen", "B", None, "easy", "count_L1"],
    ["order", "a.mp4", "In which order?", "cup", "pen", '["B", "A"]', None, "easy", "count_L1"],
    ["number", "b.mp4", "How far?", None, None, "2 m", "10%", "hard", "count_L2"],
    ["span", "c.mp4", "When?", None, None, "2-6", None, "hard", "count_L2"],
    ["text", "d.mp4", "What colour?", None, None, "red", None, "hard", "count_L2"],
]
REPLIES = [["choice", "(B)"], ["order", "[B, A]"], ["number", "210 cm"], ["span", "2 - 4"], ["text", "Blue."]]
FLAGS = ["--column", "id=QID", "--column", "candidates=A,B", "--answers", "letter"]


@pytest.fixture
def score(cli):
    def call(*words, suffix="csv", replies=REPLIES, expect=0):
        questions = save(f"lab.{suffix}", HEADER, ROWS)
        predictions = save(f"p.{suffix}", ["ID", "Output"], replies, [["Replies"], []], ";", "utf-8-sig")
        flags = ["--benchmark", questions, *FLAGS, "--column", "reply=output", "--judge", "exact"]
        return cli("score", "--predictions", predictions, *flags, *words, expect=expect)

    return call


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_mixed_kinds_give_one_score_in_every_format(score, suffix):
    result = score("--json", suffix=suffix).json
    assert (result["micro"], result["macro"], list(result["metrics"])) == (70, 75, ["macro", "micro"])
    assert result["headline"] == {"name": "macro", **result["intervals"]["macro"]}
    levels = result["by_tag"]["Level"]
    assert {name: (level["value"], level["total"]) for name, level in levels.items()} == {
        "easy": (100, 2),
        "hard": (50, 3),
    }
    assert levels["hard"]["low"] < 50 < levels["hard"]["high"]


def test_by_prints_the_breakdown(score):
    lines = [line.split()[:3] for line in score("--by", "level").out.splitlines()]
    assert (lines[0], *lines[2:4]) == (["Level", "total", "score"], ["easy", "2", "100.00"], ["hard", "3", "50.00"])
    assert "broken down by task, Level" in score("--by", "room", expect=2).err


def test_tasks_named_like_levels_get_the_ordinary_table_and_csv_has_numbers(score):
    assert "Mean EM" not in (table := score().out)
    assert ["micro", "4/5", "70.00"] in [line.split()[:3] for line in table.splitlines()]
    header, *rows = csv.reader(io.StringIO(score("--format", "csv").out))
    assert header == ["task", "correct", "score", "95% interval", "chance", "PM", "LM", "OM", "notes", *header[-4:]]
    micro, interval = dict(zip(header, rows[-1], strict=True)), score("--json").json["intervals"]["micro"]
    assert [float(micro[n]) for n in ("right", "total", "low", "high")] == [4, 5, interval["low"], interval["high"]]


def test_a_null_reply_counts_as_wrong_if_asked(score):
    replies = [["choice", None], *REPLIES[1:]]
    assert score("--json", suffix="jsonl", replies=replies).json["micro"] is None
    result = score("--json", "--failed-as-wrong", suffix="jsonl", replies=replies).json
    assert (result["micro"], result["failed_as_wrong"]) == (50, True)


def test_a_caption_without_a_judge_is_not_called_wrong(cli):
    header = ["video", "question", "candidates", "answer", "kind", "judge_question"]
    save("q.csv", header, [["a.mp4", "Describe it.", '["up", "down"]', "up", "caption", "Which way?"]])
    save("p.csv", ["id", "reply"], [["q/0", "It rises."]])
    result = cli("score", "--predictions", "p.csv", "--benchmark", "q.csv", "--json", expect=3).json
    assert (result["micro"], result["counts"]["failed"]) == (None, 0)
    assert "need a judge" in " ".join(result["notes"])


def test_predictions_may_name_their_own_columns(cli, questions):
    save("p.csv", ["doc", "text"], [[f"q{n}", "A"] for n in range(12)])
    words = ["score", "--predictions", "p.csv", "--benchmark", questions]
    assert "are doc, text. Say which to use: --column id=NAME --column reply=NAME" in cli(*words, expect=2).err
    assert cli(*words, "--column", "id=doc", "--column", "reply=text", "--json").json["micro"] == 25


def test_a_descriptions_metrics_lead_the_table(cli):
    save("lab.csv", HEADER, ROWS)
    save("p.csv", ["id", "reply"], REPLIES)
    Path("lab.toml").write_text("""
        annotations = "lab.csv"
        answers = "letter"
        columns = { id = "QID", candidates = "A,B" }
        metrics = [{ name = "weighted", mean_over = "level", weights = { hard = 3 } }, { name = "R1", of = "r@0.7" }]
    """)
    words = ["score", "--predictions", "p.csv", "--benchmark", "lab.toml", "--judge", "exact"]
    lines = [line.split()[:2] for line in cli(*words).out.splitlines()]
    assert lines[5:7] == [["weighted", "62.50"], ["R1", "0.00"]]
    assert cli(*words, "--json").json["headline"]["name"] == "weighted"


@pytest.mark.parametrize("flag", [["--benchmark", "fixed.jsonl"], ["--column", "answer=Gold"], ["--data", "."]])
def test_a_run_is_not_scored_against_other_questions(cli, flag):
    assert f"{flag[0]} goes only with --predictions" in cli("score", "runs/a", *flag, expect=2).err


def test_tags_reach_the_model_only_through_a_template_and_change_no_key(run, cli, fake):
    clips.make(Path("a.mp4"))
    header, row = ["video", "question", "A", "B", "answer"], ["a.mp4", "Which?", "A. left", "B. right", "right"]
    flags, given = ["--column", "candidates=A,B"], {"provider": "anthropic", "benchmark": "lab.xlsx"}
    save("lab.xlsx", header, [row])
    before = run(*flags, **given)
    save("lab.xlsx", [*header, "Scene type"], [[*row, "indoors"]])
    after = run(*flags, **given)
    assert (after.folder, len(fake.served), after.json["by_tag"]["Scene type"]["indoors"]["total"]) == (
        before.folder,
        1,
        1,
    )
    assert after.rows[-1]["prompt"] == "Question: Which?\nChoices:\n(A) left\n(B) right\nAnswer with the letter."
    assert "indoors" in cli("score", after.folder, "--by", "scene type").out
    Path("p.txt").write_text("{Scene type}: {question} {options}")
    assert run(*flags, "--prompt", "p.txt", **given).rows[0]["prompt"] == "indoors: Which? (A) left\n(B) right"


def test_a_folder_of_frames_and_an_image_are_videos(run, fake):
    clips.make_folder(Path("frames"), clip=1, seconds=2, rate=2)
    clips.draw(2, 0, (64, 48)).save("still.png")
    header, given = ["video", "question", "answer", "frame_rate"], {"provider": "anthropic", "benchmark": "q.csv"}
    save("q.csv", header, [["frames", "?", "x", None]])
    assert "is a folder. If it holds frames" in run(**given, expect=2).err
    save("q.csv", header, [["frames", "?", "x", 2], ["still.png", "?", "x", None]])
    run("--judge", "exact", **given)
    assert sorted(list(seen.codes) for seen in fake.served) == [[(1, 0), (1, 0.5), (1, 1), (1, 1.5)], [(2, 0)]]


def test_questions_may_hold_what_pandas_gives():
    clips.make(Path("a.mp4"))
    row = {"video": np.str_("a.mp4"), "question": "?", "id": np.int64(7), "task": np.nan, "start": np.float32(0.1)}
    questions = [
        apieval.Question(**row, candidates=np.array(["x", "y"], object), answer="y", tags={"level": "easy"}),
        apieval.Question(video=Path("a.mp4"), question="How many?", answer=np.float64(3), tolerance=1),
    ]
    result = apieval.evaluate_sync(
        apieval.Settings(frames=1), questions=questions, model=lambda request: "4" if "many" in request.text else "B"
    )
    assert (result.score.micro, result.score.by_tag["level"]["easy"].total) == (100, 1)
    assert next(row for row in result.run.rows if row["id"] == "7")["segments"][0]["start"] == 0.1


def test_the_table_of_all_probes_fits_80_columns(cli):
    save("q.csv", ["task", "id", "video", "question", "answer"], [[t, t, "a.mp4", "?", 1] for t in TVBENCH_COUNTS])
    for reply in "12":
        save("p.csv", ["id", "reply"], [[t, reply] for t in TVBENCH_COUNTS])
        cli("score", "--predictions", "p.csv", "--benchmark", "q.csv", "--out", reply)
    right, wrong = (marked(Run(reply)) for reply in "12")
    of_one_clip = [name for name in PROBES if name != "reorder-clips"]
    [table] = probe_tables(dict.fromkeys(of_one_clip, compare(right, wrong)), right.record)
    # A probe is never imported, so the notes on imported replies are only this test's.
    assert max(len(line) for line in to_terminal(table).splitlines() if "another tool" not in line) <= 80
    assert "text: text-only" in table.notes[1]
