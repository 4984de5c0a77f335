"""Runs are ranked and tested only on the same questions, marked the same way, and every command says the same."""

import json
import re
from pathlib import Path

import pytest

import apieval
from apieval.benchmarks.load import load
from apieval.media.store import index
from apieval.media.store.fingerprint import hash_of
from apieval.report.study.privacy import public_value
from apieval.report.text.table import Table, to_latex, to_markdown
from apieval.storage.run_folder import sole_writer
from tests import clips
from tests.clips import read_lines, write_lines
from tests.report.made_runs import edited, make_run
from tests.report.test_report import Page


def metric(name, **fields):
    fields = {"of": "value", "mean_over": None, "where": {}, "weights": {}, "counts": {}} | fields
    return {"metrics": [{"name": name, **fields}]}


def judge(model="grader", unparsed=False):
    return {"judge": {"settings": {"model": model}, "sent": {}, "unparsed": unparsed}}


def free_text(folder, record, verdict=None):
    """Half of the replies are the answer in other words."""

    def row(n):
        fields = {"kind": "text", "options": [], "gold": "sofa", "reply": "a couch" if n % 2 else "sofa"}
        said = {"model": "grader", "key": f"j{n}", "prompt": "", "reply": verdict, "verdict": {"correct": True}}
        return fields | ({"judge": said | {"usage": None, "cost_usd": 0}} if verdict and n % 2 else {})

    return edited(make_run(f"runs/{folder}", folder, record=record), row)


def bold(page, section):
    return re.findall(r'(?s)class="best">.*?class="score">(.*?)<', page.sections[section])


def test_a_trial_is_not_ranked_against_fuller_runs(cli):
    make_run("runs/good", "good", right=range(30), selected=39)
    make_run("runs/weak", "weak", right=range(15), selected=39)
    make_run("runs/trial", "trial", selected=5)
    table = cli("table", "--json").json
    assert [(row["name"], row["cells"]["quiz"]["best"]) for row in table["rows"]] == [
        ("good", True), ("weak", False), ("trial", False),
    ]  # fmt: skip
    assert table["notes"] == ["Only runs on the same questions are ranked. Not ranked on quiz: trial (5 questions)."]
    page = Page(cli("report", "runs", "--no-frames", "--json").json["out"])
    assert bold(page, "overview") == ["77.0"]
    assert re.search(r"1 good .* 2 weak .* 3 trial 100.0 † [\d. to]+, on 5 questions", page.text("overview"))


def test_of_two_other_selections_neither_is_best(cli):
    make_run("runs/a", "a", selected=10)
    edited(make_run("runs/b", "b", selected=10, right=[]), lambda n: {"id": f"q{n + 10}"})
    record = json.loads(Path("runs/b/run.json").read_text())
    record["order"] = [[f"q{place + 10}", task, place] for _, task, place in record["order"]]
    Path("runs/b/run.json").write_text(json.dumps(record))
    assert [row["cells"]["quiz"]["best"] for row in cli("table", "--json").json["rows"]] == [False, False]


def test_runs_marked_differently_get_their_own_columns_and_are_not_paired(cli):
    free_text("exact", {"marking": {"parser": "standard", "judge": "exact"}})
    free_text("judged", judge(), "yes")
    free_text("also", judge(), "yes")
    free_text("other", judge("second"), "yes")
    table = cli("table", "--json").json
    assert {row["name"]: {name: cell["value"] for name, cell in row["cells"].items()} for row in table["rows"]} == {
        "exact": {"quiz (exact match)": 50},
        "judged": {"quiz (judge grader)": 100},
        "also": {"quiz (judge grader)": 100},
        "other": {"quiz (judge second)": 100},
    }
    assert "marked in different ways" in table["notes"][0]
    assert apieval.compare("runs/judged", "runs/also").macro.difference == 0
    said = cli("compare", "runs/exact", "runs/judged", expect=2).err
    assert "with exact match in A, and with the judge grader in B" in said
    with pytest.raises(apieval.ApievalError, match="marked differently"):
        apieval.compare("runs/judged", "runs/other")
    page = Page(cli("report", "runs", "--no-frames", "--json").json["out"])
    assert page.text("scores").count("Scores on quiz (") == 3


