"""A folder keeps its cap, price, budget, judge and questions, and there is always a cap."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import apieval
from apieval import ApievalError
from tests import clips
from tests.fake.core import Said
from tests.specs import resolved

# A reply of 100 tokens costs $0.10, and nothing else costs anything.
PRICED = ["--price", "0,1000", "--max-output-tokens", 100]


@pytest.fixture
def spent(fake):
    """What the replies so far have cost, at `usd` each."""
    fake.model = lambda seen: Said("A", output_tokens=100)
    return lambda usd=0.1: round(len(fake.served) * usd, 6)


def record_of(folder):
    return json.loads((Path(folder) / "run.json").read_text())


def edit_record(folder, part, **values):
    record = record_of(folder)
    record[part] |= values
    (Path(folder) / "run.json").write_text(json.dumps(record))


@pytest.mark.parametrize("place", [[], ["--out", "run"]])
def test_the_cap_and_the_price_hold_until_they_are_named(run, spent, place):
    run(*PRICED, "--max-cost", 0.35, *place, expect=3)
    assert spent() == 0.3
    run("--max-output-tokens", 100, *place, expect=3)
    assert spent() == 0.3
    run("--max-output-tokens", 100, "--max-cost", 0.55, *place, expect=3)
    assert spent() == 0.5


def test_a_shared_budget_holds_when_it_is_left_out(run, spent, cli):
    shared = [*PRICED, "--max-cost", 0.55, "--budget", "shared.jsonl"]
    run(*shared, "--limit", 3, "--out", "a")
    run(*shared, "--effort", "low", "--out", "b", expect=3)
    cli("run", "--out", "b", expect=3)
    assert spent() == 0.5
    Path("shared.jsonl").unlink()
    assert "shared.jsonl, which is gone" in cli("run", "--out", "b", expect=2).err


def test_the_folder_alone_resumes_from_anywhere_with_its_prompt_and_selection(run, spent, cli, fake, monkeypatch):
    Path("prompt.txt").write_text("Mine. {question}\n{options}")
    run(*PRICED, "--prompt", "prompt.txt", "--frames", 3, "--limit", 5, "--max-cost", 0.25, "--out", "run", expect=3)
    Path("prompt.txt").unlink()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert cli("run", "--out", "../run", "--max-cost", 1, "--json").json["finished"]
    assert {(seen.text[:5], len(seen.pictures)) for seen in fake.served} == {("Mine.", 3)}
    assert spent() == 0.5


def test_a_trial_leaves_the_fuller_score_and_its_command_asks_the_rest(run, cli, fake):
    folder = run("--limit", 3).folder
    whole = run().json
    assert (len(fake.served), whole["complete"]) == (12, True)
    for trial, asked in ((["--limit", 3], 3), (["--task", "one"], 6), (["--limit", 2, "--repeats", 2], 4)):
        assert run(*trial).json["counts"]["answered"] == asked
        assert cli("score", folder, "--json").json["tasks"] == whole["tasks"]
    assert cli("run", "--out", folder, "--json").json["tasks"] == whole["tasks"]
    assert len(fake.served) == 14


def test_another_selection_adds_to_the_folder_and_fewer_repeats_take_nothing_away(run, cli):
    folder = run("--task", "one", "--repeats", 2).folder
    assert run("--task", "one").json["counts"]["answered"] == 6
    assert cli("score", folder, "--json").json["counts"]["answered"] == 12
    run("--task", "two", "--repeats", 2)
    assert cli("score", folder, "--json").json["complete"]


@pytest.fixture
def free_text(questions, fake):
    fake.model = lambda seen: "A couch." if seen.pictures else "Yes"
    video = str(questions.parent / "0.mp4")
    rows = [{"id": f"t{n}", "video": video, "question": f"Seat {n}?", "answer": "sofa"} for n in range(4)]
    return clips.write_lines(Path("seats.jsonl"), rows)


@pytest.mark.parametrize("judge", ["openai/gpt-6-luna", "grader"])
def test_the_judge_holds_and_a_trial_cannot_change_it(run, cli, fake, free_text, judge):
    Path("apieval.toml").write_text(f'[models.grader]\nprovider = "gemini"\nbase_url = "{fake.url}"')
    folder = run("--judge", judge, benchmark=free_text).folder
    asked = len(fake.served)
    assert run(benchmark=free_text).json["micro"] == 100
    Path("apieval.toml").unlink()
    assert cli("run", "--out", folder, "--json").json["micro"] == 100
    assert "marked in another way" in run("--judge", "exact", "--limit", 1, benchmark=free_text, expect=2).err
    assert run("--judge", "exact", benchmark=free_text).json["micro"] == 0
    assert len(fake.served) == asked


def test_imported_files_add_up_in_one_folder(cli, questions):
    rows = clips.read_lines(questions)
    for task in ("one", "two"):
        replies = [{"id": row["id"], "reply": "ABCD"[int(row["answer"])]} for row in rows if row["task"] == task]
        file = clips.write_lines(Path(f"{task}.jsonl"), replies)
        cli("score", "--predictions", file, "--benchmark", questions, "--model", "theirs", "--out", "saved")
    score = cli("score", "saved", "--json").json
    assert (score["micro"], score["complete"]) == (100, True)


@pytest.mark.parametrize(
    ("access", "said"),
    [
        ({"base_url": "https://llm.example.org/v1"}, "Give it again: --base-url https://llm.example.org/v1"),
        ({"base_url": "http://127.0.0.1:1@llm.example.org/v1"}, "may not choose where your key goes"),
        ({"base_url": "http://localhost.example.org/v1"}, "may not choose where your key goes"),
        ({"base_url": None, "serve": True, "engine_args": "--x 1"}, "--serve '--engine-args=--x 1'"),
    ],
)
def test_a_folder_chooses_no_address_and_starts_no_program(run, access, said):
    edit_record(folder := run("--limit", 1).folder, "access", **access)
    with pytest.raises(ApievalError, match=said):
        resolved(out=folder)


def test_a_folder_names_no_variable_or_file_of_models_and_lifts_no_cap(run):
    folder = run("--limit", 1, "--yes").folder
    edit_record(folder, "access", key_env="AWS_SECRET", headers={"X": "${AWS_SECRET}"}, trust_server=True)
    edit_record(folder, "inputs", config="./theirs.toml")
    edit_record(folder, "origins", **dict.fromkeys(["key_env", "headers", "config", "trust_server"], "flag"))
    spec = resolved(out=folder)
    assert (spec.access.key_env, spec.access.headers, spec.access.trust_server) == (None, {}, False)
    assert (spec.inputs.config, spec.cap) == (None, 5)


def test_a_folder_holds_no_absolute_path_and_moves_with_its_data(cli, aimed, questions, tmp_path):
    shutil.copytree(questions.parent, "lab/data")
    cli("run", *aimed("openai", tmp_path / "lab/data/questions.jsonl"), "--max-cost", 0, "--out", "lab/run", expect=3)
    assert str(tmp_path) not in Path("lab/run/run.json").read_text()
    Path("lab").rename("moved")
    assert cli("run", "--out", "moved/run", "--max-cost", 1, "--json").json["complete"]


def test_a_named_models_cap_wins_only_when_it_is_lowered(cli, fake, questions):
    def cap_after(named, *words):
        model = f'[models.m]\nprovider = "openai"\nbase_url = "{fake.base_url("openai")}"\nmax_cost = {named}'
        Path("apieval.toml").write_text(model)
        return record_of(cli("run", "--model", "m", "--benchmark", questions, "--limit", 1, "--json", *words).folder)

    steps = [(1,), (2,), (2, "--max-cost", 3), (2,), (0.5,)]
    assert [cap_after(*step)["max_cost"] for step in steps] == [1, 1, 3, 3, 0.5]


def test_an_old_default_stays_with_its_folder(run, cli, fake, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("apieval.settings.resolve.GREEDY", None)
        earlier.setattr("apieval.settings.fitting.DEFAULT_FPS", 1)
        run("--effort", "none", "--limit", 1, "--out", "old", provider="local")
    run("--effort", "none", "--limit", 2, "--out", "old", provider="local")
    assert not any("temperature" in seen.body for seen in fake.served)
    assert record_of("old")["settings"]["fps"] == 1
    run("--effort", "none", "--limit", 1, provider="local")
    assert fake.served[-1].body["temperature"] == 0


DEAR = ["--price", "0,10000", "--max-output-tokens", 100]


def test_with_nobody_to_ask_a_run_stops_at_five_dollars_until_yes(run, spent):
    assert "--max-cost" in run(*DEAR, expect=3).err
    assert spent(1) == 5
    run(*DEAR, "--yes")
    assert spent(1) == 12


def test_a_dry_run_says_when_the_default_cap_would_stop_the_run(run):
    assert "a run stops at $5.00" in run(*DEAR, "--dry-run").err
    assert "a run stops at" not in run(*DEAR, "--dry-run", "--max-cost", 20).err + run(*PRICED, "--dry-run").err


@pytest.mark.parametrize(("answer", "status", "usd"), [("y\n", 0, 12), ("\n", 2, 0)])
def test_a_terminal_is_asked_before_the_default_cap_is_lifted(run, spent, monkeypatch, answer, status, usd):
    class Terminal:
        isatty = staticmethod(lambda: True)
        readline = staticmethod(lambda: answer)

    monkeypatch.setattr(sys, "stdin", Terminal)
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda _: True, raising=False)
    assert "Go on with no cap?" in run(*DEAR, expect=status).err
    assert spent(1) == usd


def test_python_has_the_default_cap_too_and_takes_several_benchmarks(fake, spent, questions):
    aim = {"provider": "openai", "base_url": fake.base_url("openai"), "price": (0, 10_000), "max_output_tokens": 100}
    settings = apieval.Settings(**aim, benchmark=[questions, "demo"], limit=4)
    stopped = apieval.evaluate_sync(settings)
    assert (stopped.stopped.cause, spent(1), stopped.remaining.requests) == ("cap", 5, 3)
    done = apieval.evaluate_sync(settings.changed(yes=True))
    assert [(one.score.benchmark, one.score.finished) for one in done.runs] == [("questions", True), ("demo", True)]
    assert (done.stopped, done.out, spent(1)) == (None, stopped.out, 8)


def test_a_hosted_model_with_no_price_needs_one_or_yes(run, fake):
    assert "--price" in run("--model", "gpt-future", expect=2).err
    assert run("--model", "gpt-future", "--dry-run").json["likely_usd"] is None
    assert not fake.arrived
    run("--model", "gpt-future", "--limit", 1, "--yes")


@pytest.fixture
def sweep(cli, fake, questions, spent):
    lines = [f'base_url = "{fake.base_url("openai")}"', f'benchmark = "{questions}"', 'provider = "openai"']
    lines += ['price = "0,1000"', "max_output_tokens = 100", 'task = "one"', "frames = [2, 3, 4]"]
    Path("study.toml").write_text("\n".join(lines))
    return lambda *words, expect=0: cli("sweep", "study.toml", *words, expect=expect)


def test_a_sweep_keeps_its_cap_and_its_scores(sweep, cli, spent):
    sweep("--max-cost", 0.85, expect=3)
    sweep(expect=3)
    cli("run", "--out", "runs/study", expect=3)
    assert spent() == 0.8
    cli("run", "--out", "runs/study", "--max-cost", 2)
    table = cli("table", "runs/study", "--json").json
    sweep("--limit", 2)
    assert (cli("table", "runs/study", "--json").json, spent()) == (table, 1.8)


def test_a_sweeps_cap_counts_what_was_spent_before_it_and_binds_each_run(sweep, cli, spent):
    sweep("--limit", 3)
    Path("runs/study/budget.jsonl").unlink()
    Path("runs/study/study.json").unlink()
    for folder in Path("runs/study").glob("*/"):
        edit_record(folder, "limits", budget=None)
    sweep("--max-cost", 1.05, expect=3)
    assert spent() == 1
    for folder in Path("runs/study").glob("*/"):
        cli("run", "--out", folder, "--task", "two", expect=3)
    assert spent() == 1


def test_one_more_benchmark_joins_the_study_and_its_cap(cli, aimed, spent, questions):
    rows = clips.read_lines(questions)
    files = [clips.write_lines(Path(f"{name}.jsonl"), rows[4 * n : 4 * n + 4]) for n, name in enumerate("xyz")]
    for count in (2, 3):
        names = ",".join(map(str, files[:count]))
        cli("run", *aimed("openai", names), "--videos", questions.parent, *PRICED, "--max-cost", 0.65, expect=3)
    assert (spent(), len(list(Path("runs").iterdir()))) == (0.6, 1)


@pytest.mark.parametrize(
    ("name", "provider", "model"),
    [("gemini-3.5-flash-lite", "gemini", "gemini-3.5-flash-lite"), ("OpenRouter/a/b", "openrouter", "a/b")],
)
def test_a_known_model_needs_no_provider(name, provider, model):
    asking = resolved(model=name).asking
    assert (asking.provider, asking.model) == (provider, model)


@pytest.mark.parametrize("line", ['provider = "openai"\nbase_url = "http://127.0.0.1:1"', 'provider = "openrouter"'])
@pytest.mark.parametrize("given", [{"model": "gpt-6-luna"}, {"provider": "gemini", "judge": "gpt-6-luna"}])
def test_a_makers_name_always_means_the_maker(line, given):
    Path("apieval.toml").write_text(f"[models.gpt-6-luna]\n{line}")
    with pytest.raises(ApievalError, match="always means its maker"):
        resolved(**given)
    Path("apieval.toml").write_text('[models.gpt-6-luna]\nprovider = "openai"\neffort = "low"')
    assert resolved(model="gpt-6-luna").asking.model == "gpt-6-luna"


def test_a_flag_that_does_not_exist_is_not_taken_for_another(cli):
    assert "--extra-body" in (said := cli("run", "--min-p", 0.8, expect=2).err) and "Did you mean" not in said
    assert "Did you mean --max-cost?" in cli("run", "--max-cots", 1, expect=2).err


@pytest.mark.parametrize("alone", [False, True])
def test_a_study_keeps_the_price_judge_and_prompt_of_runs_that_have_not_begun(cli, aimed, fake, free_text, alone):
    Path("prompt.txt").write_text("Mine. {question}")
    shutil.copy(free_text, "more.jsonl")
    line = ["run", *aimed("openai", f"{free_text},more.jsonl"), "--prompt", "prompt.txt", "--out", "study"]
    cli(*line, "--price", "1,4", "--judge", "openai/gpt-6-luna", "--max-cost", 0, expect=3)
    done = cli(*(["run", "--out", "study"] if alone else line), "--max-cost", 1, "--json").json["runs"]
    assert [run["micro"] for run in done] == [100, 100]
    assert sum(run["cost_usd"] for run in done) == pytest.approx(fake.bill)
    assert all(record_of(run["out"])["settings"]["custom_prompts"] for run in done)
