"""The videos, the subtitle file and the pictures that a row names. Nothing is read here."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from apieval.benchmarks.finder import Finder, portable
from apieval.benchmarks.spec import Spec, SubtitleSpec, TaskSpec
from apieval.core.cells import InputRow, RowError, as_list, as_text, filled, folded, is_empty, shown
from apieval.core.question import Attachment, Segment
from apieval.core.subtitles import SubtitleFile
from apieval.files import json_line, read_own, write_whole

MOST_CLIPS, MOST_IMAGES = 64, 32
_SUBTITLE_LIST = ".cache/apieval/subtitles.json"
# A password, and any query but YouTube's, are left out, since a video's name is stored and published.
_URL = re.compile(r"(https?|s3|gs|hf)://(?:[^/@]*@)?([^?#]*)(?:\?(?:[^#]*&)?v=([\w-]+))?", re.IGNORECASE)
_URL_REMEDY = " apieval downloads no URL: save each video there under the end of its URL's path, such as Art/3.mp4."


class RowFiles:
    def __init__(self, spec: Spec, videos: Path, data: Path, promised: Iterable[Path] = ()) -> None:
        self._spec, self._videos, self._data = spec, videos, data
        self._finder = Finder(promised)
        self._find = self._finder.anywhere if spec.find_videos_by_name else self._finder.file
        self._video = cache(self._locate_video)
        self._url_of: dict[Path, str] = {}
        self._lacks_a_url = False
        self._subtitles = spec.subtitles or SubtitleSpec()
        self._subtitle_path = cache(self._locate_subtitles)
        self._subtitle_folders = list(dict.fromkeys([videos, data]))
        self._in_download = set((read_own(data / _SUBTITLE_LIST) or {}).get("names", ()))
        if folder := self._subtitles.folder:
            found = (self._finder.file(place, folder) for place in (data, videos.parent, videos))
            self._subtitle_folders = [path for path in found if path and self._finder.has_entries(path)][:1]

    def remedy(self, task: str) -> str:
        """What to tell a user who lacks a video."""
        return self._spec.remedy(self._videos, task) + (_URL_REMEDY if self._lacks_a_url else "")

    def segments(self, row: InputRow, task: str, about: TaskSpec) -> tuple[Segment, ...]:
        names = row.texts("video") if isinstance(as_list(row.get("video")), list) else [row.text("video")]
        pattern = about.video_name or self._spec.video_name
        interval = row.interval()
        if len(names) > MOST_CLIPS:
            raise RowError(f"`video` may join at most {MOST_CLIPS} clips")
        if len(names) > 1 and interval != (None, None):
            raise RowError("`start` and `end` cannot go with several videos; cut the clips beforehand")
        subtitle_file = self._subtitle_file(row)
        segments = []
        for written in names:
            name = _as_name(written)
            sound_file = self._sound_file(row, task, name)
            if pattern != "{video}":
                name = filled(pattern, row, task=task, video=name)
            path, is_folder = self._video(name)
            rate = self._rate(name, row, about) if is_folder else None
            segments.append(
                Segment(name, path, *interval, rate=rate, subtitle_file=subtitle_file, sound_file=sound_file)
            )
        return tuple(segments)

    def _sound_file(self, row: InputRow, task: str, video: str) -> Path | None:
        pattern = self._spec.sound_name
        return self._find(self._videos, portable(filled(pattern, row, task=task, video=video))) if pattern else None

    def images(self, row: InputRow) -> tuple[Attachment, ...]:
        cells = listed if isinstance(listed := as_list(row.get("images")), list) else [listed]
        if len(cells) > MOST_IMAGES:
            raise RowError(f"`images` may hold at most {MOST_IMAGES} pictures")
        return tuple(filter(None, map(self._image, cells)))

    def _image(self, cell: Any) -> Attachment | None:
        """From a path, a file's bytes, or both as the `datasets` library saves them."""
        if isinstance(cell, dict) and cell.keys() & {"bytes", "path"}:
            cell = cell.get("bytes") or cell.get("path")
        if is_empty(cell):
            return None
        # A row holds bytes as text, which then has a NUL, as no path has.
        if isinstance(cell, str) and "\0" in cell:
            cell = cell.encode(errors="surrogateescape")
        if isinstance(cell, bytes):
            return Attachment(f"image {hashlib.sha256(cell).hexdigest()[:16]}", cell)
        name = portable(as_text(cell, "images"))
        return Attachment(name, self._finder.file(self._videos, name) or self._finder.file(self._data, name))

    def _locate_video(self, name: str) -> tuple[Path | None, bool]:
        if url := _URL.match(name):
            return self._saved_from(url), False
        path = self._find(self._videos, name)
        stem = name.rpartition(".")[0] or name
        for pattern in self._spec.other_video_names:
            path = path or self._find(self._videos, pattern.replace("{name}", name).replace("{stem}", stem))
        path = path or self._with_any_ending(name)
        return path, path is not None and self._finder.is_folder(path)

    def _with_any_ending(self, name: str) -> Path | None:
        fitting = self._finder.videos_named(self._videos, name)
        if len(fitting) > 1:
            raise RowError(
                f"`video` {shown(name)} could be {' or '.join(path.name for path in fitting)}. Write its ending, or "
                f'set video_name = "{{video}}{fitting[0].suffix}" in a TOML file'
            )
        return next(iter(fitting), None)

    def _saved_from(self, url: re.Match[str]) -> Path | None:
        """The file whose path is the longest end of the URL's."""
        parts = [url[3]] if url[3] else [part for part in unquote(url[2]).split("/") if part.strip(".")]
        for name in ("/".join(parts[first:]) for first in range(len(parts))):
            path = self._finder.file(self._videos, name) or self._with_any_ending(name)
            if path and not self._finder.is_folder(path):
                if (other := self._url_of.setdefault(path, url[0])) != url[0]:
                    raise RowError(
                        f"`video` {url[0]} and {other} both end in the file {name}. Keep each video in the folders "
                        "that its URL names"
                    )
                return path
        self._lacks_a_url = True
        return None

    def _rate(self, name: str, row: InputRow, about: TaskSpec) -> float:
        if "frame_rate" in row:
            return row.positive_number("frame_rate")
        if rate := about.frame_rate or self._spec.frame_rate:
            return float(rate)
        raise RowError(
            f"`video` {shown(name)} is a folder. If it holds frames, give their number a second in a column "
            "`frame_rate`, or as `frame_rate` in the benchmark's TOML file"
        )

    def _subtitle_file(self, row: InputRow) -> SubtitleFile | None:
        spec = self._subtitles
        if spec.name == SubtitleSpec.name and "subtitles" not in row:
            return None
        name = portable(filled(spec.name, row))
        path = self._subtitle_path(name)
        # A file that was never fetched must not pass for a video that has no subtitles.
        has_none = folded(Path(name).name) not in self._in_download if self._in_download else self._subtitle_folders
        if path is None and spec.optional and has_none:
            return None
        shift, duration = (row.seconds(folded(column)) if column else None for column in (spec.shift, spec.duration))
        return SubtitleFile(f"{spec.folder}/{name}" if spec.folder else name, path, spec.rule, shift or 0.0, duration)

    def _locate_subtitles(self, name: str) -> Path | None:
        return next(filter(None, (self._find(folder, name) for folder in self._subtitle_folders)), None)


def note_subtitles(spec: Spec, data: Path, in_download: Iterable[Path]) -> None:
    """Where some videos have none, a folder that is fetched in part must say which have."""
    if spec.subtitles and spec.subtitles.optional:
        folder = folded(Path(spec.subtitles.folder).name)
        ending = Path(spec.subtitles.name).suffix.lower()
        own = (path for path in in_download if folded(path.parent.name) == folder or path.suffix.lower() == ending)
        if names := sorted({folded(path.name) for path in own}):
            write_whole(data / _SUBTITLE_LIST, json_line({"names": names}))


@lru_cache(4096)
def _as_name(written: str) -> str:
    if "://" in written and (url := _URL.match(written)):
        return f"{url[1]}://{url[2]}?v={url[3]}" if url[3] else f"{url[1]}://{url[2]}"
    return portable(written)
