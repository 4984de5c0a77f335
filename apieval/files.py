"""Reading the files that users bring, and writing ours safely."""

import hashlib
import io
import json
import re
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from apieval.errors import ApievalError

Json = dict[str, Any]
LARGEST_INPUT_BYTES = 256 * 2**20
LARGEST_TOML_BYTES = 2**20
# Unicode, and what Windows saves as plain text in Europe and East Asia.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "gb18030", "big5hkscs", "cp932", "cp949"),
)
_WORD_BEYOND_ASCII = re.compile(rb"(?<![\x30-\xff])[\x30-\x7f]*+[\x80-\xff][\x30-\xff]*")
# How an entry of the frame store begins: with an uncompressed member whose name is "0".
ZIP_SIGNATURE = re.compile(rb"PK\x03\x04.{4}\0\0.{16}\x01\0..0", re.DOTALL)
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


def read_text(path: Path, limit_bytes: int = LARGEST_INPUT_BYTES) -> str:
    """The text of a file in any usual encoding, with plain line ends."""
    import chardet

    try:
        if path.stat().st_size > limit_bytes:
            raise ApievalError(f"{path} is larger than {limit_bytes // 2**20} MB. Check that it is the right file.")
        data = path.read_bytes()
        encoding = chardet.detect(_words_beyond_ascii(data), include_encodings=_ENCODINGS)["encoding"]
        return io.TextIOWrapper(io.BytesIO(data), encoding or "utf-8").read()
    except UnicodeError:
        raise ApievalError(f"{path} is not text in one known encoding. Save it as UTF-8.") from None
    except OSError as error:
        raise ApievalError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _words_beyond_ascii(data: bytes) -> bytes:
    """Only these tell encodings apart. Among all the rest, a few Chinese words would pass for Windows-1252."""
    lines = (line for line in io.BytesIO(data) if not line.isascii())
    words = (found[0] for line in lines for found in _WORD_BEYOND_ASCII.finditer(line))
    return b" ".join(islice(words, 2000))


def read_toml(path: Path) -> Json:
    text = read_text(path, LARGEST_TOML_BYTES)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ApievalError(f"{path} is not valid TOML: it is nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        advice = 'Text needs straight quotes, as in name = "text".'
        if re.search("hex value|escaped", str(error), re.IGNORECASE):
            advice = r"""A backslash in "double quotes" starts an escape. Write a Windows path as 'C:\data\q.csv'."""
        raise ApievalError(f"{path} is not valid TOML: {error}. {advice}") from None


def parse_records(text: str, path: Path) -> list[tuple[str, Any]]:
    return list(json_records(text, path))


def json_records(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    """The values of a JSON array or of JSON Lines, each with words that say where it stands."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    position, line = 0, 1
    while first := _NOT_SPACE.search(text, position):
        start, is_first = first.start(), position == 0
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise ApievalError(
                f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
                "It must be a JSON array, or one JSON object a line."
            ) from None
        except RecursionError:
            raise ApievalError(f"{path}, line {line}: nested too deeply. Check that it is the right file.") from None
        except ValueError as error:
            raise ApievalError(f"{path}, from line {line}: {error}") from None
        if is_first and isinstance(value, list) and not _NOT_SPACE.search(text, position):
            yield from ((f"row {index}", item) for index, item in enumerate(value))
        else:
            yield f"line {line}", value
        line += text.count("\n", start, position)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    fields: Json = {}
    for name, value in pairs:
        if name in fields and fields[name] != value:
            raise ValueError(f"an object gives `{name}` twice. Keep one.")
        fields[name] = value
    return fields


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), check_circular=False)


def digest(value: Any) -> str:
    return hashlib.sha256(_canonical(value).encode()).hexdigest()


def digest_of_list(items: Iterator[Any]) -> str:
    """The `digest` of their list, which is never held whole."""
    total, comma = hashlib.sha256(b"["), b""
    while some := list(islice(items, 1000)):
        total.update(comma + _canonical(some)[1:-1].encode())
        comma = b","
    total.update(b"]")
    return total.hexdigest()


def json_line(value: Any, *, sort_keys: bool = False) -> bytes:
    # ASCII only, so that no reply can break a line or hold an unpaired surrogate.
    return json.dumps(value, sort_keys=sort_keys, separators=(",", ":")).encode() + b"\n"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once it is whole, so readers need no lock."""
    if not (folder := path.parent).is_dir():
        folder.mkdir(parents=True, exist_ok=True)
    scratch = folder / f".{uuid.uuid4().hex}.tmp"
    try:
        yield scratch
        scratch.replace(path)
    except BaseException:
        scratch.unlink(missing_ok=True)
        raise


def write_whole(path: Path, data: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(data)


def is_own(path: Path, signature: re.Pattern[bytes], within_bytes: int = 2**16) -> bool:
    """Whether a file begins as one of ours does. apieval deletes or replaces no other."""
    try:
        with path.open("rb") as file:
            return bool(signature.match(file.read(within_bytes)))
    except OSError:
        return False


def require_replaceable(path: Path, flag: str, kind: str, signature: re.Pattern[bytes]) -> None:
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_own(path, signature))):
        raise ApievalError(f"{flag} {path} exists and is not {kind} from apieval. Move it, or give another path.")


def parse_own(data: bytes) -> Any:
    """What `json_line` wrote."""
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError:
        # The fast parser takes no NaN and no unpaired surrogate, and a reply may hold either.
        return json.loads(data)


def read_own(path: Path) -> Json | None:
    """A file of ours that can be made again: missing and damaged are the same."""
    try:
        value = parse_own(path.read_bytes())
    except (OSError, ValueError):
        return None
    return value if isinstance(value, dict) else None


def require_format(found: Any, newest: int, path: Path) -> None:
    if not isinstance(found, int):
        raise ApievalError(f"{path} has no format version, so apieval did not write it. Check the path.")
    if found > newest:
        raise ApievalError(f"{path} has format {found}, and this apieval reads up to {newest}. Upgrade apieval.")
