"""Real annotations have their official counts, and real replies give their authors' figures."""

import json
from pathlib import Path

import pytest

from apieval.answers.judging import judge_prompt, read_verdict
from apieval.answers.marking import mark
from apieval.answers.reading.verdicts import read_grade
from apieval.benchmarks.load import load
from apieval.benchmarks.spec import built_in
from apieval.core.question import question_fields
from tests import clips
from tests.answers.rows import row_of
from tests.benchmarks.samples import SAMPLES, P, write
from tests.seeds import long


@pytest.fixture
def figures(shared_data, cli):
    """The score of a predictions file, and what is known of it."""

    def call(name, model, parser="standard"):
        data = folder = shared_data / "benchmarks" / name
        known = json.loads((folder / "expected.json").read_text())
        replies, expected = folder / f"predictions/{model}.jsonl", known["predictions"][f"{model}.jsonl"]
        if name in CUTS and expected["answered"] < known["questions"]:
            data, replies = CUTS[name](folder, clips.read_lines(replies))
        flags = ["--benchmark", name, "--data", data, "--parser", parser, "--json"]
        return cli("score", "--predictions", replies, *flags).json, expected

    return call


def cut_charades(folder, replies):
    lines = (folder / "charades_sta_test.txt").read_text().splitlines()
    data = write({"charades_sta_test.txt": "\n".join(lines[reply["id"]] for reply in replies)})
    return data, clips.write_lines(Path("r.jsonl"), [reply | {"id": place} for place, reply in enumerate(replies)])


def cut_vsibench(folder, replies):
    ids = {reply["id"] for reply in replies}
    clips.write_lines(Path("data/test.jsonl"), [r for r in clips.read_lines(folder / "test.jsonl") if r["id"] in ids])
    return "data", clips.write_lines(Path("r.jsonl"), replies)


def cut_activitynet(folder, replies):
    from pyarrow.parquet import read_table

    ids = {reply["id"] for reply in replies}
    rows = [row for row in read_table(folder / "data" / P).to_pylist() if row["question_id"] in ids]
    return write({f"data/{P}": rows}), clips.write_lines(Path("r.jsonl"), replies)


CUTS = {"charades_sta": cut_charades, "vsibench": cut_vsibench, "activitynet_qa": cut_activitynet}


def values(found):
    return {name: one["value"] for name, one in found.items()}


def near(expected):
    return pytest.approx(expected, abs=0.0051)


@pytest.mark.parametrize(
    ("name", "model", "parser"),
    [
        long("mvbench", "qwen3-vl-8b", "standard"),
        ("videomme", "livecc-7b-subtitles", "strict"),
        ("egoschema", "akeys-gpt-4o", "standard"),
        long("tomato", "qwen3-vl-8b", "standard"),
        long("tomato", "qwen3.5-9b", "strict"),
        ("vsibench", "llava-onevision-7b", "strict"),
        long("vsibench", "synthetic", "strict"),
        ("activitynet_qa", "moviechat-baseline", "strict"),
    ],
)
def test_the_headline_is_the_official_figure(figures, name, model, parser):
    score, expected = figures(name, model, parser)
    assert score["headline"]["value"] == near(expected["official"])
    assert score["complete"] == (name not in CUTS)


def test_videomme_by_duration_counts_no_twin(figures):
    score, expected = figures("videomme", "livecc-7b")
    assert score["headline"]["value"] == near(expected["official"])
    assert values(score["by_tag"]["duration"]) == near(expected["details"]["by_duration"])


@pytest.mark.long
def test_nextqa_by_group_and_type(figures):
    score, expected = figures("nextqa", "hqga-test")
    assert score["headline"]["value"] == near(expected["official"])
    assert values(score["by_tag"]["type"]) == near(expected["details"]["by_type"])
    groups = {name[0].upper(): score["metrics"][name]["value"] for name in ("causal", "temporal", "descriptive")}
    assert groups == near(expected["details"]["by_group"])


def test_nextqas_validation_split(shared_data):
    folder = shared_data / "benchmarks/nextqa"
    benchmark = load("nextqa", folder, split="val")
    gold, replies = {q.id: q.gold for q in benchmark.questions}, clips.read_lines(folder / "predictions/hga-val.jsonl")
    assert benchmark.count_warning() is None
    assert 100 * sum(gold[one["id"]] == one["reply"] for one in replies) / len(gold) == near(49.7398)


