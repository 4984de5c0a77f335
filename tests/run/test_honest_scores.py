"""Warnings stay with their answers, and runs that differ share no folder or score."""

import json
import shutil
from pathlib import Path

import pytest

import apieval
from tests import clips
from tests.conftest import PRICE
from tests.fake.core import Said
from tests.fake.server import Fake, running

BLIND = "may not have seen every frame"


def notes(result):
    return " ".join(result.json["notes"])


def test_warnings_follow_answers_through_the_cache_a_kill_and_a_merge(run, cli, fake, tmp_path):
    fake.lie = lambda seen: "tiny-input"
    first = run("--limit", 2, provider="anthropic")
    fake.lie = lambda seen: None
    # A kill leaves run.json as it was at the start.
    record = first.folder / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"warnings": []}))
    assert BLIND in notes(cli("score", first.folder, "--json"))
    assert BLIND in notes(run("--out", "again", "--record", "tape.jsonl", provider="anthropic"))
    shards = [run("--shard", f"{index}/2", provider="anthropic").folder for index in range(2)]
    assert BLIND in notes(cli("merge", *shards, "--out", "whole", "--json"))


def test_another_served_model_is_said_again_from_the_cache(run, fake):
    fake.model = lambda seen: Said("A", model="cheaper")
    run("--limit", 1)
    assert ("answered as cheaper" in notes(run("--limit", 1, "--out", "again")), len(fake.served)) == (True, 1)


@pytest.mark.parametrize(("share", "warned"), [(1, False), (0.505, True), (0.7, True)])
def test_a_server_that_ignores_the_frame_rate_is_warned_of(run, fake, tmp_path, share, warned):
    def billed_at_a_lower_rate(seen):
        seen.input_tokens = round(seen.input_tokens * share)

    fake.fault = billed_at_a_lower_rate
    mine = clips.write_questions(tmp_path / "long", 1, seconds=20, rate=4)
    assert (BLIND in notes(run(provider="gemini", benchmark=mine))) == warned


def test_a_frame_cap_that_lowers_the_rate_is_said_before_and_after(run):
    assert "--max-frames lowers the frame rate of 12" in run("--max-frames", 2, "--dry-run").err
    assert "fewer than --fps 2" in notes(run("--max-frames", 2, "--limit", 1))
    assert "--fps" not in notes(run("--max-frames", 4, "--limit", 1))


def test_a_local_run_records_its_address_and_says_when_weights_may_be_mixed(run, cli, fake):
    run("--limit", 3, provider="local")
    result = run(provider="local")
    assert apieval.load_run(result.folder).record["server"]["address"] == fake.base_url("local")
    assert "3 answers are from an earlier start" in notes(cli("score", result.folder, "--json"))


def test_a_question_of_another_kind_can_join_a_run(run, fake, questions, tmp_path):
    mine = shutil.copytree(questions.parent, tmp_path / "mine") / questions.name
    run("--out", "out", benchmark=mine)
    rows = clips.read_lines(mine)
    clips.write_lines(mine, [*rows, rows[0] | {"id": "new", "answer": ["0", "1"]}])
    assert (run("--out", "out", benchmark=mine).json["counts"]["answered"], len(fake.served)) == (13, 13)
    clips.write_lines(mine, rows)
    assert (run("--out", "out", benchmark=mine).json["macro"], len(fake.served)) == (66.67, 13)


def test_stored_marks_give_way_to_todays_reading(run):
    folder = run().folder
    ledger = clips.read_lines(folder / "ledger.jsonl")
    clips.write_lines(folder / "ledger.jsonl", [row | {"correct": False, "prediction": None} for row in ledger])
    assert sum(row["correct"] for row in apieval.load_run(folder).rows) == 8


def test_an_empty_response_that_the_first_release_scored_is_asked_again(run, fake, tmp_path):
    folder = run().folder
    first, *others = clips.read_lines(folder / "ledger.jsonl")
    clips.write_lines(
        folder / "ledger.jsonl", [first | {"reply": "", "usage": first["usage"] | {"output_tokens": 0}}, *others]
    )
    assert run().json["macro"] == 66.67
    assert apieval.load_run(folder).rows[0]["reply"]
    assert len(clips.read_lines(folder / "ledger.jsonl")) == 13


