"""--help is short, and --help-all is whole."""

import re

import pytest

from apieval.core.fields import SETTINGS, flag


@pytest.fixture
def listed(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")

    def call(*words):
        shown = cli(*words).out
        return shown, set(re.findall(r"(?m)^\W+(--[\w-]+)", shown))

    return call


def test_run_lists_the_flags_that_most_people_need(listed):
    shown, flags = listed("run", "--help")
    assert len(shown.splitlines()) <= 50 and max(map(len, shown.splitlines())) <= 120
    assert {"--provider", "--effort", "--max-cost", "--out", "--json"} <= flags and len(flags) <= 18
    assert "--help-all" in shown


def test_every_flag_is_listed_on_request(listed):
    flags = listed("run", "--help-all")[1]
    assert flags >= {flag(name) for name, declared in SETTINGS.items() if declared.about.flag != "none"}


@pytest.mark.parametrize(("command", "own"), [("probe", {"--only", "--json"}), ("doctor", {"--json"})])
def test_other_commands_list_their_own(listed, command, own):
    assert listed(command, "--help")[1] == own