def test_a_tolerance_counts_as_marking_and_an_idle_judge_does_not(cli):
    number = {"kind": "number", "options": [], "gold": 10, "reply": "11"}
    edited(make_run("numbers/a", "a"), lambda n: number)
    edited(make_run("numbers/b", "b"), lambda n: number | {"marking": {"tolerance": "10%"}})
    assert len(cli("table", "numbers", "--json").json["columns"]) == 2
    with pytest.raises(apieval.ApievalError, match="the default rules in A, and with tolerance 10% in B"):
        apieval.compare("numbers/a", "numbers/b")
    make_run("runs/a", "a"), make_run("runs/b", "b", record=judge())
    assert cli("table", "--json").json["columns"] == ["quiz"]
    with pytest.raises(apieval.ApievalError, match="for unreadable replies"):
        apieval.compare("runs/a", make_run("runs/c", record=judge(unparsed=True)))


@pytest.mark.parametrize("failed_as_wrong", [False, True])
def test_free_text_without_a_judge_is_no_result_in_any_command(cli, failed_as_wrong):
    folder = free_text("m", {"failed_as_wrong": failed_as_wrong, "stopped": None, "max_cost": None})
    score = apieval.score(folder)
    assert (score.headline, score.macro, score.estimate, score.tasks["two"].accuracy) == (None,) * 4
    assert score.notes[0].startswith("No score: 20 of the replies need a judge")
    cell = cli("table", "--json").json["rows"][0]["cells"]["quiz"]
    assert (cell["value"], cell["caveats"]) == (None, ["unjudged"])
    assert cli("ls", "--json").json["runs"][0]["score"] is None
    exact = cli("score", folder, "--judge", "exact", "--json").json
    assert exact["macro"] == 50 and "exact match" in exact["notes"][0]
    assert "--judge" in cli("status", folder).out
    assert "need a judge" in cli("compare", folder, folder, expect=2).err
    assert "no score" in Page(cli("report", "runs", "--no-frames", "--json").json["out"]).text("scores")


def test_every_command_reads_with_the_runs_own_parser(cli):
    reply = {"reply": "C is wrong, so the answer is A.", "marking": {"strict": "videomme"}}
    stored = {"stopped": None, "max_cost": None}
    edited(make_run("runs/a", "a", record=stored), lambda n: reply)
    strict = edited(make_run("runs/b", "b", record=stored | {"marking": {"parser": "strict"}}), lambda n: reply)
    assert (apieval.score(strict).macro, apieval.score(strict, parser="standard").macro) == (0, 100)
    assert cli("score", strict, "--json").json["macro"] == cli("status", strict, "--json").json["macro"] == 0
    table = cli("table", "--json").json
    assert [{name: cell["value"] for name, cell in row["cells"].items()} for row in table["rows"]] == [
        {"quiz": 100}, {"quiz (strict parser)": 0},
    ]  # fmt: skip
    assert "“b” used the strict parser" in table["methods"]
    assert "the strict parser in B" in cli("compare", "runs/a", strict, expect=2).err


def test_a_gate_that_cannot_see_most_questions_does_not_pass(cli):
    a = make_run("a", right=range(40))
    mended = edited(make_run("b", right=[]), lambda n: {"question": "Mended?"} if n >= 4 else {})
    assert "only 4 of 40 questions: 36 changed" in cli("compare", a, mended, "--fail-if-worse", 2, expect=2).err
    trial = make_run("c", selected=4)
    assert "A selected 40 and B 4" in cli("compare", a, trial, "--fail-if-worse", 2, expect=2).err
    assert cli("compare", a, trial, "--json").json["micro"]["questions"] == 4


def test_a_probe_stands_beside_the_plain_score_on_its_own_questions(cli):
    make_run("runs/plain")
    make_run("runs/trial", probe="single-frame", selected=6, right=[])
    make_run("runs/capped", probe="reverse", answered=4, right=[0])
    page = Page(cli("report", "runs", "--no-frames", "--json").json["out"])
    probes = page.text("probes")
    assert "one 3 100.00 -100.0" in probes and "plain 100.00 on these 6 questions" in probes
    assert "one 2 100.00 -50.0" in probes and "25.00 so far" in probes
    assert "75.00" not in probes


