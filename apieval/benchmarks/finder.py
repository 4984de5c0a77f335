"""Finding a file or a folder of frames, also in a folder that was unpacked twice over, or in another letter case."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from apieval.core.cells import folded

_VIDEO_ENDINGS = (
    *(".mp4", ".mkv", ".webm", ".avi", ".mov", ".m4v", ".gif", ".mpg", ".mpeg"),
    *(".flv", ".wmv", ".ogv", ".3gp", ".ts", ".mts"),
)
# A backslash, or a part of a path that is empty or a lone dot.
_UNTIDY = re.compile(r"\\|(?:^|/)\.?(?:/|$)")


def portable(name: str) -> str:
    return str(PurePosixPath(name.replace("\\", "/"))) if _UNTIDY.search(name) else name


class Finder:
    def __init__(self, promised: Iterable[Path] = ()) -> None:
        """It also finds the `promised` files, which a download is yet to bring."""
        self._promised: dict[Path, set[str]] = {}
        for path in promised:
            for entry in (path, *path.parents[:-1]):
                if entry.name in (names := self._promised.setdefault(entry.parent, set())):
                    break
                names.add(entry.name)
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._trees: dict[Path, dict[str, list[Path]]] = {}

    def anywhere(self, root: Path, name: str) -> Path | None:
        """For a data set whose copies differ in their folders, but in which the end of a path, `name`, is unique."""
        if root not in self._trees:
            self._trees[root], visited = {}, set()
            for folder, subfolders, names in os.walk(root, followlinks=True):
                real = os.path.realpath(folder)
                subfolders[:] = [] if real in visited else sorted(subfolders)
                visited.add(real)
                for found in (*names, *subfolders):
                    self._trees[root].setdefault(folded(found), []).append(Path(folder, found))
            for parent in sorted(parent for parent in self._promised if parent.is_relative_to(root)):
                for found in self._promised[parent]:
                    self._trees[root].setdefault(folded(found), []).append(parent / found)
        named = self._trees[root].get(folded(name.rpartition("/")[2]), [])
        fitting = [path for path in named if folded(path.as_posix()).endswith(f"/{folded(name)}")]
        # YouTube's ids differ by letter case.
        return min(fitting, key=lambda path: not path.as_posix().endswith(name), default=None)

    def file(self, folder: Path, name: str) -> Path | None:
        exact = folder / name
        return exact if self._exists(exact) else self._search(folder, PurePosixPath(name).parts)

    def is_folder(self, path: Path) -> bool:
        # Unlike Path's methods, these are calm about a name that is too long or a folder that is closed to us.
        # Hashing a path is slow, and usually nothing is promised.
        return os.path.isdir(path) or (bool(self._promised) and path in self._promised)  # noqa: PTH112

    def _exists(self, path: Path) -> bool:
        return os.path.isfile(path) or self.is_folder(path) or path.name in self._promised.get(path.parent, ())  # noqa: PTH113

    def videos_named(self, folder: Path, name: str) -> list[Path]:
        """The video files that have this name and then an ending."""
        parent, _, stem = name.rpartition("/")
        if name.lower().endswith(_VIDEO_ENDINGS) or not (place := self.file(folder, parent or ".")):
            return []
        listing = self._listing(place)
        found = [entry for ending in _VIDEO_ENDINGS for entry in listing.get(folded(stem) + ending, ())]
        # YouTube's ids differ by letter case.
        return [place / entry for entry in [entry for entry in found if entry.startswith(stem)] or found]

    def _search(self, place: Path, parts: Sequence[str], *, doubled: bool = False) -> Path | None:
        if not parts:
            return place if self._exists(place) else None
        if (child := self._child(place, parts[0])) and (found := self._search(child, parts[1:])):
            return found
        if not doubled and (twin := self._child(place, place.name)):
            return self._search(twin, parts, doubled=True)
        return None

    def has_entries(self, folder: Path) -> bool:
        return bool(self._listing(folder))

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = {}
            there = os.listdir(folder) if os.access(folder, os.R_OK) and folder.is_dir() else []  # noqa: PTH208
            for entry in dict.fromkeys([*there, *self._promised.get(folder, ())]):
                self._listings[folder].setdefault(folded(entry), []).append(entry)
        return self._listings[folder]

    def _child(self, folder: Path, name: str) -> Path | None:
        spellings = self._listing(folder).get(folded(name), [])
        if name in spellings or len(spellings) == 1:
            return folder / (name if name in spellings else spellings[0])
        return None
