"""Agreement with model-written labels on real replies that hold a span, a number or a list."""

import pytest

from apieval.answers.marking import mark
from tests import clips
from tests.answers.rows import row_of


def reading(kind, case):
    options = case.get("options", ())
    gold = {"span": [0, 1], "number": 1, "sequence": ["A"] * len(options)}[kind]
    return mark(row_of(kind, gold, case["reply"], case["question"], options)).prediction


@pytest.mark.parametrize(("kind", "name"), [("span", "spans"), ("number", "numbers"), ("sequence", "lists")])
def test_real_replies_are_read_as_they_are_meant(shared_data, kind, name):
    cases = clips.read_lines(shared_data / f"field/replies/{name}.jsonl")
    differing = {case["id"]: found for case in cases if (found := reading(kind, case)) not in case["means"]}
    wrong = [found for found in differing.values() if found is not None]
    print(f"{name}: {len(cases) - len(differing)} of {len(cases)} agree, {len(wrong)} wrong")
    assert len(differing) <= 0.07 * len(cases), differing
    assert len(wrong) <= 0.015 * len(cases), differing
