"""Ledger rows made directly, and the real benchmarks' replies as such rows."""

import json
import re

from apieval.answers.marking import KINDS
from apieval.core.question import LETTERS


def row_of(kind, gold, reply, question="What is it?", options=(), status="answered", **marking):
    KINDS[kind].check_marking(marking)
    row = {"kind": kind, "gold": gold, "question": question, "options": list(options), "asked": []}
    return row | {"status": status, "reply": reply, "marking": marking}


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def parquet(folder):
    from pyarrow.parquet import read_table

    return read_table(folder / "test-00000-of-00001.parquet").to_pylist()


def mvbench(folder):
    for path in (folder / "json").iterdir():
        for index, item in enumerate(json.loads(path.read_text())):
            gold = KINDS["choice"].gold(item["answer"], [text.strip() for text in item["candidates"]])
            yield f"{path.stem}/{index}", row_of("choice", gold, "", "", item["candidates"], strict="mvbench")


def videomme(folder):
    for item in parquet(folder / "videomme"):
        options = [option[3:] for option in item["options"]]
        yield item["question_id"], row_of("choice", item["answer"], "", "", options, twins=False, strict="videomme")


def tomato(folder):
    for path in (folder / "data").iterdir():
        for key, item in json.loads(path.read_text()).items():
            gold, options = LETTERS[item["answer"]], map(str, item["options"])
            yield f"{path.stem}/{key}", row_of("choice", gold, "", "", options, twins=False, strict="tomato")


def charades_sta(folder):
    for index, line in enumerate((folder / "charades_sta_test.txt").read_text().splitlines()):
        times, sentence = line.split("##")
        yield index, row_of("span", KINDS["span"].gold(times.split()[1:], []), "", sentence, strict="charades_sta")


def vsibench(folder):
    for item in json_lines(folder / "test.jsonl"):
        if item["options"]:
            options = [option[3:] for option in item["options"]]
            row = row_of("choice", item["ground_truth"], "", item["question"], options, strict="vsibench")
        else:
            gold = KINDS["number"].gold(item["ground_truth"], [])
            row = row_of("number", gold, "", item["question"], mra=True, strict="vsibench")
        yield item["id"], row | {"task": item["question_type"]}


def activitynet_qa(folder):
    for item in parquet(folder / "data"):
        yield item["question_id"], row_of("text", item["answer"], "", item["question"], strict="activitynet_qa")


def tempcompass(folder):
    for task in ("multi-choice", "yes_no", "caption_matching", "captioning"):
        for index, item in enumerate(parquet(folder / task)):
            yield f"{task}/{index}", _tempcompass_row(task, item) | {"task": task}


def _tempcompass_row(task, item):
    if task == "yes_no":
        return row_of("text", item["answer"], "", item["question"], strict="tempcompass", judge="unparsed")
    question, *lines = item.get("mc_question", item["question"]).split("\n")
    labels, options = zip(*(re.split("[.:] ?", line, maxsplit=1) for line in lines), strict=True)
    gold = LETTERS[labels.index(re.split("[.:]", item.get("mc_answer", item["answer"]))[0])]
    if task == "captioning":
        return row_of("caption", gold, "", item["question"], options, judge_question=question, twins=False)
    own = {"labels": list(labels)} if task == "caption_matching" else {}
    return row_of("choice", gold, "", question, options, strict="tempcompass", twins=False, **own)


def answered(shared_data, benchmark, model):
    """Each row with its reply, and with its line of the predictions file as `line`."""
    folder = shared_data / "benchmarks" / benchmark.__name__
    rows = dict(benchmark(folder))
    lines = json_lines(folder / "predictions" / f"{model}.jsonl")
    return [rows[line["id"]] | {"reply": line["reply"], "line": line} for line in lines]
