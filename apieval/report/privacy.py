"""A report is passed on, so the names and messages in it lose their folders."""

import re
from collections.abc import Iterable

_ROOT = r"(?:~|\.\.?|[A-Za-z]:|\\)?[/\\]"
_PATH_IN_TEXT = re.compile(rf"(?:file://|(?<![\w/\\:.…-])){_ROOT}(?:[^\s/\\'\"<>]+[/\\]+)+")


def bare_name(name: str) -> str:
    """For a model or a video, which may be named by its path."""
    return re.split(r"[/\\]", name.rstrip("/\\"))[-1] if re.match(_ROOT, name) else name


def without_folders(message: str, known: Iterable[str] = ()) -> str:
    """`known` folders are found even with spaces in their names."""
    for folder in sorted(known, key=len, reverse=True):
        message = message.replace(folder, "/…")
    return _PATH_IN_TEXT.sub("…/", message)
