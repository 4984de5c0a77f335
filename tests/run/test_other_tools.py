"""lmms-eval's logs and VLMEvalKit's tables: each reply goes to its own question, or the file is refused."""

import json
import random
from pathlib import Path

import pytest

from apieval.errors import ApievalError
from apieval.importing import losses
from apieval.importing.replies import read_replies
from tests import clips
from tests.run import tools

QUESTIONS = [
    ("a", "How many jumps?", ["3", "1", "2"], "1"),
    ("b", "How many jumps?", ["3", "1", "2"], "2"),
    ("c", "How many jumps?", ["1", "3", "2"], "1"),
    ("d", "Which way?", ["up", "down"], "down"),
    ("e", "Which way? Look twice.", ["up", "down"], "down"),
    ("f", "Which way?", ["up", "down"], "down"),
]


@pytest.fixture
def data():
    docs = [{"video": f"{v}.mp4", "question": q, "candidates": c, "answer": a} for v, q, c, a in QUESTIONS]
    for task in ("action_count", "object_count"):
        clips.write_lines(Path(f"TVBench/json/{task}.json"), [docs])
    return Path("TVBench")


@pytest.fixture
def log(data):
    """The lines of one task's log, and a function that reads them as they then are."""
    task, rows = next(tools.tvbench(data))
    path = tools.write_log(task, rows, keep_doc=True)
    lines = sorted(clips.read_lines(path), key=lambda line: line["doc_id"])
    return lines, lambda: read_replies([clips.write_lines(path, lines)], None, data)


def misplaced(predictions):
    return [name for name, reply in predictions.replies.items() if reply.text != name]


def warned(predictions, words):
    return any(words in warning for warning in predictions.notes)


def test_one_command_scores_and_saves_the_logs_of_all_tasks(cli, data):
    paths = [tools.write_log(*log) for log in tools.tvbench(data)]
    for path in paths:
        clips.write_lines(path, [line | {"filtered_resps": "B"} for line in clips.read_lines(path)])
    result = cli("score", "--predictions", *paths, "--out", "saved", "--json").json
    assert (result["model"], result["micro"], len(result["tasks"])) == ("Their-7B", 66.67, 2)
    assert "The tool took 2 right answers that are numbers" in " ".join(result["notes"])
    assert "These replies come from lmms-eval." in cli("score", "saved").out
    assert "is a folder" in cli("score", "--predictions", "logs", expect=2).err
    again = clips.write_lines(Path("later_action_count.jsonl"), clips.read_lines(paths[0]))
    assert "is given twice" in cli("score", "--predictions", *paths, again, expect=2).err


@pytest.mark.parametrize("without", [[], ["doc"], ["input"], ["doc", "input"], ["doc", "target"]])
def test_a_log_needs_only_enough_to_confirm_its_numbers(log, without):
    lines, read = log
    for line in lines:
        for name in without:
            del line[name]
    assert len(read().replies) == 6 and not misplaced(read())


def renumber(lines, without=()):
    for line, number in zip(lines, [4, 2, 5, 3, 1, 0], strict=True):
        line["doc_id"] = number
        for name in without:
            del line[name]


def test_rows_in_another_order_are_found_by_their_content(log):
    lines, read = log
    renumber(lines)
    assert not misplaced(read()) and not warned(read(), "several questions")


def test_rows_that_only_their_video_could_tell_apart_are_scored_with_a_warning(log):
    lines, read = log
    renumber(lines, ["doc"])
    assert misplaced(read()) == ["action_count/3", "action_count/5"] and warned(read(), "2 rows fit several")


@pytest.mark.parametrize(
    ("without", "said"), [(["doc", "target"], "nothing says which"), (["doc", "input"], "names no question")]
)
def test_rows_that_could_get_another_mark_are_refused(log, without, said):
    lines, read = log
    renumber(lines, without)
    with pytest.raises(ApievalError, match=said):
        read()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda line: line.update(target="A"), 'its right answer "A" or "down" is B, "down", in action_count/3'),
        (lambda line: line["doc"].update(answer="up"), "its right answer"),
        (lambda line: line["doc"]["candidates"].reverse(), "another order"),
        (lambda line: line["doc"].update(video="z.mp4"), 'its video "z.mp4"'),
        (lambda line: line["doc"].update(question="Who?"), 'its question reads "Which way?"'),
        (lambda line: line.update(doc={}, input="Which way?\nA. down\nB. up"), "another order"),
        (lambda line: line.update(doc={}, input="Who?"), "no such question"),
        (lambda line: line.update(filtered_resps=[["-1.2", "False"], ["-3", "False"]]), "2 replies or likelihoods"),
        (lambda line: line.pop("filtered_resps"), "`filtered_resps` is missing"),
    ],
)
def test_a_row_that_disagrees_is_named(log, change, said):
    lines, read = log
    change(lines[3])
    with pytest.raises(ApievalError) as refusal:
        read()
    assert "line 4: " in str(refusal.value) and said in str(refusal.value)


