"""The response cache: one file for each key, so that processes and machines can share it without locks."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import cast

import platformdirs

from apieval.core.identity import cache_key, entry_checksum
from apieval.core.rows import CacheEntry, Loss
from apieval.files import ZIP_SIGNATURE, Json, digest, is_own, json_line, read_own, require_format, write_whole
from apieval.storage import migrations
from apieval.storage.batch_log import BatchLog
from apieval_providers.json_values import dig

FORMAT = 1
# The cache's folders, and how each file in them begins.
PARTS = {
    "responses": re.compile(rb'{"format":\d+,"checksum":'),
    "frames": ZIP_SIGNATURE,
    "videos": re.compile(rb'{"(sha256|seconds)":'),
    "summaries": re.compile(rb"apieval summary "),
}
_HEX = "[0-9a-f]"
# Of a cache that has no index yet. Keys are random, so these are a fair sample.
_INDEXED_AT_FIRST = 5000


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
    """Beside the responses, index/ holds what finds one by other means than its key, in files that are written once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._index = folder / "index"
        # By the folder of a model's notes, and by a job's file.
        self._limits: dict[str, set[int]] = {}
        self._losses: dict[str, list[Loss]] = {}
        self._jobs: dict[Path, tuple[Path, set[str]]] = {}

    def get(self, fields: Json, question_id: str = "") -> CacheEntry | None:
        return self._read(cache_key(fields))

    def put(self, key: str, entry: CacheEntry, sent_key: str | None = None) -> None:
        self._note_limit(entry["fields"])
        write_whole(
            self.path(key), json_line({"format": FORMAT, "checksum": entry_checksum(key, entry), "entry": entry})
        )
        if sent_key:
            write_whole(self._sent_path(sent_key), json_line({"key": key}))

    def path(self, key: str) -> Path:
        return self.folder / "responses" / key[:2] / f"{key}.json"

    def get_sent(self, sent_key: str) -> CacheEntry | None:
        """The last reply to the very same request, whichever settings led to it."""
        key = dig(read_own(self._sent_path(sent_key)), "key")
        return self._read(key) if isinstance(key, str) else None

    def limits(self, fields: Json) -> set[int]:
        """The output limits under which it may hold this model's replies."""
        if not self._limits and not self._index.exists():
            self._index_older_entries()
        return self._noted_limits(_model_of(fields))

    def losses(self, fields: Json) -> list[Loss]:
        if (model := _model_of(fields)) not in self._losses:
            found = map(read_own, (self._index / model).glob("loss-*"))
            self._losses[model] = [cast(Loss, loss) for loss in found if loss]
        return self._losses[model]

    def note_loss(self, fields: Json, loss: Loss) -> None:
        self.losses(fields).append(loss)
        write_whole(self._index / _model_of(fields) / f"loss-{digest(loss)[:16]}", json_line(loss))

    def note_job(self, job: str, run: Path, keys: Iterable[str]) -> None:
        """A claim ends with its process, and a batch job lives on."""
        write_whole(self._index / "jobs" / f"{job}.json", json_line({"run": str(run.resolve()), "keys": list(keys)}))

    def forget_job(self, job: str) -> None:
        (self._index / "jobs" / f"{job}.json").unlink(missing_ok=True)

    def run_awaiting(self, key: str) -> Path | None:
        """The folder of a run that has this request in a batch job which is still out."""
        for path in (self._index / "jobs").glob("*.json"):
            if path not in self._jobs and (note := read_own(path)):
                self._jobs[path] = Path(note["run"]), set(note["keys"])
            run, keys = self._jobs.get(path, (path, set()))
            if key in keys and BatchLog(run).is_out(path.stem):
                return run
        return None

    def tidy_index(self) -> None:
        """After responses have been pruned."""
        for path in (self._index / "sent").glob(f"*/{_HEX * 64}"):
            if not self.path(str(dig(read_own(path), "key"))).exists():
                path.unlink(missing_ok=True)

    def _read(self, key: str) -> CacheEntry | None:
        """A damaged entry is a miss."""
        stored = read_own(path := self.path(key))
        if stored is None or not isinstance(stored.get("format"), int):
            return None
        require_format(stored["format"], FORMAT, path)
        entry = stored.get("entry")
        return migrations.entry(entry) if entry and stored.get("checksum") == entry_checksum(key, entry) else None

    def _sent_path(self, sent_key: str) -> Path:
        return self._index / "sent" / sent_key[:2] / sent_key

    def _noted_limits(self, model: str) -> set[int]:
        if model not in self._limits:
            names = (path.name.removeprefix("limit-") for path in (self._index / model).glob("limit-*"))
            self._limits[model] = {int(name) for name in names if name.isdecimal()}
        return self._limits[model]

    def _note_limit(self, fields: Json) -> None:
        model, limit = _model_of(fields), fields["max_output_tokens"]
        if limit not in (limits := self._noted_limits(model)):
            limits.add(limit)
            # The cache may be another user's, and only for reading.
            with suppress(OSError):
                write_whole(self._index / model / f"limit-{limit}", b"")

    def _index_older_entries(self) -> None:
        for path in islice((self.folder / "responses").glob("*/*.json"), _INDEXED_AT_FIRST):
            fields = dig(read_own(path), "entry", "fields")
            if isinstance(dig(fields, "max_output_tokens"), int):
                self._note_limit(fields)


def _model_of(fields: Json) -> str:
    """The name of the folder for one model's notes."""
    return digest([fields.get(name) for name in ("provider", "model", "server", "weights")])[:16]
