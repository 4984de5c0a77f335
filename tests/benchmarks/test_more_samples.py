"""The benchmarks of recent model reports, from a made-up download to what the model sees and hears."""

import gzip
import io
import json
from pathlib import Path
from typing import NamedTuple

import pytest

from apieval.benchmarks.load import load
from apieval.benchmarks.spec import built_in
from apieval.core.question import Question, Segment, describe
from apieval.importing import origin
from apieval.importing.losses import OUTAGE, Given, as_replies
from tests import clips
from tests.benchmarks.samples import SECRET, SRT, P, content, write
from tests.fake.hub import tarred, zipped

SECONDS = 4
FOUR = ["A. w", "B. x", "C. y", "D. z"]
LINES = "\n".join(FOUR)


class Clip(NamedTuple):
    number: int
    sound: str | bool = False


class Asked(NamedTuple):
    """The model gives `reply` only if it is sent just this."""

    words: str
    reply: str
    clip: int
    frames: int
    end: float = SECONDS
    heard: bool = False
    picture: int | None = None
    labelled: bool = False


def png(number):
    clips.draw(number, 0, (64, 48)).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


def _lecture(question, **more):
    return [{"id": "dev_Art_Theory_4", "question": question, "options": list("wxyz"), "answer": "B"} | more]


def _grouped(number):
    row = {"video_id": "001", "group_type": "logic", "group_structure": "[1, [2, 3], 4]", "options": LINES}
    return row | {"question_id": f"001-{number}", "question": f"Step {number}?", "answer": "B", "level": "2"}


def _open(name, answer):
    row = {"id": name, "question": "Named?", "question_type": "open-ended", "choices": dict.fromkeys("ABCDE", "")}
    return row | {"answer": answer, "metadata": {"subject": "Law", "rationale": SECRET}}


