"""Commands that make several runs, or check one, decide each thing as a single run does."""

from pathlib import Path

import pytest

from tests import clips
from tests.conftest import PRICE
from tests.fake.core import Said
from tests.rules.drawn import toml

TOKEN = "tok-a-team-secret"


@pytest.fixture
def model(fake):
    return {"provider": "openai", "base_url": fake.base_url("openai"), "price": "1,4"}


@pytest.mark.parametrize("command", ["run", "probe"])
def test_a_named_models_cap_covers_all_the_runs(cli, fake, model, questions, command):
    cap = 0.005
    Path("apieval.toml").write_text(f"[models.m]\n{toml(model | {'max_cost': cap, 'max_output_tokens': 100})}")
    fake.model = lambda seen: Said("A", output_tokens=100)
    more = ["--benchmark", "demo"] if command == "run" else []
    cli(command, "--model", "m", "--benchmark", questions, *more, "--limit", 6, expect=3)
    assert cap / 2 < fake.bill <= cap


@pytest.mark.parametrize("more", [[], ["--benchmark", "demo"]])
def test_a_lowered_cap_holds_for_a_resume_that_names_no_model(cli, fake, model, questions, more):
    def name_it(cap):
        Path("apieval.toml").write_text(f"[models.m]\n{toml(model | {'max_cost': cap, 'max_output_tokens': 100})}")

    fake.model = lambda seen: Said("A", output_tokens=100)
    name_it(1)
    cli("run", "--model", "m", "--benchmark", questions, *more, "--limit", 1, "--out", "r")
    name_it(0.004)
    cli("run", "--out", "r", "--limit", 12, expect=3)
    name_it(1)
    cli("run", "--out", "r", "--limit", 12, expect=3)
    assert 0.002 < fake.bill <= 0.004


@pytest.mark.parametrize("command", ["probe", "doctor"])
def test_a_command_for_one_benchmark_refuses_several(cli, aimed, command):
    assert "Give one of demo, tvbench" in cli(command, *aimed(benchmark="demo,tvbench"), expect=2).err


def test_a_sweep_that_its_folder_resumes_is_still_a_sweep_and_states_every_setting(cli, model, tiny_tvbench):
    Path("s.toml").write_text(toml(model | {"top_p": 0.5, "effort": "none", "frames": [1, 2]}))
    cli("sweep", "s.toml", "--max-cost", 0, expect=3)
    cli("run", "--out", "runs/s", "--max-cost", 2)
    documents = [cli("submission", run.parent, "--allow-unverified").out for run in Path("runs/s").glob("*/run.json")]
    assert [("sweep of 2 settings" in text, "top p 0.5" in text) for text in documents] == [(True, True)] * 2


@pytest.mark.parametrize(
    "line",
    [
        f'extra_body = {{ api_key = "{TOKEN}" }}',
        f'base_url = "http://me:{TOKEN}@127.0.0.1:9/v1"',
        f'base_url = "http://127.0.0.1:9/v1?key={TOKEN}"',
        f'base_url = ["http://127.0.0.1:9/v1", "http://me:{TOKEN}@127.0.0.1:9/v1"]',
        f'header = {{ X-Team = "{TOKEN}" }}',
    ],
)
def test_a_sweep_shows_no_secret_that_it_refuses(cli, model, line):
    Path("s.toml").write_text(f"{toml(model | {'benchmark': 'demo'})}[[run]]\n{line}")
    assert TOKEN not in cli("sweep", "s.toml", expect=2).err


def test_a_sweeps_run_displaces_the_rival_of_a_grids_setting(cli, model):
    Path("s.toml").write_text(f"{toml(model | {'benchmark': 'demo', 'fps': [1, 2]})}[[run]]\n[[run]]\nframes = 4")
    runs = cli("sweep", "s.toml", "--dry-run").out
    assert all(label in runs for label in ("fps=1", "fps=2", "frames=4"))


def test_doctor_sends_a_benchmarks_defaults(cli, fake, aimed, questions):
    defaults = toml({"effort": "none", "temperature": 0})
    Path("lab.toml").write_text(f"{toml({'annotations': str(questions)})}[defaults]\n{defaults}")
    fake.server, fake.flags = "vllm", {"always_thinks": True}
    checks = cli("doctor", *aimed("local", "lab.toml"), "--json", expect=2).json["checks"]
    assert {check["check"]: check["verdict"] for check in checks}["thinking switch"] == "problem"
    assert {seen.body["temperature"] for seen in fake.served} == {0}


def test_the_defaults_of_a_users_benchmark_are_sent_or_refused(run, fake, questions):
    def ask(defaults, expect):
        Path("lab.toml").write_text(f"{toml({'annotations': str(questions)})}[defaults]\n{defaults}")
        return run("--effort", "high", "--limit", 1, "--videos", questions.parent, benchmark="lab.toml", expect=expect)

    assert "--temperature" in ask("temperature = 0.5", 2).err
    ask("max_output_tokens = 3000", 0)
    assert [seen.limit for seen in fake.served] == [3000]


def test_a_sweep_shows_and_stores_no_header(cli, fake, model, questions):
    shared = toml(model | {"benchmark": str(questions), "limit": 1})
    runs = "".join(f'[[run]]\nframes = {n}\nheaders = {{ X-Team = "{TOKEN}-{n}" }}\n' for n in (1, 2))
    Path("study.toml").write_text(shared + runs)
    outcome = cli("sweep", "study.toml", "--json")
    assert {headers.get("x-team") for headers in fake.headers} == {f"{TOKEN}-1", f"{TOKEN}-2"}
    stored = [f"{path} {path.read_bytes()}" for path in Path("runs").rglob("*") if path.is_file()]
    assert not [text for text in (outcome.out, outcome.err, *stored) if TOKEN in text]


def test_a_sweeps_run_displaces_the_rival_of_a_shared_setting(cli, fake, model, questions):
    shared = toml(model | {"benchmark": str(questions), "limit": 1, "fps": 1})
    Path("study.toml").write_text(f'{shared}[[run]]\nframes = 3\n[[run]]\neffort = "low"\n')
    cli("sweep", "study.toml")
    assert [len(seen.pictures) for seen in fake.served] == [3, 2]


def test_shards_merge_however_their_tasks_were_typed(cli, run):
    shards = [
        run("--task", tasks, "--shard", f"{n}/2", *PRICE).folder for n, tasks in enumerate(["one,two", "two,one"])
    ]
    assert cli("merge", *shards, "--out", "whole", "--json").json["micro"] == 66.67


def test_score_and_table_escape_latex_alike(cli, run, questions):
    tasks = ["a|b", "*star", "Δt ≥ 2 s", "计数"]
    rows = [row | {"task": task} for row, task in zip(clips.read_lines(questions), tasks, strict=False)]
    folder = run("--videos", questions.parent, benchmark=clips.write_lines(Path("odd.jsonl"), rows)).folder
    for words in (["score", folder], ["table", folder, "--by", "task"]):
        latex = cli(*words, "--format", "latex").out
        assert "star" in latex
        assert not [task for task in ("a|b", "Δt", "≥", "计数") if task in latex]
