"""Tables and reports are published, so what they quote loses its folders, network addresses and secrets."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from apieval.core.records import RunRecord

_ROOT = r"(?:~|\.\.?|[A-Za-z]:|\\)?[/\\]"
_PATH_IN_TEXT = re.compile(rf"(?:file://|(?<![\w/\\:.…-])){_ROOT}(?:[^\s/\\'\"<>]+[/\\]+)+")
# Nothing tells a company's host from a public one, so every address goes.
_ADDRESSES = (
    r"(?!file:)[a-z][a-z\d+]{1,15}://(?:[^\s'\"<>()]*[^\s'\"<>().,;:])",
    r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
    r"\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?(?!\.?\d)",
    r"\[[\da-f]*:[\da-f.]*:[\da-f:.]*\](?::\d+)?",
    r"(?:[\da-f]{1,4}:){7}[\da-f]{1,4}|(?:[\da-f]{1,4}:){1,6}(?::[\da-f]{1,4}){1,6}(?!\w)",
    r"(?:[a-z\d-]{1,63}\.){1,8}(?:internal|local|localdomain|lan|corp|intranet|svc|com|net|org|edu|gov|io|ai|cloud)"
    r"(?:\.[a-z]{2})?(?::\d+)?(?![\w-])",
    r"[a-z][a-z\d.-]{0,250}(?<!\.py):\d{4,5}(?!\w)",
    r"(?<=host=['\"])[^'\"]+",
)
_ADDRESS = re.compile(rf"(?<![\w.-])(?:{'|'.join(_ADDRESSES)})", re.IGNORECASE)
_HIDDEN = "[address]"
# Older runs stored request fields as they were given.
_SECRET_FIELD = re.compile(r"key|token|secret|passw|auth|credential|cookie|signature|header", re.IGNORECASE)
_SECRET = re.compile(
    r"(?i:bearer) \S+|\b(?:sk-|hf_|AIza)[\w-]{8,}|\b(?=[\w-]*\d)(?=[\w-]*[A-Z])[\w-]*[A-Za-z\d]{20}[\w-]*"
)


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


def without_addresses(message: str, hosts: Iterable[str] = ()) -> str:
    """Known `hosts` are found even as bare words."""
    message = _ADDRESS.sub(_HIDDEN, message)
    for host in hosts:
        message = re.sub(rf"(?<![\w-]){re.escape(host)}(?::\d+)?(?![\w-])", _HIDDEN, message, flags=re.IGNORECASE)
    return message


def public_text(message: str, record: RunRecord | None = None, folder: Path | None = None) -> str:
    """With a run's `record` and `folder`, its own hosts and folders are found however they are spelt."""
    record = record or {}
    settings, server = record.get("settings", {}), record.get("server") or {}
    places = [*(record.get("source") or {}).values(), settings.get("model"), Path.cwd(), Path.home()]
    places.append(folder and folder.absolute())
    addresses = filter(None, [settings.get("endpoint"), server.get("address")])
    hosts = [host for address in addresses if (host := urlsplit(f"//{address.rpartition('//')[2]}").hostname)]
    folders = [str(place) for place in places if place and Path(place).is_absolute() and Path(place).name]
    return _SECRET.sub("[secret]", without_folders(without_addresses(message, hosts), folders))


def public_value(value: Any, name: str = "", secret: bool = False) -> Any:
    """A setting's JSON value. Any text inside a field with a telling `name` is taken for a secret."""
    secret = secret or bool(_SECRET_FIELD.search(name))
    if isinstance(value, dict):
        return {key: public_value(item, key, secret) for key, item in value.items()}
    if isinstance(value, list):
        return [public_value(item, secret=secret) for item in value]
    if isinstance(value, str):
        return "[secret]" if secret else public_text(value)
    return value
