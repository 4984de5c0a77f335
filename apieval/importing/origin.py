"""What the names of another tool's files, and the results file beside them, say of the run that wrote them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from apieval.benchmarks.spec import BUILT_IN, built_in
from apieval.core.question import Benchmark
from apieval.errors import ApievalError
from apieval.files import read_text

_LOG_NAME = re.compile(r"(?P<time>.*?)_?samples_(?P<task>.+)")
_TIME = re.compile(r"\d{8}_\d{6}")
_WITH_SUBTITLES = re.compile(r"\b(?:w subtitles?|subs?|(?:val|test) i)\b")
_WITHOUT_SUBTITLES = re.compile(r"\b(?:nosubs?|wo subtitles?|(?:val|test) v)\b")
# By a name's letters and digits. The tools shorten a few.
_BENCHMARKS = {name.replace("_", ""): name for name in BUILT_IN} | {
    "charades": "charades_sta",
    "activitynet": "activitynet_qa",
    "ovo": "ovo_bench",
}


class _Mention(NamedTuple):
    """The parts of a file's name that spell a benchmark."""

    start: int
    stop: int
    name: str


def benchmark_of(paths: Sequence[Path], given: str | None) -> str | None:
    """Both tools put the benchmark into a file's name. None if no name says anything."""
    named = {found.name: path for path in paths for found in list(_benchmarks_among(path.stem.split("_")))[:1]}
    if len(named) > 1:
        raise ApievalError(
            f"These files are of different benchmarks: {', '.join(named)}. Score one benchmark at a time, "
            f"with files such as {next(iter(named.values()))}."
        )
    if given:
        return given
    for path in paths:
        log = _LOG_NAME.fullmatch(path.stem)
        if log and not any(_benchmarks_among(path.stem.split("_"))):
            raise ApievalError(
                f"{path} is a log of {log['task']}, which is not built in. Give its questions as --benchmark FILE. "
                "If it is a built-in benchmark under another name, name that with --benchmark."
            )
    return next(iter(named), None)


def split_of(paths: Sequence[Path], benchmark: str) -> str | None:
    """The split that the names give right after the benchmark, as in temporalbench_long_qa."""
    spec = built_in(benchmark)
    words = {_words_after_benchmark(path).partition(" ")[0] for path in paths}
    return next((name for name in spec.splits if words == {name}), None) if spec else None


def model_of_log(path: Path) -> str:
    if isinstance(name := _results_beside(path).get("model_name"), str) and name.strip("/"):
        return name.rstrip("/").rpartition("/")[2]
    # lmms-eval names a log's folder after the model, with two underscores for a slash.
    folder = path.absolute().parent.name
    if "__" in folder.strip("_") or (folder and _TIME.match(path.name)):
        return folder.strip("_").rpartition("__")[2]
    return path.stem


def model_of_table(path: Path) -> str:
    parts = path.stem.split("_")
    return next(("_".join(parts[: found.start]) for found in _benchmarks_among(parts) if found.start), path.stem)


def is_results_file(path: Path) -> bool:
    return bool(_TIME.match(path.name)) and path.name.endswith("_results.json")


def settings_of(path: Path, benchmark: Benchmark) -> dict[str, Any]:
    """Under the names of our own settings. `variant` is the tool's name for the way in which it asked."""
    settings: dict[str, Any] = {}
    words = _after_benchmark(path, benchmark)
    if frames := re.search(r"\b(\d{1,6})frames?\b", words):
        settings["frames"] = int(frames[1])
    if fps := re.search(r"\b(\d{1,3}(?:\.\d+)?)fps\b", words):
        settings["fps"] = float(fps[1])
    if variant := "_".join(re.sub(r"[\d.]+(?:frames?|fps)\b", "", words).split()):
        settings["variant"] = variant
    if _WITHOUT_SUBTITLES.search(words):
        settings["subtitles"] = False
    elif _WITH_SUBTITLES.search(words):
        settings["subtitles"] = True
    return settings | _logged_settings(path)


def _logged_settings(path: Path) -> dict[str, Any]:
    """Only numbers are taken, since a model's arguments may hold a key."""
    results = _results_beside(path)
    log = _LOG_NAME.fullmatch(path.stem)
    config = _arguments(results.get("config"))
    task = _arguments(_arguments(results.get("configs")).get(log["task"] if log else ""))
    generation = _arguments(task.get("generation_kwargs")) | _arguments(config.get("gen_kwargs"))
    model = _arguments(config.get("model_args"))
    values = {
        "max_output_tokens": generation.get("max_new_tokens"),
        "temperature": generation.get("temperature"),
        "max_frames": model.get("max_frames_num", model.get("max_num_frames")),
        "fps": model.get("fps"),
        "max_pixels": model.get("max_pixels"),
    }
    numbers = {name: float(text) for name in values if re.fullmatch(r"\d{1,12}(\.\d+)?", text := str(values[name]))}
    return {name: int(value) if name.startswith("max_") else value for name, value in numbers.items()}


def _arguments(value: Any) -> dict[str, Any]:
    """An object, or lmms-eval's `a=1,b=2`."""
    if isinstance(value, str):
        return {name.strip(): text.strip() for name, _, text in (pair.partition("=") for pair in value.split(","))}
    return value if isinstance(value, dict) else {}


def _results_beside(path: Path) -> Mapping[str, Any]:
    log = _LOG_NAME.fullmatch(path.stem)
    if not log or not (results := path.with_name(f"{log['time']}_results.json")).is_file():
        return {}
    try:
        return _arguments(json.loads(read_text(results)))
    except (ValueError, RecursionError):
        raise ApievalError(f"{results} is not JSON. Restore it, or move it away from {path.name}.") from None


def _words_after_benchmark(path: Path) -> str:
    parts = path.stem.split("_")
    stop = next((found.stop for found in _benchmarks_among(parts)), len(parts))
    return _spaced(" ".join(parts[stop:]))


def _after_benchmark(path: Path, benchmark: Benchmark) -> str:
    """The words of a file's name that follow the benchmark and any task of it."""
    words = _words_after_benchmark(path)
    names = [*benchmark.counts, *(alias for aliases in benchmark.aliases.values() for alias in aliases)]
    for name in sorted(map(_spaced, names), key=len, reverse=True):
        words = re.sub(rf"^{re.escape(name)}\b ?", "", words)
    return words


def _spaced(name: str) -> str:
    return " ".join(re.findall(r"[a-z\d.]+", name.lower()))


def _benchmarks_among(parts: Sequence[str]) -> Iterator[_Mention]:
    """At one place the longest comes first, since videomme_v2 is not videomme."""
    for start in range(len(parts)):
        for stop in range(min(start + 3, len(parts)), start, -1):
            if name := _BENCHMARKS.get("".join(parts[start:stop]).replace("-", "").lower()):
                yield _Mention(start, stop, name)
