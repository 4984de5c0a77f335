"""Providers from other packages, each installed as a folder on the path."""

import re
import sys
from pathlib import Path

import pytest

from tests.conftest import PRICE, ROOT
from tests.fake.core import KEY

SOURCE = """
import apieval
from tests import clips

class Lab(apieval.Provider):
    key_env = "LAB_KEY"
    script = []

    async def ask(self, request):
        if self.script:
            raise self.script.pop()(f"lost {self.key}")
        text = "ABCD"[clips.read(request.frames[0]).clip % 4]
        text += f" ({self.model} {self.extra_body['top_k']} {request.temperature} {request.max_output_tokens})"
        return apieval.Reply(text=text, input_tokens=1000, output_tokens=10)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def package(name, source, *entries):
        info = tmp_path / name / f"{name}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text("\n".join(["[apieval.providers]", *entries]))
        (info.parent / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(info.parent)
        monkeypatch.delitem(sys.modules, name, raising=False)

    return package


def test_a_plugin_runs_under_a_cap_with_retries_and_replays(install, cli, questions):
    install("lab", SOURCE, "Lab = lab:Lab")
    words = ["run", "--provider", "lab", "--model", "m", "--benchmark", questions, "--limit", 3, "--json", *PRICE]
    words += ["--max-cost", 1, "--temperature", 0.5, "--max-output-tokens", 50, "--extra-body", '{"top_k": 7}']
    assert "Set LAB_KEY" in cli(*words, expect=2).err
    Path(".env").write_text(f"LAB_KEY={KEY}")
    sys.modules["lab"].Lab.script += [ValueError, ConnectionError]
    errors = [row["error"] for row in cli(*words, expect=3).rows if row["status"] == "failed"]
    assert errors == ["lab raised ValueError: lost [key]"]
    result = cli(*words, "--record", "tape.jsonl")
    assert (result.json["micro"], result.rows[-1]["reply"][1:]) == (100, " (m 7 0.5 50)")
    assert result.rows[-1]["cost_usd"] == pytest.approx(1040e-6)
    assert "cannot honour --effort" in cli(*words, "--effort", "low", expect=2).err
    Path(".env").unlink()
    assert cli("run", "--replay", "tape.jsonl", "--benchmark", questions, "--json").json["micro"] == 100


def test_a_broken_plugin_harms_only_itself(install, run):
    install("broken", "raise RuntimeError('no GPU')", "broken = broken:It", "anthropic = broken:It", "twin = broken:It")
    install("odd", "class It: pass", "odd = odd:It", "twin = odd:It")
    assert run("--limit", 1, provider="anthropic").json["counts"]["answered"] == 1
    for name, said in {
        "broken": "(RuntimeError: no GPU). Mend or reinstall the package broken",
        "odd": "not a subclass of apieval.Provider",
        "twin": "broken and odd each add",
        "brokn": "Did you mean broken?",
    }.items():
        assert said in run("--model", "m", provider=name, expect=2).err


def test_the_example_in_the_docs(install, cli, fake, questions, monkeypatch):
    page = (ROOT / "docs/models.md").read_text(encoding="utf-8")
    install(
        "acme_provider", re.search(r"```python acme_provider.py\n(.*?)```", page, re.S)[1], "acme = acme_provider:Acme"
    )
    monkeypatch.setenv("ACME_API_KEY", KEY)
    fake.server = "gateway"
    words = ["--provider", "acme", "--model", "m", "--base-url", fake.base_url("acme"), "--benchmark", questions]
    assert cli("run", *words, "--limit", 2, "--system", "Be brief", "--yes", "--json").json["counts"]["answered"] == 2
    assert all(seen.pictures for seen in fake.served)
