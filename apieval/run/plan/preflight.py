"""Before anything is sent: choosing the questions, identifying their videos, and checking that those open."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from apieval.benchmarks.spans import spans_of
from apieval.client.model import Model
from apieval.core.observer import Counting, Observer
from apieval.core.question import Benchmark, Problem, Question, Segment, raise_problems
from apieval.core.rows import Row
from apieval.errors import ApievalError, MediaError
from apieval.media.plan.corrections import corrections
from apieval.media.plan.layout import EPSILON_S
from apieval.media.store.index import VideoIndex
from apieval.media.store.videos import Videos, is_unread
from apieval.run.ask.pending import PendingQuestion
from apieval.run.plan.remaining import Plan
from apieval.run.plan.selection import select
from apieval.run.plan.subtitles import with_subtitles
from apieval.settings.fields import Settings

UNDECODABLE = "Videos that do not open"
# Up to this much new video is read whole before the first request, which takes seconds and finds all damage early.
READ_AT_ONCE_BYTES = 2 * 10**9
_SKIP_ADVICE = "To run the other questions as a partial result, add --skip-missing."


def check_annotations(benchmark: Benchmark, settings: Settings, observer: Observer) -> None:
    for warning in filter(None, [*benchmark.warnings, None if benchmark.problems else benchmark.count_warning()]):
        observer.warn(warning)
    if benchmark.problems or (settings.serve and not settings.replay and not settings.skip_missing):
        # No run can start, or an engine would take minutes to: tell now of all that is known to be missing.
        chosen = select(benchmark, settings, lambda _: True).values() if benchmark.questions else []
        lacking = [missing(q, s, benchmark) for q in chosen for s in q.segments if s.path is None]
        raise_problems([*benchmark.problems, *lacking], "" if benchmark.problems else _SKIP_ADVICE)


async def checked_plan(
    benchmark: Benchmark,
    settings: Settings,
    model: Model,
    videos: Videos,
    rows: Sequence[Row],
    recorded_hashes: Mapping[str, str],
    make_plan: Callable[[dict[int, Question]], Plan],
    observer: Observer,
    *,
    may_read_later: bool,
) -> Plan:
    """A file that has gone keeps what the ledger or the cassette knows of it, so its finished questions stay so."""
    earlier = {(s["name"], s["start"], s["end"]): s for row in rows for s in row["segments"]}
    hashes = {segment["name"]: segment["sha256"] for segment in earlier.values()} | dict(recorded_hashes)

    def at_hand(question: Question) -> bool:
        return all(segment.path or segment.name in hashes for segment in question.segments)

    own = {(row["id"], s["name"], s["start"], s["end"]): s for row in rows for s in row["segments"]}

    def corrected(segment: Segment, question: Question) -> Segment:
        if segment.path:
            return _corrected(segment, len(question.segments) == 1, model, videos)
        interval = segment.name, segment.start, segment.end
        known = own.get((question.id, *interval)) or earlier.get(interval)
        return segment._replace(corrections=tuple(known.get("corrections", ()))) if known else segment

    chosen = select(benchmark, settings, lambda question: not settings.skip_missing or at_hand(question))
    later = _to_read_later(chosen.values(), rows, videos.index) if may_read_later else []
    stand_ins = await videos.read_headers(later, observer.counting)
    hashed = with_hashes(chosen.values(), videos.index, hashes, observer.counting, stand_ins)
    questions = dict(zip(chosen, hashed, strict=True))
    problems: dict[str, list[Problem]] = {}
    if not settings.replay:
        # Also the videos of answered questions: an earlier release may have scored a damaged one.
        problems = await check_videos(list(questions.values()), benchmark, videos, observer.counting)
        for place, question in questions.items():
            if _only_missing(problems.get(question.id, [])):
                segments = tuple(corrected(segment, question) for segment in question.segments)
                questions[place] = question if segments == question.segments else replace(question, segments=segments)
        if model.config.subtitles:
            questions = with_subtitles(questions, earlier, problems)
    plan = make_plan(questions)
    if settings.may_stop_early and (plan.kept or plan.free):
        # No estimate looks past a question that is still out.
        plan.ask_in_order()
    # A judge needs no video.
    to_ask = {one.question.id for one in plan.pending if problems and (call := one.next_call()) and call.segments}
    problems = {name: found for name, found in problems.items() if name in to_ask or not _only_missing(found)}
    if not settings.skip_missing:
        raise_problems([problem for found in problems.values() for problem in found], _SKIP_ADVICE)
    plan.drop(problems)
    if not plan.questions and not settings.shard:
        raise ApievalError(
            "No selected question has its video. Check --data and --videos, or try `apieval data check`."
        )
    if settings.skip_missing and (absent := len(problems) + sum(not at_hand(q) for q in benchmark.questions)):
        observer.note(f"{absent:,} questions of the benchmark lack a usable video and are left out.")
    return plan


def _to_read_later(questions: Collection[Question], rows: Sequence[Row], index: VideoIndex) -> list[Path]:
    """A question with a ledger row needs its hashes now, to tell whether that row still counts."""
    asked = {row["id"] for row in rows}
    needed = {segment.path for question in questions if question.id in asked for segment in question.segments}
    unseen = index.unseen({s.path: None for q in questions for s in q.segments if s.path and s.path not in needed})
    return list(unseen) if sum(unseen.values()) > READ_AT_ONCE_BYTES else []


async def read_videos(pending: PendingQuestion, benchmark: Benchmark, model: Model, videos: Videos) -> None:
    """Gives a question the hashes that planning left for later. Raises `MediaError` for what a header did not show."""
    question = pending.question
    if not any(map(is_unread, question.segments)):
        return
    segments = tuple([await videos.read(segment) for segment in question.segments])
    pending.question = replace(question, segments=segments)
    if problem := next(filter(None, (_problem(question, segment, benchmark, videos) for segment in segments)), None):
        raise MediaError(f"{problem.example}. {problem.remedy} {_SKIP_ADVICE}")
    alone = len(segments) == 1
    pending.question = replace(question, segments=tuple(_corrected(s, alone, model, videos) for s in segments))


def _corrected(segment: Segment, alone: bool, model: Model, videos: Videos) -> Segment:
    return segment._replace(corrections=corrections(videos.clip(segment), model.media, alone=alone))


def with_hashes(
    questions: Collection[Question],
    index: VideoIndex,
    remembered: Mapping[str, str],
    counting: Counting,
    stand_ins: Mapping[Path, str] = {},
) -> list[Question]:
    paths = (s.path for question in questions for s in question.segments if s.path and s.path not in stand_ins)
    found = {**index.hashes(paths, counting), **stand_ins}

    def hashed(segment: Segment) -> Segment:
        return segment._replace(
            sha256=found[segment.path] if segment.path in found else remembered.get(segment.name, "")
        )

    return [replace(question, segments=tuple(map(hashed, question.segments))) for question in questions]


async def check_videos(
    questions: Sequence[Question], benchmark: Benchmark, videos: Videos, counting: Counting
) -> dict[str, list[Problem]]:
    """What is wrong, by question id."""
    await videos.inspect((segment for question in questions for segment in question.segments), counting)
    found = {q.id: [p for s in q.segments if (p := _problem(q, s, benchmark, videos))] for q in questions}
    return {question_id: problems for question_id, problems in found.items() if problems}


def _only_missing(problems: Sequence[Problem]) -> bool:
    return all(problem.group.startswith("Missing") for problem in problems)


def missing(question: Question, segment: Segment, benchmark: Benchmark) -> Problem:
    group = f"Missing videos of {question.task}" if len(question.segments) == 1 else "Missing clips"
    return Problem(group, benchmark.video_remedy(question.task), segment.name)


def _problem(question: Question, segment: Segment, benchmark: Benchmark, videos: Videos) -> Problem | None:
    if segment.path is None:
        return missing(question, segment, benchmark)
    try:
        clip = videos.clip(segment)
    except MediaError as error:
        return Problem(UNDECODABLE, "Download or copy them again.", f"{segment.path}: {error}")
    if clip.seconds > EPSILON_S:
        return _span_problem(question, benchmark, videos)
    example = f"{question.id}: it starts at {clip.start:g} s, and {segment.name} lasts {clip.info.seconds:.2f} s"
    return Problem("Intervals outside their videos", "Check that the times are seconds and the file is whole.", example)


def _span_problem(question: Question, benchmark: Benchmark, videos: Videos) -> Problem | None:
    """A published benchmark's answers stand as its authors gave them."""
    if benchmark.pinned_revision or not (spans := spans_of(question)) or not all(map(videos.opens, question.segments)):
        return None
    start = max(start for start, _ in spans)
    seconds = sum(clip.seconds for clip in videos.clips(question.segments))
    if start < seconds:
        return None
    example = f"{question.id}: its answer starts {start:g} s into the {seconds:.2f} s that are shown"
    return Problem("Spans outside their videos", "If the answers are not times in seconds, set `kind`.", example)
