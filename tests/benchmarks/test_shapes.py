"""Annotation files in other people's shapes load as they are."""

import json
import random
from pathlib import Path

import pytest

from apieval.benchmarks.load import load
from apieval.core.question import describe
from apieval.errors import ApievalError
from tests import clips


def loaded(content, *column, **options):
    Path("q.json").write_text(json.dumps(content))
    benchmark = load("q.json", column=column, **options)
    if benchmark.problems:
        raise ApievalError(describe(benchmark.problems))
    return benchmark


def asked(question, answer="x", **more):
    return {"question": question, "answer": answer, **more}


def flat(videos):
    return [row | {"video": video, "room": video * 2} for video, rows in videos.items() for row in rows]


def listed(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


SHAPES = {
    "under a key": lambda videos: {"info": {"version": 1}, "licences": [{"url": "x"}], "annotations": flat(videos)},
    "keyed by number": lambda videos: {"Track": dict(enumerate(flat(videos)))},
    "nested": lambda videos: [{"id": v, "video": v, "room": v * 2, "qa": rows} for v, rows in videos.items()],
    "keyed by video": lambda videos: {v: [row | {"room": v * 2} for row in rows] for v, rows in videos.items()},
    "keyed and nested": lambda videos: {"database": {v: {"room": v * 2, "qa": rows} for v, rows in videos.items()}},
    "numbered keys": lambda videos: {
        v: {"room": v * 2} | {f"task{n}": row for n, row in enumerate(rows)} for v, rows in videos.items()
    },
    "parallel lists": lambda videos: {v: {"room": v * 2} | listed(rows) for v, rows in videos.items()},
    "lists of columns": lambda videos: listed(flat(videos)),
    "pandas": lambda videos: {name: dict(enumerate(cells)) for name, cells in listed(flat(videos)).items()},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_rows_of_the_flat_table(shape):
    dice = random.Random(shape)
    for _ in range(10):
        videos = {
            video: [asked(f"{video}{n}?", dice.choice(["x", 3, [n, 9]])) for n in range(dice.randint(1, 3))]
            for video in dice.sample("uvwxyz", dice.randint(2, 4))
        }
        facts = [
            [(q.video, q.text, q.kind, q.gold, q.tags["room"]) for q in loaded(content).questions]
            for content in (SHAPES[shape](videos), flat(videos))
        ]
        assert facts[0] == facts[1]


def test_a_key_is_the_id_and_no_video_if_a_column_names_that():
    content = {key: asked("?", vid_path="a.mp4") for key in ("first", "second")}
    with pytest.raises(ApievalError, match=r"no column `video`\. Its columns are key, question, answer, vid_path"):
        loaded(content)
    assert [(q.id, q.video) for q in loaded(content, "video=vid_path").questions] == [
        ("first", "a.mp4"),
        ("second", "a.mp4"),
    ]


def test_the_columns_of_nested_rows_are_listed_when_none_is_the_question():
    content = {"database": {v: {"duration": 9, "annotations": [{"segment": [1, 2], "sentence": "Cut."}]} for v in "ab"}}
    with pytest.raises(ApievalError, match=r"Its columns are key, duration, segment, sentence, video\. Say which"):
        loaded(content)
    assert [q.gold for q in loaded(content, "question=sentence", "answer=segment").questions] == [[1, 2], [1, 2]]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"a": asked("?"), "b": asked("?"), "c": {"answer": "x"}}, "key c: `question` is missing"),
        ([{"video": "a", "qa": [asked("?"), {"answer": "x"}]}], "row 0, key qa, row 1: `question` is missing"),
        ([{"video": "a", "qa": [asked("?")]}, {"video": "b"}], "row 1: `question` is missing"),
        ({v: {"question": ["?", "!"], "answer": [[1, 2]]} for v in "ab"}, "`answer` holds 1 answers for 2 questions"),
    ],
)
def test_no_row_is_lost_in_silence(content, said):
    with pytest.raises(ApievalError, match=said):
        loaded(content)