def test_the_raw_reply_counts_and_a_failure_is_no_reply(log):
    lines, read = log
    lines[0] |= {"resps": [["I count one."]], "filtered_resps": ["A"]}
    lines[1] |= {"filtered_resps": [""]}
    lines[2] |= {"filtered_resps": "[LMMS_EVAL_REQUEST_FAILED after 5 retries] 503"}
    first, second, third = list(read().replies.values())[:3]
    assert (first.text, second.text, second.outcome, third) == ("I count one.", "", "answered", losses.NO_REPLY)


def test_a_file_of_empty_replies_is_not_a_score_of_zero(log):
    lines, read = log
    for line in lines:
        line["filtered_resps"] = ""
    with pytest.raises(ApievalError, match="Every reply"):
        read()


def test_a_log_with_rows_missing_gets_no_score(cli, log):
    lines, _ = log
    Path("action_count.json").write_text(json.dumps({"args": {}, "logs": lines[1:]}))
    result = cli("score", "--predictions", "action_count.json", "--json").json
    assert (result["micro"], result["counts"]["not_attempted"]) == (None, 1)


@pytest.mark.parametrize("suffix", ["xlsx", "tsv", "json"])
def test_a_result_table_is_read_in_each_format(cli, data, suffix):
    rows = list(tools.mvbench_table(data))
    read = read_replies([tools.write_table("TVBench", rows, suffix)], None, data)
    assert (len(read.replies), misplaced(read), read.model) == (12, [], "Their_7B")
    replies = ["Failed to obtain answer via API.", "", *"B" * 10]
    path = tools.write_table("TVBench", zip(replies, (row for _, row in rows), strict=True), suffix)
    result = cli("score", "--predictions", path, "--json").json
    assert (result["micro"], result["counts"]["failed"], result["counts"]["unparsed"]) == (None, 1, 1)
    rows[0][1]["answer"] = "2"
    assert "its right answer" in cli("score", "--predictions", tools.write_table("TVBench", rows, suffix), expect=2).err


def folder_of(name, shared_data):
    return shared_data / "tvbench" if name == "tvbench" else shared_data / "benchmarks" / name


def assert_placed(read, name, exactly=True):
    """Without an exact place, a reply must be with a question that marks it alike."""
    assert (read.benchmark.name, len(read.replies)) == (name, len(read.benchmark.questions))
    questions = {question.id: question for question in read.benchmark.questions}
    for wrong in misplaced(read):
        ours, theirs = questions[wrong], questions[read.replies[wrong].text]
        assert not exactly and (ours.task, ours.gold) == (theirs.task, theirs.gold)


@pytest.mark.long
@pytest.mark.parametrize("name", tools.LOGS)
def test_every_row_of_a_real_benchmark_is_found_in_a_log(shared_data, name):
    data = folder_of(name, shared_data)
    logs = list(tools.LOGS[name](data))
    assert_placed(read_replies([tools.write_log(*log) for log in logs], None, data), name)
    shuffled = [(task, dict(random.Random(0).sample(list(rows.items()), len(rows)))) for task, rows in logs]
    paths = [tools.write_log(*log, keep_doc=True) for log in shuffled]
    assert_placed(read_replies(paths, None, data), name, exactly=False)


@pytest.mark.long
@pytest.mark.parametrize("name", tools.TABLES)
def test_every_row_of_a_real_benchmark_is_found_in_a_table(shared_data, name):
    data, (title, make) = folder_of(name, shared_data), tools.TABLES[name]
    assert_placed(read_replies([tools.write_table(title, make(data))], None, data), name)


def test_another_split_is_chosen_by_its_flag(cli, shared_data):
    data = shared_data / "benchmarks/nextqa"
    flags = ["--predictions", data / "predictions/hga-val.jsonl", "--benchmark", "nextqa", "--data", data, "--json"]
    official = json.loads((data / "expected.json").read_text())["predictions"]["hga-val.jsonl"]["official"]
    assert cli("score", *flags, "--split", "val").json["micro"] == round(official, 2)
