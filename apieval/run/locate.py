"""Finding the very files that a stored run showed, wherever they are now."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from apieval.benchmarks.finder import Finder
from apieval.benchmarks.load import load
from apieval.core.identity import SOUND_MARK, sound_mark
from apieval.core.question import Attachment, Question
from apieval.core.records import RunRecord
from apieval.core.rows import Row, SegmentRecord
from apieval.errors import ApievalError
from apieval.media.store.index import VideoIndex
from apieval.run.plan.images import identified


class Folders(NamedTuple):
    """--data and --videos, if those have moved since the run."""

    data: Path | None = None
    videos: Path | None = None


def locate_videos(
    record: RunRecord, segments: Iterable[SegmentRecord], moved: Folders, index: VideoIndex
) -> dict[str, Path]:
    """By SHA-256, so that another cut of a video never passes for the one that the model saw."""
    lacking = {(segment["name"], segment["sha256"]) for segment in segments}
    wanted = {sha256 for _, sha256 in lacking}
    found: dict[str, Path] = {}
    for paths in _places(record, {name for name, _ in lacking}, moved):
        hashes = index.hashes(paths[name] for name, _ in lacking if name in paths)
        found |= {sha256: path for path, sha256 in hashes.items() if sha256 in wanted}
        lacking = {(name, sha256) for name, sha256 in lacking if sha256 not in found}
        if not lacking:
            break
    return found


class Attached(NamedTuple):
    """The pictures that some rows showed, by their hashes, and their sound files, by their marks."""

    images: dict[str, Path | bytes]
    sounds: dict[str, Path]

    def sound_of(self, segment: SegmentRecord) -> Path | None:
        return next((self.sounds[mark] for mark in segment.get("corrections", ()) if mark in self.sounds), None)


def locate_attached(record: RunRecord, rows: Iterable[Row], moved: Folders, index: VideoIndex) -> Attached:
    found = Attached({}, {})
    if not (
        wanted := {row["id"]: row for row in rows if row.get("images") or any(map(has_sound_file, row["segments"]))}
    ):
        return found
    # Questions that were given in Python have only the names of their files.
    names = {image["name"] for row in wanted.values() for image in row.get("images", ())}
    images = [Attachment(name, path) for paths in _by_name(record, names, moved) for name, path in paths.items()]
    sounds: list[Path] = []
    for question in chain.from_iterable(recorded_questions(record, moved)):
        if question.id in wanted:
            images += question.images
            sounds += (segment.sound_file for segment in question.segments if segment.sound_file)
    for image in map(identified, dict.fromkeys(images)):
        if isinstance(image, Attachment) and image.source:
            found.images[image.sha256] = image.source
    found.sounds.update((sound_mark(sha256), path) for path, sha256 in index.hashes(sounds).items())
    return found


def has_sound_file(segment: SegmentRecord) -> bool:
    return any(mark.startswith(SOUND_MARK) for mark in segment.get("corrections", ()))


def locate_by_name(record: RunRecord, names: set[str], moved: Folders) -> dict[str, Path]:
    """For imported replies, which have no hashes."""
    found: dict[str, Path] = {}
    for paths in _places(record, names, moved):
        found = {name: paths[name] for name in names & paths.keys()} | found
        if len(found) == len(names):
            break
    return found


def recorded_questions(record: RunRecord, moved: Folders) -> Iterator[list[Question]]:
    """The run's benchmark, from each place where it still loads."""
    benchmark = (record.get("source") or {}).get("benchmark") or record["benchmark"]["name"]
    inputs = record.get("inputs") or {}
    reading = inputs.get("column") or (), inputs.get("answers")
    for folders in _candidates(record, moved):
        with suppress(ApievalError, OSError):
            yield list(load(benchmark, *folders, *reading, split=record["settings"].get("split")).questions)


def _candidates(record: RunRecord, moved: Folders) -> list[Folders]:
    """First what the flags say, then what the run recorded."""
    source = record.get("source") or {}
    recorded = Folders(*(Path(place) if (place := source.get(part)) else None for part in Folders._fields))
    data = moved.data or recorded.data
    candidates = [Folders(data, moved.videos or recorded.videos), Folders(data, moved.videos), recorded]
    return list(dict.fromkeys(candidates))


def _by_name(record: RunRecord, names: set[str], moved: Folders) -> Iterator[dict[str, Path]]:
    finder = Finder()
    for folder in dict.fromkeys(folder for folders in _candidates(record, moved) for folder in folders if folder):
        yield {name: path for name in names if (path := finder.file(folder.absolute(), name))}


def _places(record: RunRecord, names: set[str], moved: Folders) -> Iterator[dict[str, Path]]:
    """Videos by name. The annotations are slow to read and may have gone, so they come last."""
    yield from _by_name(record, names, moved)
    for questions in recorded_questions(record, moved):
        yield {s.name: s.path for question in questions for s in question.segments if s.path}
