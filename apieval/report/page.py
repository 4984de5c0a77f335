"""The report: one HTML file that needs nothing else, and may fetch nothing."""

import base64
import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from apieval import text
from apieval.benchmarks import leaderboard
from apieval.benchmarks.spec import spec_of
from apieval.core.records import Row
from apieval.files import Json, now
from apieval.media.index import VideoIndex
from apieval.report import breakdown, questions, strips, tables
from apieval.report.cost import cost_chart
from apieval.report.entries import Entry, entries_of
from apieval.report.probes import pair_probes
from apieval.report.ranking import ranking
from apieval.report.videos import find_videos
from apieval.storage.cache import cache_folder
from apieval.storage.run_folder import Run
from apieval.version import __version__

ASSETS = Path(__file__).with_name("assets")
PAGE_BYTES = 23_500_000
# What pictures get however many runs there are, and about what an answer's strip takes without them.
LEAST_PICTURE_BYTES, _STRIP_BYTES = 3_000_000, 200


class FrameSearch(NamedTuple):
    """Where to look for videos, besides where the runs had them."""

    data: Path | None = None
    videos: Path | None = None


def build_page(runs: Sequence[Run], search: FrameSearch | None, note: Callable[[str], None]) -> str:
    """With no `search`, the page has no frames."""
    entries = entries_of(runs)
    answers = questions.listed(entries)
    question_json = questions.script_json(questions.question_data(answers))
    frames = None
    if search:
        spare = PAGE_BYTES - len(question_json.encode()) - _STRIP_BYTES * len(answers)
        # Base64 writes three bytes as four.
        room = max(LEAST_PICTURE_BYTES, spare * 3 // 4)
        frames = questions.strip_data(_strips(entries, [row for _, (row, _) in answers], search, room, note))
    style, script = ((ASSETS / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    template = _environment().get_template("page.html")
    return template.render(
        entries=entries,
        groups=[_findings([e for e in entries if e.data == data]) for data in dict.fromkeys(e.data for e in entries)],
        answers=len(answers),
        written=now()[:10],
        policy=f"default-src 'none'; img-src data:; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "base-uri 'none'; form-action 'none'",
        style=Markup(style),
        script=Markup(script),
        question_json=Markup(question_json),
        frame_json=Markup(questions.script_json(frames)),
    )


def _strips(
    entries: Sequence[Entry], rows: Sequence[Row], search: FrameSearch, room: int, note: Callable[[str], None]
) -> strips.Strips:
    index = VideoIndex(cache_folder(None) / "videos")
    files = find_videos(entries, search.data, search.videos, index)
    made = anyio.run(partial(strips.make_strips, rows, files, index, room, note))
    reasons = {
        strips.NOT_AT_HAND: "their videos were not found, or have changed. If they have moved, give --data or --videos",
        strips.UNDECODABLE: "their videos could not be decoded",
        strips.NO_ROOM: "the file would grow too large. Report fewer runs at a time to get them all",
    }
    for strip, reason in reasons.items():
        if count := made.strips.count(strip):
            note(f"No frames for {count:,} of {text.plural(len(rows), 'answer')}: {reason}.")
    return made


def _findings(entries: Sequence[Entry]) -> Json:
    """All that can be said of the runs on one set of questions."""
    probes = pair_probes(entries)
    paired = {entry for probed in probes for entry in probed.runs.values()}
    charted = [entry for entry in entries if entry not in paired]
    return {
        "name": spec_of(entries[0].run.record["benchmark"]).title,
        "entries": entries,
        "paired": paired,
        "charted": charted,
        "tasks": breakdown.by_task(charted),
        "levels": breakdown.by_level(charted),
        "sequences": breakdown.sequence_tasks(charted),
        "probes": probes,
        "cost": cost_chart(entries),
        "biases": list(filter(None, map(breakdown.letter_bias, entries))),
        "ranking": ranking(entries),
    }


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.inert(value) if type(value) is str else value,
    )
    environment.filters |= {"percent": text.percent, "usd": text.usd, "plural": text.plural, "chance": tables.chance}
    environment.filters["p_value"] = text.p_value
    environment.globals |= {
        "span": text.span,
        "probe_table": tables.probe_table,
        "leaderboard": leaderboard,
        "version": __version__,
    }
    return environment
