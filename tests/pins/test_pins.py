"""What release 0.2.0 stored and sent for each case. Never record these again to pass a test."""

import json
import re

import pytest

from apieval.benchmarks.spec import built_in
from apieval.files import digest
from tests import clips
from tests.pins import cases

RECORDED = {line["case"]: line for line in clips.read_lines(cases.PINS)}
# These benchmarks now show their authors' frames by default.
FORMER_DEFAULTS = {"tomato": {"frames": 16}, "longvideobench": {"frames": 32, "subtitles": True}}
# In these cases, a question about time now gets the true times with its video, and its key has these marks.
TIMED = {
    "gemini --benchmark kinds.jsonl --frames 2": ["frame-times"],
    "gemini --benchmark longvideobench": ["cue-times"],
}
# In these, a copy of an interval held later frames behind an offset. It is now cut exactly, under this mark.
CUT = {"gemini --effort medium --audio": ["exact-end"], "gemini --like": ["exact-end"]}
OFFSETS = re.compile(r'"endOffset": "1\.400s", ("fps": [\d.]+), "startOffset": "[\d.]+s"')
TIMES = re.compile(r"This video is made of frames .*? s\.(?=\\n)\\n\\n|\[[\d.]+ - [\d.]+ s] ")


def without_times(now, marks):
    """As the case would have gone without the marks and what they stand for."""
    marked = {key: fields for key, fields in now["cache"].items() if fields.get("corrections") == [marks]}
    assert marked
    text = TIMES.sub("", json.dumps(now))
    for key, fields in marked.items():
        text = text.replace(key, digest({name: value for name, value in fields.items() if name != "corrections"}))
    now = json.loads(text.replace(f'"corrections": {json.dumps([marks])}, ', ""))
    bodies = sorted({json.dumps(body, sort_keys=True) for body in now["bodies"]})
    return now | {"bodies": list(map(json.loads, bodies))}


@pytest.mark.parametrize("case", cases.CASES)
def test_keys_bodies_and_folders_stay(case, proxied, monkeypatch):
    for name, defaults in FORMER_DEFAULTS.items():
        monkeypatch.setitem(vars(built_in(name)), "defaults", defaults)
    # A local model that does not think is now sent a temperature of 0 by default.
    monkeypatch.setattr("apieval.settings.resolve.GREEDY", None)
    # Beside a question about a span, the others no longer get time labels unasked.
    is_mixed = cases.KINDS in case and not case.startswith("gemini")
    now, then = cases.observe(f"{case} --timestamps" if is_mixed else case, proxied), RECORDED[case]
    for start, marks in (TIMED | CUT).items():
        if case.startswith(start):
            now = without_times(now, marks)
    if case.startswith(tuple(CUT)):
        bodies = {OFFSETS.sub(r"\1", json.dumps(body, sort_keys=True)) for body in then["bodies"]}
        then = then | {"bodies": list(map(json.loads, sorted(bodies)))}
    if case.startswith("openrouter") and "--media video" in case:
        # It is now told to sample a video, as its models do unasked, so the key stays.
        bodies = json.dumps(now["bodies"], sort_keys=True)
        assert '"processing": "static", ' in bodies
        now["bodies"] = json.loads(bodies.replace('"processing": "static", ', ""))
    if case.startswith("local"):
        # A local server may also get a few requests that check it.
        assert len(now["bodies"]) <= len(then["bodies"]) + 4
        now["bodies"] = [body for body in now["bodies"] if body in then["bodies"]]
        now["cache"] = {key: fields for key, fields in now["cache"].items() if key in then["cache"]}
    assert now["bodies"] == then["bodies"]
    assert sorted(now["cache"].values(), key=str) == sorted(then["cache"].values(), key=str)
    assert now["cache"].keys() == then["cache"].keys()
    assert now["folders"] == then["folders"]
