"""The names that --benchmark takes, and what a mistyped one probably meant."""

import os
import shlex
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from apieval.benchmarks import plugins
from apieval.benchmarks.spec import BUILT_IN

_QUESTION_FILES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".json", ".jsonl", ".toml")


def installed() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *plugins.names()]))


def did_you_mean(benchmark: str) -> str:
    """A sentence with a space before it, or nothing."""
    path, files = Path(os.path.expanduser(benchmark)), list[Path]()  # noqa: PTH111
    with suppress(OSError, ValueError):
        files = sorted(file for file in path.parent.iterdir() if file.suffix.lower() in _QUESTION_FILES)
    # A cassette knows its question file by the name without the suffix.
    meant = [str(file) for file in files if file.stem == path.name]
    known = {name: name for name in installed()} | {file.name.lower(): str(file) for file in files}
    meant = meant or [known[name] for name in get_close_matches(path.name.lower(), known, 1, 0.75)]
    meant = [name for name in meant if name != benchmark]
    return f" Did you mean {' or '.join(map(shlex.quote, meant))}?" if meant else ""
