"""A cassette: one run's responses as sorted JSON Lines, for replay with no key, network or videos."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from apieval.core.config import RunConfig
from apieval.core.identity import NOT_IN_REPLAY_KEY, cache_key, replay_key
from apieval.core.records import JudgeRecord, RunRecord
from apieval.core.rows import CacheEntry
from apieval.errors import ApievalError, ReplayMiss
from apieval.files import Json, json_line, parse_records, read_text, require_format, require_replaceable, write_whole
from apieval.storage import migrations
from apieval.version import __version__

# The newest. A cassette has its run's format.
FORMAT = 3
LARGEST_BYTES = 2**30
_SIGNATURE = re.compile(rb'(\xef\xbb\xbf)?{"apieval": ?"[^"]*", ?"format":')
# A judge counts here only as `exact`.
_CHOSEN = {"task", "level", "where", "limit", "seed", "repeats", "skip_missing", "shard", "parser", "judge"}


def require_writable(path: Path) -> None:
    require_replaceable(path, "--record", "a cassette", _SIGNATURE)


def write(path: Path, record: RunRecord, videos: dict[str, str], entries: Iterable[CacheEntry]) -> None:
    chosen = record["selection"] | record["marking"]
    judge = record["judge"]
    header = {
        "format": record["format"],
        "apieval": __version__,
        # A person who edits responses, or records from a stand-in, changes this to "synthetic".
        "origin": "recorded",
        "settings": record["settings"],
        "sent": record["sent"],
        "second_limit": record["second_limit"],
        "selection": {
            name: chosen[name] for name in _CHOSEN & record["origins"].keys() if name != "judge" or not judge
        },
        "videos": videos,
    } | (
        {"judge": {"settings": judge["settings"], "sent": judge["sent"], "unparsed": judge["unparsed"]}}
        if judge
        else {}
    )
    require_writable(path)
    ordered = sorted(entries, key=lambda entry: (entry["id"], entry["fields"]["repeat"], cache_key(entry["fields"])))
    write_whole(path, b"".join(json_line(line, sort_keys=True) for line in [header, *ordered]))


class Cassette:
    """A response store that cannot be written to, and whose miss is an error."""

    def __init__(self, path: Path) -> None:
        self.path = path
        lines = [line for _, line in parse_records(read_text(path, LARGEST_BYTES), path)]
        header = lines[0] if lines and isinstance(lines[0], dict) else {}
        require_format(header.get("format"), FORMAT, path)
        try:
            self.config = RunConfig.from_json(header["settings"])
            self.origin: str = header["origin"]
            self.sent: Json = header["sent"]
            self.selection: Json = header["selection"]
            self.second_limit: int | None = migrations.cassette_header(header)["second_limit"]
            self.judge: JudgeRecord | None = header.get("judge")
            self.videos: dict[str, str] = header["videos"]
            # Questions that differ only in their subtitles have one replay key.
            self._own = {(line["id"], replay_key(line["fields"])): migrations.entry(line) for line in lines[1:]}
            self._limits = {line["fields"]["max_output_tokens"] for line in lines[1:]}
            self._entries = {key: entry for (_, key), entry in self._own.items()}
        except (KeyError, TypeError, AttributeError):
            raise ApievalError(f"{path} is not a whole cassette. Record it again with --record.") from None

    def limits(self, fields: Json) -> set[int]:
        return self._limits

    def get(self, fields: Json, question_id: str) -> CacheEntry:
        key = replay_key(fields)
        if entry := self._own.get((question_id, key)) or self._entries.get(key):
            return entry
        near = [entry["fields"] for entry in self._own.values() if entry["id"] == question_id]
        gaps = [[n for n, value in fields.items() if n not in NOT_IN_REPLAY_KEY and f.get(n) != value] for f in near]
        if not gaps:
            raise ReplayMiss(f"{self.path} has no response for {question_id}. Record it again with --record.")
        names = min(gaps, key=len)
        recorded = near[gaps.index(names)]
        lines = [f"  {name}: recorded {_brief(recorded.get(name))}, now {_brief(fields[name])}" for name in names]
        raise ReplayMiss(
            "\n".join([f"{self.path} holds another request for {question_id}:", *lines, "Undo that, or record again."])
        )


def _brief(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 400 else f"{text[:400]}..."
