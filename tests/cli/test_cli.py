"""What a slip of the hand gets."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.no_shortcuts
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
        ("run --provider gemini --benchmark Video-MME", "apieval data fetch videomme"),
        ("benchmarks egolife", "egolife is not a built-in benchmark"),
        ("data fetch egolife", "There is no download for egolife. Choose from"),
        ("run --provider gemini --benchmark no/such/folder.csv", "question file.\nGive the path"),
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


@pytest.mark.parametrize("typed", ["sets/lab.xslx", "sets/lab", "sets/Labs.xlsx"])
def test_a_mistyped_question_file_is_found(cli, typed):
    Path("sets").mkdir()
    Path("sets/lab.xlsx").touch()
    assert "Did you mean sets/lab.xlsx?" in cli("data", "check", typed, expect=2).err


def test_a_replay_names_the_question_file_that_it_needs(run, cli, questions, monkeypatch):
    tape = Path("tape.jsonl").absolute()
    run("--limit", 1, "--record", tape)
    monkeypatch.chdir(questions.parent)
    assert "Did you mean questions.jsonl?" in cli("run", "--replay", tape, expect=2).err


def test_a_forgotten_benchmark_flag_is_named(cli, monkeypatch):
    monkeypatch.setenv("APIEVAL_DATA_DIR", "nothing")
    Path("replies.jsonl").write_text('{"id": "a", "reply": "A"}')
    assert "give --benchmark" in cli("score", "--predictions", "replies.jsonl", expect=2).err


def test_one_message_names_every_column_flag(cli):
    Path("lab.csv").write_text("Clip,question,A,B,answer\na.mp4,Which?,cup,pen,pen\n")
    assert '--column video=NAME --column "candidates=A,B"' in cli("data", "check", "lab.csv", expect=2).err


def test_help_is_a_command_too(cli):
    assert cli("help").out == cli("--help").out
    assert "Usage: apieval ls" in cli("help", "ls").out


@pytest.mark.parametrize("cap", ["1.5", "$1.50", " 1.5 "])
def test_a_cap_may_be_written_as_money(cli, cap):
    assert cli(*DEMO.split(), "--max-cost", cap, "--dry-run", "--json").json["cap_usd"] == 1.5


def test_bash_completes_commands_and_flags(cli):
    Path("completion.bash").write_text(cli("completion", "bash").out)
    script = 'source completion.bash; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _apieval; echo "${COMPREPLY[@]}"'
    for words, completed in ((["ta"], "table"), (["run", "--max-c"], "--max-cost")):
        assert subprocess.check_output(["bash", "-c", script, "-", "apieval", *words], text=True).split() == [completed]
