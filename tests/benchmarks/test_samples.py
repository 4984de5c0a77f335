"""Each benchmark, from its own layout to what the model sees and the score."""

import json
import shutil
from pathlib import Path

import pytest

from apieval.benchmarks.load import load
from apieval.core.question import describe
from tests import clips
from tests.benchmarks.samples import CHOICE, EGO, LONG, PADDED, SAMPLES, SECONDS, SECRET, SRT, P, write


@pytest.fixture
def ask(run, fake):
    def call(name, *words, **options):
        sample = SAMPLES[name]
        if not Path("data").exists():
            write(sample.files)
        fake.model = lambda seen: next((reply for part, reply in sample.questions.values() if part in seen.text), "?")
        return run("--data", "data", *words, benchmark=name, **options)

    return call


def seen_with(fake, words):
    (seen,) = [seen for seen in fake.served if words in seen.text]
    return seen


def assert_spread_over(seen, count, start, end):
    step = (end - start) / count
    middles = [start + (index + 0.5) * step for index in range(count)]
    assert [code.time for code in seen.codes] == pytest.approx(middles, abs=max(0.11, step / 2))


@pytest.mark.parametrize("provider", ["openai", "gemini"])
@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_is_shown_and_scored(ask, fake, name, provider):
    marking = ["--judge", "exact"] if name == "activitynet_qa" else []
    sample, result = SAMPLES[name], ask(name, *marking, provider=provider)
    assert {row["id"]: row["correct"] for row in result.rows} == dict.fromkeys(sample.questions, True)
    assert (result.json["headline"]["value"], result.json["complete"]) == (100, False)
    assert "not the official question counts" in result.err
    for question, (words, _) in sample.questions.items():
        seen = seen_with(fake, words)
        if name == "longvideobench":
            assert [code.time for code in seen.codes] == list(range(SECONDS))
        elif name == "tomato":
            assert (len(seen.codes), seen.codes[0].time, seen.codes[-1].time) == (sample.frames, 0, 7.9)
        else:
            assert_spread_over(seen, sample.frames, *((2, 6) if question == "action_sequence/0" else (0, SECONDS)))
        shown = "\n".join(seen.texts)
        assert SECRET not in shown
        assert ("early words" in shown) == (name == "longvideobench")
        if provider == "gemini" and name not in ("charades_sta", "longvideobench"):
            assert seen.video.seconds == pytest.approx(4 if question == "action_sequence/0" else SECONDS, abs=0.3)
        elif name != "longvideobench":
            assert len(seen.texts) == 1 + sample.frames * (name == "charades_sta")


def test_a_folder_of_frames_is_cut_and_its_subtitle_hidden(run, fake):
    row = {"video": "show", "question": "?", "start": 2, "end": 10, "fps": 3, "subtitle": SECRET} | CHOICE
    write({"json/episodic_reasoning.json": [row]})
    clips.make_folder(Path("data/video/tvqa/frames_fps3_hq/show"), seconds=12, rate=3)
    run("--data", "data", benchmark="mvbench")
    times = [code.time for code in fake.served[0].codes]
    assert times == pytest.approx([2.25 + index / 2 for index in range(16)], abs=0.34)
    assert SECRET not in fake.served[0].text


@pytest.mark.parametrize("provider", ["openai", "gemini"])
def test_videomme_shows_the_cues_on_screen_where_a_video_has_a_file(ask, fake, provider):
    result = ask("videomme", "--subtitles", provider=provider)
    with_file, without = ("\n".join(seen_with(fake, f"of {number}").texts) for number in ("001", "002"))
    assert "early words" in with_file.partition("Question:")[0]
    assert "between frames" not in with_file
    assert "subtitles" not in without
    assert "The model was shown subtitles." in result.json["notes"]


def test_videomme_without_its_subtitle_folder_is_refused(ask, cli, fake):
    shutil.rmtree(write(SAMPLES["videomme"].files) / "subtitle")
    assert "subtitle/-abc.srt" in ask("videomme", "--subtitles", expect=2).err
    assert not fake.served
    assert "--subtitles will not work yet" in cli("data", "check", "videomme", "--data", "data").out


def test_longvideobench_spreads_its_frames_over_the_rows_duration(run, fake):
    files = SAMPLES["longvideobench"].files
    write(files | {"lvb_val.json": [row | {"duration": 4.5} for row in files["lvb_val.json"]]})
    run("--data", "data", benchmark="longvideobench")
    assert [code.time for code in fake.served[0].codes] == [0, 1.1, 2.2, 3.3]