def test_a_video_without_questions_is_passed_over():
    assert len(loaded([{"video": "a", "qa": []}, {"video": "b", "qa": [asked("?")]}]).questions) == 1


def test_a_second_level_of_keys_is_a_column_even_where_a_video_has_one():
    content = {"a": {"order": [asked("?")], "speed": [asked("?")]}, "b": {"order": [asked("?")]}}
    assert loaded(content, "task=key2").counts == {"order": 2, "speed": 1}


def test_splits_are_never_merged():
    content = {"train": [asked("Seen?", video="a")], "test": [asked("Unseen?", video="b")]}
    with pytest.raises(ApievalError, match=r"several sets of questions: train, test\. Choose one with --split"):
        loaded(content)
    benchmark = loaded(content, split="Test")
    assert (benchmark.split, [question.text for question in benchmark.questions]) == ("test", ["Unseen?"])


def test_a_column_within_an_object():
    (question,) = loaded([asked("?", meta={"Clip": "a.mp4"})], "video=meta.clip").questions
    assert question.video == "a.mp4"


def test_a_column_of_timestamps_holds_spans_whatever_the_sentence_says():
    content = {v: {"sentences": ["Where is the point? Give its coordinates."], "timestamps": [[1, 5]]} for v in "ab"}
    assert loaded(content, "question=sentences", "answer=timestamps").questions[0].kind == "span"


@pytest.mark.parametrize("question", ["When does he score?", "What time does he score?", "a man of old age sits"])
def test_a_bare_range_is_a_span_unless_the_question_asks_for_an_amount(question):
    assert loaded([asked(question, "2-3", video="a")]).questions[0].gold == [2, 3]


def test_a_count_of_options_is_not_taken_for_the_options():
    (found,) = loaded([asked("Which?\nA. x\nB. y", "y", video="a", num_options=2)]).questions
    assert (found.options, found.gold) == (["x", "y"], "B")


def test_ids_within_each_video_are_joined_with_its_key():
    content = {v: {"metadata": {"split": "valid"}, "mc": [asked("?", id=0), asked("!", id=1)]} for v in "ab"}
    assert [question.id for question in loaded(content, "id=video,id").questions] == ["a_0", "a_1", "b_0", "b_1"]


@pytest.mark.parametrize(
    ("span", "seconds"),
    [([300, 600], [10, 20]), ([30, 601.5], [1, 20.05]), ([30, 60], [30, 60]), ([90, 102], [90, 102])],
)
def test_spans_that_can_only_be_frames_become_seconds(span, seconds):
    content = {v: {"fps": 30, "num_frames": 3000, "question": ["?"], "answer": [span]} for v in "ab"}
    assert loaded(content).questions[0].gold == seconds


@pytest.mark.parametrize(
    ("cells", "columns", "seconds"),
    [
        ({"start_times": [5, 17], "end_times": [7, 20]}, "start_times,end_times", [[5, 7], [17, 20]]),
        ({"start": "[1, 4, 8]", "end": "[2, 5, 9]"}, "start,end", [[1, 2], [4, 5], [8, 9]]),
        ({"start_ms": 2166, "end_ms": "2666"}, "start_ms,end_ms", [2.166, 2.666]),
        ({"Window (ms)": [[0, 500], [1000, 1500]]}, "Window (ms)", [[0, 0.5], [1, 1.5]]),
        ({"startFrame": 36, "stopFrame": 105, "fps": 60}, "startFrame,stopFrame", [0.6, 1.75]),
        ({"gt": {"begin_fid": 30, "end_fid": 45}, "fps": 30}, "gt.begin_fid,gt.end_fid", [1, 1.5]),
        ({"frames": "30-90", "frame_rate": 30}, "frames", [1, 3]),
        ({"from": 300, "to": 600, "fps": 30, "num_frames": 900}, "from,to", [10, 20]),
        ({"time_frame": [30, 90], "fps": 30}, "time_frame", [30, 90]),
        ({"frames": 30, "fps": 30}, "frames", 30),
    ],
)
def test_spans_are_in_seconds_whatever_their_columns_count(cells, columns, seconds):
    assert loaded([{"video": "a", "question": "?", **cells}], f"answer={columns}").questions[0].gold == seconds