ADDRESS = "https://huggingface.co/datasets/yale-nlp/MMVU/resolve/main/videos"
# For each benchmark: its download, in which an archive is a dictionary of its members, and its questions by id.
DOWNLOADS = {
    "lvbench": (
        {
            "video_info.meta.jsonl": lines(
                {
                    "key": "-aB",
                    "type": "tv",
                    "qa": [
                        {"uid": "7", "question": "Who?\n(A) w\n(B) x", "answer": "B", "time_reference": SECRET}
                        | {"question_type": ["reasoning", "summarization"]}
                    ],
                }
            ),
            "video_chunks/videos_chunk_001.zip": {"-Ab.mp4": Clip(9), "-aB.mp4": Clip(1)},
        },
        {"7": Asked("Who?", "B", 1, 128, labelled=True)},
    ),
    "mmvu": (
        {
            "data/validation.json": [
                _open("validation_0", "E") | {"video": f"{ADDRESS}/Law/0.mp4"},
                _open("validation_1", "B")
                | {"video": f"{ADDRESS}/Art/0.mp4", "question_type": "multiple-choice", "question": "Which?"}
                | {"choices": dict(zip("ABCDE", "vwxyz", strict=True))},
            ],
            "videos.zip": {"videos/Law/0.mp4": Clip(1), "videos/Art/0.mp4": Clip(2)},
        },
        {"validation_0": Asked("Named?", "Answer: E", 1, 32), "validation_1": Asked("Which?", "Answer: B", 2, 32)},
    ),
    "videommmu": (
        {
            f"Perception/{P}": _lecture("Seen?"),
            f"Comprehension/{P}": _lecture("Grasped?"),
            f"Adaptation/{P}": _lecture(
                "<image 1> Used?", options=[], answer="['24/7', '3.43]", image={"bytes": png(5), "path": "a.png"}
            ),
            "Art.zip": {"Art/dev_Art_Theory_4.mp4": Clip(1), "__MACOSX/Art/dev_Art_Theory_4.mp4": "clutter"},
            "question_only.zip": {"question_only/dev_Art_Theory_4.mp4": Clip(9)},
        },
        {
            "Perception/dev_Art_Theory_4": Asked("Seen?", "Answer: B", 1, 32),
            "Comprehension/dev_Art_Theory_4": Asked("Grasped?", "Answer: B", 1, 32),
            "Adaptation/dev_Art_Theory_4": Asked("Used?", "Answer: 3.429", 1, 32, picture=5),
        },
    ),
    "motionbench": (
        {
            "MotionBench/video_info.meta.jsonl": lines(
                *(
                    {"question_type": "Camera Motion", "video_path": f"{name}.mp4"}
                    | {"qa": [{"uid": name, "question": f"Clip {name}?\n{LINES}", "answer": answer}]}
                    for name, answer in (("own", "B"), ("public", "C"), ("test", "NA"))
                )
            ),
            "MotionBench/self-collected/own.mp4": Clip(1),
            "MotionBench/self-collected/test.mp4": Clip(3),
            "MotionBench/public-dataset/public.mp4": Clip(2),
        },
        {"own": Asked("Clip own?", "B", 1, 16), "public": Asked("Clip public?", "C", 2, 16)},
    ),
    "videomme_v2": (
        {
            "test.parquet": list(map(_grouped, range(1, 5))),
            "videos/001.zip": {"001.mp4": Clip(1)},
            "subtitle.zip": {
                "subtitle/001.jsonl": lines(
                    *(
                        {"text": text, "start_time": start, "end_time": start + 0.004}
                        for text, start in (("early", 1.01), ("words.", 1.02), ("Late", 1.31))
                    )
                )
            },
        },
        {f"001-{number}": Asked(f"Step {number}?", "B", 1, 64) for number in range(1, 5)},
    ),
    "worldsense": (
        {
            "worldsense_qa.json": {
                "abc": {"audio_class": ["Speech", "Music"], "video_caption": SECRET}
                | {"task0": {"task_type": "t", "question": "Rings?", "candidates": FOUR[:3], "answer": "B"}}
            },
            "worldsense_videos_0.zip": {"videos/abc.mp4": Clip(1, "tone")},
            "worldsense_subtitles.zip": {"subtitles/abc.srt": SRT},
        },
        {"abc/task0": Asked("Rings?", "B", 1, 32, heard=True, labelled=True)},
    ),
    "daily_omni": (
        {
            "qa.json": [
                {"Question": "Horn?", "Choice": FOUR, "Answer": "B", "video_id": "abc", "Type": "Inference"}
                | {"Explaination": SECRET}
            ],
            "Videos.tar": {"Videos/abc/abc_video.mp4": Clip(1), "Videos/abc/abc_audio.wav": Clip(1)},
        },
        {"0": Asked("Horn?", "B", 1, 4, heard=True, labelled=True)},
    ),
    "timelens": (
        {
            "charades-timelens.json": {"v": {"spans": [[0, 2], [1, 3]], "queries": ["A jar  opens.", "One sits."]}},
            "qvhighlights-timelens.json": {"v": {"spans": [[2, 4]], "queries": ["Rain."]}},
            "video_shards/charades/charades_1.tar.gz": {"charades/v.mp4": Clip(1)},
            "video_shards/qvhighlights/qvhighlights_1.tar.gz": {"qvhighlights/v.mp4": Clip(2)},
        },
        {
            "charades/v/0": Asked("A jar opens\n", "0 - 2", 1, 8, labelled=True),
            "charades/v/1": Asked("One sits", "1 - 3", 1, 8, labelled=True),
            "qvhighlights/v/0": Asked("Rain", "2 - 4", 2, 8, labelled=True),
        },
    ),
    "video_holmes": (
        {
            "test_Video-Holmes.json": [
                {"video ID": "abc", "Question ID": 7, "Question Type": "SR", "Question": "Why?", "Answer": "F"}
                | {"Options": dict(zip("ABCDEF", "uvwxyz", strict=True)), "Explanation": SECRET}
            ],
            "videos.zip": {"videos_cropped/abc.mp4": Clip(1)},
        },
        {"7": Asked("Why?", "A is out. <answer>F</answer>", 1, 32)},
    ),
    "ovo_bench": (
        {
            "data/ovo_bench_new.json": [
                {"id": 3, "task": "EPM", "video": "a/v.mp4", "realtime": 1.2, "question": "Key?", "answer": SECRET}
                | {"options": ["shelf", "bag"], "gt": 1},
                {"id": 4, "task": "REC", "video": "b/v.mp4", "activity": "diving"}
                | {"test_info": [{"realtime": 4.5, "count": 0}]},
                {"id": 5, "task": "SSR", "video": "b/v.mp4", "all_steps": [SECRET]}
                | {"test_info": [{"realtime": 1, "step": "cut", "type": 1}, {"realtime": 3, "step": "fry", "type": 0}]},
                {"id": 6, "task": "CRR", "video": "a/v.mp4", "question": "Next?", "answer": SECRET}
                | {"test_info": [{"realtime": 3, "type": 1}]},
            ],
            "src_videos.tar": {"src_videos/a/v.mp4": Clip(1), "src_videos/b/v.mp4": Clip(2)},
            "chunked_videos.tar": {"chunked_videos/3.mp4": Clip(9)},
        },
        {
            "3": Asked("Key?", "B", 1, 64, end=2),
            "4_0": Asked("diving", "0", 2, 64),
            "5_0": Asked(": cut", "Yes", 2, 64, end=1),
            "5_1": Asked(": fry", "No.", 2, 64, end=3),
            "6_0": Asked("Next?", "Yes", 1, 64, end=3),
        },
    ),
    "omnivideobench": (
        {
            "data_example/data.json": [
                {
                    "video": "video_7",
                    "questions": [
                        {"question": question, "question_type": "counting", "options": ["A.Ann", "B.Bo"]}
                        | {"correct_option": "B", "answer": SECRET, "reasoning_steps": [{"evidence": SECRET}]}
                        for question in ("Sings?", "Hums?")
                    ],
                }
            ],
            "videos/video_7.mp4": Clip(1, "tone"),
        },
        {
            "video_7/0": Asked("Sings?", "B", 1, 128, heard=True, labelled=True),
            "video_7/1": Asked("Hums?", "B", 1, 128, heard=True, labelled=True),
        },
    ),
    "temporalbench": (
        {
            f"temporalbench_{split}_qa.json": [
                {"idx": f"{split}_1", "video_name": f"{split}_video/COIN/v.mp4", "GT": "B"}
                | {"question": f"Which is {split}?\nA. w\nB. x\nAnswer with a letter."}
            ]
            for split in ("short", "long")
        }
        | {
            "short_video.zip": {"short_video/COIN/v.mp4": Clip(1)},
            "long_video_COIN.zip": {"long_video/COIN/v.mp4": Clip(2)},
        },
        {"short_1": Asked("Which is short?", "B", 1, 32)},
    ),
}


