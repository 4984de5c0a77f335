import base64
import html
import io
import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from apieval.benchmarks import leaderboard
from apieval.report import page as page_module
from apieval.report import questions as question_data
from apieval.report.privacy import bare_name, without_folders
from tests import clips
from tests.benchmarks.test_vector import Kinetics, synthetic_rows
from tests.conftest import PRICE
from tests.fake.core import error, reads_the_clip
from tests.specs import TVBENCH_COUNTS


class Page:
    def __init__(self, path, err=""):
        self.source, self.err = Path(path).read_text(encoding="utf-8"), err
        self.sections = dict(re.findall(r'(?s)<section id="(\w+)">(.*?)</section>', self.source))
        self.data = dict(re.findall(r'(?s)<script type="application/json" id="(\w+)-data">(.*?)</script>', self.source))

    def text(self, section):
        without_charts = re.sub(r"(?s)<svg.*?</svg>", "", self.sections[section])
        return " ".join(html.unescape(re.sub(r"<.*?>", " ", without_charts)).split())

    @property
    def answers(self):
        """As the page's script puts them together."""
        questions, frames = (json.loads(self.data[name]) for name in ("question", "frame"))
        for index, item in enumerate(questions["items"]):
            texts = {name: questions["texts"][item[name]] for name in ("id", "reply", "error") if name in item}
            caption, shown = frames["strips"][frames["of"][index]] if frames else (None, [])
            pictures = [Image.open(io.BytesIO(base64.b64decode(frames["pictures"][place]))) for place, _ in shown]
            seen = {"caption": frames and frames["captions"][caption], "labels": [label for _, label in shown]}
            yield item | texts | seen | {"pictures": pictures}


@pytest.fixture
def report(cli):
    def call(*words):
        outcome = cli("report", *words, "--json")
        return Page(outcome.json["out"], outcome.err)

    return call


def codes(answer):
    return [clips.read(picture) for picture in answer["pictures"]]


def write_tvbench(folder, row_of):
    for task, count in TVBENCH_COUNTS.items():
        (folder / "json").mkdir(parents=True, exist_ok=True)
        (folder / "json" / f"{task}.json").write_text(json.dumps([row_of(task, n) for n in range(count)]))
    return folder


def test_a_run_is_shown_with_its_scores_and_what_the_model_saw(run, report, fake, questions, tmp_path):
    result = run("--effort", "low", *PRICE)
    page = report(result.folder)
    assert list(page.sections) == ["scores", "tasks", "letters", "questions"]
    macro = result.json["intervals"]["macro"]
    shown = re.search(r"Macro 66.67 (\S+) to (\S+) · chance 25.00", page.text("scores")).groups()
    assert list(map(float, shown)) == pytest.approx([macro["low"], macro["high"]], abs=0.06)
    assert "effort low" in page.text("scores")
    assert "8 correct 4 wrong" in page.text("scores")
    assert re.search(r"one 66.67 [\d. to]+ 4/6", page.text("tasks"))
    sent = {f"q{seen.codes[0].clip}": seen.codes for seen in fake.served}
    assert {answer["id"]: codes(answer) for answer in page.answers} == sent
    assert {(a["caption"], a["rule"]) for a in page.answers} == {("The 4 frames sent, in the order shown.", "whole")}
    assert not [private for private in (tmp_path, questions.parent, fake.url) if str(private) in page.source]


def test_letters_chosen_stand_beside_the_right_ones(run, report, fake):
    fake.model = lambda seen: "No idea." if seen.codes[0].clip >= 8 else "B"
    letters = report(run().folder, "--no-frames").text("letters")
    assert "A 0.0 25.0 B 100.0 25.0 C 0.0 25.0 D 0.0 25.0 Of 8 answers" in letters


def test_what_is_no_result_says_so(run, cli, report, fake):
    fake.fault = lambda seen: error(400) if seen.codes[0].clip == 5 else None
    unfinished = run("--out", "unfinished", "--no-cache", expect=3)
    page = report("unfinished", "--no-frames")
    estimate = unfinished.json["estimate"]["macro"]["value"]
    assert f"Estimated macro ≈ {estimate:.1f}" in page.text("scores")
    assert "Estimate, not a result" in page.text("scores")
    assert "Macro" not in page.sections["scores"].partition("<article")[2]
    assert "two unfinished, 5 of 6" in page.text("tasks")
    assert [answer["id"] for answer in page.answers if answer["outcome"] == "failed"] == ["q5"]

    results = {"unfinished": unfinished}
    results["failed counted as wrong"] = run("--out", "closed", "--failed-as-wrong", expect=None)
    fake.fault = lambda seen: None
    results["partial"] = run("--out", "sample", "--limit", 4)
    results["probe: text-only"] = run("--probe", "text-only")
    results["replay"] = cli("demo", "--replay", "--out", "demo", "--json")
    for caveat, result in results.items():
        page = report(result.folder, "--no-frames")
        assert result.json["notes"]
        assert all(note in page.text("scores") for note in result.json["notes"])
        assert all(f'<span class="caveat">{caveat}</span>' in section for section in page.sections.values())


