"""The benchmarks of recent model reports: all their rows load, and real replies give their authors' figures."""

import json

import pytest

from apieval.answers.marking import mark
from apieval.benchmarks import prompts
from apieval.benchmarks.load import load
from apieval.core.question import describe, question_fields
from apieval.scoring.metrics import breakdown
from tests.benchmarks.test_figures import near, values
from tests.seeds import long

NAMES = "lvbench mmvu videommmu motionbench videomme_v2 worldsense daily_omni timelens video_holmes ovo_bench"


@pytest.fixture
def known(shared_data):
    return lambda name: json.loads((shared_data / "benchmarks" / name / "expected.json").read_text())


@pytest.fixture
def figures(shared_data, known, cli):
    def call(name, model, *words):
        folder = shared_data / "benchmarks" / name
        flags = ["--predictions", folder / f"predictions/{model}.jsonl", "--benchmark", name, "--data", folder]
        return cli("score", *flags, "--json", *words).json, known(name)["predictions"][f"{model}.jsonl"]

    return call


@pytest.mark.parametrize("name", [*NAMES.split(), "omnivideobench", long("temporalbench")])
def test_every_row_loads(shared_data, known, name):
    splits = ["short", "long"] if name == "temporalbench" else [None]
    loaded = [load(name, shared_data / "benchmarks" / name, split=split) for split in splits]
    assert {task: count for one in loaded for task, count in one.counts.items()} == known(name)["tasks"]
    for benchmark in loaded:
        assert describe(benchmark.problems) == ""
        assert bool(benchmark.count_warning()) == (known(name).get("synthetic", False) and name != "motionbench")
        shown = (prompts.render(benchmark.templates[q.template], q) for q in benchmark.questions)
        assert not [text for text in shown if "gives the answer away" in text]


def test_a_question_of_lvbench_counts_in_each_of_its_types(shared_data, known):
    by_type = breakdown(load("lvbench", shared_data / "benchmarks/lvbench").questions, "question_type")
    assert {name: len(part) for name, part in by_type.items()} == known("lvbench")["details"][
        "question_type_overlapping"
    ]


@pytest.mark.parametrize("name", ["mmvu", "videommmu"])
def test_an_open_question_takes_its_own_answer(shared_data, name):
    missed = []
    for question in load(name, shared_data / "benchmarks" / name).questions:
        gold = question.gold[0] if isinstance(question.gold, list) else question.gold
        row = question_fields(question) | {"status": "answered", "reply": f"The video shows it.\nAnswer: {gold}"}
        if not (question.options or mark(row).correct):
            missed.append((question.id, gold))
    assert missed == []


@pytest.mark.parametrize("model", ["gemini-1.5-pro", long("llava-video-7b")])
def test_ovo_bench(figures, model):
    score, expected = figures("ovo_bench", model, "--parser", "strict")
    details = expected["details"]
    assert (score["headline"]["value"], score["complete"]) == (near(expected["official"]), True)
    assert {mode: score["metrics"][mode]["value"] for mode in details["by_mode"]} == near(details["by_mode"])
    assert {task: found["accuracy"] for task, found in score["tasks"].items()} == near(details["by_task"])


@pytest.mark.long
def test_ovo_bench_by_the_standard_reader(figures):
    score, expected = figures("ovo_bench", "gemini-1.5-pro")
    assert score["headline"]["value"] == near(expected["details"]["read_choice_on_choice_rows"])


@pytest.mark.long
@pytest.mark.parametrize("parser", ["standard", "strict"])
def test_temporalbench(figures, parser):
    score, expected = figures("temporalbench", "qwen3-vl-8b-short", "--parser", parser)
    assert (score["headline"]["value"], score["complete"]) == (near(expected["official"]), True)
    assert score["metrics"]["binary accuracy"]["value"] == near(expected["details"]["binary_accuracy"])


@pytest.mark.parametrize("parser", ["standard", "strict"])
def test_videomme_v2(figures, parser):
    score, expected = figures("videomme_v2", "synthetic", "--parser", parser)
    details = expected["details"]
    assert score["headline"]["value"] == near(expected["official"])
    for name in ("accuracy", "relevance_score", "logic_score", "level_1", "level_2", "level_3"):
        assert score["metrics"][name.replace("_", " ")]["value"] == near(details[name])
    assert values(score["by_tag"]["level"]) == near({level: details[f"level_{level}"] for level in "123"})


def test_motionbench_leaves_out_replies_to_its_test_split(figures):
    score, expected = figures("motionbench", "synthetic")
    assert score["headline"]["value"] == near(expected["official"])
    assert "Replies to the questions of another --split are left out: 9." in score["notes"]


def test_timelens_keeps_its_sets_apart(figures):
    score, expected = figures("timelens", "synthetic")
    assert score["headline"]["value"] == near(expected["official"])
    for name, found in expected["details"].items():
        own = {measure: score["metrics"][f"{name} {measure.replace('r@', 'R@1 IoU ')}"]["value"] for measure in found}
        assert own == near(found)
