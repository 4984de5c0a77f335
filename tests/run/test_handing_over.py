"""`run --like RUN` and `verify RUN`: what somebody else can do with a run's folder."""

import json
import shutil
from pathlib import Path

import pytest

import apieval
from apieval.benchmarks.load import BUNDLED
from apieval.core.spec import Layer
from apieval.errors import ApievalError
from apieval.settings.resolve import resolve
from apieval.storage.run_folder import Run, marked
from apieval.storage.summaries import Summarised
from tests import clips
from tests.benchmarks import samples
from tests.conftest import PRICE, ROOT
from tests.fake.core import Said
from tests.pins import cases, stored

RUN = Path("runs/theirs")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def bodies(fake):
    sent = sorted(json.dumps(seen.body) for seen in fake.served)
    fake.served.clear()
    return sent


def edit_record(change, folder=RUN):
    record = json.loads((folder / "run.json").read_text())
    change(record)
    (folder / "run.json").write_text(json.dumps(record))


def edit_rows(change, folder=RUN):
    rows = clips.read_lines(folder / "ledger.jsonl")
    change(rows)
    clips.write_lines(folder / "ledger.jsonl", rows)


def edit_row(name, **fields):
    edit_rows(lambda rows: next(row for row in rows if row["id"] == name).update(fields))


