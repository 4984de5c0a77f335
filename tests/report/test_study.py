"""Runs as a grid: which share a row, what rows are called, which cells are best, and what is marked."""

import json
import shutil
from pathlib import Path

import pytest

import apieval
from apieval.scoring import summary
from apieval.storage import summaries
from apieval.storage.run_folder import Run, sole_writer
from tests.clips import read_lines, write_lines
from tests.conftest import ROOT
from tests.report.made_runs import make_run


@pytest.fixture
def grid(cli):
    def call(*words):
        return {row["name"]: row["cells"] for row in cli("table", "runs", "--json", *words).json["rows"]}

    return call


@pytest.fixture
def described():
    """For a benchmark whose description has these defaults."""

    def record(name, defaults):
        (path := Path(f"{name}.toml").absolute()).write_text(f'annotations = "q.jsonl"\ndefaults = {{ {defaults} }}')
        return {"benchmark": name, "record": {"source": {"benchmark": str(path)}}}

    return record


def columns(rows):
    return {name: sorted(cells) for name, cells in rows.items()}


def test_rows_are_ranked_by_the_average_which_stands_beside_the_cells(cli):
    for model, first, second in (("weak", 10, 20), ("strong", 36, 28), ("absent", 40, None)):
        make_run(f"runs/deep/down/{model}", model, "one", range(first))
        if second:
            make_run(f"runs/{model}", model, "two", range(second))
    rows = cli("table", "--json").json["rows"]
    assert [(row["name"], row["average"] and row["average"]["value"]) for row in rows] == [
        ("strong", 80), ("weak", 37.5), ("absent", None),
    ]  # fmt: skip
    assert list(rows[0]["cells"]) == ["one", "two"]
    assert rows[0]["average"]["low"] < 80 < rows[0]["average"]["high"]
    assert [row["average"]["best"] for row in rows[:2]] == [True, False]


def test_every_figure_is_the_scorers_own(grid):
    metric = {"name": "own", "of": "value", "mean_over": "length", "where": {}, "weights": {"long": 3}, "counts": {}}
    score = apieval.score(make_run("runs/a", right=range(27), tasks="abc", about={"metrics": [metric]}))

    def figures(cell):
        return pytest.approx([cell["value"], cell["low"], cell["high"]], abs=0.006)

    assert figures(grid()["m"]["quiz"]) == [51.25, score.headline.low, score.headline.high]
    for task, cell in grid("--by", "task")["m"].items():
        assert figures(cell) == [score.tasks[task].accuracy, score.tasks[task].low, score.tasks[task].high]
    long = score.by_tag["length"]["long"]
    assert figures(grid("--by", "Length")["m"]["long"]) == [35, long.low, long.high]


def test_partial_credit_and_repeats_agree_with_the_scorer(grid):
    metric = {"name": "recall", "of": "r@0.7", "mean_over": None, "where": {}, "weights": {}, "counts": {}}
    folder = make_run("runs/a", size=8, about={"metrics": [metric]}, record={"repeats": 2})
    spans = [
        row
        | {"kind": "span", "options": [], "gold": [0, 10], "repeat": repeat, "reply": f"0 to {place + 2 + repeat} s"}
        for place, row in enumerate(read_lines(folder / "ledger.jsonl"))
        for repeat in range(2)
    ]
    write_lines(folder / "ledger.jsonl", spans)
    score = apieval.score(folder)
    assert grid()["m"]["quiz"]["value"] == score.headline.value == 43.75
    assert grid("--by", "task")["m"]["one"]["value"] == 37.5
    assert score.tasks["one"].accuracy == pytest.approx(55)


def test_the_best_are_those_that_compare_cannot_tell_from_the_top(grid):
    # The first two have one score, but only the first loses question by question.
    answers = {"top": range(30), "nested": range(24), "apart": range(16, 40), "close": range(27)}
    for name, right in answers.items():
        make_run(f"runs/{name}", name, right=right)
    best = {name: cells["quiz"]["best"] for name, cells in grid().items()}
    assert best == {"top": True, "close": True, "apart": True, "nested": False}
    assert best == {name: apieval.compare("runs/top", f"runs/{name}").headline.p_value >= 0.05 for name in answers}


