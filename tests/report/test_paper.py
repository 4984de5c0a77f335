"""Tables and figures as files, and the gate."""

import csv
import io
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image

import apieval
from apieval.cli import publish
from tests import clips
from tests.report.made_runs import make_run

ODD_NAMES = ["a_b & c% #1 $x$ {y} ~^\\z", "=SUM(A1)", '[v2]*|<b>"q" --x', "*café Łódź α≤β 通义", "_a\x1b[31m\n$\\oops$"]
needs_latex = pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="no pdflatex")


@pytest.fixture
def odd_runs():
    for number, name in enumerate(ODD_NAMES):
        make_run(f"runs/{number}", name, "R&D_50%", range(40 - 8 * number), tasks=("=a_1 $", "#b&"))
    make_run("runs/more", ODD_NAMES[0], "[x]^2", selected=10, tasks=[f"a_long_task_name_{n}" for n in range(10)])


def compiled(source):
    done = subprocess.run(["pdflatex", "-halt-on-error", source], capture_output=True, text=True, errors="replace")
    assert not done.returncode and "Overfull \\hbox" not in done.stdout, done.stdout[-2000:]
    return subprocess.check_output(["pdftotext", "-layout", Path(source).with_suffix(".pdf"), "-"], text=True)


@needs_latex
def test_latex_compiles_whatever_the_names(cli, odd_runs):
    for name, flags in (("a", []), ("b", ["--by", "task"]), ("c", ["--methods"])):
        cli("table", "--out", f"{name}.tex", *flags)
    body = r"\input{a}\input{b}\sloppy\input{c}"
    Path("all.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{body}\end{{document}}"
    )
    text = re.sub(r"\s", "", compiled("all.tex"))
    for printed in ("&c%#1$x${y}", "=SUM(A1)–80.0±12.8", '[v2]*|<b>"q"--x', "α≤β[U+901A]", "$\\oops$", "†Partial"):
        assert printed in text


def test_bold_is_on_the_best_in_every_format(cli):
    for name, right in (("top", 30), ("tied", 28), ("low", 10)):
        make_run(f"runs/{name}", name, right=range(right))
    for form, bold in (
        ("latex", r"textbf\{([\d.]+)"),
        ("markdown", r"\*\*([\d.]+)"),
        ("table", r"([\d.]+) ± +[\d.]+ \*"),
    ):
        assert re.findall(bold, cli("table", "--format", form).out) == ["75.0", "70.0"]


def test_a_spreadsheet_gets_numbers_and_no_formula(cli, odd_runs):
    header, *rows = csv.reader(io.StringIO(cli("table", "runs/0", "runs/1", "--by", "task", "--format", "csv").out))
    assert header[:4] == ["name", "'=a_1 $", "#b&", "overall"]
    assert [row[0] for row in rows] == [ODD_NAMES[0], "'=SUM(A1)"]
    assert [float(cell) for cell in rows[1][1:-1]][:3] == [80, 80, 80]


def test_names_stay_text_in_markdown_and_the_terminal(cli, odd_runs):
    lines = [line for line in cli("table", "--format", "markdown").out.splitlines() if line.startswith("|")]
    assert [len(re.findall(r"(?<!\\)\|", line)) for line in lines] == [5] * 7
    assert "\x1b" not in cli("table").out + cli("ls").out


def test_the_methods_paragraph_says_each_setting_of_those_that_have_it(cli):
    for benchmark, frames in (("one", 8), ("two", 32)):
        make_run(f"runs/a{benchmark}", "a", benchmark, frames=frames, temperature=0.0, record={"name": "Ours"})
        make_run(f"runs/b{benchmark}", "b", benchmark, frames=frames, selected=10, record={"name": "Base"})
    paragraph = cli("table", "--methods").out
    assert paragraph.strip() == cli("table", "--json").json["methods"]
    for said in (
        "2 models with apieval 0.1.0",
        "one (40 questions; mean over tasks)",
        "All runs used the openai provider, at most 16,384 output tokens, frames sent as images, apieval's default",
        "prompt and apieval's standard parser.",
        "On two, they used 32 frames per question.",
        "“Ours” used the model a and temperature 0.",
        "“Base” used the model b, the default temperature and 10 of the 40 questions.",
    ):
        assert said in paragraph


