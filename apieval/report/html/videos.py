"""Finding the very files that runs showed, wherever they are now."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from apieval.benchmarks.finder import Finder
from apieval.benchmarks.load import load
from apieval.errors import ApievalError
from apieval.media.store.index import VideoIndex
from apieval.report.html.entries import Entry


def find_videos(entries: Sequence[Entry], data: Path | None, videos: Path | None, index: VideoIndex) -> dict[str, Path]:
    """By SHA-256, so that another cut of a video never passes for the one that a model saw."""
    found: dict[str, Path] = {}
    for entry in entries:
        shown = {(s["name"], s["sha256"]) for row, _ in entry.marked.rows() for s in row["segments"]}
        places = _places(entry, {name for name, _ in shown}, data, videos)
        while (lacking := {name for name, sha256 in shown if sha256 not in found}) and (paths := next(places, None)):
            hashes = index.hashes(paths[name] for name in lacking if name in paths)
            found |= {sha256: path for path, sha256 in hashes.items()}
    wanted = {s["sha256"] for entry in entries for row, _ in entry.marked.rows() for s in row["segments"]}
    return {sha256: path for sha256, path in found.items() if sha256 in wanted}


def _places(entry: Entry, names: set[str], data: Path | None, videos: Path | None) -> Iterator[dict[str, Path]]:
    """Videos by name, for each place that has any: first what the flags say, then what the run recorded."""
    source = entry.record.get("source") or {}
    old_data, old_videos = (Path(place) if (place := source.get(name)) else None for name in ("data", "videos"))
    benchmark = source.get("benchmark") or entry.score.benchmark
    pairs = [(data or old_data, videos)] if data or videos else []
    for folders in dict.fromkeys([*pairs, (data or old_data, old_videos), (old_data, old_videos)]):
        try:
            questions = load(benchmark, *folders, split=entry.marked.config.split).questions
        except (ApievalError, OSError):
            continue
        if paths := {s.name: s.path for question in questions for s in question.segments if s.path}:
            yield paths
    # The annotations may have gone while the videos are still there.
    finder = Finder()
    for folder in filter(None, [videos, data, old_videos, old_data]):
        if paths := {name: path for name in names if (path := _file_or_folder(finder, folder.absolute(), name))}:
            yield paths


def _file_or_folder(finder: Finder, folder: Path, name: str) -> Path | None:
    # Unlike Path.is_dir, this is calm about a name that is too long or a folder that is closed to us.
    return finder.file(folder, name) or (folder / name if os.path.isdir(folder / name) else None)  # noqa: PTH112