@pytest.mark.parametrize(
    ("changes", "caveat", "best"),
    [
        ({"selected": 10}, "partial", False),
        ({"probe": "shuffle"}, "probed", False),
        ({"about": {"official_counts": False}}, "unofficial", False),
        ({"answered": 39}, "unfinished", False),
        ({"about": {"pinned_revision": "abc"}}, "unverified", True),
        ({"record": {"replay": "synthetic"}}, "replay", True),
        ({"record": {"warnings": ["The served model changed."]}}, "warning", True),
    ],
)
def test_a_doubtful_cell_is_marked_and_explained(cli, changes, caveat, best):
    make_run("runs/plain", "plain", right=range(20))
    make_run("runs/odd", "odd", right=range(40), **changes)
    rows = {row["name"].partition(",")[0]: row["cells"]["quiz"] for row in cli("table", "--json").json["rows"]}
    assert (rows["odd"]["caveats"], rows["odd"]["best"], rows["plain"]["best"]) == ([caveat], best, not best)
    assert rows["odd"]["value"] == (None if caveat == "unfinished" else 100)
    for form in ("table", "markdown", "latex", "csv"):
        assert caveat in cli("table", "--format", form).out.lower()


@pytest.mark.parametrize(
    ("runs", "names"),
    [
        ([{"frames": 8}, {"frames": 32}], ["8 frames", "32 frames"]),
        ([{"model": "a", "frames": 8}, {"model": "b", "frames": 8}], ["a", "b"]),
        ([{"model": "a", "frames": 8}, {"model": "b"}], ["a, 8 frames", "b, 2 fps"]),
        ([{"model": "a", "provider": "gemini", "media": "video", "max_frames": 100}, {"model": "b"}], ["a", "b"]),
        ([{"effort": "low"}, {"effort": "high", "max_output_tokens": 32768}], ["effort low", "effort high"]),
        ([{}, {"constrain": True}], ["m", "m, constrained decoding"]),
        ([{}, {"not_known_yet": 3}], ["m", "m, not known yet 3"]),
        ([{"weights": "step-1"}, {"weights": "step-2"}], ["step-1", "step-2"]),
        ([{"model": "/ckpt/sft/last"}, {"model": "/ckpt/dpo/last"}], ["sft/last", "dpo/last"]),
        ([{"record": {"name": "Ours"}}, {"model": "b"}], ["Ours", "b"]),
        ([{"record": {"name": "Ours"}, "frames": n} for n in (4, 8)], ["Ours, 4 frames", "Ours, 8 frames"]),
        ([{}, {"selected": 4}], ["m", "m (4 questions)"]),
        ([{}, {}], ["m (0)", "m (1)"]),
    ],
)
def test_a_name_shows_only_what_differs(grid, runs, names):
    for number, settings in enumerate(runs):
        make_run(f"runs/{number}", **settings)
    assert {cells["quiz"]["runs"][0]: name for name, cells in grid().items()} == {
        f"runs/{number}": name for number, name in enumerate(names)
    }


def test_two_runs_of_one_cell_are_announced(cli):
    make_run("runs/a"), make_run("runs/b")
    assert "get their own rows: m (a)" in cli("table", "--json").json["notes"][0]


def test_a_benchmarks_defaults_do_not_split_a_row(grid, described):
    long = described("long", 'frames = 64, media = "frames", subtitles = true, spacing = "ends"')
    for model, media, frames in (("a", "video", 64), ("b", "frames", 50)):
        make_run(f"runs/{model}1", model, media=media)
        make_run(f"runs/{model}2", model, frames=frames, subtitles=True, spacing="ends", **long)
    make_run("runs/other", "a", frames=64, spacing="ends", **long)
    usual = ["long (with subtitles)", "quiz"]
    assert columns(grid()) == {"a": ["long (no subtitles)", *usual], "b": usual}


