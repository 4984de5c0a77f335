"""`--constrain` leaves a model only well-formed answers, in each server's own notation."""

import re

import pytest

from apieval_providers.contract import AnswerFormat
from apieval_providers.wire import bodies
from tests.benchmarks.test_vector import Kinetics, synthetic_rows

LOCAL = ["vllm", "sglang", "llama.cpp", "ollama", "plain"]
EVERY_TARGET = [*LOCAL, "openrouter", "gemini", "openai", "anthropic"]
RAMBLING = "Hard to say."


@pytest.fixture(scope="module")
def kinetics(tmp_path_factory):
    files = [(file, rows[:1]) for file, rows in synthetic_rows()]
    return Kinetics(tmp_path_factory.mktemp("kinetics"), files)


@pytest.fixture
def ask(run, fake):
    def call(target, *words, **options):
        fake.server = target
        return run(*words, provider="local" if target in (*LOCAL, "transformers") else target, **options)

    return call


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_a_rambling_model_is_held_to_a_letter(ask, fake, target):
    fake.model = lambda seen: RAMBLING
    common = ["--limit", 1, "--media", "frames", *(["--revision", "v1"] if target in LOCAL else [])]
    (free,), (held,) = ask(target, *common).rows, ask(target, *common, "--constrain").rows
    assert (free["prediction"], held["prediction"]) == (None, "A")
    assert held["settings"]["constrain"]
    allowed = fake.served[-1].constraint
    assert [letter for letter in "ABCDE" if letter in allowed(letter)] == list("ABCD")


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_lists_and_positions_are_constrained_and_the_right_ones_are_allowed(ask, fake, kinetics, target):
    def chatty(seen):
        """The right answer amid other numbers and letters, which only a constraint takes away."""
        symbols = re.findall(r"\b[A-T]\b|\d+", kinetics.answer(seen).rpartition("clip ")[2])
        one = "clip " in kinetics.answer(seen)
        return f"{symbols[0] if one else '[' + ', '.join(symbols) + ']'} or maybe [99, Z]"

    fake.model = chatty
    words = ["--data", kinetics.folder, "--level", 1, "--frames", 10, "--constrain"]
    rows = ask(target, *words, benchmark="vector").rows
    assert {row["kind"] for row in rows} >= {"sequence", "positions"}
    assert [row["id"] for row in rows if not row["correct"] or "maybe" in row["reply"]] == []


def test_a_description_is_not_constrained(ask, fake):
    ask("vllm", "--limit", 1, "--constrain", "--strategy", "describe-first")
    assert [bool(seen.constraint) for seen in fake.served] == [False, True]


def test_a_server_known_to_ignore_constraints_is_refused(ask, fake):
    assert "ignores constraints" in ask("transformers", "--constrain", expect=2).err
    assert not fake.arrived


def test_a_server_that_ignores_the_constraint_is_warned_of(ask, fake):
    fake.model, fake.flags = lambda seen: RAMBLING, {"ignores_constraints": True}
    result = ask("plain", "--limit", 1, "--constrain")
    assert "may ignore --constrain" in result.err
    assert result.rows[0]["prediction"] is None


def test_a_list_has_exactly_its_length():
    form = AnswerFormat([str(number) for number in range(1, 11)], 2)
    replies = ["[1, 10]", "[10, 1]", "[1]", "[1, 2, 3]", "[1, 11]", "1, 2"]
    assert [reply for reply in replies if re.fullmatch(bodies.regex(form), reply)] == replies[:2]
    answer = bodies.json_schema(form)["properties"]["answer"]
    assert (answer["minItems"], answer["maxItems"]) == (2, 2)
