"""Which tasks the words of --task name."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from apieval.errors import ApievalError


def tasks_named(patterns: Sequence[str], aliases: Mapping[str, Sequence[str]]) -> set[str]:
    """`aliases` has every task. No pattern means all of them."""
    chosen = set() if patterns else set(aliases)
    for pattern in patterns:
        wanted = pattern.casefold()
        matched = {
            task
            for task, others in aliases.items()
            if any(name == wanted or fnmatchcase(name, wanted) for name in (task.casefold(), *others))
        }
        if not matched:
            raise ApievalError(f"--task {pattern} matches no task. The tasks are {', '.join(aliases)}.")
        chosen |= matched
    return chosen
