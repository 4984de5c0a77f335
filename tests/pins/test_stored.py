"""A project that release 0.2.0 left opens whole, and none of its answers is bought again."""

import shutil
from pathlib import Path

import pytest

import apieval
from tests import clips
from tests.pins import cases, stored

SCORES = stored.scores()
ROW_FIELDS = """id task repeat key status reply thoughts stop_reason prediction gold correct settings media model usage
    cost_usd tier latency_s cached attempts time prompt kind question options asked video segments tags marking judge
    description description_key description_usage description_cost_usd"""


@pytest.fixture(autouse=True)
def project(proxied):
    shutil.copytree(stored.PROJECT, Path(), dirs_exist_ok=True)
    cases.write_own_files()
    yield
    assert not proxied.arrived, "an answer was bought again"


def includes(now, then):
    """Stored data may gain fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        return all(includes(now.get(name), value) for name, value in then.items())
    return now == then


def assert_scored_as_then(cli, folder):
    score = cli("score", folder, "--json").json
    assert includes(score, SCORES[folder]), score


@pytest.mark.parametrize("folder", SCORES)
def test_a_run_opens_whole(cli, folder):
    assert_scored_as_then(cli, folder)
    assert cli("status", folder, "--json").json["state"] == "finished"
    written = {row["id"]: row for row in clips.read_lines(Path(folder, "ledger.jsonl"))}
    rows = apieval.load_run(folder).rows
    assert {row["id"] for row in rows} == written.keys()
    for row in rows:
        then = written[row["id"]]
        assert [name for name in ROW_FIELDS.split() if not includes(row.get(name), then.get(name, row.get(name)))] == []
    assert rows[-1]["reply"] in cli("show", folder, rows[-1]["id"]).out


def test_the_runs_are_listed_tabled_and_reported(cli):
    listed, table = cli("ls", "runs", "--json").out, cli("table", "runs", "--format", "csv").out
    assert all(folder in listed for folder in SCORES)
    assert all(name in table for name in ("Theirs", "Named", "claude-haiku"))
    cli("report", "runs", "--out", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Theirs", "A round shape.", "From 0 s to 1.5 s"))


@pytest.mark.parametrize("name", stored.COMMANDS)
def test_the_same_command_resumes(cli, proxied, name):
    shutil.rmtree("cache/responses")
    if name == "graded":
        # Release 0.2.0 grades imported replies anew each time, from the cache.
        shutil.copytree(stored.PROJECT / "cache/responses", "cache/responses")
    cases.perform(f"{stored.COMMANDS[name]} --out runs/{name}", proxied)
    assert {record.parent.as_posix() for record in Path("runs").rglob("run.json")} == SCORES.keys()
    for folder in SCORES:
        if Path(folder).is_relative_to(f"runs/{name}"):
            assert_scored_as_then(cli, folder)


@pytest.mark.parametrize("name", ["judged", "described", "graded", "study"])
def test_the_cache_answers_a_new_run(proxied, name):
    shutil.rmtree("runs")
    # Beside a question about a span, the others no longer get time labels unasked.
    labels = "--timestamps" if cases.KINDS in stored.COMMANDS[name] else ""
    cases.perform(f"{stored.COMMANDS[name]} {labels} --out runs/{name}", proxied)
    for folder, then in SCORES.items():
        if Path(folder).is_relative_to(f"runs/{name}"):
            assert apieval.score(apieval.load_run(folder)).to_json()["macro"] == then["macro"]


@pytest.mark.parametrize(("name", "questions"), stored.CASSETTES.items())
def test_a_cassette_replays(cli, name, questions):
    shutil.rmtree("cache/responses")
    replayed = cli("run", "--replay", f"{name}.cassette", "--benchmark", questions, "--json").json
    then = SCORES[f"runs/{name}"]
    assert replayed["macro"] == then["macro"]
    assert includes(replayed["counts"], then["counts"])