@pytest.mark.parametrize("model", ["timechat-example", "synthetic"])
def test_charades_recalls_and_mean_iou(figures, model):
    score, expected = figures("charades_sta", model)
    assert score["headline"]["value"] == near(expected["official"])
    assert {name: score["metrics"][name]["value"] for name in expected["details"]["all"]} == near(
        expected["details"]["all"]
    )


def test_strict_spans_give_the_figure_of_lmms_eval(figures, shared_data):
    score, expected = figures("charades_sta", "synthetic", "strict")
    # The reference read one reply's thoughts, whose span misses. lmms-eval removes them first, as we do.
    folder = shared_data / "benchmarks/charades_sta"
    [line] = [line for line in clips.read_lines(folder / "predictions/synthetic.jsonl") if "<think>" in line["reply"]]
    times = (folder / "charades_sta_test.txt").read_text().splitlines()[line["id"]].partition("##")[0].split()[1:]
    first, second, third, last = sorted([*map(float, times), *line["span"]])
    gained = 100 * (third - second) / (last - first) / expected["answered"]
    assert score["metrics"]["mIoU"]["value"] == near(expected["details"]["with_lmms_eval_parser"]["mIoU"] + gained)


def test_tempcompass_by_its_authors_rules_and_their_judges_verdicts(shared_data):
    folder, model = shared_data / "benchmarks/tempcompass", "gemini-1.5-pro.jsonl"
    questions = {question.id: question for question in load("tempcompass", folder).questions}
    right = 0
    for line in clips.read_lines(folder / "predictions" / model):
        row = question_fields(questions.pop(line["id"])) | {"status": "answered", "reply": line["reply"]}
        if "judge" in line and judge_prompt(row, unparsed=True, parser="strict"):
            said = line["judge"]
            # Except for captions, their judge was told the answer and gave a grade. Ours names the option.
            if row["kind"] == "choice":
                said = row["gold"] if read_grade(said, row["reply"]) == {"correct": True} else "none"
            row["judge"] = {"reply": said, "verdict": read_verdict(said, row)}
        right += mark(row, "strict").value
    expected = json.loads((folder / "expected.json").read_text())["predictions"][model]
    assert (100 * right / expected["answered"], questions) == (near(expected["official"]), {})


@pytest.mark.long
def test_prose_gives_the_figure_of_what_it_means(figures):
    score, expected = figures("tomato", "qwen3.5-9b")
    assert score["headline"]["value"] == pytest.approx(expected["published"], abs=0.5)
    score, expected = figures("vsibench", "synthetic")
    assert score["headline"]["value"] == near(expected["details"]["on_value"])


@pytest.mark.long
def test_mvbenchs_script_also_counts_three_replies_that_open_with_a_lone_bracket(figures):
    score, expected = figures("mvbench", "qwen3.5-9b", "strict")
    assert score["counts"]["correct"] + 3 == round(expected["official"] * 40)


@pytest.mark.parametrize(("name", "split"), [("mlvu", None), ("longvideobench", None), ("longvideobench", "test")])
def test_the_other_annotations_have_their_official_counts(shared_data, name, split):
    benchmark = load(name, shared_data / "benchmarks" / name, split=split)
    assert (benchmark.problems, benchmark.count_warning()) == ([], None)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_descriptions_have_the_published_totals(shared_data, name):
    spec, known = built_in(name), json.loads((shared_data / "benchmarks" / name / "expected.json").read_text())
    splits = [spec.of_split(split) for split, one in spec.splits.items() if one.labelled] or [spec]
    assert sorted(task.count for split in splits for task in split.tasks.values()) == sorted(known["tasks"].values())


@pytest.mark.parametrize(
    ("reader", "reply", "letter"),
    [
        ("mlvu", "(B) no", "B"),
        ("mlvu", "C) yes", "C"),
        ("mlvu", "(A) yes", None),
        ("mlvu", "B. no", None),
        ("longvideobench", "Best option: C", "C"),
        ("longvideobench", "Answer: C", "A"),
        ("longvideobench", "no idea", None),
    ],
)
def test_the_authors_readings_for_which_there_are_no_real_replies(reader, reply, letter):
    assert (
        mark(row_of("choice", "A", reply, options=["yes", "no", "yes"], strict=reader), "strict").prediction == letter
    )