def test_the_part_to_show_is_in_seconds_too():
    row = asked("?", video="a", begin_ms=500, last_frame=60)
    benchmark = loaded([row | {"fps": 20}], "start=begin_ms", "end=last_frame")
    assert benchmark.questions[0].segments[0][2:4] == (0.5, 3)
    assert any("`end` counts frames" in warning for warning in benchmark.warnings)


def test_a_frame_rate_may_have_a_decimal_comma():
    Path("q.csv").write_text("video;question;start_frame;end_frame;fps\na;?;0;2997;29,97\nb;?;0;23976;23,976")
    questions = load("q.csv", column=["answer=start_frame,end_frame"]).questions
    assert [question.gold for question in questions] == [[0, 100], [0, 1000]]


STAR = {"choices": [{"text": "x", "number": 0}, {"text": "y", "number": 1}], "answer": "y"}


@pytest.mark.parametrize(
    ("row", "column", "answers", "said"),
    [
        ({"starts": [1, 5], "ends": [2]}, "answer=starts,ends", None, "an end for each start"),
        ({"answer": "x", "last_frame": 60}, "end=last_frame", None, "counts frames"),
        ({"answer": "x", "from_ms": "1,250"}, "start=from_ms", None, "write plain numbers"),
        ({"frames": "30 to 90", "fps": 30}, "answer=frames", None, "write plain numbers"),
        ({"multi_choice": ["x", "y"], "answer": 1}, None, None, "candidates=multi_choice"),
        ({"o": ["x", "y"], "answer": 1}, None, "index0", "No row of q.json has options"),
        (STAR, "candidates=choices", None, "one of text, number"),
        ({"point": [0.2, 0.6]}, "answer=point", None, "points or boxes"),
        ({"bbox": [[10, 20], [110, 220]]}, "answer=bbox", None, "points or boxes"),
        (asked("How old is the child?", "3-5"), None, None, "asks for an amount"),
        (asked("What is the final score?", "2-3"), None, None, "asks for an amount"),
        (asked("What falls? Select all that apply.", ["x", "z"], candidates=list("xyz")), None, None, "by its order"),
    ],
)
def test_what_would_be_misread_is_refused_with_the_cause(row, column, answers, said):
    with pytest.raises(ApievalError, match=said):
        loaded([{"video": "a", "question": "?", **row}], *filter(None, [column]), answers=answers)


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ([{"video": "a", "question": "?", **STAR}], "candidates=choices.text"),
        ([["video", "question", "one", "two", "answer"], ["a", "?", "x", "y", "y"]], "candidates=one,two"),
        ([asked("?", ["y"], video="a", options=["x", "y"])], "candidates=options"),
    ],
)
def test_other_ways_to_write_a_choice(content, column):
    (found,) = loaded(content, column).questions
    assert (found.kind, found.options, found.gold) == ("choice", ["x", "y"], "B")


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("Which? A. x B. y", "B. y", ("Which?", ["x", "y"], "B")),
        ("Which? Options: (A) x, (B) y\nBe brief.", "x", ("Which?\nBe brief.", ["x", "y"], "A")),
        ("Plan A. Then plan B. Who wins?", "he", ("Plan A. Then plan B. Who wins?", [], "he")),
        ("Question: Which? \nChoices: \nA. x \nB. y", "y", ("Which?", ["x", "y"], "B")),
        ("Which?\n(A) x\n(B) y\nBe brief.", "(A) x", ("Which?\nBe brief.", ["x", "y"], "A")),
        ("Order?\n(a) up\n(b) down\n(A) ab\n(B) ba", "ba", ("Order?\n(a) up\n(b) down", ["ab", "ba"], "B")),
        ("How many appear?\nA. x\nB. y", 2, ("How many appear?\nA. x\nB. y", [], 2)),
        ("How do these differ?\nA. x\nB. y", "in size", ("How do these differ?\nA. x\nB. y", [], "in size")),
    ],
)
def test_options_that_are_lines_of_the_question(question, answer, expected):
    (found,) = loaded([asked(question, answer, video="a")]).questions
    assert (found.text, found.options, found.gold) == expected


