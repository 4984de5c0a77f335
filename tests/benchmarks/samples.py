"""A few made-up questions of each benchmark, in the layout of its download, over drawn clips."""

import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tests import clips

P = "test-00000-of-00001.parquet"
SECONDS = 8
SECRET = "gives it away"
SRT = "1\n00:00:01,000 --> 00:00:02,000\n<i>early words</i>\n\n2\n00:00:03,000 --> 00:00:03,050\nbetween frames\n"


class Sample(NamedTuple):
    # A table's rows, a text, or None for a clip.
    files: dict
    # For each id, words of its prompt and a right reply.
    questions: dict
    frames: int = 32


@cache
def _clip():
    with TemporaryDirectory() as folder:
        return clips.make(Path(folder, "clip.mp4"), seconds=SECONDS).read_bytes()


def content(name, value):
    if value is None:
        return _clip()
    if name.endswith(".parquet"):
        import pyarrow
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(value), sink := pyarrow.BufferOutputStream())
        return sink.getvalue().to_pybytes()
    return (value if isinstance(value, str) else json.dumps(value)).encode()


def write(files, folder="data"):
    for name, value in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content(name, value))
    return Path(folder)


def _videomme(number, video):
    tags = {"duration": "short", "domain": "Knowledge", "sub_category": "Astronomy", "task_type": "OCR Problems"}
    asked = {"question": f"Which,\nof {number}?", "options": ["A. One.", "B. Two.", "C. Two.", "D. Four."]}
    return {"video_id": number, "videoID": video, "question_id": f"{number}-1", "answer": "C"} | tags | asked


def _compass(question, answer, **more):
    return [{"video_id": "1_reverse", "question": question, "answer": answer, "dim": "order", **more}]


def _vsi(number, task, question, answer, options=None):
    row = {"id": number, "dataset": "scannet", "scene_name": "s0", "question_type": task, "question": question}
    return json.dumps(row | {"ground_truth": answer, "options": options}) + "\n"


LONG = {"id": "x_0", "video_id": "x", "video_path": "y.mp4", "subtitle_path": "x_en.json", "question": "Who enters?"}
LONG |= {"duration": 8, "duration_group": 15, "starting_timestamp_for_subtitles": 100, "question_category": "S2E"}
PADDED = {f"option{n}": text for n, text in enumerate(["A cook", "A child", "A dog", "N/A", "N/A"])}
EGO = {"question": "What is c doing?", "option": [f"{letter}. C does {n}." for n, letter in enumerate("ABCDE")]}
NEXT = {"video": 123, "question": "why did it jump", "answer": 2, "qid": 4, "type": "TP"}
NEXT |= {f"a{n}": f"reason {n}" for n in range(5)}
CHOICE = {"candidates": ["Sat.", "Left."], "answer": "Left."}

