"""The runs of a report: finding them, and the words that go wherever one is named."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from apieval.core.config import RunConfig
from apieval.core.settings import PROBES
from apieval.files import digest
from apieval.report.privacy import bare_name, distinct_names, without_folders
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.score import Score
from apieval.storage.run_folder import RECORD, Run, answers_cost, marked, score_with_cost
from apieval.text import plural


@dataclass(frozen=True, eq=False)
class Entry:
    number: int
    run: Run
    marked: MarkedRun
    score: Score
    cost_usd: float | None
    model: str
    # The settings that tell it from other runs of its model.
    variant: str

    @property
    def settings(self) -> RunConfig:
        return self.marked.config

    @property
    def data(self) -> tuple[str, str]:
        """Equal for runs on the same questions."""
        return self.score.benchmark, self.run.record["benchmark"]["annotations_sha256"]

    @property
    def caveats(self) -> list[str]:
        """Why its numbers are no benchmark result. Empty if they are one."""
        record, counts = self.run.record, self.score.counts
        reasons = {
            "unfinished": self.score.macro is None,
            "partial": record["selected_counts"] != record["full_counts"],
            f"probe: {self.settings.probe}": self.settings.probe,
            "replay": record.get("replay"),
            "failed counted as wrong": self.score.failed_as_wrong and counts["failed"],
            "unofficial data": not record["benchmark"]["official_counts"],
        }
        return [reason for reason, applies in reasons.items() if applies]

    @property
    def title(self) -> str:
        return " · ".join(filter(None, [self.model, self.variant, *self.caveats]))

    @property
    def notes(self) -> list[str]:
        return [self.discreet(note) for note in self.score.notes]

    @property
    def phrases(self) -> list[str]:
        return list(_phrases(self.run).values())

    @property
    def provenance(self) -> dict[str, str]:
        record, benchmark = self.run.record, self.run.record["benchmark"]
        named = {bare_name(name) for row, _ in self.marked.rows() if (name := row.get("model"))}
        facts = {
            "Model, as the server named it": ", ".join(sorted(named)),
            "Annotations": f"revision {benchmark['revision']}, content {benchmark['annotations_sha256'][:12]}",
            "Started": f"{record['created'][:10]}, with apieval {record['apieval']} and seed {record['seed']}",
            "Answers read by": f"the {self.score.parser} parser, version {self.score.reader_version}",
            "Sweep": (sweep := record.get("sweep")) and f"one of {sweep['runs']} settings tried",
        }
        return {name: fact for name, fact in facts.items() if fact}

    def discreet(self, message: str) -> str:
        source = self.run.record.get("source") or {}
        places = [*source.values(), self.score.model, self.run.path.absolute(), Path.cwd(), Path.home()]
        return without_folders(message, [str(p) for p in places if p and Path(p).is_absolute() and Path(p).name])


def find_runs(paths: Sequence[Path]) -> list[Run]:
    """Each path is a run, or a folder that holds runs at any depth."""
    runs: dict[Path, Run] = {}
    for path in paths:
        inside = [] if (path / RECORD).exists() else [Run(record) for record in sorted(path.rglob(RECORD))]
        for run in sorted(inside, key=_plain_first) or [Run(path)]:
            runs.setdefault(run.path.resolve(), run)
    return list(runs.values())


def _plain_first(run: Run) -> tuple[int, str]:
    return [None, *PROBES].index(run.record["settings"]["probe"]), run.record["created"]


def entries_of(runs: Sequence[Run]) -> list[Entry]:
    entries, names = [], distinct_names({run.record["settings"]["model"] for run in runs})
    for number, run in enumerate(runs, 1):
        marks = marked(run)
        entries.append(
            Entry(
                number,
                run,
                marks,
                score_with_cost(run, marks),
                answers_cost(run),
                names[marks.config.model],
                _variant(run, runs),
            )
        )
    return entries


def _variant(run: Run, runs: Sequence[Run]) -> str:
    def subject(one: Run) -> list[str]:
        return [one.record["settings"][name] for name in ("benchmark", "model")]

    others = [_phrases(other) for other in runs if subject(other) == subject(run)]
    ours = _phrases(run)
    # The default output limit follows the effort, and then tells nothing more.
    peers = {"limit": [other for other in others if other["effort"] == ours["effort"]]}
    return ", ".join(text for name, text in ours.items() if any(text != o.get(name) for o in peers.get(name, others)))


def _phrases(run: Run) -> dict[str, str]:
    """Each setting in words. The server's address is left out, as it may be a private one."""
    settings, repeats = RunConfig.from_json(run.record["settings"]), run.record["repeats"]
    frames, own_prompts, extra = settings.frames, settings.custom_prompts, settings.extra_body
    phrases = {
        "provider": f"local ({settings.server})" if settings.server else settings.provider,
        "weights": settings.weights and f"weights {bare_name(settings.weights)}",
        "media": "native video" if settings.media == "video" else "images",
        "sampling": plural(frames, "frame") if frames else f"{settings.fps:g} fps",
        "cap": settings.max_frames and f"at most {plural(settings.max_frames, 'frame')}",
        "size": settings.size and settings.size.replace("x", "×"),
        "pixels": settings.max_pixels and f"at most {settings.max_pixels:,} pixels",
        "resolution": settings.resolution and f"{settings.resolution} resolution",
        "timestamps": settings.timestamps and "time labels",
        "audio": settings.audio and "sound",
        "effort": f"effort {settings.effort}" if settings.effort else "default effort",
        "temperature": settings.temperature is not None and f"temperature {settings.temperature:g}",
        "limit": f"output limit {settings.max_output_tokens:,}",
        "constrain": settings.constrain and "constrained decoding",
        "strategy": settings.strategy != RunConfig.strategy and settings.strategy,
        "prompt": own_prompts and f"own prompt {digest(own_prompts)[:6]}",
        "extra": extra and without_folders(json.dumps(extra, ensure_ascii=False)),
        "repeats": repeats > 1 and f"{repeats} repeats",
    }
    return {name: phrase for name, phrase in phrases.items() if isinstance(phrase, str) and phrase}
