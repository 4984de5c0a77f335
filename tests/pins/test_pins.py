"""What release 0.2.0 stored and sent for each case. Never record these again to pass a test."""

import pytest

from tests import clips
from tests.pins import cases

RECORDED = {line["case"]: line for line in clips.read_lines(cases.PINS)}


@pytest.mark.parametrize("case", cases.CASES)
def test_keys_bodies_and_folders_stay(case, proxied):
    now, then = cases.observe(case, proxied), RECORDED[case]
    if case.startswith("local"):
        # A local server may also get a few requests that check it.
        assert len(now["bodies"]) <= len(then["bodies"]) + 4
        now["bodies"] = [body for body in now["bodies"] if body in then["bodies"]]
        now["cache"] = {key: fields for key, fields in now["cache"].items() if key in then["cache"]}
    assert now["bodies"] == then["bodies"]
    assert sorted(now["cache"].values(), key=str) == sorted(then["cache"].values(), key=str)
    assert now["cache"].keys() == then["cache"].keys()
    assert now["folders"] == then["folders"]
