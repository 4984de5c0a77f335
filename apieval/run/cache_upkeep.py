"""`apieval cache`: what the cache holds, and making room in it."""

import time
from pathlib import Path
from typing import NamedTuple

from apieval.storage.cache import PARTS, ResponseCache, cache_folder, files_of

# A scratch file younger than this may be another run's work in hand.
_SCRATCH_S = 3600


class PartSize(NamedTuple):
    files: int
    bytes: int


def measure(cache_dir: Path | None) -> tuple[Path, dict[str, PartSize]]:
    """The cache's folder, and the size of each of its parts."""
    folder = cache_folder(cache_dir)
    sizes = {part: [status.st_size for _, status in files_of(folder, part)] for part in PARTS}
    return folder, {part: PartSize(len(found), sum(found)) for part, found in sizes.items()}


def prune(cache_dir: Path | None, older_than_days: float, *, responses: bool) -> int:
    """Returns the bytes freed."""
    freed = 0
    for part in (part for part in PARTS if responses or part != "responses"):
        for path, status in list(files_of(cache_folder(cache_dir), part)):
            least_age_s = max(older_than_days * 86_400, _SCRATCH_S if path.suffix == ".tmp" else 0)
            if status.st_mtime <= time.time() - least_age_s:
                path.unlink(missing_ok=True)
                freed += status.st_size
    if responses:
        ResponseCache(cache_folder(cache_dir)).tidy_index()
    return freed