@pytest.mark.parametrize("out", ["t.tex", "t.md", "t.csv", "f.pdf", "f.svg", "f.png"])
def test_only_our_own_file_is_replaced(cli, out):
    make_run("runs/a", tasks=["one"])
    words = ["table" if out[0] == "t" else "plot", "--out", out]
    cli(*words)
    first = Path(out).read_bytes()
    cli(*words)
    assert Path(out).read_bytes() == first
    Path(out).write_text("name,mine\n")
    assert "is not a" in cli(*words, expect=2).err and Path(out).read_text() == "name,mine\n"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("table --by colour", "by task, length"),
        ("table --json --format csv", "do not go together"),
        ("table --out t.xlsx", ".tex, .md or .csv"),
        ("table --out t.md --format csv", "Leave out --format"),
        ("table --methods --format csv", "a paragraph"),
        ("plot --out f.jpg", ".pdf, .svg or .png"),
        ("plot --kind cost --x frames", "--x is for"),
        ("plot --kind cost", "--price"),
        ("plot --kind probes", "`apieval probe`"),
        ("plot --x effort", "--x takes revision, frames"),
        ("plot --kind curve", "Say what the curve runs over"),
        ("plot --width nan", "give inches"),
        ("compare runs/a runs/b --fail-if-worse nan", "give the points"),
        ("compare runs/a runs/b --fail-if-worse=-1", "give the points"),
    ],
)
def test_a_mistake_is_named(cli, words, said):
    make_run("runs/a", usd=None, weights="v1", frames=2), make_run("runs/b", usd=0, weights="v2", frames=4)
    assert said in cli(*words.split(), expect=2).err


def test_without_matplotlib_the_message_says_how_to_get_it(cli, monkeypatch):
    monkeypatch.setattr(publish, "find_spec", lambda name: None)
    assert "pip install matplotlib" in cli("plot", expect=2).err


@pytest.fixture
def points(cli):
    def call(*words):
        (panel,) = cli("plot", "--json", "--out", "figure.svg", *words).json["panels"]
        return [(point["series"], point["at"], point["value"]) for point in panel["points"]]

    return call


def test_a_figure_is_a_column_wide_and_shows_names_as_text(cli, odd_runs):
    assert "font lacks some characters" in cli("plot", *(f"runs/{n}" for n in range(5)), "--out", "f.png").err
    assert Image.open("f.png").width == 990


def test_tasks_stand_beside_chance(points):
    make_run("runs/a", right=range(0, 40, 2)), make_run("runs/cut", "cut", answered=3)
    assert points() == [("m", "one", 100), ("m", "two", 0)]
    assert "<!-- chance -->" in Path("figure.svg").read_text()


def test_cost_is_for_a_thousand_questions(points):
    make_run("runs/a", "a", usd=0.002), make_run("runs/b", "b", selected=10), make_run("runs/c", "c", usd=None)
    assert points("--kind", "cost") == [("a", pytest.approx(2), 75), ("b", pytest.approx(1), 100)]
    assert "partial: not a result" in Path("figure.svg").read_text()


def test_a_drop_is_paired_with_the_run_of_the_same_settings(cli, points):
    for frames, right in ((4, 20), (8, 30)):
        make_run(f"runs/{frames}", right=range(right), frames=frames)
    make_run("runs/probe", right=range(15), frames=8, probe="shuffle", probe_seed=0)
    (point,) = cli("plot", "--kind", "probes", "--json").json["panels"][0]["points"]
    paired = apieval.compare("runs/8", "runs/probe").headline
    assert (point["series"], point["at"], point["value"]) == ("8 frames", "shuffle", 37.5)
    assert [point["low"], point["high"]] == pytest.approx([-paired.high, -paired.low], abs=0.006)
    assert points("--kind", "probes", "--by", "task") == [("shuffle", "one", 35), ("shuffle", "two", 40)]


@pytest.mark.parametrize(
    ("runs", "places"),
    [
        ([{"weights": f"step-{n}-v2"} for n in (1000, 200)], [("m", 200), ("m", 1000)]),
        ([{"weights": w} for w in ("base", "s2k", "s500", "end")], [("m", w) for w in ("base", "s500", "s2k", "end")]),
        (
            [{"model": f"/c/{kind}/c-{n}"} for kind in "ab" for n in (1, 2)],
            [("a/c-N", 1), ("b/c-N", 1), ("a/c-N", 2), ("b/c-N", 2)],
        ),
        ([{"model": f"/c/c-{n}", "weights": f"s{n}"} for n in (1, 2)], [("sN", 1), ("sN", 2)]),
        ([{"model": m, "frames": n} for m, n in (("a", 8), ("a", 4), ("b", 16))], [("a", 4), ("a", 8), ("b", 16)]),
        ([{"effort": "high", "max_output_tokens": 9}, {"effort": "low"}], [("m", "low"), ("m", "high")]),
        ([{"frames": 2}, {"frames": 2}, {"frames": 4}], [("m (0)", 2), ("m (2)", 2), ("m (2)", 4)]),
    ],
)
def test_a_curve_finds_its_axis_and_its_lines(cli, monkeypatch, runs, places):
    monkeypatch.setattr("apieval.report.figures.draw", lambda *_: b"")
    for number, settings in enumerate(runs):
        make_run(f"runs/{number}", **settings)
    found = cli("plot", "--kind", "curve", "--json").json["panels"][0]["points"]
    assert [point["at"] for point in found] == [at for _, at in places]
    assert {(point["series"], point["at"]) for point in found} == set(places)


