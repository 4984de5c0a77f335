"""Published replies give their authors' figures."""

import json
from collections import defaultdict
from statistics import mean

import pytest

from apieval.answers.judging import judge_prompt, read_verdict
from apieval.answers.marking import mark
from tests.answers import rows


def expected(shared_data, benchmark, model):
    path = shared_data / "benchmarks" / benchmark.__name__ / "expected.json"
    return json.loads(path.read_text())["predictions"][f"{model}.jsonl"]


@pytest.mark.parametrize(
    ("benchmark", "model", "parser"),
    [
        (rows.mvbench, "qwen3-vl-8b", "strict"),
        (rows.videomme, "livecc-7b", "strict"),
        (rows.videomme, "livecc-7b-subtitles", "standard"),
        (rows.tomato, "qwen3.5-9b", "strict"),
        (rows.charades_sta, "timechat-example", "standard"),
        (rows.charades_sta, "synthetic", "standard"),
        (rows.vsibench, "llava-onevision-7b", "strict"),
        (rows.vsibench, "synthetic", "strict"),
        (rows.activitynet_qa, "moviechat-baseline", "strict"),
        (rows.tempcompass, "gemini-1.5-pro", "strict"),
    ],
)
def test_official_figures(shared_data, benchmark, model, parser):
    groups = defaultdict(list)
    for row in rows.answered(shared_data, benchmark, model):
        if "judge" in row["line"] and judge_prompt(row, unparsed=True, parser=parser):
            row["judge"] = {"verdict": read_verdict(row["line"]["judge"], row)}
            assert row["judge"]["verdict"]
        marked = mark(row, parser)
        groups[row["task"] if benchmark is rows.vsibench else ""].append(marked.extras.get("r@0.5", marked.value))
    directions = [mean(groups.pop(task)) for task in list(groups) if "direction" in task]
    figure = mean([*map(mean, groups.values()), *([mean(directions)] if directions else [])])
    assert 100 * figure == pytest.approx(expected(shared_data, benchmark, model)["official"], abs=1e-3)


def test_strict_spans_give_the_figure_of_lmms_eval(shared_data):
    marks = [mark(row, "strict") for row in rows.answered(shared_data, rows.charades_sta, "synthetic")]
    wanted = expected(shared_data, rows.charades_sta, "synthetic")["details"]["with_lmms_eval_parser"]["mIoU"]
    assert 100 * mean(one.value for one in marks) == pytest.approx(wanted, abs=1e-3)
