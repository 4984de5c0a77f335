"""What became of another tool's replies on their way to us, and what its files say of its run."""

import datetime
import json
import shutil
from pathlib import Path

import openpyxl
import pytest

from apieval.errors import ApievalError
from apieval.importing import losses
from apieval.importing.replies import read_replies
from tests import clips

MUSING = "The hand moves. So far the answer is A. But let me look at the next frame too. " * 20


def questions(count):
    rows = [
        {"id": f"q{n}", "video": f"{n}.mp4", "question": f"Way {n}?", "candidates": ["up", "down"], "answer": "up"}
        for n in range(count)
    ]
    return str(clips.write_lines(Path("own.jsonl"), rows))


def read(texts, *, as_log=True, **fields):
    """The texts, which are synthetic, as an lmms-eval log or as a table of ids."""
    rows = [
        {"doc_id": n, "input": f"Way {n}?", "filtered_resps": text, **fields}
        if as_log
        else {"id": f"q{n}", "reply": text}
        for n, text in enumerate(texts)
    ]
    return read_replies([clips.write_lines(Path("1_samples_own.jsonl"), rows)], questions(len(texts)), None)


def outcomes(imported):
    return [reply if isinstance(reply, str) else reply.outcome for reply in imported.replies.values()]


@pytest.mark.parametrize(
    ("pattern", "as_log", "lost"),
    [
        ("AA......", True, 6),
        ("AA......", False, 6),
        ("A..A", True, 0),
        ("AAAAAAAAA." * 10, True, 0),
        ("A" * 50 + "......." + "A" * 50, True, 0),
        ("A." + "A" * 50 + "." * 12 + "A" * 50, False, 12),
        ("A" * 100 + ".....", True, 5),
        ("AA." * 20, True, 20),
        ("AA." * 20, False, 0),
    ],
)
def test_empty_replies_are_the_models_unless_they_are_many_or_in_a_run(pattern, as_log, lost):
    imported = read([sign.strip(".") for sign in pattern], as_log=as_log)
    assert outcomes(imported).count(losses.OUTAGE) == lost
    counts = [int(note.rstrip(".").rpartition(" ")[2]) for note in imported.notes]
    assert sum(counts) == pattern.count(".")


def test_an_empty_reply_that_used_no_tokens_failed():
    assert outcomes(read(["A", ""], token_counts=[{"input_tokens": 0}])) == ["answered", losses.NO_REPLY]


def test_a_table_without_any_reply_is_refused():
    with pytest.raises(ApievalError, match="Every reply"):
        read(["", " ", ""], as_log=False)


@pytest.mark.parametrize(
    ("others", "text", "outcome"),
    [
        (MUSING + "</think>B", MUSING[:400] + ".", "truncated"),
        (MUSING + "</think>B", "B", "answered"),
        ("B", "<think>" + MUSING, "truncated"),
        ("B", MUSING + "In the last one, the", "truncated"),
        ("B", MUSING, "answered"),
        ("B", MUSING + "\nAnswer: (B) down", "answered"),
        ("B", "B. It goes down. " + MUSING + "In the last one, the", "answered"),
        ("B", (MUSING * 30)[:32767], losses.CUT_BY_SPREADSHEET),
    ],
    ids=range(8),
)
def test_a_reply_that_was_cut_short_gives_no_answer(others, text, outcome):
    assert outcomes(read([text, others, others])) == [outcome, "answered", "answered"]


def test_a_long_reply_at_the_logged_limit_was_cut():
    results = {"configs": {"own": {"generation_kwargs": {"max_new_tokens": 400}}}}
    Path("1_results.json").write_text(json.dumps(results))
    assert outcomes(read([MUSING, "B"], token_counts=[{"output_tokens": 400}])) == ["truncated", "answered"]


def test_thoughts_are_kept_apart():
    reply = read(["<think>Perhaps B.</think>A"]).replies["q0"]
    assert (reply.text, reply.thoughts) == ("A", "Perhaps B.")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"q0": "B", "q1": ""}'),
        ("a.json", '{"q0": {"reply": "B"}, "q1": {"reply": ""}}'),
        ("a.json", '{"model": "m", "results": [{"id": "q0", "reply": "B"}, {"id": "q1", "reply": ""}]}'),
        ("a.csv", "id,answer\nq0,B\nq1,\n"),
        ("a.csv", "Replies\n\nID;Reply\nq0;B\nq1;\n"),
    ],
)
def test_a_submission_and_other_shapes_are_read(name, text):
    Path(name).write_text(text)
    replies = read_replies([Path(name)], questions(2), None).replies
    assert [reply.text for reply in replies.values()] == ["B", ""]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"a.csv": "id,reply\nq0,#NAME?\nq1,A\n"}, "line 2: the reply is #NAME"),
        ({"a.csv": "id,reply\nq0,A\n", "b.jsonl": ""}, "b.jsonl holds no replies"),
    ],
)
def test_a_damaged_file_is_named(files, said):
    for name, text in files.items():
        Path(name).write_text(text)
    with pytest.raises(ApievalError, match=said):
        read_replies(list(map(Path, files)), questions(2), None)


