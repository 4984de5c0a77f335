"""The report in a real browser."""

import base64
import csv
import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from apieval.cli.main import main
from apieval.report.html import packing
from apieval.storage.run_folder import Run
from apieval.text import inert
from tests import clips, shortcuts
from tests.benchmarks.test_vector import Kinetics, synthetic_rows
from tests.conftest import KEYS, PRICE
from tests.fake.core import KEY, Said, error, reads_the_clip
from tests.report.made_runs import edited, make_run
from tests.run.test_judge import JUDGE, answers_and_judges, write_mixed
from tests.scoring.test_groups import describe_as, row_of

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 320, "height": 640}
MARKUP = "=1+1</script><script>window.hit=1</script><!--<img id=planted src=planted.png onerror='window.hit=1'>"
ESCAPES, SPELT_OUT = "\x1b[2J\u202e", r"\x1b[2J\u202e"
ODD_TASK = MARKUP + "&a=b#" + SPELT_OUT


NUMBER, SPAN = {"kind": "number", "options": []}, {"kind": "span", "options": [], "gold": [0, 10]}
# A row's fields, and what its card says.
RULED = {
    "within": (
        NUMBER | {"gold": 10, "reply": "11", "marking": {"tolerance": "10%"}},
        "tolerance of 10% accepts 9 to 11.",
    ),
    "off": (NUMBER | {"gold": 10, "reply": "11"}, "Read as 11, from the whole reply. There is no tolerance"),
    "unit": (
        NUMBER | {"gold": 120, "reply": "4 feet", "marking": {"tolerance": "5%", "unit": "cm"}},
        "121.92 cm, from the whole reply. Numbers are converted to cm. The tolerance of 5% accepts 114 to 126 cm.",
    ),
    "relative": (
        NUMBER | {"gold": 0.4, "reply": "0.5", "marking": {"mra": True}},
        "25.0% off. Its relative accuracy is 0.60",
    ),
    "under": (SPAN | {"reply": "0 to 4.96 seconds"}, "IoU 0.496, below 0.5."),
    "over": (SPAN | {"reply": "0 to 5.04 seconds"}, "IoU 0.504, at least 0.5."),
    "either": (SPAN | {"gold": [[0, 1], [4, 6]], "reply": "4 to 6 s"}, "The right answer is 0 to 1 s or 4 to 6 s."),
    "exact": ({"kind": "text", "options": [], "gold": ["sofa", "couch"], "reply": "settee"}, "only if it matches"),
    "twins": ({"options": ["x", "x", "y"], "reply": "B"}, "the same text as the right one"),
    "long": ({"reply": "Hmm.\n" * 50 + "The answer is A."}, "from its last statement of the answer"),
}


def second_model(seen):
    """Unlike the first, it is right on clip 2, wrong in another way on clip 5, and unreadable on clip 0."""
    return {0: f"{MARKUP}{ESCAPES} Heron", 2: "C", 5: "A", 4: "D"}.get(seen.codes[0].clip) or reads_the_clip(seen)