def test_longvideobench_puts_shifted_cues_among_the_frames(ask, cli, fake):
    ask("longvideobench")
    parts = [part.get("text", "frame") for part in fake.served[0].body["input"][-1]["content"]]
    # The last cue falls after the last frame.
    assert parts[:-1] == [*["frame"] * 3, "early words", *["frame"] * 5]
    Path("data/subtitles/x_en.json").unlink()
    assert "Missing subtitles" in cli("data", "check", "longvideobench", "--data", "data", expect=2).out
    ask("longvideobench", "--no-subtitles")
    assert len(fake.served[1].texts) == 1


def test_a_users_table_names_subtitle_files(run, fake):
    vtt = "WEBVTT\n\n00:00.000 --> 00:08.000\nall along\n"
    table = "video,question,answer,Captions\na.mp4,One?,1,a.srt\na.mp4,Two?,2,subs/b.vtt\na.mp4,Three?,3,\n"
    write({"q.csv": table, "a.mp4": None, "a.srt": SRT, "subs/b.vtt": vtt})
    run("--column", "subtitles=Captions", "--subtitles", benchmark="data/q.csv")
    shown = ["\n".join(seen_with(fake, words).texts) for words in ("One?", "Two?", "Three?")]
    assert [("early words" in text, "all along" in text) for text in shown] == [(1, 0), (0, 1), (0, 0)]


def test_captioning_needs_a_judge_whose_question_the_model_never_sees(ask, fake):
    row = {"video_id": "1_reverse", "question": "Write a caption.", "answer": "A. x", "dim": "order"}
    row |= {"mc_question": f"Which {SECRET}?\nA. up\nB. down", "mc_answer": "B. down"}
    write(SAMPLES["tempcompass"].files | {f"captioning/{P}": [row]})
    assert "Only a judge can mark the replies of captioning" in ask("tempcompass", expect=2).err
    (caption,) = [question for question in load("tempcompass", Path("data")).questions if question.kind == "caption"]
    assert (caption.text, caption.gold, caption.marking["judge_question"]) == (row["question"], "B", f"Which {SECRET}?")


ASKED = {"video_name": "k", "question_id": "v_k_3", "question": "what"}
OTHER_COPIES = {
    "longvideobench": {"validation-00000-of-00001.parquet": [LONG | PADDED | {"correct_choice": 1}]},
    "egoschema": {
        "questions.json": [
            {"q_uid": name, "question": EGO["question"]} | {f"option {n}": f"C does {n}." for n in range(5)}
            for name in ("u1", "u2")
        ],
        "subset_answers.json": {"u1": 3},
    },
    "charades_sta": {f"data/{P}": [{"video": "AB12C.mp4", "caption": "person opens a jar.", "timestamp": [2.4, 8.1]}]},
    "activitynet_qa": {
        "dataset/test_q.json": [ASKED],
        "dataset/test_a.json": [{"question_id": "v_k_3", "answer": "red", "type": 4}],
    },
}


@pytest.mark.parametrize("name", OTHER_COPIES)
def test_the_authors_copy_and_the_mirrors_give_the_same_questions(name):
    one, other = load(name, write(SAMPLES[name].files)), load(name, write(OTHER_COPIES[name], "other"))
    assert (one.annotations_sha256, one.counts, other.problems) == (other.annotations_sha256, other.counts, [])


@pytest.mark.parametrize(
    ("name", "files", "said"),
    [
        ("tomato", {"data/count.json": [{"key": "a"}]}, "row 0: `parent.key` is missing"),
        ("tomato", {"data/count.json": {"0": 3}}, "line 1: `parent.key` is missing"),
        ("charades_sta", {"charades_sta_test.txt": "AB 1 2##ok\nAB 5##short"}, "line 2: `answer`"),
        ("egoschema", {"questions.json": OTHER_COPIES["egoschema"]["questions.json"]}, "subset_answers.json"),
        ("tempcompass", {f"multi-choice/{P}": [{"video_id": "1", "question": "?", "answer": "A"}]}, "each option"),
    ],
)
def test_damaged_annotations_are_named(name, files, said):
    assert said in describe(load(name, write(files)).problems)


def test_a_split_has_its_own_folder_and_shares_the_cache_and_replays(ask, cli, fake):
    test, validation = ask("nextqa", "--split", "TEST"), ask("nextqa", "--split", "val", "--record", "tape.jsonl")
    settings = [json.loads((one.folder / "run.json").read_text())["settings"] for one in (test, validation)]
    assert [one.get("split") for one in settings] == [None, "validation"]
    assert (test.folder, len(fake.served)) == (ask("nextqa").folder, 1)
    assert validation.folder != test.folder
    assert [row["id"] for row in cli("run", "--replay", "tape.jsonl", "--data", "data", "--json").rows] == ["123_5"]
    assert "Its splits are test, validation" in ask("nextqa", "--split", "train", expect=2).err
    assert "Leave out --split" in ask("tomato", "--split", "test", expect=2).err


