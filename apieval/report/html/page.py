"""The report: one HTML file that needs nothing else, and may fetch nothing."""

import base64
import hashlib
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode

import anyio
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from apieval import text
from apieval.benchmarks import leaderboard
from apieval.core.rows import Row, split_looks
from apieval.files import Json, now
from apieval.report.html import breakdown, packing, patterns, strips
from apieval.report.html.cost import cost_chart
from apieval.report.html.entries import Entry, entries_of
from apieval.report.html.groups import Group, groups_of, notes_of
from apieval.report.html.menus import menus
from apieval.report.html.patterns import Answered
from apieval.report.html.pictures import make_pictures
from apieval.report.html.ranking import ranking
from apieval.report.study.finding import ReadInFull
from apieval.report.study.grid import study_of
from apieval.report.study.privacy import distinct_names, public_text
from apieval.report.text import tables
from apieval.report.turns import tool_turns
from apieval.run.locate import Folders
from apieval.version import __version__

ASSETS = Path(__file__).with_name("assets")
STYLES = ("page", "tables", "charts", "questions")
SCRIPTS = ("data", "address", "filters", "cards", "saving", "browser")
PAGE_BYTES = 24_500_000
# The share of the room for data that texts must leave to pictures.
_PICTURE_SHARE = 0.4
# What naming an answer's strip takes.
_ANSWER_BYTES = 7
# With more runs than this, charts become tables or are folded.
_MOST_CHARTED = 4


class Page(NamedTuple):
    html: str
    doubtful: Json


def build_page(
    runs: Sequence[ReadInFull], skipped: Sequence[str], search: Folders | None, note: Callable[[str], None]
) -> Page:
    """With no `search`, the page has no frames."""
    study = study_of(runs)
    listed = entries_of(study, runs)
    # Without a mark for each question there is only the overview's figure to show.
    entries = [entry for entry in listed if entry.marked.labelled]
    questions, environment = patterns.answered(entries), _environment()
    style = "\n".join(_asset(f"styles/{name}.css") for name in STYLES)
    script = "\n".join(['"use strict";', *(_asset(f"scripts/{name}.js") for name in SCRIPTS)])
    body = environment.get_template("body.html").render(
        study=study,
        entries=listed,
        unmarked=[entry for entry in listed if not entry.marked.labelled],
        title=(title := _title(listed)),
        skipped=list(map(public_text, skipped)),
        groups=[_findings(group, questions) for group in groups_of(entries)],
        menus=questions and menus(entries, questions),
        written=now()[:10],
    )
    room = PAGE_BYTES - len((body + style + script).encode())
    fitted = packing.fitted(questions, int(room * (1 - _PICTURE_SHARE)) if search else room)
    omissions = _omissions(fitted, len(questions))
    for omission in omissions:
        note(omission)
    search = search if entries else None
    frames = _frames(entries, fitted.questions, search, room - fitted.data.size_bytes, note) if search else None
    html = environment.get_template("page.html").render(
        title=title,
        policy="default-src 'none'; img-src data:; media-src data:; "
        f"style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "base-uri 'none'; form-action 'none'",
        style=Markup(style),
        body=Markup(body),
        omissions=omissions,
        data=questions and {"question": fitted.data, "frame": packing.plain(frames)},
        script=Markup(script),
    )
    return Page(html, patterns.doubtful(questions))


def _title(entries: Sequence[Entry]) -> str:
    models = sorted(distinct_names({entry.settings.model for entry in entries}).values())
    benchmarks = list(dict.fromkeys(entry.benchmark.title for entry in entries))
    who = " and ".join(models) if len(models) <= 2 else text.plural(len(models), "model")
    return f"{who} on {', '.join(benchmarks) if len(benchmarks) <= 3 else text.plural(len(benchmarks), 'benchmark')}"