def test_a_run_with_no_answer_yet(run, report):
    page = report(run("--max-cost", 0, *PRICE, "--out", "empty", expect=3).folder)
    assert list(page.sections) == ["scores", "tasks"]
    assert "no score" in page.text("scores")


def test_probes_are_paired_and_keep_their_order_of_frames(cli, aimed, run, report, fake):
    # Right only when time runs forwards.
    fake.model = lambda seen: reads_the_clip(seen) if len(seen.codes) > 1 and seen.codes == sorted(seen.codes) else "?"
    flags = ["--frames", 16, "--limit", 4]
    other = run(*flags, "--effort", "high").folder
    fake.served.clear()
    probed = cli("probe", *aimed(), *flags, "--out", "probes", "--yes", "--json").json
    page = report(other, "probes")
    plain = probed["plain"]["macro"]
    assert plain > 0
    assert re.search(r"interval\. 2 \S+ default effort", page.text("probes"))
    assert f"reverse 0.00 {-plain:+.1f}" in page.text("probes")
    assert "probe:" not in page.text("tasks")
    runs = dict(enumerate(["plain", *probed["probes"]], 2))
    for answer in (answer for answer in page.answers if answer["run"] > 1):
        if runs[answer["run"]] == "text-only":
            assert (answer["caption"], answer["pictures"]) == ("The model was shown no video.", [])
            continue
        rows = clips.read_lines(Path(probed["runs"][answer["run"] - 2]) / "ledger.jsonl")
        times = next(row["media"]["times"] for row in rows if row["id"] == answer["id"])
        sent = [clips.Code(int(answer["id"][1:]), time) for time in times]
        assert sent in [seen.codes for seen in fake.served]
        assert codes(answer) == [sent[int(label.split()[0]) - 1] for label in answer["labels"]]
        assert answer["caption"].startswith("12 of the 16 frames" if len(sent) > 1 else "The one frame")
    # Twelve for each clip serve all runs, but for a single frame that is not among them.
    assert len(json.loads(page.data["frame"])["pictures"]) <= 4 * 13


def test_native_video_does_not_claim_to_know_the_frames(run, report, tmp_path):
    clips.make(tmp_path / "own/long.avi", 7, seconds=6)
    row = {"video": "long.avi", "question": "What?", "candidates": ["a", "b"], "answer": "a", "start": 2, "end": 4}
    [answer] = report(
        run(provider="gemini", benchmark=clips.write_lines(tmp_path / "own/q.jsonl", [row])).folder
    ).answers
    assert "the server picked its own frames" in answer["caption"]
    assert codes(answer) == [(7, 2.2), (7, 2.7), (7, 3.2), (7, 3.7)]


def test_score_against_cost(cli, fake, questions, report):
    lines = {"provider": "openai", "base_url": fake.base_url("openai"), "benchmark": str(questions), "price": PRICE[1]}
    Path("grid.toml").write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in (lines | {"frames": [8, 1]}).items()))
    cheap, dear = sorted(run["answers_usd"] for run in cli("sweep", "grid.toml", "--yes", "--json").json["runs"])
    page = report("runs/grid", "--no-frames")
    figures = [float(usd) for usd in re.findall(r"\$([\d.]+)", page.text("cost"))]
    assert figures == pytest.approx([cheap / 12 * 1000, cheap, dear / 12 * 1000, dear], rel=0.05)
    assert re.search(r"1 frame 66.67 .* 8 frames 66.67", page.text("cost"))
    left, right = map(float, re.findall(r'<circle class="dot" cx="([\d.]+)%"', page.sections["cost"]))
    assert 0 < left < right < 100


def test_vector_has_levels_side_by_side_and_a_frame_of_each_clip(run, report, fake, tmp_path):
    files = [(file, rows[:1]) for file, rows in synthetic_rows() if file.parent.name == "task1"]
    kinetics = Kinetics(tmp_path / "kinetics", files)
    fake.model = lambda seen: kinetics.answer(seen, reverse=len({code.clip for code in seen.codes}) > 4)
    page = report(run("--data", kinetics.folder, benchmark="vector").folder)
    assert re.search(r"full_sequence_ordering 100.00 [\d. to]+ 1/1 0.00", page.text("tasks"))
    assert "full_sequence_ordering_L2 EM 0.00 OM 100.00" in page.text("order")
    assert "letters" not in page.sections
    shown, sent = [codes(answer) for answer in page.answers], [seen.codes for seen in fake.served]
    for strip, frames in zip(sorted(shown), sorted(sent), strict=True):
        assert [code for code in frames if code in strip] == strip
        assert {code.clip for code in strip} == {code.clip for code in frames}