def _bytes(name, value):
    if isinstance(value, Clip) and name.endswith(".wav"):
        return clips.make_sound(Path("made.wav"), value.number, SECONDS).read_bytes()
    if isinstance(value, Clip):
        return clips.make(Path("made.mp4"), value.number, SECONDS, rate=50, sound=value.sound).read_bytes()
    if not name.endswith((".zip", ".tar", ".tar.gz")):
        return content(name, value)
    members = {member: _bytes(member, own) for member, own in value.items()}
    if name.endswith(".tar.gz"):
        return gzip.compress(tarred(members))
    return zipped(members) if name.endswith(".zip") else tarred(members)


@pytest.fixture
def serve(hub):
    def call(name):
        spec, files = built_in(name), {path: _bytes(path, value) for path, value in DOWNLOADS[name][0].items()}
        if whole := files.pop("src_videos.tar", None):
            files |= {"src_videos.tar.partaa": whole[:700], "src_videos.tar.partab": whole[700:]}
        hub.__init__(spec.source.revision.replace("unknown", "c" * 40), files)
        if (source := spec.annotation_source) and source.host == "github":
            address = f"github/{source.repository}/{source.revision}/{spec.annotations}"
            hub.on_github[address] = files.pop(spec.annotations)

    return call


def is_sent(asked, seen):
    times = [code.time for code in seen.codes]
    heard = {code.clip for code in seen.heard.codes} if seen.heard else None
    return (
        {code.clip for code in seen.codes} == {asked.clip}
        and len(times) == min(asked.frames, 50 * asked.end)
        and times == sorted(times)
        and asked.end - max(asked.end / asked.frames, 0.05) <= times[-1] <= asked.end
        and heard == ({asked.clip} if asked.heard else None)
        and [clips.read(image).clip for image in seen.images] == ([asked.picture] if asked.picture else [])
        and (len(seen.texts) > len(times)) == asked.labelled
        and SECRET not in "".join(seen.texts)
    )


