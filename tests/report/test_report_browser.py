"""The report in a real browser."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests import clips
from tests.conftest import PRICE
from tests.fake.core import reads_the_clip

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
MARKUP = "=1+1</script><script>window.hit=1</script><!--<img id=planted src=planted.png onerror='window.hit=1'>"
ESCAPES, SPELT_OUT = "\x1b[2J\u202e", r"\x1b[2J\u202e"


@contextmanager
def opened(path):
    """Not a fixture: playwright keeps an event loop running, beside which no command can start its own."""
    playwright = pytest.importorskip("playwright.sync_api", reason="pip install playwright to drive the report")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("put chromium on PATH to drive the report")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=["--disable-quic"]).new_page(viewport=LAPTOP)
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.goto(address := Path(path).absolute().as_uri())
        yield page
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert complaints == []


def test_filters_work_and_other_peoples_text_stays_text(run, cli, fake, questions, tmp_path):
    rows = clips.read_lines(questions)
    for row in rows:
        row["video"] = str(questions.with_name(row["video"]))
        row["task"] = row["task"].replace("two", MARKUP + ESCAPES)
    rows[0] |= {"question": MARKUP + ESCAPES + "w" * 200, "candidates": ["0", MARKUP, "2", "3"]}
    file = clips.write_lines(tmp_path / "odd.jsonl", rows)
    fake.model = lambda seen: f"{MARKUP}{ESCAPES} Heron" if seen.codes[0].clip == 0 else reads_the_clip(seen)
    fake.flags["model"] = MARKUP + ESCAPES
    for flags in ([], ["--frames", 2], ["--probe", "reverse"]):
        run(*PRICE, *flags, provider="local", benchmark=file)
    cli("report", "runs")

    with opened("report.html") as page:
        answers, found = page.locator(".answer"), page.locator("#found")
        assert (answers.count(), found.inner_text()) == (20, "36 of 36 answers")
        page.click("#more")
        assert (answers.count(), page.is_visible("#more")) == (36, False)
        page.select_option("#run", "2")
        assert answers.locator(".chip").all_inner_texts() == ["2"] * 12
        page.select_option("#task", label=MARKUP + SPELT_OUT)
        assert found.inner_text() == "6 of 36 answers"
        page.select_option("#outcome", "wrong")
        assert sorted(text.split()[-1] for text in answers.locator(".where").all_inner_texts()) == ["q11", "q5"]
        page.select_option("#task", "")
        page.select_option("#outcome", "")
        page.fill("#words", "hERON")
        assert answers.locator(".reply").all_inner_texts() == [f"{MARKUP}{SPELT_OUT} Heron"]
        assert answers.locator("h3").inner_text().startswith(MARKUP + SPELT_OUT)
        answers.get_by_text("Prompt", exact=True).click()
        assert f"(B) {MARKUP}" in answers.locator(".prompt pre").inner_text()
        widths = "images => Promise.all(images.map(image => image.decode().then(() => image.naturalWidth)))"
        assert answers.locator("img").evaluate_all(widths) == [64, 64]

        assert page.inner_text("h1") == page.title() == f"{MARKUP}{SPELT_OUT} on odd"
        assert MARKUP + SPELT_OUT in page.locator("#tasks .name").all_inner_texts()
        assert (page.evaluate("window.hit"), page.locator("#planted").count()) == (None, 0)
        assert not set(ESCAPES[0] + ESCAPES[-1]) & set(page.content())

        page.set_viewport_size(PHONE)
        page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
        assert page.locator("section").count() == 6
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
