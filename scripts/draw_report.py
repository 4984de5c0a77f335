"""Takes docs/report.png: the report of the replayed demo, at laptop and phone widths. Needs playwright and chromium."""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).parents[1] / "docs" / "report.png"
LAPTOP, PHONE, GAP, HEIGHT = 960, 390, 2, 940


def screenshots(report: Path) -> list[bytes]:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        laptop, phone = (browser.new_page(viewport={"width": width, "height": HEIGHT}) for width in (LAPTOP, PHONE))
        for page in (laptop, phone):
            page.goto(report.as_uri())
            page.wait_for_selector(".question")
        phone.select_option("#outcome", "not-correct")
        phone.evaluate("scrollTo(0, document.getElementById('questions').offsetTop - 24)")
        return [laptop.screenshot(), phone.screenshot()]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for words in (["demo", "--replay", "--out", "demo"], ["report", "demo"]):
            subprocess.run([sys.executable, "-m", "apieval", *words], cwd=folder, check=True)
        shots = screenshots(Path(folder) / "report.html")
    picture = Image.new("RGB", (LAPTOP + GAP + PHONE, HEIGHT), "#c9c7c0")
    for shot, left in zip(shots, (0, LAPTOP + GAP), strict=True):
        picture.paste(Image.open(io.BytesIO(shot)), (left, 0))
    picture.save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