def test_a_corrected_video_alone_gets_a_new_key_and_keeps_it_when_the_file_goes(run, cli, fake, tmp_path):
    mine = clips.write_questions(tmp_path / "q", 2)
    clips.make(tmp_path / "q/1.mp4", 1, times=[0, 1, *(9 + index / 10 for index in range(10))])
    clips.write_lines(mine, [row | {"start": 2 * n} for n, row in enumerate(clips.read_lines(mine))])
    run("--frames", 16, "--record", "tape.jsonl", benchmark=mine)
    fields = [entry["fields"].get("corrections") for entry in clips.read_lines(Path("tape.jsonl"))[1:]]
    assert fields == [None, [["variable-rate"]]]
    (tmp_path / "q/1.mp4").unlink()
    assert (run("--frames", 16, benchmark=mine).json["complete"], len(fake.served)) == (True, 2)
    assert cli("run", "--replay", "tape.jsonl", "--benchmark", mine, "--json").json["complete"]


def test_a_bad_path_is_an_apieval_error_in_python(fake, questions):
    Path("a-file").touch()
    settings = apieval.Settings(
        provider="openai", base_url=fake.base_url("openai"), benchmark=questions, cache_dir="a-file"
    )
    with pytest.raises(apieval.ApievalError, match="a-file"):
        apieval.evaluate_sync(settings)


def test_a_probe_keeps_its_folder_and_cap_whatever_flags_leave_the_answers_alone(cli, aimed, fake):
    flags = ["probe", *aimed("anthropic"), *PRICE, "--max-output-tokens", 20, "--max-cost", 0.001]
    cli(*flags, expect=3)
    cli(*flags, "--failed-as-wrong", "--frame-store-gb", 5, expect=3)
    assert (len(list(Path("runs").iterdir())), 0 < fake.bill <= 0.001) == (1, True)


def sweep(cli, questions, text, expect=0):
    Path("study.toml").write_text(f'provider = "local"\nbenchmark = "{questions}"\n{text}')
    return cli("sweep", "study.toml", "--json", expect=expect)


def test_two_hosts_of_one_model_name_get_a_score_each(cli, fake, questions):
    other = Fake()
    other.model = lambda seen: "A"
    with running(other) as url:
        runs = sweep(cli, questions, f'base_url = ["{fake.url}", "{url}"]').json["runs"]
    assert [cli("score", run["out"], "--json").json["macro"] for run in runs] == [66.67, 25]


def test_sweep_rows_of_different_tasks_get_a_folder_each(cli, fake, questions):
    runs = sweep(cli, questions, f'base_url = "{fake.url}"\n[grid]\ntask = ["one", "two"]').json["runs"]
    assert [list(cli("score", run["out"], "--json").json["tasks"]) for run in runs] == [["one"], ["two"]]


def test_a_sweep_over_seeds_points_to_repeats(cli, fake, questions):
    said = sweep(cli, questions, f'base_url = "{fake.url}"\ntemperature = 1\nseed = [0, 1, 2]', expect=2).err
    assert ("`repeats`" in said, fake.arrived) == (True, [])


def test_a_report_finds_sweeps_and_tells_checkpoints_apart(run, cli, fake):
    for out, way in (("runs/plain", "sft"), ("runs/study/one", "dpo")):
        fake.flags["model"] = f"/ckpt/{way}/checkpoint-1000"
        run("--out", out, "--limit", 2, provider="local")
    assert len(cli("report", "runs", "--no-frames", "--json").json["runs"]) == 2
    page = Path("report.html").read_text()
    assert ("<b>sft/checkpoint-1000" in page, "<b>dpo/checkpoint-1000" in page, "/ckpt" in page) == (True, True, False)


def test_score_says_that_it_takes_one_run(run, cli):
    folder = run("--limit", 1).folder
    assert "takes one run" in cli("score", folder, folder, expect=2).err