def _findings(group: Group, questions: Sequence[Answered]) -> Json:
    """All that can be said of the runs on one set of questions."""
    charted, (ranked, unranked) = group.charted, group.standings()
    return vars(group) | {
        "charted": charted,
        "many": len(charted) > _MOST_CHARTED,
        "ranked": ranked,
        "unranked": unranked,
        "other_metrics": group.other_metrics,
        "tasks": breakdown.by_task(charted),
        "levels": breakdown.by_level(charted),
        "tags": breakdown.by_tag(charted),
        "sequences": breakdown.sequence_tasks(charted),
        "suspects": patterns.suspects(group.benchmark, questions) if group.is_largest else None,
        "cost": cost_chart(group.entries),
        "biases": list(filter(None, map(breakdown.letter_bias, group.entries))),
        "ranking": ranking(group.entries),
    }


def _omissions(fitted: packing.Fitted, questions: int) -> list[str]:
    omissions = []
    if fitted.cut_to:
        omissions.append(f"Texts of over {fitted.cut_to:,} characters lose their middle. The runs' ledgers have it.")
    if len(fitted.questions) < questions:
        listed = f"{len(fitted.questions):,} of the {questions:,} questions"
        omissions.append(f"Only {listed} are listed, though the scores cover all. Report fewer runs to list them all.")
    return omissions


def _frames(
    entries: Sequence[Entry], questions: Sequence[Answered], search: Folders, room: int, note: Callable[[str], None]
) -> Json:
    answers = [(place, *answer) for question in questions for place, answer in enumerate(question.answers)]
    mistaken = {q.row["id"] for q in questions if not all(mark.correct for _, (_, mark) in q.answers)}

    def urgency(index: int) -> tuple[bool, bool]:
        """Every card should have one strip before any has two, and mistakes are what a reader looks into."""
        place, _, (row, _) = answers[index]
        return place > 0, row["id"] not in mistaken

    order = sorted(range(len(answers)), key=urgency)
    in_order = (answers[index] for index in order)
    showings = [
        strips.Showing(_before_any_look(row), entry.settings, entry.run.path) for _, entry, (row, _) in in_order
    ]
    # After the answers' own strips come those of their tool calls, in the page's order.
    for _, entry, (row, _) in answers:
        looks = (call.media for turn in tool_turns(row) for call in turn.calls if call.media)
        showings += [strips.Showing(row | {"media": media}, entry.settings, entry.run.path) for media in looks]
    order += range(len(order), len(showings))
    # Base64 writes three bytes as four.
    room = (room - _ANSWER_BYTES * len(showings)) * 3 // 4
    made = anyio.run(partial(make_pictures, showings, entries, search, room, note))
    reasons = {
        strips.NOT_AT_HAND: "their videos were not found, or have changed. If they have moved, give --data or --videos",
        strips.IMPORTED: "they come from another tool, and their videos were not found. For stills, give --videos",
        strips.UNDECODABLE: "their videos could not be decoded",
        strips.NO_ROOM: "the file would grow too large. Report fewer runs at a time to get them all",
    }
    for strip, reason in reasons.items():
        if count := made.strips[: len(answers)].count(strip):
            note(f"No frames for {count:,} of {text.plural(len(answers), 'answer')}: {reason}.")
    return made.to_json(sorted(range(len(order)), key=order.__getitem__))


def _before_any_look(row: Row) -> Row:
    return row | {"media": split_looks(media)[0]} if (media := row.get("media")) and "looks" in media else row


def _asset(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _view(**filters: object) -> str:
    """The address of the question browser with these filters set."""
    return "#questions?" + urlencode({name: text.inert(str(value)) for name, value in filters.items()}, quote_via=quote)


@cache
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
    environment.filters |= {"p_value": text.p_value, "grouped": "{:,}".format}
    environment.globals |= {"span": text.span, "view": _view, "notes_of": notes_of, "margin": breakdown.margin}
    environment.globals |= {"leaderboard": leaderboard, "version": __version__}
    return environment
