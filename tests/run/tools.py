"""Synthetic files in the layouts of lmms-eval 0.7.3 and VLMEvalKit, made from the benchmarks' own rows.

Each reply is the id that apieval gives its question, so a test can see where it went.
"""

import json
from pathlib import Path
from string import ascii_uppercase as LETTERS

import pyarrow.parquet

from tests import clips
from tests.benchmarks.sheets import save

PARQUET = "test-00000-of-00001.parquet"


def parquet(path):
    return pyarrow.parquet.read_table(path).to_pylist()


def arrays(folder):
    return {
        path.stem: {f"{path.stem}/{n}": row for n, row in enumerate(json.loads(path.read_text()))}
        for path in sorted(folder.glob("*.json"))
    }


def listed(question, options, form="{}. {}"):
    return "\n".join([question, *map(form.format, LETTERS, options)])


def sample(doc, target, prompt, **metrics):
    return {"doc": doc, "target": str(target), "input": f"Watch the video.\n{prompt}\nAnswer briefly.", **metrics}


def tvbench_target(doc):
    """With the tool's fault: an answer in digits is a position."""
    options, answer = [str(option) for option in doc["candidates"]], str(doc["answer"])
    if answer.isdigit() and int(answer) <= len(options):
        return LETTERS[int(answer) if int(answer) < len(options) else int(answer) - 1]
    return LETTERS[options.index(answer)]


def tvbench(data):
    for task, docs in arrays(data / "json").items():
        rows = {i: sample(d, tvbench_target(d), listed(d["question"], d["candidates"])) for i, d in docs.items()}
        yield f"tvbench_{task}", rows


def mvbench(data):
    def row(doc):
        metric = {"gt_answer": LETTERS[doc["candidates"].index(doc["answer"])], "score": 0}
        prompt = listed(f"Question:{doc['question']}\nOption:", doc["candidates"], "({}) {}")
        return sample(doc, doc["answer"], prompt, mvbench_accuracy=metric)

    for task, docs in arrays(data / "json").items():
        yield f"mvbench_{task}", {name: row(doc) for name, doc in docs.items()}


def videomme(data):
    def row(doc):
        metric = {name: doc[name] for name in ("question_id", "duration", "answer", "videoID")}
        prompt = "\n".join([doc["question"], *doc["options"]])
        return sample(doc, doc["answer"], prompt, videomme_perception_score=metric)

    yield "videomme", {doc["question_id"]: row(doc) for doc in parquet(data / "videomme" / PARQUET)}


def tempcompass_docs(data):
    for task in ("multi-choice", "caption_matching", "captioning", "yes_no"):
        yield task, {f"{task}/{n}": doc for n, doc in enumerate(parquet(data / task / PARQUET))}


def tempcompass(data):
    def row(doc):
        metric = {"video_id": doc["video_id"], "question": doc["question"], "dim": doc["dim"]}
        metric["gt-answer"] = doc.get("mc_answer", doc["answer"])
        return sample(doc, doc["answer"], doc["question"], avg_accuracy=metric)

    for task, docs in tempcompass_docs(data):
        yield f"tempcompass_{task.replace('-', '_')}", {name: row(doc) for name, doc in docs.items()}


def mlvu(data):
    def row(task, old):
        question, gold = listed(old["question"], old["candidates"], "({}) {}"), old["candidates"].index(old["answer"])
        doc = {"video_name": old["video"], "question": question, "candidates": old["candidates"]}
        doc |= {"answer": LETTERS[gold], "task_type": task[2:], "question_id": "Q0"}
        metric = {"question_id": question, "task_type": task[2:], "answer": doc["answer"]}
        return sample(doc, doc["answer"], question, mlvu_percetion_score=metric)

    tasks = [(task, docs) for task, docs in arrays(data / "MLVU/json").items() if task < "8"]
    yield "mlvu_dev", {name: row(task, doc) for task, docs in reversed(tasks) for name, doc in docs.items()}


def longvideobench(data):
    def row(doc):
        options = [option for n in range(5) if (option := doc[f"option{n}"]) != "N/A"]
        metrics = {
            "lvb_acc": {"id": doc["id"], "answer": LETTERS[doc["correct_choice"]]},
            "submission": {doc["id"]: "A"},
        }
        return sample(doc, doc["correct_choice"], listed(doc["question"], options), **metrics)

    yield "longvideobench_val_v", {d["id"]: row(d) for d in parquet(data / "validation-00000-of-00001.parquet")}


def egoschema(data):
    def row(doc):
        metrics = {"submission": {doc["video_idx"]: 0}, "score": {"pred": 0, "ground_truth": doc["answer"]}}
        return sample(doc, doc["answer"], "\n".join([doc["question"], *doc["option"]]), **metrics)

    yield "egoschema_subset", {doc["video_idx"]: row(doc) for doc in parquet(data / "Subset" / PARQUET)}


def nextqa(data):
    def row(doc):
        return sample(doc, doc["answer"], listed(doc["question"], [doc[f"a{n}"] for n in range(5)]), exact_match=False)

    yield "nextqa_mc_test", {f"{doc['video']}_{doc['qid']}": row(doc) for doc in parquet(data / "MC" / PARQUET)}


