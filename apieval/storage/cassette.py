"""A cassette: one run's responses as sorted JSON Lines, for replay with no key, network or videos."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from apieval.core.question import Benchmark
from apieval.core.settings import Settings
from apieval.errors import ApievalError, ReplayMiss
from apieval.files import (
    Json,
    digest,
    json_line,
    parse_records,
    read_text,
    require_format,
    require_replaceable,
    write_whole,
)
from apieval.run.jobs import Call
from apieval.run.resolve import RunConfig, custom_prompts
from apieval.version import __version__
from apieval_providers.base import Provider
from apieval_providers.contract import Failure, Reply

FORMAT = 1
LARGEST_BYTES = 2**30
# These may change with an upgrade or a move, and must not break a user's test.
_IGNORED = ("endpoint", "media_version", "sent")
_SIGNATURE = re.compile(rb'(\xef\xbb\xbf)?{"apieval": ?"[^"]*", ?"format":')
_SELECTION = ("task", "level", "limit", "seed", "repeats", "skip_missing", "shard")


def require_writable(path: Path) -> None:
    require_replaceable(path, "--record", "a cassette", _SIGNATURE)


def write(path: Path, settings: Settings, record: Json, videos: dict[str, str], entries: Iterable[Json]) -> None:
    header = {
        "format": FORMAT,
        "apieval": __version__,
        # A person who edits responses, or records from a stand-in, changes this to "synthetic".
        "origin": "recorded",
        "settings": record["settings"],
        "sent": record["sent"],
        "redo": record["redo"],
        "selection": settings.model_dump(include=set(_SELECTION), exclude_unset=True),
        "videos": videos,
    }
    require_writable(path)
    ordered = sorted(entries, key=lambda entry: (entry["id"], entry["fields"]["repeat"], digest(entry["fields"])))
    write_whole(path, b"".join(json_line(line, sort_keys=True) for line in [header, *ordered]))


def _replay_key(fields: Json) -> str:
    return digest({name: value for name, value in fields.items() if name not in _IGNORED})


class Cassette:
    def __init__(self, path: Path) -> None:
        self._path = path
        lines = [line for _, line in parse_records(read_text(path, LARGEST_BYTES), path)]
        self.header: Json = lines[0] if lines and isinstance(lines[0], dict) else {}
        require_format(self.header.get("format"), FORMAT, path)
        try:
            self._recorded = RunConfig.from_json(self.header["settings"])
            self.videos: dict[str, str] = self.header["videos"]
            self._entries: dict[str, Json] = {_replay_key(entry["fields"]): entry for entry in lines[1:]}
        except (KeyError, TypeError, AttributeError):
            raise ApievalError(f"{path} is not a whole cassette. Record it again with --record.") from None

    def completed(self, settings: Settings) -> Settings:
        """`settings`, choosing the recorded questions wherever it does not say."""
        recorded = self.header["selection"] | {"benchmark": self._recorded.benchmark, "probe": self._recorded.probe}
        return settings.changed(**{k: v for k, v in recorded.items() if k not in settings.model_fields_set})

    def setup(self, settings: Settings, benchmark: Benchmark) -> RunConfig:
        """The recorded settings in place of today's defaults, so that only what the user gives can differ."""
        said = settings.model_dump(exclude_unset=True, exclude_none=True)
        given = {name: said[name] for name in asdict(self._recorded).keys() & said.keys() - {"benchmark"}}
        if settings.fps or settings.frames:
            given = {"fps": None, "frames": None} | given
        if settings.revision:
            given["weights"] = settings.revision
        if settings.extra_body:
            given["extra_body"] = json.loads(settings.extra_body)
        if settings.prompt:
            given["custom_prompts"] = custom_prompts(settings, benchmark)
        if settings.probe:
            given["probe_seed"] = settings.seed
        if self._recorded.effort == "on" and settings.effort != "none":
            given.pop("effort", None)
        if settings.redo:
            given.pop("max_output_tokens")
        if settings.strategy != self._recorded.strategy and "strategy" in given:
            raise ReplayMiss(f"{self._path} was recorded with --strategy {self._recorded.strategy}.")
        return replace(self._recorded, **given, prompts={**benchmark.templates, **self._recorded.prompts})

    def play(self, call: Call, question_id: str, reader: Provider) -> tuple[Json, Reply]:
        if entry := self._entries.get(_replay_key(call.fields)):
            try:
                return entry, reader.read(entry["response"])
            except Failure as failure:
                raise ApievalError(
                    f"{self._path}: the entry for {question_id} is {failure}. Record it again."
                ) from None
        near = [entry["fields"] for entry in self._entries.values() if entry["id"] == question_id]
        gaps = [[n for n, value in call.fields.items() if n not in _IGNORED and f.get(n) != value] for f in near]
        if not gaps:
            raise ReplayMiss(f"{self._path} has no response for {question_id}. Record it again with --record.")
        names = min(gaps, key=len)
        recorded = near[gaps.index(names)]
        lines = [f"  {name}: recorded {_brief(recorded.get(name))}, now {_brief(call.fields[name])}" for name in names]
        raise ReplayMiss(
            "\n".join([f"{self._path} holds another request for {question_id}:", *lines, "Undo that, or record again."])
        )


def _brief(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 400 else f"{text[:400]}..."
