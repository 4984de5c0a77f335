"""The response cache: one file for each key, so that processes and machines can share it without locks."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import platformdirs

from apieval.core.identity import cache_key, entry_checksum
from apieval.core.rows import CacheEntry
from apieval.files import ZIP_SIGNATURE, Json, is_own, json_line, read_own, require_format, write_whole

FORMAT = 1
# The cache's folders, and how each file in them begins.
PARTS = {
    "responses": re.compile(rb'{"format":\d+,"checksum":'),
    "frames": ZIP_SIGNATURE,
    "videos": re.compile(rb'{"(sha256|seconds)":'),
    "summaries": re.compile(rb"apieval summary "),
}
_HEX = "[0-9a-f]"


def cache_folder(given: Path | None) -> Path:
    return given or Path(os.environ.get("APIEVAL_CACHE_DIR") or platformdirs.user_cache_path("apieval")).expanduser()


def files_of(folder: Path, part: str) -> Iterator[tuple[Path, os.stat_result]]:
    """Only what apieval wrote there, whatever else the folder holds."""
    named = (folder / part).glob(f"**/{_HEX * 64}*")
    scratch = (folder / part).glob(f"**/.{_HEX * 32}.tmp")
    for path in chain((path for path in named if is_own(path, PARTS[part], 32)), scratch):
        with suppress(FileNotFoundError):
            yield path, path.stat()


class ResponseCache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, fields: Json, question_id: str = "") -> CacheEntry | None:
        """A damaged entry is a miss."""
        stored = read_own(path := self.path(key := cache_key(fields)))
        if stored is None or not isinstance(stored.get("format"), int):
            return None
        require_format(stored["format"], FORMAT, path)
        entry: CacheEntry | None = stored.get("entry")
        return entry if entry and stored.get("checksum") == entry_checksum(key, entry) else None

    def put(self, key: str, entry: CacheEntry) -> None:
        write_whole(
            self.path(key), json_line({"format": FORMAT, "checksum": entry_checksum(key, entry), "entry": entry})
        )

    def path(self, key: str) -> Path:
        return self.folder / "responses" / key[:2] / f"{key}.json"