QUICK = ("videommmu", "daily_omni")


@pytest.mark.parametrize("name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.long) for n in DOWNLOADS])
def test_a_download_is_fetched_shown_and_scored(serve, run, fake, fetch, cli, name):
    serve(name)
    questions = DOWNLOADS[name][1]

    def model(seen):
        (asked,) = [asked for asked in questions.values() if asked.words in seen.text]
        return asked.reply if is_sent(asked, seen) else "I cannot tell."

    fake.model = model
    result = run("--fetch", "--yes", benchmark=name)
    assert {row["id"]: row["correct"] for row in result.rows} == dict.fromkeys(questions, True)
    assert result.json["headline"]["value"] == 100
    fetch(name, "--data", "whole")
    assert cli("data", "check", name, "--data", "whole", "--json").json["problems"] == []
    assert not [
        path for path in Path("whole").rglob("*") if path.name.startswith(("question_only", "chunked", "long_v"))
    ]


@pytest.mark.long
@pytest.mark.parametrize(("name", "said"), [("videomme_v2", "early words.\nLate"), ("worldsense", "early words")])
def test_subtitles_are_found_in_the_download(serve, run, fake, name, said):
    serve(name)
    run("--fetch", "--subtitles", "--frames", "8", "--limit", "1", benchmark=name)
    assert said in "\n".join(fake.served[0].texts)


def test_questions_come_from_another_repository_of_the_hub(serve, fetch, hub, monkeypatch):
    serve("lvbench")
    monkeypatch.setattr("apieval.benchmarks.fetch.annotations._on_hub", lambda *_: [])
    assert "from zai-org/LVBench" in fetch("lvbench", "--annotations-only").err
    assert [question.id for question in load("lvbench").questions] == ["7"]


def test_motionbenchs_test_split_is_exported(serve, run, cli, fake):
    serve("motionbench")
    fake.model = lambda seen: "D"
    folder = run("--fetch", "--split", "test", "--frames", "1", benchmark="motionbench").folder
    assert cli("submission", folder).json == {"test": "D"}


@pytest.mark.parametrize(
    ("name", "files", "said"),
    [
        ("ovo_bench", {"data/ovo_bench_new.json": [{"id": 1, "test_info": [{"count": 1}]}]}, "entry 0: `realtime`"),
        ("worldsense", {"worldsense_qa.json": {"a": {"task0": 3}, "b": 3}}, "key a, key task0: expected an object"),
        ("videomme_v2", {"test.parquet": list(map(_grouped, range(3)))}, "Each needs four questions"),
    ],
)
def test_damaged_annotations_are_named(name, files, said):
    assert said in describe(load(name, write(files)).problems)


def tables_of(name):
    return write({path: value for path, value in DOWNLOADS[name][0].items() if path.endswith(("json", "l", "parquet"))})


@pytest.mark.parametrize(
    ("name", "task", "row"),
    [
        ("lvbench", "lvbench", {"input": "Who?\n(A) w\n(B) x\nLetter only."}),
        ("mmvu", "mmvu_val_cot", {"accuracy": {"question_id": "validation_1", "answer": "B"}}),
        ("videommmu", "video_mmmu_comprehension", {"mmmu_acc": {"id": "dev_Art_Theory_4", "answer": "B"}}),
        ("motionbench", "motionbench", {"input": f"Clip own?\n{LINES}"}),
        ("videomme_v2", "videomme_v2_w_subtitle", {"score": {"video_id": "001", "question_id": "001-2"}}),
        ("video_holmes", "video_holmes_test", {"target": "F", "filtered_resps": "F"}),
        ("ovo_bench", "ovo_backward", {"target": "a bag", "back_real_acc": {"id": 3, "ground_truth": "B"}}),
        (
            "temporalbench",
            "temporalbench_long_qa",
            {"target": "answer", "input": "Which is long?\nA. w\nB. x\nAnswer with a letter."},
        ),
        ("worldsense", "worldsense", {"target": "utils.worldsense_doc_to_target", "input": "Rings? A. w B. x C. y"}),
        ("timelens", "timelens_qvhighlights", {"target": "[2, 4]", "filtered_resps": "2 - 4"}),
    ],
)
def test_a_log_of_lmms_eval_is_known_by_its_name(cli, name, task, row):
    """The logs are synthetic."""
    log = Path(f"20260101_120000_samples_{task}.jsonl")
    clips.write_lines(log, [{"doc_id": 0, "target": "B", "filtered_resps": "B"} | row])
    score = cli("score", "--predictions", log, "--data", tables_of(name), "--json").json
    assert (score["benchmark"], score["counts"]["correct"]) == (name, 1)


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("my_video_model_Video-MME-v2_64frame", "videomme_v2"),
        ("my_video_model_Video_Holmes_32frame", "video_holmes"),
        ("my_video_model_Video-MME_64frame", "videomme"),
        ("my_video_model_Daily-Omni", "daily_omni"),
    ],
)
def test_a_table_of_vlmevalkit_is_known_by_its_name(file, name):
    path = Path(f"{file}.xlsx")
    assert (origin.benchmark_of([path], None), origin.model_of_table(path)) == (name, "my_video_model")