def test_a_split_without_labels_is_asked_and_exported_but_never_scored(ask, cli):
    scored, result = ask("egoschema"), ask("egoschema", "--split", "full")
    facts = result.json
    assert (facts["finished"], facts["labelled"], facts["headline"], facts["macro"]) == (True, False, None, None)
    assert [facts["counts"][name] for name in ("answered", "correct", "wrong")] == [2, 0, 0]
    assert [row["correct"] for row in result.rows] == [None, None]
    assert "No score" in cli("score", result.folder).out
    assert cli("submission", result.folder).out == "q_uid,answer\nu1,3\nu2,3\n"
    for _ in range(2):
        cli("submission", result.folder, "--out", "answers.json")
    assert json.loads(Path("answers.json").read_text()) == {"u1": 3, "u2": 3}
    assert "holds something else" in cli("submission", result.folder, "--out", f"data/MC/{P}", expect=2).err

    assert "no public answers" in cli("compare", result.folder, result.folder, expect=2).err
    for flags in (["--precision", "5"], ["--against", scored.folder], ["--probe", "rotate-options"]):
        assert "needs a score" in ask("egoschema", "--split", "full", *flags, expect=2).err
    for command in (["table"], ["report", "runs", "--no-frames"]):
        assert f"Skipped {result.folder}" in cli(*command).err
    assert "no scored run" in cli("table", result.folder, expect=2).err
    assert [(run["state"], run["score"]) for run in cli("ls", "--json").json["runs"]] == [
        ("finished", 100),
        ("finished", None),
    ]
    trial = ask("egoschema", "--split", "full", "--limit", "1", "--out", "trial")
    assert "Partial" in cli("submission", trial.folder, expect=2).err


def test_a_reply_without_a_choice_is_not_guessed_for(run, cli, fake):
    fake.model = lambda seen: "The answer is (C)." if "t_0" in seen.text else "I cannot tell."
    folder = run("--data", write(SAMPLES["longvideobench"].files), "--split", "test", benchmark="longvideobench").folder
    written = cli("submission", folder)
    assert written.json == {"t_0": "C", "t_1": ""}
    assert "no option for 1 question" in written.err
    assert "(D)" not in fake.served[0].text


def test_the_list_says_whose_data_is_here(cli):
    write(SAMPLES["tomato"].files, "TOMATO")
    write({"test.jsonl": SAMPLES["vsibench"].files["test.jsonl"]}, "fetched/VSI-Bench")
    found = {one["name"]: one for one in cli("benchmarks", "--json").json["benchmarks"]}
    states = [found[name]["data"] for name in ("demo", "tomato", "vsibench", "mlvu")]
    assert states == ["yes", "some videos", "no videos", "no"]
    assert [found["mlvu"][fact] for fact in ("questions", "gigabytes", "headline")] == [2174, 291, "M-Avg"]
    assert "no redistribution" in cli("benchmarks").out
    assert "full (5,031, no labels)" in cli("benchmarks", "egoschema").out


def test_a_users_description_may_have_splits(run, cli):
    splits = 'splits.Dev.annotations = "dev.csv"\nsplits.hidden = { annotations = "hidden.csv", labelled = false }'
    tables = {"dev.csv": "video,question,answer\na.mp4,How many?,3", "hidden.csv": "video,question,candidates\n"}
    tables["hidden.csv"] += "a.mp4,Which?,\"['x', 'y']\""
    write({"lab.toml": splits, "a.mp4": None} | tables)
    assert run("--split", "dev", "--frames", "1", benchmark="data/lab.toml").json["labelled"]
    hidden = run("--split", "hidden", "--frames", "1", benchmark="data/lab.toml")
    assert cli("submission", hidden.folder).out == "id,answer\nlab/0,B\n"


def test_shards_without_labels_finish_and_nothing_is_called_wrong(ask, cli):
    shards = [ask("egoschema", "--split", "full", "--shard", f"{index}/2") for index in range(2)]
    assert "% right" not in shards[0].err
    cli("merge", *(shard.folder for shard in shards), "--out", "whole")
    assert cli("status", "whole", "--json").json["state"] == "finished"
    assert "Not scored" in cli("show", "whole", "u2", "--save", "frames").out


def test_only_the_chosen_tasks_must_suit_constrain(ask):
    assert "cannot hold a text answer" in ask("tempcompass", "--constrain", expect=2).err
    assert ask("tempcompass", "--constrain", "--task", "multi-choice").json["counts"]["answered"] == 1
