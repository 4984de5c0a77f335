"""Which subtitle file goes with a row. Nothing is read until a run shows subtitles."""

from functools import cache
from pathlib import Path

from apieval.benchmarks.finder import Finder, portable
from apieval.benchmarks.spec import SubtitleSpec
from apieval.core.cells import InputRow, filled, folded
from apieval.core.subtitles import SubtitleFile


class SubtitleFinder:
    def __init__(self, spec: SubtitleSpec | None, data: Path, videos: Path, finder: Finder) -> None:
        self._spec, self._finder = spec or SubtitleSpec(), finder
        self._path = cache(self._find)
        self._folders = list(dict.fromkeys([videos, data]))
        if folder := self._spec.folder:
            found = (finder.file(place, folder) for place in (data, videos.parent, videos))
            self._folders = [path for path in found if path and finder.has_entries(path)][:1]

    def of(self, row: InputRow) -> SubtitleFile | None:
        spec = self._spec
        # In an older table, a column of this name may hold anything.
        if spec.name == SubtitleSpec.name and not isinstance(row.fields.get("subtitles"), str):
            return None
        path = self._path(name := portable(filled(spec.name, row)))
        # Without the whole folder, a run would claim subtitles and show none.
        if path is None and spec.optional and self._folders:
            return None
        shift, duration = (row.seconds(folded(column)) if column else None for column in (spec.shift, spec.duration))
        return SubtitleFile(f"{spec.folder}/{name}" if spec.folder else name, path, spec.rule, shift or 0.0, duration)

    def _find(self, name: str) -> Path | None:
        return next(filter(None, (self._finder.file(folder, name) for folder in self._folders)), None)
