"""The probe that reorders a question's clips must tell a model that reads their order from one that assumes it."""

from collections import Counter
from pathlib import PurePosixPath

import pytest

from apieval.benchmarks import prompts
from apieval.benchmarks.load import load
from apieval.core.question import LETTERS
from apieval.run.plan.selection import reordered
from tests import clips
from tests.benchmarks.test_vector import Kinetics, synthetic_rows
from tests.specs import VECTOR_FILES

TASKS = ["full_sequence_ordering_L1", "sub_sequence_ordering_L1", "double_event_detection_L1", "single_anomaly_L1"]
TASKS += ["discordant_event_position_identification_ABABAB_L1"]


@pytest.fixture(scope="module")
def kinetics(tmp_path_factory):
    return Kinetics(tmp_path_factory.mktemp("kinetics"), [one for one in synthetic_rows() if one[0].stem in TASKS])


@pytest.fixture
def probed(cli, aimed, kinetics):
    flags = [*aimed("anthropic", "vector"), "--data", kinetics.folder, "--frames", 9]
    return lambda *words: cli("probe", *flags, *words)


def test_a_model_that_reads_the_order_stays_right_and_is_not_biased(probed, fake, kinetics, cli):
    fake.model = kinetics.answer
    result = probed("--only", "reorder-clips", "--json").json
    found = result["probes"]["reorder-clips"]
    assert (found["micro"]["a"], found["micro"]["b"], found["micro"]["questions"]) == (100, 100, 10)
    # One question has a single action between two others, which stays its answer.
    assert (found["biased_ratio"]["micro"]["value"], found["biased_ratio"]["micro"]["questions"]) == (0, 9)
    assert found["biased_ratio"]["tasks"].keys() == set(TASKS) and not found["warnings"]
    assert cli("compare", *result["runs"][::-1], "--json").json["biased_ratio"] == found["biased_ratio"]
    assert "biased ratio" in cli("compare", *result["runs"]).out
    assert "biased_ratio" not in cli("compare", *[result["runs"][1]] * 2, "--json").json


def test_a_model_that_remembers_an_order_is_wholly_biased(probed, fake, kinetics):
    remembered = {}

    def answer(seen):
        question = frozenset(code.clip for code in seen.codes), frozenset(seen.text.replace("?", " ").split())
        return remembered.setdefault(question, kinetics.answer(seen))

    fake.model = answer
    found = probed("--only", "reorder-clips", "--json").json["probes"]["reorder-clips"]
    assert (found["micro"]["a"], found["micro"]["b"], found["biased_ratio"]["micro"]["value"]) == (100, 10, 100)
    lines = probed("--only", "reorder-clips").out.splitlines()
    assert any(line.split()[:3] == ["micro", "9", "100.00"] for line in lines)


def test_it_is_a_default_only_for_joined_clips(probed, cli, aimed, run, fake):
    assert probed("--dry-run", "--json").json["runs"][-1]["name"] == "reorder-clips"
    assert "reorder-clips" not in cli("probe", *aimed(), "--dry-run").out
    for refused in (
        run("--probe", "reorder-clips", expect=2),
        cli("probe", *aimed(), "--only", "reorder-clips", expect=2),
    ):
        assert "needs questions that join several clips" in refused.err
    assert not fake.arrived


def test_every_real_question_gets_the_answer_of_its_new_order(shared_data):
    vector = load("vector", shared_data / "vector")
    rows = {
        f"{PurePosixPath(name).stem}/{row['combination_id']}": row
        for name in VECTOR_FILES
        for row in clips.read_lines(shared_data / "vector/kinetics_jsonl" / name)
    }
    for question in vector.questions:
        row, moved = rows[question.id], reordered(question, 0)
        before = [row["task_subset"][c] if question.template == "task2" else c for c in row["class_order"]]
        classes = dict(zip(question.segments, before, strict=True))
        order = [classes[segment] for segment in moved.segments]
        assert order != before and Counter(moved.segments) == Counter(question.segments)
        if moved.kind == "sequence":
            between = order[order.index(moved.asked[0]) + 1 : order.index(moved.asked[1])] if moved.asked else order
            assert [moved.options[LETTERS.index(letter)] for letter in moved.gold] == between
            text = prompts.render(vector.templates[moved.template], moved)
            assert not moved.asked or 'after "{}" and before "{}"'.format(*moved.asked) in text
        else:
            assert [order[place - 1] for place in moved.gold] == [before[place - 1] for place in question.gold]
            assert moved.gold != question.gold
        if moved.kind == "position":
            odd = order.pop(moved.gold[0] - 1)
            assert order == [name for name in before if name != odd]