SAMPLES = {
    "mvbench": Sample(
        {
            "json/action_sequence.json": [
                {"video": "A.mp4", "question": "Next?", "start": 2.0, "end": 6.0, "accurate_start": 3} | CHOICE
            ],
            "json/moving_count.json": [{"video": "B.mp4", "question": "Alone?", "candidates": ["e"], "answer": "e"}],
            "video/star/Charades_v1_480/A.mp4": None,
            "video/data0613/clevrer/video_validation/B.mp4": None,
        },
        {"action_sequence/0": ("Next?", "(B)"), "moving_count/0": ("(A) e", "A")},
        16,
    ),
    "videomme": Sample(
        {
            f"videomme/{P}": [_videomme("001", "-abc"), _videomme("002", "def")],
            "data/-abc.MP4": None,
            "data/def.mkv": None,
            "subtitle/-abc.srt": SRT,
        },
        {"001-1": ("of 001?\nChoices:\n(A) One.", "C"), "002-1": ("of 002", "C")},
    ),
    "tempcompass": Sample(
        {
            f"multi-choice/{P}": _compass("Which way?\nA. up\n B.down", "B. down"),
            f"yes_no/{P}": _compass("Is it up?", "no"),
            f"caption_matching/{P}": _compass(
                "Which?\nOption 1: It rises.\nOption 2: It falls.", "Option 2: It falls."
            ),
            "videos/1_reverse.mp4": None,
        },
        {
            "multi-choice/0": ("(A) up\n(B) down", "B"),
            "yes_no/0": ("yes or no", "No, it is not."),
            "caption_matching/0": ("Option 1: It rises.\nOption 2: It falls.", "2"),
        },
        16,
    ),
    "mlvu": Sample(
        {
            "MLVU/json/3_ego.json": [{"video": "a.mp4", "question": "?", "candidates": ["2", "", "5"], "answer": ""}],
            "MLVU/video/3_ego/a.mp4": None,
        },
        {"3_ego/0": ("(B) (blank)\n(C) 5", "B")},
    ),
    "longvideobench": Sample(
        {
            "lvb_val.json": [
                LONG
                | {"candidates": ["A cook", "A child", "A dog"], "correct_choice": 1}
                | {"position": [SECRET], "question_wo_referring_query": SECRET}
            ],
            P: [LONG | PADDED | {"correct_choice": -1, "id": name, "question": f"{name}?"} for name in ("t_0", "t_1")],
            "videos/y.mp4": None,
            "subtitles/x_en.json": [
                {"timestamp": [50, 60], "text": "before the clip"},
                {"timestamp": [101.5, 102.5], "text": "early words"},
                {"timestamp": [107, 108], "text": "last words"},
            ],
        },
        {"x_0": ("Who enters?", "B")},
    ),
    "egoschema": Sample(
        {
            f"Subset/{P}": [EGO | {"video_idx": "u1", "answer": "3"}],
            f"MC/{P}": [
                EGO | {"video_idx": "u1", "answer": None},
                EGO | {"video_idx": "u2", "answer": None, "question": "Why?"},
            ],
            "videos/u1.mp4": None,
            "videos/u2.mp4": None,
        },
        {"u1": ("(A) C does 0.", "C does 3.")},
    ),
    "nextqa": Sample(
        {
            f"MC/{P}": [NEXT],
            "dataset/nextqa/val.csv": "\n".join(",".join(map(str, r)) for r in (NEXT, (NEXT | {"qid": 5}).values())),
            "NExTVideo/0001/123.mp4": None,
        },
        {"123_4": ("why did it jump", "C")},
    ),
    "tomato": Sample(
        {
            "data/shape&trend.json": {
                "7": {"question": "How many?", "options": ["2", "0", "3"], "answer": 2, "key": "01-1"}
                | {"demonstration_type": "human", "note": SECRET, "variation": {"zoom": 0}}
            },
            "videos/human/01-1.mp4": None,
        },
        {"shape&trend/7": ("How many?", "C")},
        16,
    ),
    "charades_sta": Sample(
        {"charades_sta_test.txt": "AB12C 2.4 8.1##person opens a jar.\r\n\r\n", "Charades_v1_480/AB12C.mp4": None},
        {"0": ("person opens a jar.", "From 2.4 to 8.1 seconds")},
    ),
    "vsibench": Sample(
        {
            "test.jsonl": _vsi(9, "object_size_estimation", "How long?", "130")
            + _vsi(12, "route_planning", "Where to?", "B", ["A. Left", "B. Right"]),
            "scannet/s0.mp4": None,
        },
        {"9": ("How long?", "1.3 m"), "12": ("(B) Right", "B")},
    ),
    "activitynet_qa": Sample(
        {
            f"data/{P}": [
                {"video_name": "k", "question_id": "v_k_3", "question": "what", "answer": "red", "type": "4"}
            ],
            "all_test/v_k.webm": None,
        },
        {"v_k_3": ("what", "Red.")},
    ),
}
