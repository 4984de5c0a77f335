"""Which cases of a test run by default, and which only with `-m long`."""

import pytest


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def seeds(quick, in_all):
    return [*range(quick), *map(long, range(quick, in_all))]