def test_egoschemas_submission_gives_positions(shared_data):
    data = shared_data / "benchmarks/egoschema"
    Path("a.json").write_text((data / "subset_answers.json").read_text())
    imported = read_replies([Path("a.json")], "egoschema", data)
    assert all(imported.replies[question.id].text == question.gold for question in imported.benchmark.questions)


def test_a_reply_that_a_spreadsheet_changed_is_restored_or_refused():
    Path("own.csv").write_text(
        "id,video,question,answer\nn1,a.mp4,How far?,1\nn2,a.mp4,How far?,2\ns,a.mp4,When?,1-2\n"
    )
    Path("a.csv").write_text("id;reply\nn1;1,250\nn2;2,5\n")
    assert read_replies([Path("a.csv")], "own.csv", None).replies["n1"].text == "1.250"
    Path("a.csv").write_text("id,reply\ns,02-Jan\n")
    book = openpyxl.Workbook()
    book.active.append(["id", "reply"])
    book.active.append(["s", datetime.date(2026, 1, 2)])
    book.save("a.xlsx")
    for name in ("a.csv", "a.xlsx"):
        with pytest.raises(ApievalError, match="the reply holds the date"):
            read_replies([Path(name)], "own.csv", None)


def test_a_bad_question_is_not_blamed_on_its_reply():
    read(["A", "B"], as_log=False)
    Path("own.jsonl").write_text(Path("own.jsonl").read_text().replace('"answer": "up"', '"answer": "left"', 1))
    with pytest.raises(ApievalError) as refusal:
        read_replies([Path("1_samples_own.jsonl")], "own.jsonl", None)
    assert "own.jsonl" in str(refusal.value) and "has no question" not in str(refusal.value)


def test_real_thoughts_that_never_close_are_truncated(shared_data):
    [log] = shared_data.glob("field/files/*mvbench_action_antonym.jsonl")
    imported = read_replies([log], None, shared_data / "benchmarks/mvbench")
    assert sorted(outcomes(imported)) == ["answered"] * 10 + ["truncated"] * 6


@pytest.mark.parametrize(
    ("name", "model", "empty", "cut"),
    [("tempcompass", "gemini-1.5-pro", 54, {}), ("tomato", "qwen3.5-9b", 0, {"count/117": "truncated"})],
)
def test_real_replies_are_the_models(shared_data, name, model, empty, cut):
    data = shared_data / "benchmarks" / name
    replies = read_replies([data / f"predictions/{model}.jsonl"], name, data).replies
    assert {name: reply.outcome for name, reply in replies.items() if reply.outcome != "answered"} == cut
    assert sum(not reply.text for reply in replies.values()) == empty


@pytest.fixture
def logged(shared_data):
    def call(pattern, name):
        logs = sorted((shared_data / "lmms_eval_logs/logs/plain").glob(pattern))
        return read_replies(logs, None, shared_data / "lmms_eval_logs/annotations" / name)

    return call


def test_a_log_keeps_its_model_variant_and_settings(logged):
    asked = {"max_output_tokens": 16, "temperature": 0, "max_frames": 8}
    plain, with_subtitles = logged("*videomme.jsonl", "videomme"), logged("*w_subtitle.jsonl", "videomme")
    assert (plain.model, plain.settings) == ("plain", asked)
    assert with_subtitles.settings == asked | {"variant": "w_subtitle", "subtitles": True}
    assert logged("*mvbench*", "mvbench").settings == asked
    assert "variant" not in logged("*tempcompass_multi*", "tempcompass").settings
    assert "val_v shows no subtitles" in logged("*val_v.jsonl", "longvideobench").notes[0]


def test_a_saved_log_keeps_its_variant(cli, shared_data):
    logs = shared_data / "lmms_eval_logs"
    [log] = logs.glob("logs/plain/*val_v.jsonl")
    flags = ["--data", logs / "annotations/longvideobench", "--out", "saved"]
    cli("score", "--predictions", log, *flags)
    assert "another variant" in cli("score", "--predictions", str(log).replace("val_v", "val_i"), *flags, expect=2).err
    assert json.loads(Path("saved/run.json").read_text())["settings"]["variant"] == "val_v"


def test_a_hosted_models_log_is_named_after_its_folder(shared_data):
    [log] = shared_data.glob("lmms_eval_logs/logs/plain/*videomme.jsonl")
    Path("gpt-6-luna").mkdir()
    copy = Path(shutil.copy(log, "gpt-6-luna"))
    assert read_replies([copy], None, shared_data / "lmms_eval_logs/annotations/videomme").model == "gpt-6-luna"


def test_logs_of_other_benchmarks_are_refused_as_such(logged, shared_data):
    with pytest.raises(ApievalError, match="different benchmarks: longvideobench, mvbench"):
        logged("*.json*", "mvbench")
    with pytest.raises(ApievalError, match="different variants"):
        logged("*videomme*", "videomme")
    with pytest.raises(ApievalError, match="urbanvideobench, which is not built in"):
        read_replies(list(shared_data.glob("field/files/*samples_urbanvideobench.jsonl")), None, None)
