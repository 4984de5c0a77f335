"""Models crossed with benchmarks under one cap, from one file or one line."""

from pathlib import Path

import pytest

from tests import clips
from tests.conftest import PRICE


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    rows = clips.read_lines(clips.write_questions(folder, 6))
    return [clips.write_lines(folder / f"{name}.jsonl", part) for name, part in (("x", rows[:4]), ("y", rows[4:]))]


def test_repeating_benchmark_runs_each_under_one_cap(cli, aimed, fake, tables):
    line = ["run", *aimed("openai", tables[0]), "--benchmark", tables[1], *PRICE, "--max-output-tokens", 50, "--json"]
    assert [one["requests"] for one in cli(*line, "--dry-run").json["runs"]] == [4, 2]
    cli(*line, "--max-cost", 0.0006, expect=3)
    assert 0 < fake.bill <= 0.0006
    done = cli(*line, "--max-cost", 1).json["runs"]
    assert [(one["benchmark"], one["complete"]) for one in done] == [("x", True), ("y", True)]
    assert len(fake.served) == 6 and len(list(Path("runs").iterdir())) == 1


def test_every_benchmark_is_checked_before_any_is_paid_for(cli, aimed, fake, tables):
    assert "absent" in cli("run", *aimed("openai", f"{tables[0]},absent"), expect=2).err
    assert not fake.arrived


def test_one_file_crosses_named_models_with_benchmarks(cli, fake, tables):
    Path("study.toml").write_text(f"""
        max_cost = 1
        benchmark = {list(map(str, tables))}
        run = [{{ model = "hosted" }}, {{ model = "ours", name = "Ours (7B)" }}]

        [models.hosted]
        provider = "openai"
        base_url = "{fake.base_url("openai")}"

        [models.ours]
        provider = "local"
        base_url = "{fake.base_url("local")}"
    """)
    assert cli("sweep", "study.toml").out.count("complete") == 4
    rows = cli("table", "runs/study", "--json").json["rows"]
    assert {row["name"]: sorted(row["cells"]) for row in rows} == {"hosted": ["x", "y"], "Ours (7B)": ["x", "y"]}
