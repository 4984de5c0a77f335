import random

import pytest

from apieval.cli.main import build_app
from tests.seeds import seeds
from tests.shortcuts import ASKING, flags_of, plain_flags

VALUES = ["word", "two words", "0.5", "1,4", '{"top_p": 1}', "a=b", "none", "true", "http://127.0.0.1:1/v1"]


@pytest.mark.parametrize("command", ASKING)
@pytest.mark.parametrize("seed", seeds(1, 10))
def test_the_parser_reads_every_plain_flag_as_the_shortcut_does(command, seed):
    dice, words = random.Random(seed), []
    for flag, (_, kind) in flags_of(command).items():
        if flag == "--engine-args":
            words.append(f"{flag}=--dtype half")
        elif kind is bool:
            words.append(flag)
        elif kind == str | None:
            value = dice.choice(VALUES)
            words += dice.choice([[flag, value], [f"{flag}={value}"]])
        elif kind == list[str] | None:
            words += [flag, dice.choice(VALUES), flag, dice.choice(VALUES)]
    _, bound, _ = build_app().parse_args([command, *words], exit_on_error=False)
    assert len(bound.kwargs) > 60 and plain_flags(command, words) == bound.kwargs
