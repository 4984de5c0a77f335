"""The docs' examples, run in order for each page, with every provider pointed at the fake server."""

import itertools
import re
import shlex
from pathlib import Path

import pytest

import apieval
from apieval.cli.main import _spelt_out, build_app
from apieval.core.fields import SETTINGS
from apieval.settings.fields import Settings
from tests import clips
from tests.benchmarks import samples
from tests.conftest import ROOT
from tests.shortcuts import ASKING, plain_flags

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# Their examples need servers or runs that only a reader has, so their flags are checked and no more.
ONLY_CHECKED = ("local-servers.md",)
# test_tutorial.py runs its examples, and checks what they make.
TUTORIAL = "paper.md"
NEEDS_THE_WORLD = re.compile(r"data fetch|--max-disk|^export ")


def blocks(page):
    return re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


RUNNABLE = [
    p for p in PAGES if p.name not in (*ONLY_CHECKED, TUTORIAL) and any(kind == "sh" for kind, _, _ in blocks(p))
]


def commands(text):
    return [line.strip().removeprefix("exec ") for line in text.replace("\\\n", " ").splitlines()]


def check_example(words, cli, fake):
    """It must succeed, write the files that it names, and keep to its cap."""
    if "--fetch" in words:
        # A few made-up questions stand in for the download.
        name = words[words.index("--benchmark") + 1]
        words = [
            *(word for word in words if word != "--fetch"),
            "--data",
            samples.write(samples.SAMPLES[name].files, name),
        ]
    billed, arrived = fake.bill, len(fake.arrived)
    outcome = cli(*words)
    values = dict(itertools.pairwise(words))
    if "--json" in words:
        assert outcome.json
    if "--dry-run" in words:
        assert len(fake.arrived) == arrived
        return
    for path in (Path(values[flag]) for flag in ("--out", "--record", "--save", "--budget") if flag in values):
        assert any(path.iterdir()) if path.is_dir() else path.stat().st_size
    assert fake.bill - billed <= float(values.get("--max-cost", "inf"))
    if words[0] == "run":
        for folder in re.findall(r"^Run: (.*)", outcome.out + outcome.err, re.MULTILINE):
            counts = apieval.score(apieval.load_run(folder)).counts
            assert counts["answered"] and not counts["failed"]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_examples_run(page, cli, fake, tiny_tvbench, monkeypatch):
    for variable, provider in (("GOOGLE_GEMINI", "gemini"), ("OPENAI", "openai"), ("ANTHROPIC", "anthropic")):
        monkeypatch.setenv(f"{variable}_BASE_URL", fake.base_url(provider))
    fake.model = lambda seen: "yes" if "Reference answer:" in seen.text else "A"
    for name in "ab":
        clips.make(Path(f"clips/{name}.mp4"))
    for language, file, text in blocks(page):
        if file:
            Path(file).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(text, {})
        elif language == "sh":
            for program, *words in (shlex.split(line) for line in commands(text) if not NEEDS_THE_WORLD.search(line)):
                if program == "apieval":
                    check_example(words, cli, fake)
                else:
                    assert (program, pytest.main(words)) == ("pytest", 0)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_flags_and_links_exist(page):
    for language, _, text in blocks(page):
        for line in commands(text) if language in ("sh", "bash", "console") else []:
            if line.startswith("apieval "):
                words = shlex.split(re.sub(r"\$\w+", "0", line), comments=True)[1:]
                flags = plain_flags(words[0], words[1:]) if words[0] in ASKING else None
                flags = flags or build_app().parse_args(_spelt_out(words), exit_on_error=False)[1].kwargs
                if words[0] in ASKING:
                    Settings(**{name: value for name, value in flags.items() if name in SETTINGS})
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