@pytest.mark.parametrize(
    ("b", "allowed", "status", "said"),
    [
        ({"right": range(20)}, 24.9, 4, "B is 25.00 points lower than A (p = 0.001)"),
        ({"right": range(20)}, 25, 0, "within the 25 allowed"),
        ({"right": range(27)}, 2, 0, "not sure"),
        ({"right": range(40)}, 0, 0, "not lower"),
        ({"answered": 6}, 2, 3, "B lacks answers to 34 questions"),
        ({"right": [], "answered": 20}, 2, 4, "Gate failed"),
    ],
)
def test_the_gate_needs_a_drop_that_is_both_large_and_sure(cli, b, allowed, status, said):
    done = cli("compare", make_run("a"), make_run("b", **b), "--fail-if-worse", allowed, "--json", expect=status)
    assert said in done.err and done.json["gate"]["failed"] == (status == 4)
    assert "gate" not in cli("compare", "a", "b", "--json").json


def test_the_gate_goes_by_the_headline_and_names_what_dropped(cli):
    metric = {"name": "hard", "of": "value", "mean_over": None, "where": {"task": "two"}, "weights": {}, "counts": {}}
    for name, right in (("a", range(1, 14, 2)), ("b", range(0, 14, 2))):
        make_run(name, right=right, about={"metrics": [metric]})
    done = cli("compare", "a", "b", "--fail-if-worse", 5, expect=4)
    assert "two: down 35.00 points. Worse on 7 questions: q1, q3, q5, q7, q9, q11, q13\n" in done.err
    assert "one:" not in done.err and "Headline: hard 35.00 in A and 0.00 in B" in done.out


STUDY = """frames = 2
task = "colour"
[grid]
provider = ["gemini", "openai", "anthropic"]
benchmark = ["demo", "kitchen.jsonl"]
"""
PAPER = r"""\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}
\input{methods}\begin{table}[h]\input{results}\end{table}\includegraphics{tasks}\end{document}"""


def test_a_sweep_ends_in_a_paper(cli, fake, monkeypatch):
    for variable, provider in (("GOOGLE_GEMINI", "gemini"), ("OPENAI", "openai"), ("ANTHROPIC", "anthropic")):
        monkeypatch.setenv(f"{variable}_BASE_URL", fake.base_url(provider))
    fake.model = lambda seen: "A"
    clips.make(Path("a.mp4"))
    row = {"video": "a.mp4", "task": "colour", "question": "Which?", "candidates": ["red", "blue"], "answer": "red"}
    clips.write_lines(Path("kitchen.jsonl"), [row])
    Path("study.toml").write_text(STUDY)
    cli("sweep", "study.toml", "--max-cost", 5)
    assert [len(row["cells"]) for row in cli("table", "runs/study", "--json").json["rows"]] == [2, 2, 2]
    cli("table", "runs/study", "--out", "results.tex")
    cli("table", "runs/study", "--methods", "--out", "methods.tex")
    cli("plot", "runs/study", "--out", "tasks.pdf")
    assert b"/Type3" not in Path("tasks.pdf").read_bytes()
    if not needs_latex.args[0]:
        Path("paper.tex").write_text(PAPER)
        assert all(word in compiled("paper.tex") for word in ("kitchen", "Average", "chance"))


def test_a_functions_checkpoints_give_a_curve_and_a_failed_gate(cli):
    clips.make(Path("a.mp4"))
    videos = [shutil.copy("a.mp4", f"{n}.mp4") for n in range(12)]
    questions = [
        apieval.Question(video=video, question=f"{video}?", candidates=["yes", "no"], answer="yes") for video in videos
    ]
    for step, reply in ((100, "A"), (200, "A"), (300, "B")):
        settings = apieval.Settings(model="tuned", revision=f"step-{step}", frames=1, out=f"runs/{step}")
        apieval.evaluate_sync(settings, questions=questions, model=lambda request, reply=reply: reply)
    (curve,) = cli("plot", "--x", "checkpoint", "--json").json["panels"]
    assert [(point["at"], point["value"]) for point in curve["points"]] == [(100, 100), (200, 100), (300, 0)]
    cli("compare", "runs/100", "runs/200", "--fail-if-worse", 2)
    assert (
        "B is 100.00 points lower than A" in cli("compare", "runs/200", "runs/300", "--fail-if-worse", 2, expect=4).err
    )
