"""Another tool's replies, graded by a judge and saved as a run."""

import shutil
import signal
from pathlib import Path

import pytest

from tests import clips
from tests.conftest import wait_until
from tests.fake.core import error
from tests.run.test_judge import JUDGE, MIXED, answers_and_judges, write_mixed


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return write_mixed(tmp_path_factory.mktemp("mixed"))


def write_replies(name="theirs.jsonl", **changed):
    replies = {question: reply for question, (_, reply) in MIXED.items()} | changed
    return clips.write_lines(Path(name), [{"id": q, "reply": reply} for q, reply in replies.items() if reply != ...])


@pytest.fixture
def scored(cli, fake, mixed):
    fake.model = answers_and_judges
    Path("apieval.toml").write_text(
        f'[models.grader]\nprovider = "openai"\nmodel = "{JUDGE}"\nbase_url = "{fake.base_url("openai")}"\n'
        'price = "1,4"\nmax_output_tokens = 200\n'
    )

    def call(*words, file=write_replies(), expect=0):  # noqa: B008
        return cli("score", "--predictions", file, "--benchmark", mixed, "--json", *words, expect=expect)

    return call


def right(cli, folder, question):
    return cli("show", folder, question, "--json").json["correct"]


def test_a_judge_grades_them_once(scored, fake):
    assert scored(expect=3).json["micro"] is None and not fake.arrived
    plain, judged = scored("--judge", "exact").json, scored("--judge", "grader", "--max-cost", 1).json
    assert judged["micro"] - plain["micro"] == pytest.approx(100 / 6, abs=0.02)
    assert len(fake.arrived) == 2 and judged["cost_usd"] > 0
    assert f"The judge {JUDGE} marked 2 of the replies." in judged["notes"]
    again = scored("--judge", "grader", "--judge-unparsed").json
    assert len(fake.arrived) == 3 and again["micro"] - judged["micro"] == pytest.approx(100 / 6, abs=0.02)
    assert not Path("runs").exists()


def test_a_dry_run_asks_and_writes_nothing(scored, fake):
    estimate = scored("--judge", "grader", "--dry-run", "--out", "saved").json
    assert estimate["judge_requests"] == 2 and estimate["worst_usd"] > 0
    assert not fake.arrived and not Path("saved").exists()


@pytest.mark.parametrize("verdict", ["unreadable", "rejected"])
def test_a_bad_verdict_fails_its_question_until_the_judge_gives_a_good_one(scored, fake, cli, verdict):
    fake.model = lambda seen: "Hard to say." if "a couch" in seen.text else "no"
    fake.fault = lambda seen: error(400) if verdict == "rejected" and "a couch" in seen.text else None
    first = scored("--judge", "grader", "--out", "saved", expect=3)
    assert (first.json["micro"], first.json["counts"]["failed"]) == (None, 1) and "such as sofa" in first.err
    assert scored("--judge", "grader", "--failed-as-wrong").json["micro"] is not None
    fake.model, fake.fault = answers_and_judges, lambda seen: None
    assert scored("--judge", "grader", "--out", "saved").json["counts"]["failed"] == 0
    assert right(cli, "saved", "sofa")


def test_the_cap_covers_every_command_on_a_folder(scored, fake):
    worst = scored("--judge", "grader", "--dry-run").json["worst_request_usd"]
    flags = ["--judge", "grader", "--out", "saved", "--max-cost"]
    for _ in range(2):
        stopped = scored(*flags, worst * 1.001, expect=3)
        assert stopped.json["stopped"]["cause"] == "cap" and stopped.json["micro"] is None
        assert len(fake.arrived) == 1 and "Left to ask: 1 verdict" in stopped.err
    assert scored(*flags, 1).json["micro"] is not None and len(fake.arrived) == 2


def test_an_interrupt_keeps_the_verdicts_in_flight(scored, fake, spawn, mixed):
    fake.latency = lambda seen: 0.5
    flags = ["--judge", "grader", "--max-cost", 1]
    process = spawn("score", "--predictions", "theirs.jsonl", "--benchmark", mixed, *flags)
    wait_until(lambda: fake.in_flight)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    fake.latency = lambda seen: 0
    assert scored(*flags).json["micro"] is not None and len(fake.arrived) == 2