def test_status_gives_the_headline_and_leaves_no_trace(cli):
    folder = make_run("runs/a", about=metric("long", where={"length": "long"}), record={"stopped": None, "max_cost": 1})
    before = sorted(Path().rglob("*"))
    assert "Headline: long 50.00" in cli("status", folder).out
    assert cli("status", folder, "--json").json["headline"] == cli("score", folder, "--json").json["headline"]
    assert sorted(Path().rglob("*")) == before
    with sole_writer(folder):
        assert (
            cli("status", folder, "--json").json["state"] == cli("ls", "--json").json["runs"][0]["state"] == "running"
        )


def test_a_breakdown_measures_what_the_headline_does(cli):
    span = {"kind": "span", "options": [], "gold": [0, 10], "reply": "0 to 4 s"}
    edited(make_run("runs/a", size=4, tasks=["only"], about=metric("R@1", of="r@0.5")), lambda n: span)
    [row] = cli("table", "--by", "task", "--json").json["rows"]
    assert row["cells"]["only"]["value"] == row["overall"]["value"] == 0


def test_score_and_table_order_a_tags_values_alike(cli):
    edited(make_run("runs/a"), lambda n: {"tags": {"at": f"step-{(1000, 200, 30)[n % 3]}"}})
    order = ["step-30", "step-200", "step-1000"]
    assert re.findall(r"step-\d+", cli("score", "runs/a", "--by", "at").out) == order
    assert cli("table", "--by", "at", "--json").json["columns"] == order


def test_names_stay_text_in_every_table():
    table = Table(["task"], [["*a|b Δt ≥ $x$"]])
    assert r"{*}a\textbar{}b $\Delta$t $\ge$ \$x\$" in to_latex(table)
    assert r"\*a\|b Δt ≥ \$x\$" in to_markdown(table)


@pytest.mark.parametrize(
    ("served", "settings", "name"),
    [
        ("gemini-3.8-flash", {}, "gemini-2.5-pro (answered as gemini-3.8-flash)"),
        ("gemini-2.5-pro-mini", {}, "gemini-2.5-pro (answered as gemini-2.5-pro-mini)"),
        ("google/gemini-2.5-pro-2026-01-05", {}, "gemini-2.5-pro"),
        ("lab-eval", {"deployment": "lab-eval"}, "gemini-2.5-pro"),
    ],
)
def test_a_table_names_the_model_that_answered(cli, served, settings, name):
    edited(make_run("runs/a", "gemini-2.5-pro", **settings), lambda n: {"model": served})
    table = cli("table", "--json").json
    assert table["rows"][0]["name"] == name
    assert ("answered as" in table["methods"]) == ("answered as" in name)


@pytest.mark.parametrize(("times", "said"), [(None, "native video"), ([0.5, 1.5], "frames joined into a video")])
def test_video_is_native_only_if_the_server_chose_the_frames(cli, times, said):
    media = {"kind": "video", "times": times, "frames": 2, "fps": 1}
    edited(make_run("runs/a", media="video", system="Be brief."), lambda n: {"media": media})
    methods = cli("table", "--methods").out
    assert re.findall("native video|frames joined into a video", methods) == [said]
    assert "the system prompt “Be brief.”" in methods


def test_no_secret_path_or_address_is_published(cli):
    body = {"api_key": "hunter2", "hook": "https://hooks.inner.example/x", "note": "sk-hunter2hunter2", "top_p": 0.8}
    make_run("runs/a", "/home/hunter2/ckpt", extra_body=body, endpoint="https://inner.example/v1")
    make_run("runs/b", "b", record=judge("/home/hunter2/grader", unparsed=True))
    for out in ("t.tex", "t.md", "t.csv"):
        cli("table", "--out", out)
    cli("report", "runs", "--no-frames")
    for out in ("t.tex", "t.md", "t.csv", "report.html"):
        assert not re.search("hunter2|inner", Path(out).read_text())
    assert "hunter2" not in cli("compare", "runs/a", make_run("c", "/home/hunter2/ckpt"), "--json").out
    assert public_value({"max_tokens": 5, "auth": {"a": ["x"]}, "tier": "fast"}) == {
        "max_tokens": 5, "auth": {"a": ["[secret]"]}, "tier": "fast",
    }  # fmt: skip