def test_a_spacing_that_somebody_chose_has_its_own_row(grid):
    make_run("runs/a")
    make_run("runs/b", spacing="qwen")
    assert list(columns(grid())) == ["m", "m, qwen spacing"]


def test_a_setting_that_happens_to_be_a_default_keeps_its_row(grid, described):
    for frames in (8, 64):
        make_run(f"runs/{frames}", frames=frames)
        make_run(f"runs/long{frames}", frames=frames, **described("long", "frames = 64"))
    assert columns(grid()) == {"8 frames": ["long", "quiz"], "64 frames": ["long", "quiz"]}


def test_rows_follow_who_chose_a_setting(grid):
    for name, benchmark, frames, origin in (
        ("a", "one", 8, "benchmark"),
        ("b", "two", 64, "benchmark"),
        ("c", "two", 8, "flag"),
    ):
        make_run(f"runs/{name}", benchmark=benchmark, frames=frames, record={"origins": {"frames": origin}})
    assert sorted(columns(grid()).values()) == [["one", "two"], ["two"]]
    assert columns(grid())["m, 8 frames"] == ["two"]


def test_another_tools_limits_split_a_row_only_on_one_benchmark(grid):
    for name, benchmark, limit in (("a", "one", 16), ("b", "two", 50)):
        make_run(
            f"runs/{name}", benchmark=benchmark, max_output_tokens=limit, temperature=limit / 100, replies_from="x"
        )
    assert columns(grid()) == {"m": ["one", "two"]}
    make_run("runs/c", benchmark="two", max_output_tokens=50, temperature=1.0, replies_from="x")
    assert len(rows := grid()) == 2 and any("temperature" in name for name in rows)


def test_a_setting_that_the_user_changed_between_benchmarks_is_shown(grid):
    make_run("runs/a", benchmark="one", effort="low"), make_run("runs/b", benchmark="two", effort="high")
    assert columns(grid()) == {"effort low": ["one"], "effort high": ["two"]}


def test_other_questions_get_another_column(grid):
    make_run("runs/a", size=40, split="val"), make_run("runs/b", size=20, split="test")
    assert columns(grid()) == {"m": ["quiz (test)", "quiz (val)"]}


def edit_record(folder, **changes):
    path = folder / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


