"""What any release has stored must open in this one. The fixtures are synthetic, and are never edited."""

import re
import shutil
from pathlib import Path

import pytest

from apieval.benchmarks.load import BUNDLED
from apieval.storage import run_folder
from tests.conftest import ROOT

RECORDED_COMMAND = ["--task", "colour,sequence", "--revision", "synthetic", "--price", "1,4", "--max-cost", 1]


@pytest.fixture
def stored():
    return shutil.copytree(ROOT / "tests/formats/1", Path("stored"))


def figures(result):
    return result["macro"], result["micro"], {name: task["correct"] for name, task in result["tasks"].items()}


EXPECTED = (50, 66.67, {"colour": 4, "sequence": 0})


def test_runs_are_scored_and_compared(cli, stored):
    for name, cost in (("run", 0.001568), ("batch-run", 0.000772)):
        result = cli("score", stored / name, "--json").json
        assert (figures(result), result["cost_usd"]) == (EXPECTED, cost)
        assert cli("status", stored / name, "--json").json["state"] == "finished"
    assert cli("compare", stored / "run", stored / "batch-run", "--json").json["macro"]["difference"] == 0


def test_a_run_resumes_and_a_cache_answers(run, fake, stored):
    for flags in (["--out", stored / "run"], ["--cache-dir", stored / "cache"]):
        assert figures(run(*RECORDED_COMMAND, *flags, provider="local", benchmark="demo").json) == EXPECTED
    assert not fake.arrived


def test_a_cassette_replays(cli, stored):
    assert figures(cli("run", "--replay", stored / "cassette.jsonl", "--json").json) == EXPECTED


@pytest.mark.parametrize("pattern", ["run/run.json", "run/spend.jsonl", "*/batches.jsonl", "cassette.*", "cache/*/*/*"])
def test_a_newer_format_is_refused(cli, aimed, stored, pattern):
    for path in stored.glob(pattern):
        path.write_text(re.sub(r'"format": ?\d+', '"format":999', path.read_text()))
    words = ["status", path.parent]
    if pattern.startswith("ca"):
        cached = [*aimed("local", "demo"), *RECORDED_COMMAND, "--cache-dir", stored / "cache"]
        words = ["run", *(cached if pattern.startswith("cache") else ["--replay", path])]
    assert re.search(r"has format 999, .* Upgrade apieval", cli(*words, expect=2).err)


# Beside a question about a span, release 0.2.0 gave the others time labels too. A folder remembers that.
@pytest.mark.parametrize(("number", "former_defaults"), [(2, ["--timestamps"]), (3, [])])
def test_every_kind_is_scored_resumed_answered_from_its_cache_and_replayed(cli, run, fake, number, former_defaults):
    stored = shutil.copytree(ROOT / f"tests/formats/{number}", Path("stored"))
    judge = f'[models.judge]\nprovider = "local"\nbase_url = "{fake.base_url("local")}"\nrevision = "synthetic"'
    Path("apieval.toml").write_text(judge)
    table, flags = stored / "questions.jsonl", ["--system", "Be brief.", "--frames", 2, "--judge", "judge"]
    flags += ["--videos", BUNDLED / "demo/clips", "--revision", "synthetic"]
    outcomes = [
        cli("score", stored / "run", "--json"),
        cli("run", "--replay", stored / "cassette.jsonl", "--benchmark", table, "--json"),
        run(*flags, "--out", stored / "run", provider="local", benchmark=table),
        run(*flags, *former_defaults, "--cache-dir", stored / "cache", provider="local", benchmark=table),
    ]
    assert [outcome.json["micro"] for outcome in outcomes] == [(100 + 0 + 75 + 100) / 4] * 4
    assert not fake.arrived


def test_every_format_has_fixtures():
    assert sorted(int(path.name) for path in (ROOT / "tests/formats").iterdir()) == [*range(1, run_folder.FORMAT + 1)]