def replace_in(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


@pytest.fixture
def handed(run, fake, tmp_path_factory):
    """A judged run of every kind of answer, with subtitles. Its number is wrong, and its judge says yes."""
    cases.write_own_files()
    Path("apieval.toml").unlink()
    made = tmp_path_factory.getbasetemp() / "handed"
    if not made.exists():
        fake.model = cases.model
        flags = ["--frames", 2, "--subtitles", "--judge", "openai/gpt-6-luna", "--system", "Be brief.", "--max-cost", 3]
        run(*flags, "--out", RUN, benchmark="kinds.jsonl")
        shutil.copytree(RUN, made)
    shutil.copytree(made, RUN, dirs_exist_ok=True)
    fake.reset()


@pytest.mark.parametrize("provider", ["gemini", pytest.param("local", marks=pytest.mark.long)])
def test_a_copied_folder_is_repeated_byte_for_byte(cli, run, fake, provider):
    clips.write_questions(Path("data"), 6, clips=2)
    Path("mine.txt").write_text("Look. {question}\n{options}")
    clips.write_lines(Path("examples.jsonl"), [{"prompt": "Up or down?", "reply": "A"}])
    flags = ["--prompt", "mine.txt", "--examples", "examples.jsonl", "--limit", 3, "--seed", 4, "--repeats", 2]
    flags += ["--probe", "rotate-options", "--frames", 2, "--size", "32x32", "--max-cost", 3]
    first = run(*flags, provider=provider, benchmark="data/questions.jsonl")
    sent = bodies(fake)
    Path("mine.txt").unlink()
    Path("examples.jsonl").unlink()
    copy = shutil.copytree(first.folder, Path("from/a/colleague/run"))
    for folder in (first.folder, copy):
        before = contents(first.folder) | contents(copy)
        again = cli("run", "--like", folder, "--no-cache", "--json")
        assert bodies(fake) == sent and len(sent) == 6
        assert "Repeating" in again.err and "--no-cache" not in again.err
        assert again.json["micro"] == first.json["micro"]
        assert contents(first.folder) | contents(copy) == before
        assert Run(again.folder).record["max_cost"] is None
        assert cli("verify", again.folder).status == cli("verify", folder).status == 0
        shutil.rmtree(again.folder)
    assert "unless you add --no-cache" in cli("run", "--like", copy, "--dry-run").err


def test_another_model_gets_the_same_questions_and_marking(cli, fake, handed):
    fake.model = cases.model
    edit_record(lambda record: record["judge"]["access"].update(base_url=fake.base_url("openai")))
    again = cli("run", "--like", RUN, "--provider", "anthropic", "--base-url", fake.url, "--json")
    theirs, ours = Run(RUN).record, Run(again.folder).record
    assert ours["settings"]["model"].startswith("claude")
    assert ours["judge"]["settings"] == theirs["judge"]["settings"]
    assert [row["prompt"] for row in Run(again.folder).rows] == [row["prompt"] for row in Run(RUN).rows]
    assert all(ours["settings"][name] == theirs["settings"][name] for name in ("frames", "subtitles", "system"))
    assert cli("compare", RUN, again.folder, "--json").json["micro"]["difference"] == 0


def like(**more):
    return resolve(Layer("flag", {"like": str(RUN)} | more))


def test_a_folder_chooses_no_money_consent_address_variable_or_program(handed):
    chosen = {
        "limits": {"max_cost": 900, "yes": True, "price": "0,0", "budget": "./budget.jsonl"},
        "access": {"trust_server": True, "key_env": "HOME", "engine_args": "--x"},
        "paths": {"cache_dir": "./", "fetch": True, "record": "./tape"},
    }

    def choose(record):
        for part in (record, record["judge"]):
            for role, values in chosen.items():
                part[role] |= values
                part["origins"] |= dict.fromkeys(values, "flag")

    edit_record(choose)
    for spec in (like(), like().judge):
        assert spec.has_default_cap
        assert not [name for role in chosen for name in chosen[role] if getattr(getattr(spec, role), name)]
    edit_record(lambda record: record["access"].update(base_url="https://gateway.invalid/v1"))
    with pytest.raises(ApievalError, match="may not choose where your key goes"):
        like()
    edit_record(lambda record: record["access"].update(base_url=None, serve=True))
    with pytest.raises(ApievalError, match="an engine that apieval started"):
        like()


def test_a_judges_name_that_means_another_model_here_is_not_followed(handed):
    edit_record(lambda record: record["marking"].update(judge="judge"))
    Path("apieval.toml").write_text('[models.judge]\nprovider = "anthropic"')
    assert (like().judge.asking.provider, like().judge.asking.model) == ("openai", "gpt-6-luna")


def test_a_named_model_that_leaves_its_model_open_is_another_one(handed):
    Path("apieval.toml").write_text('[models.mine]\nprovider = "openai"')
    assert (like().asking.model, like(model="mine").asking.model) == (Run(RUN).record["settings"]["model"], None)


def test_what_would_be_no_repeat_is_refused(cli, fake, handed):
    for out in (RUN, RUN / "inside"):
        with pytest.raises(ApievalError, match="a folder of its own"):
            like(out=out)
    replace_in("kinds.jsonl", "Which colour?", "Which shade?")
    assert "are not those of runs/theirs" in cli("run", "--like", RUN, expect=2).err
    assert not fake.arrived


@pytest.mark.parametrize("number", [1, 2, 3])
def test_every_format_is_verified_and_repeated(cli, fake, number):
    old = shutil.copytree(ROOT / f"tests/formats/{number}", Path("stored"))
    data = ["--benchmark", old / "questions.jsonl", "--videos", BUNDLED / "demo/clips"] if number > 1 else []
    assert ("without a checksum" in cli("verify", old / "run", *data).out) == (number < 3)
    judge = f'[models.judge]\nprovider = "local"\nbase_url = "{fake.base_url("local")}"\nrevision = "synthetic"'
    Path("apieval.toml").write_text(judge)
    flags = ["--base-url", fake.base_url("local"), "--cache-dir", old / "cache", *(data and ["--judge", "judge"])]
    again = cli("run", "--like", old / "run", *data, *flags, "--json")
    assert [row["key"] for row in Run(again.folder).rows] == [row["key"] for row in Run(old / "run").rows]
    assert not fake.arrived
    cli("verify", again.folder)


def drop(record, name):
    record["order"] = [entry for entry in record["order"] if entry[0] != name]
    del record["selected_counts"][name]


def without(rows, name):
    rows[:] = [row for row in rows if row["id"] != name]


def change_the_verdict(rows):
    [row] = [row for row in rows if "judge" in row]
    row["judge"]["reply"] = "no"
    row["correct"] = False


def forge_the_summary():
    run = Run(RUN)
    marks = marked(run)
    marks.add(marks.marked["number"][0].row | {"reply": "1"})
    Summarised(run, marks).store_in_folder()


def lower_the_limit():
    edit_record(lambda record: record.update(second_limit=None, settings=record["settings"] | {"max_output_tokens": 9}))


def in_both(old, new):
    replace_in(RUN / "run.json", old.replace(":", ": "), new.replace(":", ": "))
    replace_in(RUN / "ledger.jsonl", old, new)


# Each edit, with all the subjects that must be named.
EDITS = {
    "label": (lambda: edit_row("number", gold=2), "label mark"),
    "label and mark": (lambda: edit_row("number", gold=2, correct=True), "label"),
    "tolerance": (lambda: edit_row("number", marking={"tolerance": 1}, correct=True), "label"),
    "the reader's label": (lambda: replace_in("kinds.jsonl", '"answer": 1', '"answer": 2'), "benchmark label"),
    "reply": (lambda: edit_row("number", reply="One."), "reply mark"),
    "reply and mark": (lambda: edit_row("number", reply="One.", prediction=1, correct=True), "reply"),
    "mark": (lambda: edit_row("number", correct=True), "mark"),
    "verdict": (lambda: edit_rows(change_the_verdict), "verdict"),
    "judge": (lambda: edit_record(lambda r: r["judge"]["settings"].update(model="gpt-6-sol")), "verdict"),
    "prompt": (lambda: edit_row("choice", prompt="Say A."), "prompt"),
    "template": (lambda: edit_record(lambda r: r["settings"]["prompts"].update(number="{question}")), "prompt"),
    "setting": (lambda: edit_record(lambda r: r["settings"].update(frames=64)), "setting"),
    "output limit": (lower_the_limit, "setting"),
    "setting everywhere": (lambda: in_both('"system":"Be brief."', '"system":"Be kind."'), "request"),
    "video": (lambda: shutil.copy(cases.DEMO_CLIPS / "blue_square.mp4", "circle.mp4"), "video"),
    "subtitles": (lambda: replace_in("circle.srt", "Here", "There"), "subtitles"),
    "narrowed": (lambda: edit_record(lambda r: drop(r, "number")), "selection"),
    "counted twice": (lambda: edit_record(lambda r: r["order"].append(r["order"][0])), "selection"),
    "full counts": (lambda: edit_record(lambda r: r["full_counts"].update(number=2)), "benchmark"),
    "metric": (lambda: edit_record(lambda r: r["benchmark"]["metrics"][0].update(weights={"number": 9})), "benchmark"),
    "older row last": (lambda: edit_rows(lambda rows: rows.append(rows[0] | {"time": "2020-01-01"})), "order"),
    "summary": (forge_the_summary, "summary"),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_named(cli, handed, name):
    edit, subjects = EDITS[name]
    edit()
    found = cli("verify", RUN, "--json", expect=4).json
    assert {one["subject"] for one in found["differences"]} == set(subjects.split()), found["differences"]


def test_an_untouched_run_agrees_with_no_key_and_stays_untouched(cli, fake, handed, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    edit_rows(list.reverse)
    before = contents(RUN)
    said = cli("verify", RUN).out
    assert "agrees with your copy of the data (4 rows)" in said
    assert "That the model gave these replies" in said and "its system prompt" in said
    assert contents(RUN) == before and not fake.paths


def test_what_is_missing_is_not_passed(cli, handed):
    Path("moved").mkdir()
    Path("circle.mp4").rename("moved/circle.mp4")
    shutil.copy("circle.srt", "moved")
    assert "circle.mp4" in cli("verify", RUN, expect=3).out
    cli("verify", RUN, "--videos", "moved")
    edit_rows(lambda rows: without(rows, "number"))
    found = cli("verify", RUN, "--videos", "moved", "--json", expect=3).json
    assert (found["agrees"], [one["id"] for one in found["unchecked"]]) == (False, ["number"])


def test_a_study_is_checked_run_by_run_and_is_no_run_to_repeat(cli, aimed):
    first, second = (clips.write_questions(Path(name), 1).rename(f"{name}/{name}.jsonl") for name in ("one", "two"))
    cli("run", *aimed(benchmark=first), "--benchmark", second, "--frames", 1, "--out", "card")
    assert "Runs that agree: 2 of 2" in cli("verify", "card").out
    one, two = (Path(found["run"]) for found in cli("verify", "card", "--json").json["runs"])
    assert f"is a study. Name one of its runs, as {one}" in cli("run", "--like", "card", expect=2).err
    shutil.rmtree(one)
    assert f"{one} was not checked" in cli("verify", "card", expect=3).out
    edit_rows(lambda rows: rows[0].update(prompt="Say A."), two)
    assert not cli("verify", "card", "--json", expect=4).json["agrees"]


def test_an_edited_picture_is_named(cli, run):
    clips.make(Path("0.mp4"), seconds=1)
    clips.draw(1, 0, (64, 48)).save("figure.png")
    row = {"video": "0.mp4", "images": ["figure.png"], "question": "?", "candidates": ["x", "y"], "answer": "x"}
    run("--frames", 1, "--out", RUN, benchmark=clips.write_lines(Path("pictured.jsonl"), [row]))
    cli("verify", RUN)
    clips.draw(2, 0, (64, 48)).save("figure.png")
    assert "picture" in {one["subject"] for one in cli("verify", RUN, "--json", expect=4).json["differences"]}


def test_picked_questions_cannot_pass_for_a_sample(cli, handed):
    edit_rows(lambda rows: without(rows, "number"))
    edit_record(lambda record: drop(record, "number"))
    assert "selection, number: its settings select it" in cli("verify", RUN, expect=4).out


def test_imported_replies_are_checked_as_far_as_they_can_be(cli, handed):
    out = Path("imported")
    cli("score", "--predictions", "closed-replies.jsonl", "--benchmark", "closed.jsonl", "--out", out)
    assert "What the model was shown" in cli("verify", out).out
    assert "requests apieval does not know" in cli("run", "--like", out, expect=2).err
    edit_rows(lambda rows: rows[0].update(reply=f"{rows[0]['reply']} ", checksum=None), out)
    assert "not the one that was imported" in cli("verify", out, expect=4).out


@pytest.mark.long
def test_honest_histories_agree(cli, run, fake):
    def agrees(*words, expect=0, **options):
        run("--frames", 1, *words, expect=expect, **options)
        cli("verify", words[words.index("--out") + 1])

    agrees("--task", "one", "--out", "grown")
    agrees("--task", "two", "--limit", 2, "--out", "grown")
    agrees("--out", "grown", "--repeats", 2)
    agrees("--limit", 3, "--seed", 5, "--out", "grown")

    fake.model = lambda seen: Said("A", output_tokens=50)
    agrees("--max-output-tokens", 20, "--system", "Long.", "--out", "raised")
    agrees("--max-output-tokens", 200, "--system", "Long.", "--out", "raised")

    for index in range(2):
        agrees("--shard", f"{index}/2", "--out", f"shard{index}")
    cli("merge", "shard0", "shard1", "--out", "whole")
    cli("verify", "whole")

    table = clips.write_questions(Path("data"), 4)
    Path("data/1.mp4").unlink()
    agrees("--skip-missing", "--out", "skipped", benchmark=table)
    replace_in(table, '"answer": "2"', '"answer": "3"')
    agrees("--skip-missing", "--out", "skipped", benchmark=table)
    agrees("--probe", "text-only", "--out", "blind", benchmark=table)

    cli("demo", "--replay", "--out", "replayed")
    cli("verify", "replayed")
    apieval.evaluate_sync(apieval.Settings(benchmark="demo", out="function"), model=lambda request: "A")
    cli("verify", "function")


@pytest.mark.long
def test_a_protocols_run_keeps_its_figure_when_it_is_repeated(cli, fake):
    data = samples.write(samples.SAMPLES["videomme"].files)
    flags = ["--benchmark", "videomme", "--data", data, "--base-url", fake.base_url("local"), "--frames", 4]
    fake.server = "vllm"
    cli("run", "--like", "Qwen3-VL-8B-Instruct", "--model", "fake/vlm", *flags, "--out", RUN)
    sent = bodies(fake)
    cli("verify", RUN)
    again = cli("run", "--like", RUN, "--json")
    assert bodies(fake) == sent
    assert Run(again.folder).record["protocol"] == Run(RUN).record["protocol"] is not None
    assert "the protocol of Qwen3-VL-8B-Instruct" in cli("table", again.folder, "--methods").out.replace("\n", " ")


@pytest.fixture
def proxied(fake, monkeypatch):
    for name, value in cases.environment(fake.url).items():
        monkeypatch.setenv(name, value)
    return fake


@pytest.mark.long
@pytest.mark.parametrize("folder", stored.scores())
def test_the_last_releases_runs_are_verified(cli, folder):
    shutil.copytree(stored.PROJECT, Path(), dirs_exist_ok=True)
    cases.write_own_files()
    table = json.loads(Path(folder, "run.json").read_text())["benchmark"]["name"]
    found = cli("verify", folder, "--benchmark", table if table == "demo" else f"{table}.jsonl", "--json", expect=None)
    assert found.json["agrees"], found.out


NEWER = [
    f"openai {cases.DEMO} --strategy look-closer --frames 2",
    "gemini --benchmark closed.jsonl --strategy agentic --yes",
    f"openai {cases.DEMO} --circular --repeats 2 --frames 2",
    "gemini --benchmark tvbench --audio --media frames --fps 1",
    f"local {cases.DEMO} --revision r --patch 32 --video-tokens 2000 --top-p 0.9 --sampling-seed 3",
]


@pytest.mark.long
@pytest.mark.parametrize("case", [*cases.CASES, *NEWER])
def test_any_run_is_verified_and_repeated(cli, proxied, case):
    cases.observe(case, proxied)
    sent = bodies(proxied)
    for folder in [ledger.parent for ledger in Path().rglob("ledger.jsonl")]:
        found = cli("verify", folder, "--json", expect=None)
        assert found.json["agrees"], found.out
        assert "other corrections" not in found.out
        record = Run(folder).record
        if record["settings"].get("replies_from"):
            return
        # The addresses are not loopback's, so they must be given again.
        flags = ["--base-url", record["access"]["base_url"], *PRICE, "--no-cache", "--yes"]
        cli("run", "--like", folder, *flags, "--out", Path("again", folder.name))
    assert set(bodies(proxied)) == set(sent)
