"""What a slip of the hand gets."""

import subprocess
from pathlib import Path

import pytest

DEMO = "run --benchmark demo --provider gemini"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("rnu", 'Did you mean "run"?'),
        ("run --benchmark demo", "Say whom to ask with --provider"),
        ("run --provder gemini", "Did you mean --provider?"),
        ("run --benchmark demo --provider gemeni", "Did you mean gemini?"),
        ("run gemini", "No flag says what `gemini` is"),
        ("run --provider gemini --benchmark tvbnech", "--benchmark tvbnech is not"),
        ("run --provider gemini --data nowhere", "--data nowhere is not a folder"),
        (f"{DEMO} --effort med", "--effort med: it must be 'none'"),
        (f"{DEMO} --max-cost 5,50", "--max-cost 5,50: it must be a valid number.\n"),
        (f"{DEMO} --max-cost 1 --model gemini-3.5-flsh", "Check the model's name"),
        (f"{DEMO} --task color", "The tasks are colour"),
        (f"{DEMO} --fps", "--fps requires an argument"),
        ("score nowhere", "nowhere is not a run's folder"),
    ],
)
def test_a_mistake_is_named(cli, words, said):
    assert said in cli(*words.split(), expect=2).err


@pytest.mark.parametrize("cap", ["1.5", "$1.50", " 1.5 "])
def test_a_cap_may_be_written_as_money(cli, cap):
    assert cli(*DEMO.split(), "--max-cost", cap, "--dry-run", "--json").json["cap_usd"] == 1.5


def test_bash_completes_commands_and_flags(cli):
    Path("completion.bash").write_text(cli("completion", "bash").out)
    script = 'source completion.bash; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _apieval; echo "${COMPREPLY[@]}"'
    for words, completed in ((["ta"], "table"), (["run", "--max-c"], "--max-cost")):
        assert subprocess.check_output(["bash", "-c", script, "-", "apieval", *words], text=True).split() == [completed]