def paths(*names):
    rows = [asked("?", video=name) for name in names]
    return [q.segments[0].path and str(q.segments[0].path.relative_to(Path.cwd())) for q in loaded(rows).questions]


def test_a_video_named_without_its_ending_or_by_a_url():
    Path("Art").mkdir()
    for name in ("12.MP4", "12.srt", "x_0.5.webm", "two.mp4", "two.mkv", "Art/0.mp4", "0.mp4", "a b.mp4", "yt.mp4"):
        Path(name).touch()
    assert paths(12, "x_0.5", "Art/0", "absent") == ["12.MP4", "x_0.5.webm", "Art/0.mp4", None]
    urls = ["https://h.test/v/Art/0.mp4", "http://h.test/a%20b.mp4?token=1", "https://h.test/watch?t=1&v=yt"]
    assert paths(*urls) == ["Art/0.mp4", "a b.mp4", "yt.mp4"]
    with pytest.raises(ApievalError, match=r"could be two\.mp4 or two\.mkv"):
        paths("two")
    with pytest.raises(ApievalError, match=r"both end in the file 0\.mp4"):
        paths("https://h.test/Law/0.mp4", "https://h.test/Math/0.mp4")


def test_a_missing_url_is_named_without_its_secrets():
    benchmark = loaded([asked("?", video="https://me:secret@h.test/a.mp4?token=secret")])
    assert benchmark.questions[0].video == "https://h.test/a.mp4"
    assert "downloads no URL" in benchmark.video_remedy("q")


def test_nested_questions_are_asked_and_resumed(run, fake):
    clips.make(Path("abc.mp4"))
    Path("q.json").write_text(json.dumps([{"key": "abc", "qa": [asked("Which?\n(A) x\n(B) y", "B")]}]))
    fake.model = lambda seen: "B"
    for _ in range(2):
        done = run("--column", "video=key", "--answers", "letter", benchmark="q.json")
    (seen,) = fake.served
    assert seen.text == "Question: Which?\nChoices:\n(A) x\n(B) y\nAnswer with the letter."
    assert done.json["headline"]["value"] == 100


@pytest.mark.parametrize(
    ("name", "column", "answers", "kinds"),
    [
        ("egotempo.json", ["video=clip_id"], None, {"text"}),
        ("lvbench.jsonl", ["video=key"], "letter", {"choice"}),
        ("mmvu.json", ["candidates=choices"], "letter", {"choice", "text"}),
        ("urbanvideobench.jsonl", ["video=video_id"], "letter", {"choice"}),
        ("qvhighlights.jsonl", ["video=vid", "question=query", "answer=relevant_windows"], None, {"span"}),
    ],
)
def test_right_replies_to_real_files_score_100(cli, shared_data, name, column, answers, kinds):
    path = shared_data / "field/files" / name
    questions = load(str(path), column=column, answers=answers).questions
    assert {question.kind for question in questions} - {"number"} == kinds
    assert len(questions) == (10 if name.startswith("urban") else 12)

    def reply(gold):
        gold = gold[-1] if isinstance(gold, list) and isinstance(gold[0], list) else gold
        return "{} - {}".format(*gold) if isinstance(gold, list) else str(gold)

    replies = clips.write_lines(Path("r.jsonl"), [{"id": q.id, "reply": reply(q.gold)} for q in questions])
    flags = [word for one in column for word in ("--column", one)] + (["--answers", answers] if answers else [])
    scored = cli("score", "--predictions", replies, "--benchmark", path, *flags, "--json")
    assert scored.json["headline"]["value"] == 100
