"""What to say of a --benchmark that names nothing."""

import os
import shlex
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from apieval.benchmarks.spec import installed

_QUESTION_FILES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".json", ".jsonl", ".toml")


def not_found(benchmark: str) -> str:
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