def test_the_empty_replies_to_one_video_are_no_outage():
    def replies(videos):
        segments = [(Segment(video, None),) for video in videos]
        questions = [Question(str(n), "t", "choice", "?", "xy", "A", own, "") for n, own in enumerate(segments)]
        given = [Given(question, "" if 100 <= place < 114 else "A") for place, question in enumerate(questions)]
        return list(as_replies([given], from_tool=False).values())

    assert OUTAGE not in replies(["a"] * 100 + ["b"] * 14 + ["c"] * 100)
    assert replies(["a"] * 105 + ["b"] * 109).count(OUTAGE) == 14


@pytest.mark.long
@pytest.mark.parametrize("name", DOWNLOADS)
def test_gemini_gets_the_same_clip_picture_and_sound(serve, run, fake, name):
    serve(name)
    fake.model = lambda seen: next(one.reply for one in DOWNLOADS[name][1].values() if one.words in seen.text)
    run("--fetch", "--yes", benchmark=name, provider="gemini")
    for asked in DOWNLOADS[name][1].values():
        (seen,) = [seen for seen in fake.served if asked.words in seen.text]
        assert {code.clip for code in seen.codes} == {asked.clip}
        assert asked.end - 1 <= max(code.time for code in seen.codes) <= asked.end
        assert (bool(seen.heard), len(seen.images)) == (asked.heard, bool(asked.picture))


def test_fetch_gets_only_the_videos_with_a_tags_value(serve, fetch):
    serve("mmvu")
    fetch("mmvu", "--where", "task=open-ended")
    assert [path.parent.name for path in Path("fetched").rglob("*.mp4")] == ["Law"]