DAMAGE = {
    "record cut": lambda run: (run / "run.json").write_text("{"),
    "record gone": lambda run: (run / "run.json").unlink(),
    "newer format": lambda run: edit_record(run, format=99),
    "no settings": lambda run: edit_record(run, settings=[]),
    "odd frames": lambda run: edit_record(run, settings={"benchmark": "", "provider": "", "model": "", "frames": "x"}),
    "no date": lambda run: edit_record(run, created=None),
    "odd order": lambda run: edit_record(run, order=[1]),
    "bad line": lambda run: (run / "ledger.jsonl").write_bytes(b"\xff\n" + (run / "ledger.jsonl").read_bytes()),
    "bare row": lambda run: (run / "ledger.jsonl").write_text('{"id": "q0"}\n'),
    "odd kind": lambda run: write_lines(path := run / "ledger.jsonl", [read_lines(path)[0] | {"kind": "poem"}]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_run_is_named_and_skipped(cli, damage):
    make_run("runs/good", "good"), DAMAGE[damage](make_run("runs/bad", "bad"))
    for command, key in (("ls", "runs"), ("table", "rows")):
        done = cli(command, "--json")
        assert len(done.json[key]) == 1 and "Skipped runs/bad" in done.err
    assert "no readable run" in cli("table", "runs/bad", expect=2).err


def test_a_run_is_found_once_however_it_is_reached(cli):
    make_run("runs/a")
    Path("runs/loop").symlink_to(Path("runs").absolute())
    Path("runs/notes.txt").touch()
    assert len(cli("ls", "runs", "runs/a", "runs/a/run.json", "runs/notes.txt", "--json").json["runs"]) == 1
    assert "nowhere does not exist" in cli("ls", "nowhere", expect=2).err


def test_ls_tells_runs_apart(cli):
    assert cli("ls", "--json").json == {"runs": []}
    make_run("runs/b", weights="step-1", frames=4), make_run("runs/a", weights="step-2", frames=8, answered=7)
    first, second = cli("ls", "--json").json["runs"]
    expected = {"model": "m", "revision": "step-1", "benchmark": "quiz", "state": "finished", "score": 75}
    assert first.items() >= (expected | {"cost_usd": 0.04, "path": "runs/b", "settings": "4 frames"}).items()
    assert (second["state"], second["score"], second["date"][:10]) == ("stopped", None, "2026-01-05")
    assert "stopped at 7/40" in cli("ls").out
    with sole_writer(Path("runs/a")):
        assert "running at 7/40" in cli("ls").out


def test_the_first_releases_runs_are_listed_and_left_alone(cli):
    shutil.copytree(ROOT / "tests/formats/1", "old")
    before = sorted(Path("old").rglob("*"))
    listed = cli("ls", "old", "--json").json["runs"]
    assert [run["score"] for run in listed] == [apieval.score(run["path"]).macro for run in listed] == [50, 50]
    assert sorted(Path("old").rglob("*")) == before


@pytest.fixture
def listed_score(cli):
    return lambda: cli("ls", "--json").json["runs"][0]["score"]


def test_a_summary_is_used_but_never_stale(listed_score, monkeypatch):
    folder, made = make_run("runs/a"), []
    monkeypatch.setattr(summaries, "summarise", lambda *given: made.append(1) or summary.summarise(*given))
    assert (listed_score(), listed_score(), len(made)) == (75, 75, 1)
    ledger = folder / "ledger.jsonl"
    ledger.write_text(ledger.read_text().replace('"reply": "A"', '"reply": "B"', 2))
    assert listed_score() == 70
    edit_record(folder, outdated=[["q0", "a 0"]])
    assert listed_score() is None
    edit_record(folder, outdated=[])
    listed_score(), made.clear()
    monkeypatch.setattr(summaries, "_code_checksum", lambda: 0)
    assert (listed_score(), len(made)) == (70, 1)
    (stored,) = Path("cache/summaries").iterdir()
    stored.write_bytes(stored.read_bytes().replace(b'"value":70', b'"value":99'))
    assert (listed_score(), len(made)) == (70, 2)


def test_a_stored_summary_travels_with_its_run(listed_score, monkeypatch):
    summaries.Summarised(Run(make_run("elsewhere"))).store_in_folder()
    shutil.copytree("elsewhere", "runs/a")
    monkeypatch.setattr(summaries, "summarise", None)
    assert listed_score() == 75


def test_a_torn_line_and_a_closed_cache_change_no_score(listed_score):
    with (make_run("runs/a") / "ledger.jsonl").open("a") as ledger:
        ledger.write('{"id": "q0", "rep')
    Path("cache/summaries").touch()
    assert listed_score() == 75


def test_many_new_runs_are_summarised_by_several_processes(spawn):
    make_run("runs/a"), make_run("runs/b", right=range(10))
    prelude = (
        "import os; from apieval.report.study import finding; from apieval.storage import summaries\n"
        "parent = os.getpid()\n"
        "finding._BYTES_WORTH_PROCESSES, os.cpu_count, read = 0, lambda: 2, summaries.marked\n"
        "summaries.marked = lambda run: None if os.getpid() == parent else read(run)"
    )
    out, _ = spawn("ls", "--json", prelude=prelude).communicate()
    assert [run["score"] for run in json.loads(out)["runs"]] == [75, 25]
