"""What the words of --benchmark and --task name, and what to say if they name nothing."""

import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from apieval.benchmarks.spec import installed
from apieval.core.external import is_external
from apieval.errors import ApievalError

_QUESTION_FILES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".json", ".jsonl", ".toml")


def not_found(benchmark: str) -> str:
    if is_external(benchmark):
        return f"{benchmark} is a task of lmms-eval, which keeps its own data. Check it with `apieval run --dry-run`."
    return (
        f"{benchmark} is not a built-in benchmark or an existing question file.{did_you_mean(benchmark)}\n"
        f"Give the path of your questions, or one of {', '.join(installed())}. For any other benchmark, give the path "
        "of its annotation file, or of a TOML file that describes it (docs/own-questions.md)."
    )


def did_you_mean(benchmark: str) -> str:
    """A sentence with a space before it, or nothing. It offers only files: LVBench is no misspelling of TVBench."""
    path = Path(os.path.expanduser(benchmark))  # noqa: PTH111
    files: dict[str, Path] = {}
    with suppress(OSError, ValueError):
        files = {f.name.lower(): f for f in sorted(path.parent.iterdir()) if f.suffix.lower() in _QUESTION_FILES}
    # A cassette knows its question file by the name without the suffix.
    meant = [file for file in files.values() if file.stem == path.name]
    if path.suffix and not meant:
        meant = [files[name] for name in get_close_matches(path.name.lower(), files, 1, 0.75)]
    names = [shlex.quote(str(file)) for file in meant if file != path]
    return f" Did you mean {' or '.join(names)}?" if names else ""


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