@pytest.mark.parametrize("flags", [["--judge", "exact"], ["--judge", "grader"]], ids=["exact", "judged"])
def test_a_saved_run_is_an_ordinary_run(scored, cli, run, mixed, flags):
    saved = scored(*flags, "--out", "runs/theirs", "--model", "Their-7B").json
    again = cli("score", "runs/theirs", "--json").json
    assert (again["micro"], again["model"]) == (saved["micro"], "Their-7B")
    assert any("another tool" in note for note in again["notes"])
    ours = run(*flags, benchmark=mixed).folder
    paired = cli("compare", "runs/theirs", ours, "--json").json
    assert (paired["micro"]["difference"], paired["micro"]["questions"]) == (0, 6)
    assert paired["settings"].keys() == {"model", "replies_from"} and "data differ" not in str(paired["warnings"])
    assert "settings are the same" not in cli("compare", "runs/theirs", "runs/theirs").out
    assert cli("status", "runs/theirs", "--json").json["state"] == "finished"
    assert "a couch" in cli("show", "runs/theirs", "sofa").out
    for command in ("ls", "table"):
        listed = cli(command, "runs")
        assert "Their-7B" in listed.out and "Skipped" not in listed.err
    cli("report", "runs", "--out", "report.html")
    assert "Their-7B" in Path("report.html").read_text()


def test_saving_again_follows_the_file_and_the_judge(scored, cli, fake):
    def size():
        return len(clips.read_lines(Path("saved/ledger.jsonl")))

    scored("--judge", "grader", "--out", "saved")
    shutil.rmtree("cache/responses")
    scored("--judge", "grader", "--out", "saved", "--model", "renamed")
    assert size() == 6 and right(cli, "saved", "sofa")
    scored("--out", "saved")
    assert right(cli, "saved", "sofa") and len(fake.arrived) == 2
    scored("--judge", "exact", "--out", "saved", expect=None)
    assert not right(cli, "saved", "sofa")
    scored("--judge", "grader", "--out", "saved")
    assert right(cli, "saved", "sofa") and len(fake.arrived) == 2
    changed = scored("--out", "saved", "--model", "theirs", file=write_replies(sofa="a bed", choice=...))
    assert "take the place of 1 answer" in changed.err and not right(cli, "saved", "sofa")
    assert cli("score", "saved", "--json").json["counts"]["not_attempted"] == 0
    assert "replies of theirs on mixed" in scored("--out", "saved", file=write_replies("other.jsonl"), expect=2).err


def test_it_never_mixes_with_a_run_that_apieval_asked(scored, run, mixed, fake):
    def contents(folder):
        return {path: path.read_bytes() for path in Path(folder).glob("*.json*")}

    ours = run("--judge", "exact", benchmark=mixed).folder
    scored("--judge", "exact", "--out", "saved")
    before, asked = contents(ours) | contents("saved"), len(fake.arrived)
    for flags in ([], ["--judge", "grader"]):
        assert "apieval asked itself" in scored("--out", ours, *flags, expect=2).err
    assert "another --out" in run("--out", "saved", benchmark=mixed, expect=2).err
    assert contents(ours) | contents("saved") == before and len(fake.arrived) == asked


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--max-cost", 1], "--max-cost needs --judge"),
        (["--judge-unparsed"], "--judge-unparsed needs --judge"),
        (["--judge", ""], "--judge: it is empty"),
        (["--judge", "nobody"], "--judge takes a named model"),
        (["--judge", "grader", "--max-cost", "lots"], "--max-cost lots"),
        (["--judge", "grader", "--by", "colour"], "--by colour"),
        (["--judge", "grader", "--out", "theirs.jsonl"], "is a file"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_sent(scored, fake, flags, said):
    assert said in scored(*flags, expect=2).err and not fake.arrived


def test_a_run_folder_takes_no_judge(cli):
    assert "--judge goes only with --predictions" in cli("score", "runs/x", "--judge", "grader", expect=2).err


def test_nothing_claims_to_know_the_other_tools_settings(cli, run, tiny_tvbench):
    replies = [{"id": f"{path.stem}/0", "reply": "A"} for path in Path("TVBench/json").iterdir()]
    cli("score", "--predictions", clips.write_lines(Path("all.jsonl"), replies), "--out", "saved")
    for words in (["submission", "saved", "--allow-unverified"], ["show", "saved", replies[0]["id"], "--save", "x"]):
        assert "from another tool" in cli(*words, expect=2).err
    assert "from another tool" in run("--out", "saved", expect=2).err
    assert "temperature" not in cli("table", "saved", "--methods").out
