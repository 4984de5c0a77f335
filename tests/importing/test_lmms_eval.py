"""lmms-eval's tasks, with a stand-in for the package. tests/real has the real one."""

import json
import os
import shutil
import signal
import socket
import sys
from pathlib import Path

import pytest

import apieval
from apieval.importing.lmms.channel import INSTALL
from apieval.importing.lmms.figures import figures_of
from tests import clips
from tests.conftest import PRICE, ROOT, wait_until
from tests.fake.chat import MODEL
from tests.fake.core import KEY, Said, error

# The model says A to everything, so it gets three of the four in `big` right, and neither in `small`.
ANSWERS, CATEGORIES = "AAABBC", ["big"] * 4 + ["small"] * 2
SMALL = ["--size", "64x48", "--frames", 2]


@pytest.fixture
def home(tmp_path, monkeypatch, fake):
    """HF_HOME, with six questions. `env` beside it is the environment."""
    site, home = tmp_path / "env/site", tmp_path / "hub"
    (site / "lmms_eval-0.7.3.dist-info").mkdir(parents=True)
    (site / "lmms_eval-0.7.3.dist-info/METADATA").write_text("Name: lmms_eval\nVersion: 0.7.3\n")
    shutil.copy(Path(__file__).with_name("stand_in_lmms_eval.py"), site / "lmms_eval.py")
    (python := tmp_path / "env/bin/python").parent.mkdir()
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{site}" exec "{sys.executable}" -S "$@"\n')
    python.chmod(0o755)
    clips.make(home / "clip.mp4", seconds=1)
    clips.draw(7, 0, (64, 48)).save(home / "picture.png")
    files = {"image": "picture.png", "audio": "sound.wav"}
    docs = [
        {"video": "clip.mp4", **files, "text": f" {{n}} {n}?\n", "answer": answer, "category": category}
        for n, (answer, category) in enumerate(zip(ANSWERS, CATEGORIES, strict=True))
    ]
    (home / "docs.json").write_text(json.dumps(docs))
    monkeypatch.setenv("HF_HOME", str(home))
    fake.model = lambda seen: "A"
    return home


@pytest.fixture
def task(run, home):
    def call(name, *words, expect=0):
        words = ("--lmms-eval", "env", "--model", MODEL, *PRICE, *SMALL, *words)
        return run(*words, provider="chat", benchmark=f"lmms-eval:{name}", expect=expect)

    return call


