"""The benchmarks by name, and where their data is looked for."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from apieval.benchmarks import question_file, tvbench, vector
from apieval.core.question import Benchmark
from apieval.errors import ApievalError

DEMO_FOLDER = Path(__file__).with_name("demo")


class Source(NamedTuple):
    load: Callable[[Path, Path | None], Benchmark]
    # The data's usual folder name.
    folder: str


SOURCES = {"tvbench": Source(tvbench.load, "TVBench"), "vector": Source(vector.load, "kinetics-dataset")}
_DEFAULTS: dict[str, dict[str, Any]] = {"vector": vector.DEFAULTS, "demo": {"frames": 2}}


def fetch_folder(name: str) -> Path:
    home = os.environ.get("APIEVAL_DATA_DIR") or platformdirs.user_data_path("apieval")
    return Path(home).expanduser() / SOURCES[name].folder


def defaults_of(benchmark: str) -> dict[str, Any]:
    """The settings that a benchmark fixes, known without its data."""
    return dict(_DEFAULTS.get(benchmark.lower(), {}))


def is_named(benchmark: str) -> bool:
    return benchmark.lower() in (*SOURCES, "demo")


def load(benchmark: str, data: Path | None = None, videos: Path | None = None) -> Benchmark:
    for flag, folder in (("--data", data), ("--videos", videos)):
        if folder and not folder.is_dir():
            hint = " A question file goes after --benchmark." if folder.is_file() else ""
            raise ApievalError(f"{flag} {folder} is not a folder.{hint}")
    name, videos = benchmark.lower(), videos and videos.absolute()
    if name == "demo":
        return replace(question_file.load(DEMO_FOLDER / "questions.jsonl"), name="demo", defaults=defaults_of(name))
    if name in SOURCES:
        return SOURCES[name].load((data or _usual_folder(name)).absolute(), videos)
    if not (path := Path(benchmark).expanduser()).is_file():
        raise ApievalError(f"--benchmark {benchmark} is not {', '.join(SOURCES)}, demo or an existing question file.")
    return question_file.load(path, videos or data)


def _usual_folder(name: str) -> Path:
    places = [Path(SOURCES[name].folder), fetch_folder(name)]
    if found := next((place for place in places if place.is_dir()), None):
        return found
    raise ApievalError(
        f"No {name} data in ./{places[0]} or {places[1]}. Give its folder as --data, or get it:\n"
        f"  apieval data fetch {name}"
    )