def test_only_a_complete_tvbench_run_is_placed_among_the_published(run, report, fake, tmp_path):
    def row(task, n):
        return {"video": "v.mp4", "question": "What?", "candidates": ["a", "b"], "answer": "ab"[n % 4 == 0]}

    for task in TVBENCH_COUNTS:
        clips.make(tmp_path / "tv/video" / task / "v.mp4")
    fake.model = lambda seen: "A"
    flags = ["--data", write_tvbench(tmp_path / "tv", row)]
    whole = run(*flags, benchmark="tvbench")
    published = report(whole.folder, "--no-frames").text("published")
    figures = [row.macro for row in leaderboard.rows() if row.macro]
    above = sum(figure > whole.json["macro"] for figure in figures)
    assert f"By macro, {above} of {len(figures)} published rows are higher" in published
    assert all(words in published for words in (leaderboard.SNAPSHOT, leaderboard.ADDRESS, *whole.json["notes"]))
    sample = run(*flags, "--limit", 20, "--out", "sample", benchmark="tvbench")
    assert "published" not in report(sample.folder, "--no-frames").sections


def test_videos_that_moved_changed_or_went(run, report, questions, tmp_path):
    shutil.copytree(questions.parent, tmp_path / "here")
    folder = run(benchmark=tmp_path / "here" / questions.name).folder
    moved = (tmp_path / "here").rename(tmp_path / "there")
    page = report(folder)
    assert "No frames for 12 of 12 answers" in page.err
    assert {answer["caption"][:36] for answer in page.answers} == {"No frames: the video was not found, "}

    clips.make(moved / "3.mp4", 99)
    record = json.loads((folder / "run.json").read_text())
    del record["source"]
    for source in ({}, {"source": None}):
        (folder / "run.json").write_text(json.dumps(record | source))
        page = report(folder, "--videos", moved)
        assert [answer["id"] for answer in page.answers if not answer["pictures"]] == ["q3"]


def test_too_much_is_cut_and_says_so(run, report, fake, monkeypatch):
    def model(seen):
        words = f"clip {seen.codes[0].clip} goes on and " * 500
        return f"First, {words}. The answer is {reads_the_clip(seen)}."

    fake.model = model
    monkeypatch.setattr(question_data, "TEXT_BYTES", 20_000)
    monkeypatch.setattr(page_module, "PAGE_BYTES", 0)
    monkeypatch.setattr(page_module, "LEAST_PICTURE_BYTES", 16 * 700)
    page = report(run().folder)
    assert len(page.data["question"]) < 24_000
    for answer in page.answers:
        assert re.fullmatch(r"(?s)First, .*characters left out.*The answer is [A-D]\.", answer["reply"])
        assert ("left out" in answer["caption"]) == (answer["outcome"] == "correct") == (not answer["pictures"])
    assert "No frames for 8 of 12 answers" in page.err


def test_paths_in_names_and_errors_stay_private(run, report, fake, tmp_path):
    video = clips.make(tmp_path / "my secret" / "films" / "one.mp4")
    row = {"video": str(video), "question": "What?", "candidates": ["a", "b"], "answer": "a"}
    fake.fault = lambda seen: error(400, f"Cannot open {video} or /srv/secret/x.bin")
    file = clips.write_lines(video.parents[1] / "q.jsonl", [row])
    fake.flags["model"] = str(video.parents[1] / "step-9")
    run("--out", "private", provider="local", benchmark=file, expect=3)
    page = report("private")
    assert "Cannot open …/one.mp4 or …/x.bin" in next(page.answers)["error"]
    assert "step-9" in page.text("scores")
    assert "secret" not in page.source


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("org/model", "org/model"),
        ("/home/me/step-1/", "step-1"),
        ("~/me/step-1", "step-1"),
        ("../me/step-1", "step-1"),
        (r"C:\Users\me\step-1", "step-1"),
    ],
)
def test_bare_names(given, shown):
    assert bare_name(given) == shown


def test_messages_keep_what_is_no_path():
    message = "3/4 of image/jpeg and/or https://example.org/docs/errors"
    assert without_folders(rf"{message} in 'C:\Users\me\a.mp4', file:///home/me/b") == f"{message} in '…/a.mp4', …/b"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "Name a run's folder"),
        (["nowhere"], "nowhere is not a run's folder"),
        ([".", "--out", "ledger.jsonl"], "--out ledger.jsonl must be a file whose name ends in .html"),
        ([".", "--videos", "nowhere"], "--videos nowhere is not a folder"),
        ([".", "--data", ".", "--no-frames"], "Give only one"),
    ],
)
def test_bad_input_is_named(cli, words, complaint):
    assert complaint in cli("report", *words, expect=2).err
    assert not Path("report.html").exists()