@pytest.fixture
def judge(home):
    """A port that nothing may reach."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        (home / "judge_port").write_text(str(server.getsockname()[1]))
        yield
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_task_gives_the_prompt_the_settings_and_the_frames(run, home, fake, monkeypatch):
    monkeypatch.setenv("LAB_DIR", KEY)
    fake.flags["wants_key"] = True
    words = ["--lmms-eval", "env", "--model", MODEL, *PRICE, "--limit", 1, "--key-env", "LAB_DIR"]
    outcome = run(*words, provider="chat", benchmark="lmms-eval:quiz")
    [seen], [row] = fake.served, outcome.rows
    assert seen.texts == [f" {{n}} {row['id'][-1]}?\n"]
    assert (seen.limit, seen.body["temperature"], seen.body["top_p"]) == (24, 0, 0.5)
    assert [code.time for code in seen.codes] == [index / 10 for index in range(10)]
    assert {(picture.format, picture.size) for picture in seen.pictures} == {("PNG", (392, 280))}
    assert row["correct"] is None
    assert KEY not in (home / "variables.json").read_text()


def test_doctor_sends_the_tasks_settings(cli, aimed, home, fake):
    cli("doctor", *aimed("chat", "lmms-eval:quiz"), "--lmms-eval", "env", "--model", MODEL, *PRICE, expect=None)
    assert {(seen.body["temperature"], seen.body["top_p"]) for seen in fake.served} == {(0, 0.5)}


def test_rows_from_the_cache_are_written_without_the_tools_marks(task):
    (task("quiz", "--out", "r").folder / "ledger.jsonl").unlink()
    assert {(row["cached"], row["correct"]) for row in task("quiz", "--out", "r").rows} == {(True, None)}


def test_every_command_gives_the_figure_of_a_mean_without_the_tool(task, cli, fake):
    first = task("quiz", "--out", "runs/a").json
    fake.model = lambda seen: "<analysis>A</analysis>" + ANSWERS[int(seen.text[-3])]
    task("quiz", "--out", "runs/b", "--temperature", 1)
    shutil.rmtree("env")
    score = cli("score", "runs/a", "--json").json
    assert score.items() <= first.items()
    assert score["figures"] == {"percent": 50, "share": 0.5, "errors": 3}
    assert score["headline"]["low"] < score["headline"]["value"] == 50 < score["headline"]["high"]
    assert score["metrics"]["share"] == score["metrics"]["percent"]
    assert score["metrics"]["errors"] == {"value": 3, "low": None, "high": None}
    assert (score["counts"]["correct"], score["counts"]["wrong"], score["complete"]) == (3, 3, True)
    assert "lmms-eval 0.7.3" in cli("score", "runs/a").out
    assert cli("status", "runs/a", "--json").json["headline"] == score["headline"]
    assert [run["score"] for run in cli("ls", "--json").json["runs"]] == [50, 100]
    rows = cli("table", "runs", "--json").json["rows"]
    assert [row["cells"]["lmms-eval:quiz"]["value"] for row in rows] == [100, 50]
    paired = cli("compare", "runs/a", "runs/b", "--json").json
    assert (paired["headline"]["difference"], len(paired["flipped"]["only_b"])) == (50, 3)
    cli("report", "runs", "--out", "report.html")
    assert "50.00" in Path("report.html").read_text()


def test_a_figure_that_is_no_mean_gets_no_interval_and_no_marks(task, cli, fake):
    task("quiz_macro", "--out", "runs/a")
    fake.model = lambda seen: "B"
    task("quiz_macro", "--out", "runs/b", "--temperature", 1)
    shutil.rmtree("env")
    score = cli("score", "runs/a", "--json").json
    assert score["headline"] == {"name": "by_category", "value": 37.5, "low": None, "high": None}
    assert (score["micro"], score["counts"]["correct"], score["counts"]["unparsed"]) == (None, 0, 0)
    assert "There is no interval or paired test" in cli("score", "runs/a").out
    paired = cli("compare", "runs/a", "runs/b", "--json").json["headline"]
    assert (paired["a"], paired["b"], paired["low"], paired["p_value"]) == (37.5, 37.5, None, None)
    assert "needs a mark" in cli("compare", "runs/a", "runs/b", "--fail-if-worse", 1, expect=2).err
    cli("report", "runs", "--out", "report.html")
    shown = [Path("report.html").read_text().partition("<main>")[2].partition("</main>")[0]]
    for words in (["ls"], ["status", "runs/a"], ["table", "runs"], ["compare", "runs/a", "runs/b"]):
        shown += [cli(*words).out, cli(*words, "--json").out]
    shown += [cli("table", "runs", "--format", form).out for form in ("csv", "latex")]
    for text in shown:
        assert "37.5" in text
        assert "nan" not in text.lower()


def test_a_group_is_a_study_whose_cap_stops_it_and_whose_resume_buys_nothing_twice(task, cli, fake):
    stopped = task("quizzes", "--out", "study", "--max-cost", 0.003, "--concurrency", 1, expect=3).json
    assert 0 < len(fake.served) < 12
    assert fake.bill <= 0.003
    assert stopped["runs"][-1]["headline"] is None
    assert "--lmms-eval" in cli("run", "--out", "study", expect=2).err
    runs = cli("run", "--out", "study", "--lmms-eval", "env", "--max-cost", 1, "--json").json["runs"]
    assert [(run["benchmark"], run["headline"]["value"]) for run in runs] == [
        ("lmms-eval:quiz", 50),
        ("lmms-eval:quiz_macro", 37.5),
    ]
    assert sorted(seen.limit for seen in fake.served) == [24] * 6 + [32] * 6


@pytest.mark.long
def test_a_run_is_verified_and_repeated_only_with_the_readers_own_environment(task, cli):
    folder = task("quiz").folder
    assert "needs --lmms-eval" in cli("verify", folder, expect=2).err + cli("run", "--like", folder, expect=2).err
    cli("verify", folder, "--lmms-eval", "env")
    assert cli("run", "--like", folder, "--lmms-eval", "env", *PRICE, "--json").json["complete"]
    record = json.loads((folder / "run.json").read_text())
    next(iter(record["figures"]["metrics"].values()))["figure"] += 1
    (folder / "run.json").write_text(json.dumps(record))
    assert "is not what its benchmark makes" in cli("verify", folder, "--lmms-eval", "env", expect=4).out


def test_a_failed_request_is_never_marked(task, cli, fake, home):
    fake.model = lambda seen: "a reply"
    fake.fault = lambda seen: error(500, "down") if "3" in seen.text else None
    outcome = task("quiz", "--attempts", 1, expect=3)
    assert outcome.json["figures"] == {}
    assert "a reply" not in (home / "marked").read_text()
    assert cli("score", outcome.folder, "--failed-as-wrong", "--json").json["headline"] is None


@pytest.mark.parametrize(
    ("name", "words", "message"),
    [
        ("judged", [], "lmms-eval:judged cannot run: it needs a judge"),
        ("mostly_judged", [], "lmms-eval:mostly_judged cannot run: it needs a judge"),
        ("mixed", [], "To run the others: --benchmark lmms-eval:quiz"),
        ("two_videos", [], "has the parts video, video, text"),
        ("quizz", [], "Did you mean quiz"),
        ("quiz", ["--failed-as-wrong"], "Leave out --failed-as-wrong"),
    ],
)
def test_what_cannot_give_a_figure_is_refused_before_anything_is_spent(task, fake, judge, name, words, message):
    assert message in task(name, *words, expect=2).err
    assert not fake.paths


def test_the_list_says_which_tasks_can_run(cli, home):
    listed = cli("benchmarks", "--lmms-eval", "env", "--json").json["benchmarks"]
    refused = {one["name"].partition(":")[2]: one["refusal"] for one in listed if one["refusal"]}
    assert (len(listed), list(refused)) == (13, ["broken", "judged", "likelihoods"])
    assert "likelihoods" in refused["likelihoods"]
    assert "No module named 'absent'" in refused["broken"]


def test_a_reply_that_goes_to_the_judge_leaves_answers_and_no_figure(task, cli, fake, judge):
    fake.model = lambda seen: "It is hard to say." if "4" in seen.text else "A"
    outcome = task("fallback", expect=3)
    assert (outcome.json["headline"], outcome.json["counts"]["answered"]) == (None, 6)
    assert "asks a judge" in cli("score", outcome.folder).out
    assert cli("table", "runs", "--json").json["rows"][0]["cells"]["lmms-eval:fallback"]["caveats"] == ["unmarked"]


@pytest.mark.parametrize(("mood", "message"), [("crashes", "crashed"), ("hangs", "silent for 1 s")])
def test_a_worker_that_fails_loses_no_answer(task, fake, home, mood, message):
    (home / "docs.json").write_text((home / "docs.json").read_text().replace('"C"', '"D"'))
    (home / "mood").write_text(mood)
    fake.model = lambda seen: "C" if "0" in seen.text else "A"
    assert message in task("moody", "--timeout", 1, expect=3).json["notes"][0]
    (home / "mood").write_text("")
    assert task("moody").json["figures"] == {"percent": 33.33}
    assert len(fake.served) == 6


def test_without_the_environment_the_message_makes_one(run):
    for words in ([], ["--lmms-eval", "nowhere"]):
        message = run(*words, benchmark="lmms-eval:videomme", expect=2).err
        assert all(command in message for command in INSTALL)
    for place in ("docs/switching.md", ".ci/engines"):
        assert INSTALL[1].partition("/pip ")[2] in (ROOT / place).read_text()


@pytest.mark.parametrize(
    ("figure", "best", "singles", "scale", "is_mean"),
    [
        (33.33, 100, [100, 0, 0], 100, True),
        (0.33333, 0.2, [1, 0, 0], 1, True),
        (0, 0, [0, 0, 0], 1, True),
        # An empty reply is left out of the denominator.
        (50, 100, [100, 0, 0], 100, False),
        (0.9, 100, [], 100, False),
        (0.9, 0, [], None, False),
        (3, 5, [5, 3, 1], None, False),
    ],
)
def test_scale_and_means_are_taken_only_from_evidence(figure, best, singles, scale, is_mean):
    metric = {"figure": figure, "best": best, "singles": dict(zip("012", singles, strict=False))}
    [found] = figures_of([{"m": metric | {"questions": 3, "higher_is_better": True}}], {n: n for n in "012"}).values()
    assert (found["figure"], found["scale"], bool(found["values"])) == (figure, scale, is_mean)


@pytest.mark.long
class TestCrossed:
    def test_a_killed_run_resumes(self, task, spawn, aimed, fake):
        fake.latency = lambda seen: 0 if len(fake.served) < 4 else 1
        words = ["--lmms-eval", "env", "--model", MODEL, *PRICE, *SMALL, "--concurrency", 1]
        process = spawn("run", *aimed("chat", "lmms-eval:quiz"), *words)
        wait_until(lambda: len(fake.served) == 4, 20)
        os.kill(process.pid, signal.SIGKILL)
        process.wait()
        fake.latency = lambda seen: 0
        assert task("quiz").json["figures"]["percent"] == 50
        # Only the request in flight was lost.
        assert len(fake.served) == 7

    def test_a_program_that_a_task_starts_has_no_network_either(self, task, fake, judge):
        fake.model = lambda seen: "program"
        task("program", "--limit", 1, expect=None)

    def test_python_runs_a_task_with_repeats(self, home):
        replies = iter("AB" * 6)
        settings = apieval.Settings(benchmark="lmms-eval:quiz", lmms_eval="env", repeats=2, frames=2, size="64x48")
        score = apieval.evaluate_sync(settings, model=lambda request: next(replies)).score
        assert score.headline.value == pytest.approx(100 * 5 / 12)
        assert score.figures["percent"] == pytest.approx(100 * 5 / 12, abs=0.01)

    def test_a_sweep_takes_a_glob(self, cli, home, fake):
        Path("sweep.toml").write_text(
            f'provider = "chat"\nmodel = "{MODEL}"\nbase_url = "{fake.base_url("chat")}"\nprice = "{PRICE[1]}"\n'
            'benchmark = "lmms-eval:quiz*"\nlmms_eval = "env"\nsize = "64x48"\n[grid]\nframes = [2, 4]\n'
        )
        runs = cli("sweep", "sweep.toml", "--json").json["runs"]
        assert [run["headline"]["value"] for run in runs] == [50, 37.5] * 2

    def test_a_trial_leaves_the_folder_its_figure(self, task, cli):
        folder = task("quiz").folder
        assert task("quiz", "--limit", 1).json["figures"]["percent"] in (0, 100)
        assert cli("score", folder, "--json").json["figures"]["percent"] == 50

    def test_merged_shards_are_marked_again(self, task, cli, fake, home):
        clips.make(home / "other.mp4", 2, seconds=1)
        (home / "docs.json").write_text((home / "docs.json").read_text().replace("clip.mp4", "other.mp4", 2))
        shards = [task("quiz", "--shard", f"{index}/2").folder for index in range(2)]
        assert "apieval run --out whole --lmms-eval" in cli("merge", *shards, "--out", "whole", expect=3).err
        assert "has not marked these replies" in cli("score", "whole").out
        assert cli("run", "--out", "whole", "--lmms-eval", "env", "--json").json["figures"]["percent"] == 50
        assert len(fake.served) == 6

    def test_pictures_are_sent_as_they_are(self, run, home, fake):
        words = ["--lmms-eval", "env", "--model", MODEL, *PRICE]
        assert run(*words, provider="chat", benchmark="lmms-eval:pictures").json["figures"] == {"percent": 50}
        assert [picture.size for picture in (*fake.served[0].pictures, *fake.served[0].images)] == [(64, 48)] * 2

    def test_a_missing_video_is_refused_or_skipped(self, task, fake, home):
        (home / "docs.json").write_text((home / "docs.json").read_text().replace("clip.mp4", "gone.mp4", 1))
        assert "no gone.mp4" in task("quiz", expect=2).err
        outcome = task("quiz", "--skip-missing")
        assert (outcome.json["figures"]["percent"], outcome.json["complete"]) == (40, False)

    def test_a_task_without_labels_leaves_its_file(self, task):
        outcome = task("withheld")
        assert outcome.json["headline"] is None
        assert len(json.loads((outcome.folder / "lmms-eval/submission.json").read_text())) == 6

    def test_a_cut_reply_is_marked_unless_thinking_left_no_room_for_one(self, task, fake):
        fake.model = lambda seen: Said("A", thinking_tokens=50) if "0" in seen.text else Said("A", truncated=True)
        assert task("quiz").json["figures"]["percent"] == 50
        assert sorted(seen.limit for seen in fake.served) == [24] * 6 + [16_384]

    @pytest.mark.parametrize("provider", ["gemini", "openai", "anthropic"])
    def test_a_hosted_model_runs_with_the_defaults_that_it_takes(self, run, home, fake, provider):
        outcome = run("--lmms-eval", "env", "--limit", 1, provider=provider, benchmark="lmms-eval:quiz")
        [seen] = fake.served
        assert outcome.json["finished"]
        assert len(seen.pictures) == 10
        assert seen.limit == 16_384
        assert "--max-output-tokens 24 is left out" in outcome.err

    def test_a_system_prompt_and_sound_are_sent(self, task, home, fake):
        clips.make_sound(home / "sound.wav", 9, 1)
        task("heard", "--limit", 1)
        [seen] = fake.served
        assert (seen.system, seen.heard.codes[0].clip) == ("Listen well.", 9)

    def test_an_untested_version_is_named(self, task):
        Path("env/site/lmms_eval-0.7.3.dist-info/METADATA").write_text("Name: lmms_eval\nVersion: 0.9\n")
        outcome = task("quiz", "--limit", 1)
        assert "lmms-eval 0.9 is untested" in outcome.err
        assert any("0.9 is untested" in note for note in outcome.json["notes"])
