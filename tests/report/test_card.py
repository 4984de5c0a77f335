"""A table shaped like a model card."""

import json

import pytest

from apieval.core.question import MACRO, MICRO
from tests.report.made_runs import make_run

# Task one has two questions of the three, so the two means differ.
UNEVEN = {"size": 3, "right": [0, 2], "about": {"metrics": [vars(mean) | {"counts": {}} for mean in (MACRO, MICRO)]}}


@pytest.fixture
def card(cli):
    def call(*words):
        rows = cli("table", "--json", *words).json["rows"]
        return {row["name"]: {name: cell["value"] for name, cell in row["cells"].items()} for row in rows}

    return call


def like(folder, name, metric="macro", **settings):
    """A run whose model and settings a protocol chose."""
    protocol = {"name": name, "scores": {metric: 50}}
    origins = dict.fromkeys(["model", "provider", *settings.keys() - {"benchmark", *UNEVEN}], "protocol")
    return make_run(folder, name, record={"protocol": protocol, "origins": origins}, **settings)


def test_one_choice_of_frames_for_each_benchmark_is_one_row(cli, card):
    make_run("runs/a", benchmark="one", frames=8)
    make_run("runs/b", benchmark="two", frames=4, max_pixels=9000)
    assert card() == {"m": {"one": 75, "two": 75}}
    assert "8 frames per question on one" in cli("table", "--methods").out
    make_run("runs/c", benchmark="two", frames=16)
    assert len(card()) == 3


def test_a_protocols_choices_split_no_row_and_join_no_models(cli, card):
    for model in ("Big", "Small"):
        like(f"runs/{model}1", model, benchmark="one", fps=2, temperature=0.5)
        like(f"runs/{model}2", model, benchmark="two", fps=4)
    like("runs/third", "Third", benchmark="three")
    for benchmark in ("one", "two"):
        make_run(f"runs/plain-{benchmark}", "Big", benchmark, right=range(10))
    both = {"one": 75, "two": 75}
    assert card() == {
        "Big, like Big": both,
        "Small": both,
        "Third": {"three": 75},
        "Big, 2 fps": {"one": 25, "two": 25},
    }
    methods = " ".join(cli("table", "runs/Small1", "--methods").out.split())
    assert all(words in methods for words in ("protocol of Small", "default prompt", "standard parser"))


def test_variants_are_columns_and_are_not_tested_against_each_other(cli, card):
    make_run("runs/a", right=range(10))
    make_run("runs/b", subtitles=True)
    make_run("runs/theirs", "theirs", subtitles=True, replies_from="lmms-eval", variant="w_subtitle")
    assert card() == {
        "m": {"quiz (no subtitles)": 25, "quiz (with subtitles)": 75},
        "theirs, replies from lmms-eval": {"quiz (with subtitles)": 75},
    }
    table = cli("table", "--json").json
    assert table["rows"][0]["cells"]["quiz (no subtitles)"]["best"] and not table["notes"]


def test_no_average_counts_a_benchmark_twice(cli):
    make_run("runs/a", right=range(10))
    make_run("runs/b", subtitles=True)
    assert "average" not in cli("table").out.lower() + cli("table", "--by", "task").out.lower()
    make_run("runs/c", benchmark="other")
    table = cli("table", "--json").json
    assert "average" not in table["rows"][0] and "count quiz more than once" in table["notes"][0]
    assert cli("table", "runs/a", "runs/c", "--json").json["rows"][0]["average"]["value"] == 50


def test_a_column_shows_the_chosen_metric_or_else_the_protocols(cli, card):
    make_run("runs/a", **UNEVEN)
    assert (card(), card("--metric", "Quiz = MICRO")) == ({"m": {"quiz": 50}}, {"m": {"quiz": 66.67}})
    like("runs/b", "Big", "micro", **UNEVEN)
    assert (card()["m"], card("--metric", "quiz=macro")["m"]) == ({"quiz": 66.67}, {"quiz": 50})
    assert "| quiz micro |" in cli("table", "--format", "markdown").out
    assert json.loads(cli("table", "--json").out)["metrics"] == {"quiz": "micro"}


def test_published_rows_are_marked_and_never_ranked(cli):
    means = {"metrics": [vars(MICRO) | {"name": "accuracy", "counts": {}}]}
    make_run("runs/a", benchmark="videomme", right=range(4), about=means)
    make_run("runs/b", benchmark="videomme", right=range(4), about=means, subtitles=True)
    table = cli("table", "--published", "--json").json
    [cells] = [row["cells"] for row in table["published"] if row["name"] == "Qwen2.5-VL-7B-Instruct"]
    figures = {name: cell["value"] for name, cell in cells.items()}
    assert figures == {"videomme (no subtitles)": 65.1, "videomme (with subtitles)": 71.6}
    assert all(cell["source"].startswith("https://") for cell in cells.values())
    assert table["rows"] == cli("table", "--json").json["rows"]
    for form in ("table", "markdown", "latex", "csv"):
        lines = cli("table", "--published", "--format", form).out.splitlines()
        [line] = [line for line in lines if "Qwen2.5-VL-7B-Instruct (published)" in line]
        assert "65.1" in line and not any(sign in line for sign in ("*", "±", "\\pm", "textbf"))
    assert "no place for" in cli("table", "--published", "--by", "task", expect=2).err


def test_a_table_of_ones_own_never_passes_for_a_published_benchmark(cli):
    make_run("runs/a", benchmark="tvbench", record={"source": {"benchmark": "/mine/tvbench.csv"}})
    assert "no published figure" in cli("table", "--published").err


@pytest.mark.parametrize(
    ("pairs", "complaint"),
    [
        (["micro"], "write BENCHMARK=NAME, with one of these runs' benchmarks: quiz"),
        (["quiz=mIoU"], "the metrics of quiz are macro, micro"),
        (["quiz=macro", "quiz=micro"], "two metrics for quiz"),
    ],
)
def test_a_metric_that_is_not_there_is_refused(cli, pairs, complaint):
    make_run("runs/a", **UNEVEN)
    assert complaint in cli("table", *(f"--metric={pair}" for pair in pairs), expect=2).err
