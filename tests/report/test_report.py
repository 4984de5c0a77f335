import base64
import gzip
import html
import io
import json
import random
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from apieval.benchmarks import leaderboard
from apieval.report.html import page as page_module
from apieval.report.html import pictures
from apieval.report.study.privacy import bare_name, without_addresses, without_folders
from apieval.settings import protocols
from tests import clips
from tests.benchmarks.test_vector import Kinetics, synthetic_rows
from tests.conftest import PRICE, ROOT
from tests.fake.core import error, reads_the_clip
from tests.specs import TVBENCH_COUNTS


class Page:
    def __init__(self, path, err=""):
        self.source, self.err = Path(path).read_text(encoding="utf-8"), err
        self.sections = dict(re.findall(r'(?s)<section id="(\w+)".*?>(.*?)</section>', self.source))
        found = re.findall(r'(?s)<script type="application/(\w+)" id="(\w+)-data">(.*?)</script>', self.source)
        self.data = {
            name: json.loads(content if form == "json" else gzip.decompress(base64.b64decode(content)))
            for form, name, content in found
        }

    def text(self, section):
        without_charts = re.sub(r"(?s)<svg.*?</svg>", "", self.sections[section].replace("<wbr>", ""))
        return " ".join(html.unescape(re.sub(r"<.*?>", " ", without_charts)).split())

    @property
    def answers(self):
        """As the page's script puts them together."""
        questions, frames = self.data["question"], self.data["frame"]
        items = [question | answer for question in questions["questions"] for answer in question["answers"]]
        for index, item in enumerate(items):
            texts = {
                name: questions["texts"][item[name]]
                for name in ("reply", "error", "read", "remarks", "place")
                if name in item
            }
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
    shown = re.search(r"macro · chance 25.00 .*? 66.67 (\S+) to (\S+) ", page.text("scores")).groups()
    assert list(map(float, shown)) == pytest.approx([macro["low"], macro["high"]], abs=0.06)
    assert "effort low" in page.text("scores")
    assert "8 correct, 4 wrong" in page.text("scores")
    assert re.search(r"one chance 25.00, margin \+41.7 66.67 [\d. to]+ 4/6", page.text("tasks"))
    sent = {f"q{seen.codes[0].clip}": seen.codes for seen in fake.served}
    assert {answer["id"]: codes(answer) for answer in page.answers} == sent
    assert {(a["caption"], a["place"]) for a in page.answers} == {
        ("The 4 frames sent, in the order shown.", "the whole reply")
    }
    assert not [private for private in (tmp_path, questions.parent, fake.url) if str(private) in page.source]


def test_letters_chosen_stand_beside_the_right_ones(run, report, fake):
    fake.model = lambda seen: "No idea." if seen.codes[0].clip >= 8 else "B"
    letters = report(run().folder, "--no-frames").text("letters")
    assert "A 0.0 25.0 B 100.0 25.0 C 0.0 25.0 D 0.0 25.0 Of 8 answers" in letters


def test_what_is_no_result_says_so(run, cli, report, fake):
    fake.fault = lambda seen: error(400) if seen.codes[0].clip == 5 else None
    unfinished = run("--out", "unfinished", "--no-cache", expect=3)
    page = report("unfinished", "--no-frames")
    estimate = unfinished.json["estimate"]["macro"]
    assert f"between {int(estimate['low'])} and {int(estimate['high']) + 1}." in page.text("scores")
    assert "Estimate, not a result" in page.text("scores")
    assert 'class="score"' not in page.sections["scores"]
    assert "two chance 25.00 unfinished, 5 done" in page.text("tasks")
    assert [answer["id"] for answer in page.answers if answer["outcome"] == "failed"] == ["q5"]

    results = {"unfinished": unfinished}
    results["failed counted as wrong"] = run("--out", "closed", "--failed-as-wrong", expect=None)
    fake.fault = lambda seen: None
    results["partial"] = run("--out", "sample", "--limit", 4)
    results["probed"] = run("--probe", "text-only")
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
    assert "effort high" not in page.text("probes")
    assert f"reverse 0.00 change {-plain:+.1f}" in page.text("probes")
    assert re.search(r"change with \d reverse", page.text("probes"))
    assert not re.search(r" [1-9][\d.]*\*|\+", page.text("probes").partition("task questions plain score")[2])
    assert "probed" not in page.text("tasks")
    folders = dict(zip(["plain", *probed["probes"]], probed["runs"], strict=True))
    names = re.findall(r'<option value="[^"]*">(\d) · (.*?)<', page.sections["questions"])
    runs = {int(n): next((probe for probe in probed["probes"] if probe in name), "plain") for n, name in names}
    assert set(runs.values()) == folders.keys()
    for answer in page.answers:
        if runs[answer["run"]] == "text-only":
            assert (answer["caption"], answer["pictures"]) == ("The model was shown no video.", [])
            continue
        rows = clips.read_lines(Path(folders[runs[answer["run"]]]) / "ledger.jsonl")
        times = next(row["media"]["times"] for row in rows if row["id"] == answer["id"])
        sent = [clips.Code(int(answer["id"][1:]), time) for time in times]
        assert sent in [seen.codes for seen in fake.served]
        assert codes(answer) == [sent[int(label.split()[0]) - 1] for label in answer["labels"]]
        assert answer["caption"].startswith("12 of the 16 frames" if len(sent) > 1 else "The one frame")
    # Twelve for each clip serve all runs, but for a single frame that is not among them.
    assert len(page.data["frame"]["pictures"]) <= 4 * 13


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
    assert re.search(r"ordering_L1 chance <0.01, \S+ \S+ 100.00 [\d. to]+ 1/1 \w+_L2 .*? 0.00 ", page.text("tasks"))
    assert "full_sequence_ordering_L2 EM 0.00 OM 100.00" in page.text("order")
    assert "letters" not in page.sections
    shown, sent = [codes(answer) for answer in page.answers], [seen.codes for seen in fake.served]
    for strip, frames in zip(sorted(shown), sorted(sent), strict=True):
        assert [code for code in frames if code in strip] == strip
        assert {code.clip for code in strip} == {code.clip for code in frames}


