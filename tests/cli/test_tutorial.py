"""The tutorial's commands in order, on made-up questions, with the fake server in place of vLLM and the providers."""

import glob
import shlex
from pathlib import Path

import pytest

from tests.benchmarks.card import write_card
from tests.cli.test_docs import blocks, commands
from tests.conftest import ROOT

PAGE = ROOT / "docs/paper.md"


@pytest.mark.long
def test_the_tutorial_goes_from_a_name_to_the_cards_table(cli, fake, monkeypatch):
    write_card()
    for variable, provider in (("GOOGLE_GEMINI", "gemini"), ("OPENAI", "openai")):
        monkeypatch.setenv(f"{variable}_BASE_URL", fake.base_url(provider))
    fake.server, fake.flags = "vllm", {"model": "Qwen/Qwen3-VL-8B-Instruct"}
    fake.model = lambda seen: "yes" if "Reference answer:" in seen.text else "B"
    printed = []
    for line in (line for language, _, text in blocks(PAGE) if language == "sh" for line in commands(text)):
        line = line.replace("--serve vllm", f"--base-url {fake.base_url('local')}").replace("--fetch", "")
        words = [glob.glob(word)[0] if "*" in word else word for word in shlex.split(line)[1:]]  # noqa: PTH207
        result = cli(*words)
        printed.append(result.err + result.out)
    for language, _, text in blocks(PAGE):
        assert language != "text" or all(line in printed[0] for line in text.splitlines())
    (row,) = cli("table", "runs/card", "--json").json["rows"]
    assert len(row["cells"]) == 7
    assert ["mIoU" in Path(name).read_text() for name in ("results.tex", "methods.tex")] == [False, True]
    assert "the protocol of Qwen3-VL-8B-Instruct" in " ".join(Path("methods.tex").read_text().split())
    assert len(PAGE.read_text().split()) <= 900
