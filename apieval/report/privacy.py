"""A report is passed on, so the names and messages in it lose their folders."""

import re
from collections.abc import Collection, Iterable

_ROOT = r"(?:~|\.\.?|[A-Za-z]:|\\)?[/\\]"
_PATH_IN_TEXT = re.compile(rf"(?:file://|(?<![\w/\\:.…-])){_ROOT}(?:[^\s/\\'\"<>]+[/\\]+)+")


def bare_name(name: str) -> str:
    """For a model or a video, which may be named by its path."""
    return re.split(r"[/\\]", name.rstrip("/\\"))[-1] if re.match(_ROOT, name) else name


def distinct_names(names: Collection[str]) -> dict[str, str]:
    """Each path keeps only as many of its last parts as tell it from the others."""

    def ending(name: str, parts: int) -> str:
        return "/".join(re.split(r"[/\\]+", name.rstrip("/\\"))[-parts:]) if re.match(_ROOT, name) else name

    def shortest(name: str) -> str:
        rivals = [other for other in names if other != name]
        unique = (ending(name, n) for n in range(1, len(name)) if all(ending(o, n) != ending(name, n) for o in rivals))
        return next(unique, bare_name(name))

    return {name: shortest(name) for name in names}


def without_folders(message: str, known: Iterable[str] = ()) -> str:
    """`known` folders are found even with spaces in their names."""
    for folder in sorted(known, key=len, reverse=True):
        message = message.replace(folder, "/…")
    return _PATH_IN_TEXT.sub("…/", message)