def test_only_a_complete_tvbench_run_is_placed_among_the_published(run, report, tiny_tvbench):
    whole = run(benchmark="tvbench")
    published = report(whole.folder, "--no-frames").text("published")
    figures = [row.scores["macro"] for row in protocols.from_source(leaderboard.ADDRESS) if "macro" in row.scores]
    above = sum(figure > whole.json["macro"] for figure in figures)
    assert 0 < above < len(figures)
    assert f"By macro, {above} of {len(figures)} published rows are higher" in published
    assert all(words in published for words in (leaderboard.SNAPSHOT, leaderboard.ADDRESS, *whole.json["notes"]))
    sample = run("--limit", 5, "--out", "sample", benchmark="tvbench")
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
        words = " ".join(map(str, random.Random(seen.codes[0].clip).sample(range(10**6), 1500)))
        return f"First, {words}. The answer is {reads_the_clip(seen)}."

    folder = run("--limit", 1, "--out", "small").folder
    bare = len(report(folder, "--no-frames").source.encode())
    fake.model = model
    folder = run("--no-cache").folder
    monkeypatch.setattr(page_module, "PAGE_BYTES", limit := bare + 36_000)
    page = report(folder)
    assert len(page.source.encode()) < limit
    assert "lose their middle" in page.err
    assert "lose their middle" in page.source
    for answer in page.answers:
        assert re.fullmatch(r"(?s)First, .*characters left out.*The answer is [A-D]\.", answer["reply"])
        assert ("left out" in answer["caption"]) == (not answer["pictures"])
        assert answer["pictures"] or answer["outcome"] == "correct"
    assert re.search("No frames for [5-8] of 12 answers", page.err)

    monkeypatch.setattr(page_module, "PAGE_BYTES", len(page.source.partition("<template id")[0].encode()) + 16_000)
    monkeypatch.setattr(page_module, "SCRIPTS", ())
    monkeypatch.setattr(page_module, "_PICTURE_SHARE", 0.92)
    page = report(folder)
    assert f"Only {len(list(page.answers))} of the 12 questions are listed" in page.err


def test_stored_frames_spare_the_decoding(run, report, fake, tmp_path, monkeypatch):
    file = clips.write_questions(tmp_path / "own", 2, seconds=3)
    rows = clips.read_lines(file)
    folder = run(benchmark=clips.write_lines(file, [rows[0] | {"start": 1, "end": 2.5}, rows[1]])).folder
    sent, sources, shrink = sorted(seen.codes for seen in fake.served), [], pictures._Painter._shrink

    async def watched(self, video, shots, stored=()):
        sources.extend(["store" if stored else "video"] * len(shots))
        await shrink(self, video, shots, stored)

    monkeypatch.setattr(pictures._Painter, "_shrink", watched)
    assert (sorted(map(codes, report(folder).answers)), sources) == (sent, ["store"] * 9)
    sources.clear()
    (tmp_path / "cache/frames").unlink()
    assert (sorted(map(codes, report(folder).answers)), sources) == (sent, ["video"] * 9)
    assert not list((tmp_path / "cache").glob("frames/*"))