def tomato(data):
    rows = {}
    for task in ("direction", "count", "rotation", "shape&trend", "velocity&frequency", "visual_cues"):
        for key, doc in json.loads((data / f"data/{task}.json").read_text()).items():
            prompt = f"{doc['question']}\n{dict(zip(LETTERS, doc['options'], strict=False))}"
            doc |= {"id": len(rows), "reason_type": task}
            metric = {"question_id": doc["id"], "reason_type": task}
            rows[f"{task}/{key}"] = sample(doc, "utils.tomato_doc_to_target", prompt, tomato_score=metric)
    yield "tomato", rows


def charades_sta(data):
    def row(doc):
        doc["timestamp"] = [float(time) for time in doc["timestamp"]]
        metric = {f"{doc['video']}>>>{doc['caption']}>>>{doc['timestamp']}": "1 - 2"}
        return sample(doc, doc["timestamp"], doc["caption"], charades_sta_mIOU=metric)

    yield "temporal_grounding_charades", {str(n): row(doc) for n, doc in enumerate(parquet(data / "data" / PARQUET))}


def vsibench(data):
    def row(doc):
        prompt = "\n".join([doc["question"], *(["Options:", *doc["options"]] if doc["options"] else [])])
        return sample(doc, doc["ground_truth"], prompt, vsibench_overall=doc | {"prediction": "A"})

    yield "vsibench", {str(doc["id"]): row(doc) for doc in clips.read_lines(data / "test.jsonl")}


def activitynet_qa(data):
    def row(doc):
        return sample(doc, doc["answer"], f"{doc['question'].capitalize()}?", gpt_eval_score=doc | {"score": 0})

    yield "activitynetqa", {doc["question_id"]: row(doc) for doc in parquet(data / "data" / PARQUET)}


LOGS = {
    make.__name__: make
    for make in (
        *(tvbench, mvbench, videomme, tempcompass, mlvu, longvideobench),
        *(egoschema, nextqa, tomato, charades_sta, vsibench, activitynet_qa),
    )
}


def write_log(task, rows, keep_doc=False):
    """Several processes take turns at the questions, and each one's lines then stand together."""
    lines = [
        {"doc_id": number, **{k: v for k, v in row.items() if keep_doc or k != "doc"}, "filtered_resps": reply}
        for number, (reply, row) in enumerate(rows.items())
    ]
    lines.sort(key=lambda line: line["doc_id"] % 4)
    return clips.write_lines(Path(f"logs/lab__Their-7B/20260101_120000_samples_{task}.jsonl"), lines)


def mvbench_table(data):
    for task, docs in reversed(arrays(data / "json").items()):
        for name, doc in docs.items():
            fields = {key: doc[key] for key in ("video", "question", "answer", "candidates")}
            yield name, {"task_type": task.replace("_", " ").title().replace("Fine G", "Fine-g"), **fields}


def videomme_table(data):
    for doc in parquet(data / "videomme" / PARQUET):
        fields = {key: doc[key] for key in ("duration", "task_type", "question", "answer")}
        video = {"video": doc["videoID"], "video_path": f"./video/{doc['videoID']}.mp4"}
        yield doc["question_id"], video | fields | {"candidates": doc["options"]}


def tempcompass_table(data):
    for task, docs in tempcompass_docs(data):
        for name, doc in docs.items():
            row = {"task_type": task, "video": doc.pop("video_id"), **doc}
            if task in ("multi-choice", "caption_matching"):
                row["question"], *row["candidates"] = doc["question"].split("\n")
            yield name, row


def mlvu_table(data):
    for task, docs in arrays(data / "MLVU/json").items():
        for name, doc in docs.items():
            yield (
                name,
                {"task_type": task[2:], **{k: doc.get(k) for k in ("video", "question", "answer", "candidates")}},
            )
    yield "open-ended", {"task_type": "summary", "video": "a.mp4", "question": "Sum it up.", "answer": "A man cooks."}


def longvideobench_table(data):
    for doc in json.loads((data / "lvb_val.json").read_text()):
        yield doc["id"], doc | {"video": doc["video_id"], "video_path": f"./videos/{doc['video_path']}"}


def vsibench_table(data):
    for doc in clips.read_lines(data / "test.jsonl"):
        fields = {"question_type": doc["question_type"], "question": doc["question"], "answer": doc["ground_truth"]}
        yield (
            str(doc["id"]),
            {"video": f"{doc['dataset']}/{doc['scene_name']}.mp4", "candidates": doc["options"], **fields},
        )


TABLES = {
    "mvbench": ("MVBench", mvbench_table),
    "videomme": ("Video-MME", videomme_table),
    "tempcompass": ("TempCompass", tempcompass_table),
    "mlvu": ("MLVU", mlvu_table),
    "longvideobench": ("LongVideoBench", longvideobench_table),
    "vsibench": ("VSI-Bench", vsibench_table),
}


def write_table(title, rows, suffix="xlsx"):
    """pandas writes a list as Python prints it."""
    records = [{**row, "index": number, "prediction": reply} for number, (reply, row) in enumerate(rows)]
    header = list(dict.fromkeys(name for record in records for name in record))
    cells = [[str(c) if isinstance(c := record.get(name), list) else c for name in header] for record in records]
    return save(f"Their_7B_{title}_8frame.{suffix}", header, cells)