def write_study(run, fake):
    """Two questions on each of twelve clips. Run 1 has 16 right and run 2 has 14; run 3 always says A."""
    rows = clips.read_lines(file := clips.write_questions(Path("study"), 24, clips=12))
    for number, row in enumerate(rows):
        row |= {"task": row["task"].replace("two", MARKUP + "&a=b#" + ESCAPES), "half": ["early", "late"][number // 12]}
    rows[0] |= {"question": MARKUP + ESCAPES + "w" * 200, "candidates": ["0", MARKUP, "2", "3"]}
    flags = ["--benchmark", clips.write_lines(file, rows), "--frames", 2]
    run("study/runs/a", *flags)
    fake.model = second_model
    run("study/runs/deep/er/b", *flags, "--extra-body", json.dumps({"user": MARKUP + ESCAPES}))
    fake.model = lambda seen: "A"
    run("study/runs/blind", *flags, "--probe", "text-only")


def write_looks(run, fake):
    turns = [[{"start": 0, "end": 1}, (MARKUP, {})], [{"start": 1, "end": 2, "fps": 3}]]
    fake.model = lambda seen: Said(MARKUP, calls=turns[seen.exchange.turns]) if seen.exchange.turns < 2 else "A"
    run("looks/runs/closer", "--benchmark", clips.write_questions(Path("looks"), 4), "--strategy", "look-closer")


def write_kinds(run, fake):
    """Every kind of answer, on three benchmarks."""
    fake.model = answers_and_judges
    Path("apieval.toml").write_text(
        f'[models.grader]\nprovider = "openai"\nmodel = "{JUDGE}"\nbase_url = "{fake.base_url("openai")}"\n'
    )
    run("kinds/runs/mixed", "--benchmark", write_mixed(Path("kinds")), "--judge", "grader")
    files = [(f, rows[:1]) for f, rows in synthetic_rows() if f.stem.endswith("L1") and f.parent.name[-1] in "15"]
    kinetics = Kinetics(Path("kinds/kinetics"), files[:2])
    fake.model = lambda seen: kinetics.answer(seen, reverse=True)
    run("kinds/runs/vector", "--benchmark", "vector", "--data", kinetics.folder)
    clips.make_folder(Path("kinds/frames"), 1, seconds=1, rate=4)
    clips.draw(2, 0, (64, 48)).save("kinds/still.png")
    rows = [{"id": "folder", "video": "frames", "frame_rate": 4}, {"id": "image", "video": "still.png"}]
    rows = [*rows, {"id": "failed", "video": "3.mp4"}]
    file = clips.write_lines(Path("kinds/stills.jsonl"), [{"question": "What?", "answer": 1, **row} for row in rows])
    fake.model = lambda seen: "1"
    fake.fault = lambda seen: error(400, "No route to http://10.1.2.3:8000/v1") if seen.codes[0].clip == 3 else None
    run("kinds/runs/stills", "--benchmark", file)


def write_sounds(run, fake):
    clips.make(Path("sounds/a.mp4"), 7, seconds=4, sound="tone")
    clips.make(Path("sounds/mute.mp4"))
    clips.draw(50, 0, (96, 64)).save("sounds/p.png")
    rows = [
        {"id": "both", "video": "a.mp4", "start": 1, "end": 3, "images": "p.png"},
        {"id": "mute", "video": "mute.mp4"},
    ]
    file = clips.write_lines(Path("sounds/q.jsonl"), [{"question": "What?", "answer": 1, **row} for row in rows])
    run("sounds/runs/a", "--benchmark", file, "--audio")


def write_doubts():
    """Ten runs on 40 questions, with a trial, a small probe, an unfinished run and a damaged one."""

    def keyed(name, **rows):
        return lambda n: {"key": f"{name} {n}", **rows.get(f"q{n}", {})}

    unpriced = {"cost_usd": None}
    edited(make_run("doubts/best", "best", right=range(4, 40)), keyed("best", q0={"reply": "C"}, q39=unpriced))
    edited(make_run("doubts/trial", "best", right=range(4, 40), selected=5), keyed("best", q0={"reply": "C"}))
    edited(make_run("doubts/second", "second", right=range(3, 20)), keyed("second", q1={"reply": "?"}))
    edited(make_run("doubts/third", "third", right=range(3, 18)), keyed("third"))
    make_run("doubts/lucky", "lucky", right=range(3, 40), selected=5, answered=5)
    make_run("doubts/probed", "second", right=[], selected=12, probe="single-frame", probe_seed=0)
    make_run("doubts/stopped", "stopped", right=range(3, 40), answered=10)
    for number in range(4):
        make_run(f"doubts/other{number}", f"other{number}", benchmark="another", right=range(40))
    make_run("doubts/damaged", record={"order": [["q0", "unknown", 0]]})
    assert main(["report", "doubts", "--no-frames", "--out", "doubts.html"]) == 0
    assert main(["report", "doubts/best", "doubts/trial", "--no-frames", "--out", "shared.html"]) == 0


def write_imported(name, questions, replies):
    """Returns the commands that make their report."""
    clips.write_lines(Path(f"{name}/questions.jsonl"), questions)
    clips.write_lines(Path(f"{name}/replies.jsonl"), [{"id": key, "reply": reply} for key, reply in replies.items()])
    files = ["--predictions", f"{name}/replies.jsonl", "--benchmark", f"{name}/questions.jsonl", "--answers", "letter"]
    return [["score", *files, "--out", f"{name}/run"], ["report", f"{name}/run", "--out", f"{name}.html"]]


@pytest.fixture(scope="module")
def chromium():
    pytest.importorskip("playwright.sync_api", reason="pip install playwright to drive the report")
    return shutil.which("chromium") or pytest.skip("put chromium on PATH to drive the report")


@pytest.fixture(scope="module")
def reports(chromium, _fake_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")

    def run(out, *words):
        aim = ["--provider", "openai", "--base-url", _fake_server.base_url("openai"), *PRICE]
        assert main(["run", *map(str, [*aim, "--out", out, *words])]) in (0, 3)

    with pytest.MonkeyPatch.context() as patch:
        shortcuts.take(patch)
        patch.chdir(folder)
        for name, value in {"APIEVAL_CACHE_DIR": str(folder / "cache"), **dict.fromkeys(KEYS, KEY)}.items():
            patch.setenv(name, value)
        for name, write in {
            "study": write_study,
            "kinds": write_kinds,
            "looks": write_looks,
            "sounds": write_sounds,
        }.items():
            _fake_server.reset()
            write(run, _fake_server)
            assert main(["report", f"{name}/runs", "--out", f"{name}.html"]) == 0
        _fake_server.reset()
        pairs = describe_as([row_of(number, number // 2) for number in range(4)], videos="study")
        run("pairs", "--benchmark", pairs, "--frames", 1)
        assert main(["report", "pairs", "--out", "pairs.html"]) == 0
        rows = [{"id": name, **fields} for name, (fields, _) in RULED.items()]
        record = {"marking": {"judge": "exact"}, "order": [[name, "one", place] for place, name in enumerate(RULED)]}
        edited(make_run("rules", size=len(rows), tasks=["one"], record=record), rows.__getitem__)
        assert main(["report", "rules", "--no-frames", "--out", "rules.html"]) == 0
        write_doubts()
        clips.make(Path("imported/here.mp4"), 7, seconds=3)
        asked = {"question": "?", "candidates": ["x", "y"], "answer": "A", "start": 1}
        rows = [{"id": name, "video": f"{name}.mp4", **asked} for name in ("here", "gone")]
        assert list(map(main, write_imported("imported", rows, {"here": "A", "gone": "B"}))) == [0, 0]
        for step in range(27):
            record = shutil.copytree("study/runs/a", f"study/more/{step}") + "/run.json"
            Path(record).write_text(json.dumps(json.loads(Path(record).read_text()) | {"name": f"step-{step}"}))
        patch.setattr(packing, "PLAIN_BYTES", 0)
        assert main(["report", "study", "--no-frames", "--out", "thirty.html"]) == 0
    return folder


@pytest.fixture(scope="module")
def tab(chromium, reports):
    """After `reports`, since playwright keeps an event loop running, beside which no command can start its own."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-quic"]).new_page()


@pytest.fixture
def opened(tab, reports):
    requests, complaints = [], []
    listeners = {
        "request": lambda request: requests.append(request.url),
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda problem: complaints.append(problem),
    }

    def open_(name, address="", viewport=LAPTOP):
        tab.goto("about:blank")
        tab.set_viewport_size(viewport)
        tab.goto((reports / f"{name}.html").as_uri() + address)
        return ready(tab)

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert [url for url in requests if not re.match(r"data:|blob:|file:.*/reports\d*/\w+\.html", url)] == []
    assert complaints == []


def ready(page):
    page.wait_for_selector("#found:not(:empty)")
    return page


def listed(page):
    return sorted(int(text[1:]) for text in page.locator(".question .id").all_inner_texts())


def on_clips(*numbers):
    return sorted([*numbers, *(number + 12 for number in numbers)])


def words(locator):
    return " ".join(locator.inner_text().split())


def test_the_address_holds_the_view_through_reload_links_and_back(opened):
    page = opened("study")
    page.select_option("#task", label=ODD_TASK)
    [key] = page.select_option("#run", index=1)
    page.select_option("#outcome", "wrong")
    page.select_option("#tag", "half: late")

    def view():
        return [page.input_value(menu) for menu in ("#task", "#run", "#outcome", "#tag")], listed(page)

    filtered = ([ODD_TASK, key, "wrong", "half: late"], [17, 23])
    assert view() == filtered
    page.click("nav >> text=Tasks")
    page.reload()
    assert (ready(page).evaluate("document.activeElement.id"), view()) == ("tasks", filtered)
    page.goto("about:blank")
    page.go_back()
    assert ready(page) and view() == filtered

    page.click(".id >> text=q17")
    assert view() == (["", "", "", ""], [17])
    link = page.url[page.url.index("#") :]
    page.go_back()
    page.wait_for_selector("text=2 of 24 questions")
    assert view() == filtered
    assert listed(opened("study", link)) == [17]
    page.click("#clear")
    assert page.inner_text("#found") == "24 of 24 questions"


def test_a_card_has_every_run_and_filters_find_where_they_differ(opened):
    page = opened("study")
    page.fill("#words", "q2")
    assert listed(page) == [2]
    assert page.locator(".outcome").all_inner_texts() == ["Wrong", "Correct", "Wrong"]
    assert page.locator(".reply").all_inner_texts() == ["D", "C", "A"]
    assert words(page.locator(".options .right")) == "C 2 ✓ right answer2"
    page.fill("#words", "")
    page.select_option("#pattern", "disagreement")
    assert listed(page) == on_clips(0, 2, 4)

    page.click(".gap a")
    assert listed(page) == on_clips(0, 4)
    page.select_option("#outcome", "correct")
    page.select_option("#other-outcome", "not-correct")
    assert listed(page) == on_clips(2)


def test_a_card_shows_its_whole_group(opened):
    page = opened("pairs", "#questions?id=q3")
    assert words(page.locator(".question .group")).endswith("TOGETHER q2 Which? (no run got it right) q3 Which? ✓ 1")
    assert "colours: red · colours: Blue" in words(page.locator(".question .meta").first)
    page.locator(".group a").first.click()
    assert page.locator(".question > .meta .id").all_inner_texts() == ["q2"]


def test_not_correct_matches_the_count_in_the_chart(opened):
    page = opened("study")
    page.locator("#tasks .row", has_text="one chance").locator(".lane").nth(1).get_by_text("6/12").click()
    assert listed(page) == on_clips(0, 4, 8)
    page.select_option("#outcome", "wrong")
    assert listed(page) == on_clips(4, 8)


def test_likely_bad_labels_and_shortcuts_are_listed(opened):
    page = opened("study")
    page.click("#suspects >> text=4 questions")
    assert listed(page) == on_clips(8, 11)
    page.click("#suspects >> text=6 questions")
    assert listed(page) == on_clips(0, 4, 8)
    assert "got 6 of 24, where guessing gets about 6." in words(page.locator("#suspects"))
    rows = [re.findall(r"\d+\.\d\d|of \d+", text) for text in page.locator("#suspects tbody tr").all_inner_texts()]
    assert rows == [["66.67", "of 24", "66.67", "of 18"], ["58.33", "of 24", "83.33", "of 18"]]


def test_the_keyboard_alone_reaches_filters_and_new_cards(opened):
    page = opened("study")
    keys = page.keyboard

    def tab_to(selector):
        for _ in range(40):
            keys.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("nav a:last-child")
    keys.press("Enter")
    keys.press("Tab")
    keys.press("End")
    assert (page.evaluate("document.activeElement.id"), len(listed(page))) == ("task", 12)
    keys.press("Home")
    tab_to(".prompt summary")
    keys.press("Enter")
    page.wait_for_selector(".prompt pre")
    page.focus("#more")
    keys.press("Enter")
    first_new = page.locator(".question").nth(20)
    assert first_new.evaluate("card => card === document.activeElement")
    assert 0 <= first_new.bounding_box()["y"] < 50
    assert (len(listed(page)), page.is_visible("#more")) == (24, False)


def test_other_peoples_text_stays_text(opened):
    page = opened("study", "#questions?words=hERON&tag=half:+early")
    assert page.locator(".reply").all_inner_texts() == [f"{MARKUP}{SPELT_OUT} Heron", "A", "A"]
    assert page.inner_text(".question h3").startswith(MARKUP + SPELT_OUT)
    page.locator(".prompt summary").first.click()
    assert f"(B) {MARKUP}" in page.inner_text(".prompt pre")
    widths = "images => Promise.all(images.map(image => image.decode().then(() => image.naturalWidth)))"
    assert page.locator(".question img").evaluate_all(widths) == [64, 64]
    assert ODD_TASK in page.inner_text("#tasks")
    assert "<img id=planted" in page.inner_text("#scores")
    assert (page.evaluate("window.hit"), page.locator("#planted").count()) == (None, 0)
    assert not set(ESCAPES[0] + ESCAPES[-1]) & set(page.content())


def test_each_kind_of_answer_is_shown_in_its_own_terms(opened):
    page = opened("kinds")
    cards = {card.locator(".id").inner_text(): card for card in page.locator(".question").all()}
    shown = {
        "number": "The right answer is 3. Correct .* Read as 3,",
        "span": r"The right answer is 0.5 to 1.5 s. Correct .* Read as 0.5 to 1.3 s,.* IoU 0.800, at least 0.5\.",
        "sofa": f"The right answer is sofa. Correct .* The judge {JUDGE} said yes.",
        "colour": f"Wrong .* The judge {JUDGE} said no.",
        "folder": r"1 · 0.25 s 2 · 0.75 s The 2 frames sent",
        "image": "The image sent.",
        "failed": r"The request failed, .* Error, not the model's reply .*No route to \[address\]",
    }
    for name, pattern in shown.items():
        assert re.search(pattern, words(cards[name]), re.IGNORECASE), words(cards[name])
    assert [cards[name].locator("img").count() for name in ("folder", "image", "failed")] == [2, 1, 4]
    steps = page.locator(".sequence tbody tr").all_inner_texts()
    assert (len(steps), " ".join(steps[0].split())) == (4, "1 A (action aaa) ✗ J (action jjj)")
    assert page.locator("#overview thead th").all_inner_texts()[1:] == [
        "mixed\nmacro",
        "stills\nmacro",
        "VECTOR\nmacro",
    ]

    charted = page.locator("#tasks .name").evaluate_all("all => all.map(one => one.innerText.split(/\\s/)[0])")
    assert "broken_pattern_AB_L1" in charted
    assert sorted(charted) == sorted(page.locator("#task option").all_inner_texts()[1:])


def test_a_view_is_saved_as_csv_in_which_text_stays_text(opened):
    page = opened("study", "#questions?pattern=disagreement")
    with page.expect_download() as saving:
        page.click("#save")
    header, *rows = csv.reader(Path(saving.value.path()).read_text(encoding="utf-8-sig").splitlines())
    assert (header[1:5], len(header)) == (["id", "task", "question", "label"], 11)
    rows = {row[1]: row for row in rows}
    assert sorted(int(name[1:]) for name in rows) == on_clips(0, 2, 4)
    assert rows["q2"][4:] == ["C (2)", "D (3)", "wrong", "C (2)", "correct", "A (0)", "wrong"]
    assert rows["q0"][3].startswith("'=1+1")


def test_a_card_gives_the_rule_of_its_mark(opened):
    page = opened("rules")
    cards = {card.locator(".id").inner_text(): words(card) for card in page.locator(".question").all()}
    for name, (_, said) in RULED.items():
        assert said in cards[name], cards[name]
    assert cards["twins"].count("✓ right answer") == 2
    assert "by the rule" not in words(page.locator("#cards"))
    page.fill("#words", "couch")
    assert page.locator(".question .id").all_inner_texts() == ["exact"]
    page.fill("#words", "long")
    page.wait_for_function("() => document.querySelector('.reply').scrollTop > 0")


def test_a_link_names_the_same_run_in_a_later_report(opened):
    page = opened("study")
    page.click(".gap a")
    link, replies = page.url[page.url.index("#") :], page.locator(".question .reply").first.inner_text()
    later = opened("thirty", link)
    assert (listed(later), later.locator(".question .reply").first.inner_text()) == (on_clips(0, 4), replies)
    assert not later.locator("#run option:checked").inner_text().startswith("2 ")
    assert listed(opened("study", "#questions?run=2&outcome=wrong")) == on_clips(4, 5, 8, 11)


def test_back_returns_to_the_place_in_a_long_list(opened):
    page = opened("study", "#questions")
    page.click("#more")
    link = page.locator(".question .id").nth(22)
    link.click()
    page.wait_for_selector("text=1 of 24 questions")
    page.go_back()
    page.wait_for_selector("text=24 of 24 questions")
    assert len(listed(page)) == 24
    page.wait_for_function(
        "top => Math.abs(document.querySelectorAll('.id')[22].getBoundingClientRect().y) < top", arg=800, timeout=5000
    )


def test_a_shortcut_shows_its_evidence_first_and_menus_keep_the_labels(opened):
    page = opened("thirty", "#questions?pattern=text-only")
    card = page.locator(".question").first
    assert "right with no video" in words(card.locator(".meta").first)
    assert "text-only probe" in words(card.locator(".answer").first)
    assert page.locator("#run option").last.inner_text().endswith("· probed")


def test_the_weakest_task_comes_first_and_cells_link_to_their_questions(opened):
    page = opened("kinds")
    margins = [float(text) for text in re.findall(r"margin (\S+)", words(page.locator("#tasks .chart").last))]
    assert margins == sorted(margins) != []
    page = opened("thirty")
    cell = page.locator("#tasks .grid td").first
    assert re.fullmatch(r"66.7 \d+–\d+ 8/12", words(cell))
    cell.locator("a").click()
    assert len(listed(page)) == 4


def test_menus_follow_the_benchmark_a_probe_links_to_its_losses_and_frames_grow(opened):
    page = opened("kinds", "#questions?benchmark=stills")
    assert page.locator("#task option:not([hidden])").all_inner_texts() == ["All", "stills"]
    page = opened("study")
    page.click("#probes a.change")
    assert listed(page) == on_clips(1, 3, 6, 7, 9, 10)
    frame = page.locator(".question img").first
    small = frame.bounding_box()["width"]
    frame.click()
    assert frame.bounding_box()["width"] > 1.5 * small


def test_a_trial_is_not_the_best_run_and_other_benchmarks_get_no_average(opened):
    page = opened("doubts")
    assert page.locator("#overview thead th").all_inner_texts()[1:] == ["another\nmacro", "quiz\nmacro"]
    bold = page.locator("#overview tbody tr:has(td.best:last-child) th").all_inner_texts()
    assert [name.split()[1:] for name in bold] == [["best"]]
    assert "on 5 questions" in words(page.locator("#overview tbody tr", has_text="lucky"))
    assert "shrinks to nothing" in page.text_content(".estimate")


def test_a_small_probe_stands_beside_the_plain_score_on_its_own_questions(opened):
    probes = opened("doubts").locator("#probes")
    assert "change -75.0" in words(probes) and "plain 75.00 on these 12 questions" in words(probes)
    assert [words(row).split()[:3] for row in probes.locator("tbody tr").all()] == [
        ["one", "6", "66.67"],
        ["two", "6", "83.33"],
    ]


def test_a_likely_bad_label_counts_each_reply_once_and_needs_no_unread_one(opened):
    assert listed(opened("shared", "#questions?pattern=same-mistake")) == []
    page = opened("doubts", "#questions?pattern=same-mistake")
    assert page.locator(".question .id").all_inner_texts() == ["q2", "q1"]


def test_one_reply_without_a_price_leaves_the_rest_of_the_cost(opened):
    page = opened("doubts")
    row = page.locator("#scores tbody tr", has_text="best").first
    assert re.search(r"at least \$0.039\d* 1 request had no usage or price", words(row))
    assert "best" in page.locator("#cost table").last.text_content()


def test_notes_show_no_backticks_and_runs_have_their_own_colours(opened):
    page = opened("doubts")
    assert "`" not in page.text_content("header") + page.text_content("main")
    assert "order" in page.locator("#skipped code").all_inner_texts()
    colours = "chips => chips.map(chip => getComputedStyle(chip).getPropertyValue('--tone'))"
    tones = page.locator("#overview .chip").evaluate_all(colours)
    assert len(set(tones)) == len(tones) > 10


def test_a_tags_count_opens_the_questions_that_it_leaves_out(opened):
    page = opened("study")
    count = page.locator("#tags .count").first
    right, of = map(int, count.inner_text().split("/"))
    count.click()
    assert len(listed(page)) == of - right > 0


def test_imported_replies_get_stills_that_are_marked_as_such(opened):
    page = opened("imported")
    here, gone = (page.locator(".question", has_text=name) for name in ("here.mp4", "gone.mp4"))
    assert "did not record what the model saw. These are evenly spaced stills" in words(here)
    assert "Its video was not found." in words(gone) and not gone.locator("img").count()
    sources = here.locator("img").evaluate_all("images => images.map(image => image.src)")
    codes = [clips.read(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))) for source in sources]
    assert {code.clip for code in codes} == {7}
    assert [code.time for code in codes] == pytest.approx([1 + (n + 0.5) / 6 for n in range(12)], abs=0.11)


@pytest.mark.long
def test_real_replies_on_real_clips(opened, reports, shared_data):
    """The replies' choices are model-labelled. Each is paired with a clip that it is not about."""
    videos = sorted(path for path in (shared_data / "clips").iterdir() if path.suffix != ".md")
    replies = [row for file in sorted(shared_data.glob("replies/*.jsonl")) for row in clips.read_lines(file)]
    questions = [
        {"id": f"q{n}", "video": str(videos[n % len(videos)]), "question": "?", "candidates": row["options"]}
        | {"answer": row["choice"] or "A"}
        for n, row in enumerate(replies)
    ]
    # Playwright keeps an event loop running here, beside which no command can start its own.
    for command in write_imported("real", questions, {f"q{n}": row["reply"] for n, row in enumerate(replies)}):
        subprocess.run([sys.executable, "-m", "apieval", *command], check=True)
    shutil.copy("real.html", reports)
    page = opened("real", viewport=PHONE)
    while page.is_visible("#more"):
        page.click("#more")
    read = """cards => cards.map(card => [card.querySelector('.id').textContent,
        card.querySelector('.outcome').textContent, card.querySelector('.reply')?.textContent ?? '',
        card.querySelectorAll('img').length])"""
    cards = {name: rest for name, *rest in page.locator(".question").evaluate_all(read)}
    rows = {row["id"]: row for row in Run("real/run").rows}
    assert cards.keys() == rows.keys() and len(rows) == len(replies)
    for name, (outcome, reply, stills) in cards.items():
        assert (outcome == "correct") == bool(rows[name]["correct"])
        assert reply.split() == inert(rows[name]["reply"]).split()
        assert stills == 12
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_thirty_runs_are_ranked_and_folded(opened):
    page = opened("thirty", "#questions?id=q2&outcome=correct")
    assert page.locator("#question-data").get_attribute("type") == "application/gzip"
    assert page.locator(".answer").count() == 4
    assert page.locator(".reply").first.inner_text() == "C"
    page.click("text=26 more answers. Of all 30, 1 correct")
    page.wait_for_selector(".rest .answer")
    assert page.locator(".answer").count() == 30
    assert page.locator("#scores").bounding_box()["height"] < 2400


@pytest.mark.parametrize("name", ["study", "kinds", "thirty"])
def test_a_phone_shows_counts_and_chance_and_needs_no_sideways_scrolling(opened, name):
    page = opened(name, viewport=PHONE)
    assert re.search(r"chance [\d.<]+,? .* \d+/\d+", words(page.locator("#tasks")))
    page.locator("section:not(#questions) details").evaluate_all("all => all.forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    gaps = """axes => axes.flatMap(axis => {
        const labels = [...axis.querySelectorAll('text')];
        const boxes = labels.map(label => label.getBoundingClientRect()).filter(box => box.width);
        return boxes.slice(1).map((box, place) => box.left - boxes[place].right);
    })"""
    assert min(page.locator(".axis").evaluate_all(gaps)) > 10


def test_a_card_plays_the_sound_and_shows_the_pictures(opened):
    page = opened("sounds", "#questions?id=both")
    beside = page.locator(".question .beside")
    assert words(beside) == "Image 1 Also sent: 2 s of sound and 1 picture."
    picture, sound = (
        base64.b64decode(beside.locator(tag).get_attribute("src").split(",")[1]) for tag in ("img", "audio")
    )
    assert clips.read(Image.open(io.BytesIO(picture))).clip == 50
    assert clips.listen(sound).codes == [(7, 1), (7, 1.5), (7, 2), (7, 2.5)]
    loads = "a => new Promise(done => { a.onloadeddata = a.onerror = () => done(a.duration); a.load(); })"
    assert beside.locator("audio").evaluate(loads) == pytest.approx(2, abs=0.2)
    assert words(opened("sounds", "#questions?id=mute").locator(".beside")) == "The video has no sound."


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE])
def test_a_card_shows_each_tool_call_with_its_own_frames(opened, viewport):
    page = opened("looks", "#questions?id=q2", viewport)
    card = page.locator(".question")
    assert card.locator("figure").count() == 4
    card.get_by_text("Its tool calls").click()
    card.locator(".turn").first.wait_for()
    first, second = card.locator(".turn").all()
    assert first.locator("figcaption").all_inner_texts() == ["1 · 0.20 s", "2 · 0.70 s"]
    assert second.locator("figcaption").all_inner_texts() == ["1 · 1.10 s", "2 · 1.50 s", "3 · 1.80 s"]
    assert first.locator(".call").all_inner_texts() == ['get_frames {"start": 0, "end": 1}', MARKUP + " {}"]
    assert "Error: the only tool is get_frames" in words(first)
    picture = second.locator("img").nth(1).get_attribute("src").partition(",")[2]
    assert clips.read(Image.open(io.BytesIO(base64.b64decode(picture)))) == (2, 1.5)
    assert page.evaluate("!window.hit && document.documentElement.scrollWidth <= innerWidth")