def test_runs_are_ranked_with_the_differences_that_compare_gives(run, cli, report, fake):
    run("--out", "runs/best", "--frames", 3)
    fake.model = lambda seen: reads_the_clip(seen) if seen.codes[0].clip > 1 else "D"
    run("--out", "runs/a", "--frames", 2)
    fake.model = lambda seen: "?"
    run("--out", "runs/b", "--frames", 1)
    run("--out", "runs/one-task", "--frames", 1, "--task", "one")
    page = report("runs", "--no-frames")
    whole, apart = page.text("scores").split("Scores on questions, 6 of 12 questions (one)")
    assert re.findall(r"\d (\d) frames? (\d+\.\d\d) ", whole) == [("3", "66.67"), ("2", "50.00"), ("1", "0.00")]
    assert ("1 frame (one only) partial" in apart, "one only" in whole) == (True, False)
    for other in ("runs/a", "runs/b"):
        gap = cli("compare", "runs/best", other, "--json").json["macro"]
        shown = re.search(rf"{gap['difference']:.1f} \((\S+) to (\S+)\), p = (\S+)", whole).groups()
        assert list(map(float, shown)) == pytest.approx([gap["low"], gap["high"], gap["p_value"]], abs=0.06)
    assert next(iter(page.sections)) == "overview"
    assert re.findall(r'(?s)class="best">.*?class="score">(.*?)<', page.sections["overview"]) == ["66.7", "50.0"]


def test_a_run_that_its_cap_stopped_has_the_cause_and_no_score(run, report):
    flags = [*PRICE, "--max-output-tokens", 20, "--concurrency", 1, "--no-cache"]
    whole = run(*flags, "--out", "whole").folder
    lines = clips.read_lines(whole / "spend.jsonl")
    worst, paid = (max(line["usd"] for line in lines if line["event"] == event) for event in ("reserve", "settle"))
    done = run(*flags, "--max-cost", worst + 3 * paid, "--out", "capped", expect=3).json["counts"]["answered"]
    page = report("capped", "whole", "--no-frames")
    assert 0 < done < 12
    assert re.search(rf"Not ranked .* stopped by its cap no score {done} of 12 answers", page.text("scores"))
    assert f"Stopped after {done} of 12 answers. The cap of $" in page.text("scores")
    assert page.sections["scores"].count('class="dot"') == 1


def test_a_probe_that_has_no_twin_says_why(run, report, fake):
    run("--out", "runs/probed", "--probe", "reverse", "--limit", 2)
    assert "no run without a probe" in report("runs", "--no-frames").text("probes")
    record = run("--out", "runs/plain", "--limit", 2).folder / "run.json"
    record.write_text(record.read_text().replace(fake.url, "https://llm.secret.example"))
    page = report("runs", "--no-frames")
    assert "They differ in more than the probe: --base-url (endpoint " in page.text("probes")
    assert "secret" not in page.source


def test_a_note_that_runs_share_is_given_once(run, report):
    notes = [run("--limit", 2, "--frames", 2, *flags).json["notes"] for flags in ([], ["--probe", "reverse"])]
    scores = report("runs", "--no-frames").text("scores")
    assert f"2 {notes[1][1]} All runs: {notes[0][0]}" in scores
    assert scores.count(notes[0][0]) == 1


def test_damaged_runs_are_named_and_the_rest_shown(run, cli, report):
    good = run("--out", "runs/a/b/good", "--limit", 2).folder
    damage = {
        "record": ("run.json", '"order"', "order"),
        "line": ("ledger.jsonl", '{"id"', "{id"),
        "segments": ("ledger.jsonl", '"segments"', '"x"'),
        "times": ("ledger.jsonl", '"times"', '"x"'),
    }
    for name, (file, old, new) in damage.items():
        path = shutil.copytree(good, Path("runs", name)) / file
        path.write_text(path.read_text().replace(old, new))
    outcome = cli("report", "runs", "--json")
    assert (outcome.json["runs"], len(outcome.json["skipped"])) == ([str(good)], 4)
    for told in (outcome.err, Path("report.html").read_text()):
        assert all(f"Skipped runs/{name}: " in told for name in damage)
    assert "no readable run" in cli("report", "runs/times", expect=2).err