def test_imported_replies_give_their_subsets_headline_and_their_variant(cli):
    folder = make_run("runs/a", replies_from="lmms-eval", variant="quiz_w_subtitle")
    write_lines(folder / "ledger.jsonl", read_lines(folder / "ledger.jsonl")[8:])
    score = apieval.score(folder)
    assert (score.macro, score.subset.value, score.subset.questions, score.estimate.questions) == (None, 68.75, 32, 32)
    assert "On the 32 questions with a reply, not a result. Headline: macro 68.75" in cli("score", folder).out
    plain = make_run("runs/b", replies_from="lmms-eval", variant="quiz")
    assert apieval.compare(folder, plain).settings == {"variant": ["quiz_w_subtitle", "quiz"]}
    assert [row["name"] for row in cli("table", "--json").json["rows"]] == ["variant quiz", "variant quiz_w_subtitle"]


def test_a_likely_bad_label_needs_two_replies_that_were_read(cli):
    def listed():
        return {
            one["id"]: one["models"] for one in cli("report", "runs", "--no-frames", "--json").json["likely_bad_labels"]
        }

    for name, selected in (("full", 4), ("trial", 2)):
        edited(make_run(f"runs/{name}", size=4, selected=selected, right=[]), lambda n: {"key": f"shared {n}"})
    assert listed() == {}
    make_run("runs/second", "second", size=4, right=[3])
    edited(make_run("runs/third", "third", size=4, right=[]), lambda n: {"reply": "B" if n == 2 else "?"})
    assert list(listed().items()) == [("q2", 3), ("q0", 2), ("q1", 2)]


def test_free_text_is_one_mistake_in_other_words(cli):
    for name, reply in (("a", "The car is blue."), ("b", "Blue")):
        row = {"kind": "text", "options": [], "gold": "red", "reply": reply}
        edited(make_run(f"runs/{name}", name, size=2, record={"marking": {"judge": "exact"}}), lambda n, row=row: row)
    assert len(cli("report", "runs", "--no-frames", "--json").json["likely_bad_labels"]) == 2


def test_imported_replies_have_no_frames_for_the_true_reason(cli):
    segment = {"name": "a.mp4", "sha256": "", "start": None, "end": None}
    edited(make_run("runs/a", size=2, replies_from="lmms-eval"), lambda n: {"segments": [segment]})
    said = cli("report", "runs").err
    assert "another tool, and their videos were not found" in said and "changed" not in said


def test_a_run_is_not_tested_against_one_that_was_marked_differently(run, fake):
    record = run("--out", "base").folder / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | judge(unparsed=True)))
    fake.served.clear()
    assert "marked differently" in run("--frames", 2, "--against", "base", expect=2).err
    assert not fake.served


def test_a_report_writes_to_no_cache(run, cli, monkeypatch):
    folder = run("--cache-dir", "own", "--limit", 2).folder
    monkeypatch.setenv("APIEVAL_CACHE_DIR", "home")
    before = set(Path().rglob("*"))
    assert all(answer["pictures"] for answer in Page(cli("report", folder, "--json").json["out"]).answers)
    assert set(Path().rglob("*")) - before == {Path("report.html")}


def test_only_the_first_report_of_imported_replies_hashes_their_videos(cli, monkeypatch):
    benchmark = clips.write_questions(Path("data"), 1)
    (question,) = load(str(benchmark)).questions
    replies = clips.write_lines(Path("replies.jsonl"), [{"id": question.id, "reply": "A"}])
    cli("score", "--predictions", replies, "--benchmark", benchmark, "--out", "imported")
    hashed = []
    monkeypatch.setattr(index, "hash_of", lambda path: hashed.append(path) or hash_of(path))
    for _ in range(2):
        assert next(Page(cli("report", "imported", "--json").json["out"]).answers)["pictures"]
        assert len(hashed) == 1


def test_a_submission_names_the_judge_and_the_system_prompt_and_hides_the_address(run, cli, fake, tiny_tvbench):
    fake.model = lambda seen: "Hard to say." if seen.pictures else "A"
    Path("apieval.toml").write_text(
        f'[models.grader]\nprovider = "openai"\nmodel = "gpt-6-sol"\nbase_url = "{fake.base_url("openai")}"\n'
    )
    folder = run("--judge", "grader", "--judge-unparsed", "--system", "Be brief.", benchmark="tvbench").folder
    document = cli("submission", folder, "--allow-unverified").out
    assert "the judge gpt-6-sol for unreadable replies, which marked 10 of the replies" in document
    assert "No model judges" not in document and "System prompt:\n\n    Be brief." in document
    assert "127.0.0.1" not in cli("submission", folder, "--allow-unverified", "--json").out
