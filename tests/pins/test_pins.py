"""What the first release stored, sent and printed for each case. Never record these again to pass a test."""

import pytest

from tests import clips
from tests.pins import cases

RECORDED = {line.pop("case"): line for line in clips.read_lines(cases.PINS)}
# A request and its key must be the very same. Rows, records and JSON may gain fields.
EXACT = ("bodies", "key_fields")


def without_new_fields(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: without_new_fields(value, then[name]) for name, value in now.items() if name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_fields, now, then))
    return now


@pytest.mark.parametrize("case", cases.CASES)
def test_a_command_does_what_the_first_release_did(case, fake, monkeypatch):
    monkeypatch.setenv("http_proxy", fake.url)
    monkeypatch.setenv("no_proxy", "")
    observed = cases.observe(case, fake)
    for part, then in RECORDED[case].items():
        assert (observed[part] if part in EXACT else without_new_fields(observed[part], then)) == then, part