def test_the_headline_is_the_first_metric_and_tags_break_it_down(run, report, fake, questions, tmp_path):
    rows = [{"video": str(questions.with_name(f"{n}.mp4")), "question": "When?", "answer": "0-1"} for n in range(4)]
    clips.write_lines(tmp_path / "spans.jsonl", [row | {"room": "ab"[n // 2]} for n, row in enumerate(rows)])
    metrics = 'metrics = [{ name = "recall", of = "r@0.7" }, { name = "mIoU", of = "iou" }]'
    (tmp_path / "moments.toml").write_text(f'annotations = "spans.jsonl"\ntags = ["room"]\n{metrics}\n')
    for frames, miss in ((1, "1.5 - 2"), (2, "1.4 - 2")):
        fake.model = lambda seen, miss=miss: ["0 - 1", "0 - 0.8", "0 - 0.6", miss][seen.codes[0].clip]
        run("--frames", frames, benchmark=tmp_path / "moments.toml")
    page = report("runs", "--no-frames")
    assert re.search(r"moments recall .* mIoU .* 1 frame 50.00 .*? mIoU 60.00", page.text("scores"))
    assert re.search(r"By room .* a 1 100.00 .* 2/2 b 1 0.00", page.text("tags"))
    assert "1 question got the same wrong answer" in page.text("suspects")


def test_rotated_options_and_repeats_meet_on_one_card(run, report, fake):
    fake.model = lambda seen: re.search(r"\((\w)\) 1\b", seen.text)[1]
    run("--repeats", 2)
    run("--probe", "rotate-options")
    page = report("runs", "--no-frames")
    assert len(page.data["question"]["questions"]) == 12
    answers = [answer for answer in page.answers if answer["id"] == "q1"]
    assert [(a.get("repeat"), a["chose"], a["right"], a["read"] == "B (1)") for a in answers] == [
        (1, 1, [1], True),
        (2, 1, [1], True),
        (None, 1, [1], False),
    ]
    assert "another order" in answers[2]["remarks"]


def test_a_caption_is_shown_with_the_judges_question_and_pick(run, report, fake, questions, tmp_path):
    row = {"video": str(questions.with_name("0.mp4")), "question": "Describe it.", "candidates": ["up", "down"]}
    clips.write_lines(tmp_path / "captions.jsonl", [row | {"answer": "up"}])
    marking = 'marking = { judge_question = "Which way?" }'
    Path("captions.toml").write_text(f'annotations = "captions.jsonl"\nkind = "caption"\n{marking}\n')
    Path("apieval.toml").write_text(
        f'[models.grader]\nprovider = "openai"\nmodel = "gpt-6-sol"\nbase_url = "{fake.base_url("openai")}"\n'
    )
    fake.model = lambda seen: "It sinks." if seen.pictures else "B"
    page = report(run("--judge", "grader", benchmark="captions.toml").folder, "--no-frames")
    [answer] = page.answers
    assert (answer["outcome"], answer["chose"], answer["remarks"]) == ("wrong", 1, "The judge gpt-6-sol said B.")
    assert page.data["question"]["texts"][answer["judgeQuestion"]] == "Which way?"
    assert "letters" not in page.sections


def test_a_run_of_the_first_release_is_shown(report):
    page = report(ROOT / "tests/formats/1/run")
    assert [bool(answer["pictures"]) for answer in page.answers] == [True] * 6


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


@pytest.mark.parametrize(
    "address",
    [
        "https://me:pw@llm.example.org/v1?key=1",
        "10.0.0.7",
        "10.0.0.7:80",
        "gpu-07:8000",
        "[fd00::7]:80",
        "fd00:1::7",
        "vllm.team.svc.cluster.local",
        "llm.example.co.uk:8443",
        "me@example.org",
        "GATEWAY",
    ],
)
def test_addresses_are_hidden(address):
    assert without_addresses(f"No route to {address}. Try later", ["gateway"]) == "No route to [address]. Try later"


def test_messages_keep_what_is_no_address():
    message = "At 12:30:45, vLLM 0.11.2 (engine.py:1204) refused qwen3:8b on a.mp4: 4096 > 2048, std::bad_alloc"
    assert without_addresses(message) == message


def test_messages_keep_what_is_no_path():
    message = "3/4 of image/jpeg and/or https://example.org/docs/errors"
    assert without_folders(rf"{message} in 'C:\Users\me\a.mp4', file:///home/me/b") == f"{message} in '…/a.mp4', …/b"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "Name a run's folder"),
        (["nowhere"], "nowhere does not exist"),
        ([".", "--out", "ledger.jsonl"], "--out ledger.jsonl must be a file whose name ends in .html"),
        ([".", "--videos", "nowhere"], "--videos nowhere is not a folder"),
        ([".", "--data", ".", "--no-frames"], "Give only one"),
    ],
)
def test_bad_input_is_named(cli, words, complaint):
    assert complaint in cli("report", *words, expect=2).err
    assert not Path("report.html").exists()
