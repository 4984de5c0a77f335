"""What the first release stored, sent and printed for each case. Never record these again to pass a test."""

import json

import pytest

from tests import clips
from tests.pins import cases

RECORDED = {line.pop("case"): line for line in clips.read_lines(cases.PINS)}
# A request, but for ADDED, and its key must be the very same. Rows, records and JSON may gain fields.
EXACT = ("bodies", "key_fields")
# The only fields that a body has gained. None of them changes an answer. A batch is not streamed.
STREAMED = {"stream": True}
ADDED = {
    "gemini": {"store": False},
    "openai": STREAMED,
    "anthropic": STREAMED,
    "openrouter": STREAMED,
    "local": STREAMED | {"stream_options": {"include_usage": True}},
}


def expected(case):
    added = ADDED[case.split()[0]]
    if "--tier batch" in case:
        added = {name: value for name, value in added.items() if name not in STREAMED}
    bodies = [body | added for body in RECORDED[case]["bodies"]]
    return RECORDED[case] | {"bodies": sorted(bodies, key=lambda body: json.dumps(body, sort_keys=True))}


def without_new_fields(now, then, name=None):
    # A worst case has risen where it left out a surcharge or --extra-body, and a score may have more notes.
    if name in ("worst_usd", "worst_request_usd") and then <= now <= then * 1.11:
        return then
    if name in ("notes", "warnings"):
        return [note for note in now if note in then]
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: without_new_fields(value, then[name], name) for name, value in now.items() if name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_fields, now, then))
    return now


@pytest.mark.parametrize("case", cases.CASES)
def test_a_command_does_what_the_first_release_did(case, fake, monkeypatch):
    monkeypatch.setenv("http_proxy", fake.url)
    monkeypatch.setenv("no_proxy", "")
    observed = cases.observe(case, fake)
    for part, then in expected(case).items():
        assert (observed[part] if part in EXACT else without_new_fields(observed[part], then)) == then, part
