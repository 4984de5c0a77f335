"""Which files of a folder are its frames, and in what order."""

import os
import re
from pathlib import Path

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff")
_DIGITS = re.compile(r"(\d+)")


def is_picture_name(name: str) -> bool:
    return name.lower().endswith(PICTURE_SUFFIXES)


def frame_files(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        named = [entry for entry in entries if is_picture_name(entry.name) and not entry.name.startswith(".")]
    # A broken link keeps its place, or every later frame would get the wrong time.
    frames = [entry for entry in named if entry.is_file() or not Path(entry).exists()]
    return sorted(frames, key=lambda entry: (_natural(entry.name), entry.name))


def _natural(name: str) -> list[str | int]:
    parts = _DIGITS.split(name.rpartition(".")[0].casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
