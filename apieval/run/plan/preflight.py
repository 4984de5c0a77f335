"""Before anything is sent: choosing the questions, identifying their videos, and checking that those open."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from apieval.benchmarks.spans import spans_of
from apieval.client.model import Model
from apieval.core.config import is_blind
from apieval.core.observer import Counting, Observer
from apieval.core.question import Benchmark, Problem, Question, Segment, describe, raise_problems
from apieval.core.rows import Row
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError, MediaError
from apieval.media.plan.clip import EPSILON_S
from apieval.media.plan.corrections import corrections
from apieval.media.store.index import VideoIndex
from apieval.media.store.videos import Videos, is_unread
from apieval.run.ask.pending import PendingQuestion
from apieval.run.plan.fetching import NotFetched, offer_of
from apieval.run.plan.images import with_images
from apieval.run.plan.remaining import Plan
from apieval.run.plan.selection import select
from apieval.run.plan.subtitles import with_subtitles
from apieval.run.plan.supply import Supply

# By question id.
Problems = dict[str, list[Problem]]
UNDECODABLE = "Videos that do not open"
# Up to this much new video is read whole before the first request, which takes seconds and finds all damage early.
READ_AT_ONCE_BYTES = 2 * 10**9
_SKIP_ADVICE = "To run the other questions as a partial result, add --skip-missing."


def check_annotations(benchmark: Benchmark, spec: RunSpec, observer: Observer) -> None:
    if spec.original and spec.original.record["benchmark"]["annotations_sha256"] != benchmark.annotations_sha256:
        raise ApievalError(
            f"The questions in {benchmark.folder} are not those of {spec.original.folder}, so this would be no repeat. "
            "Give that run's data as --benchmark or --data. `apieval verify` says what differs."
        )
    for warning in filter(None, [*benchmark.warnings, None if benchmark.problems else benchmark.count_warning()]):
        observer.warn(warning)
    starts_engine = spec.access.serve and not (spec.paths.replay or spec.limits.dry_run or is_blind(spec.asking))
    if benchmark.problems or (starts_engine and not spec.selection.skip_missing):
        # No run can start, or an engine would take minutes to: tell now of all that is known to be missing.
        chosen = select(benchmark, spec, lambda _: True).values() if benchmark.questions else []
        lacking = [missing(q, s, benchmark) for q in chosen for s in q.segments if s.path is None]
        if benchmark.problems:
            raise_problems([*benchmark.problems, *lacking])
        _refuse(lacking, chosen, spec, benchmark)


def _refuse(problems: Sequence[Problem], questions: Iterable[Question], spec: RunSpec, benchmark: Benchmark) -> None:
    try:
        raise_problems(problems, _SKIP_ADVICE)
    except ApievalError as error:
        if offer := offer_of(spec, benchmark, questions):
            raise NotFetched(str(error), offer) from None
        raise


class Checks:
    """A file that has gone keeps what the ledger or the cassette knows of it, so its finished questions stay so."""

    def __init__(
        self,
        benchmark: Benchmark,
        model: Model,
        videos: Videos,
        rows: Sequence[Row],
        stored_hashes: Mapping[str, str] | None,
        observer: Observer,
        supply: Supply | None = None,
    ) -> None:
        """`stored_hashes` are those of a run on stored replies, which opens no video."""
        self.benchmark, self.observer = benchmark, observer
        self.model, self.videos, self._rows = model, videos, rows
        self._supply = supply
        self._opens_videos = stored_hashes is None
        self._earlier = {(s["name"], s["start"], s["end"]): s for row in rows for s in row["segments"]}
        self._own = {(row["id"], s["name"], s["start"], s["end"]): s for row in rows for s in row["segments"]}
        self._hashes = {segment["name"]: segment["sha256"] for segment in self._earlier.values()}
        self._hashes |= {image["name"]: image["sha256"] for row in rows for image in row.get("images", ())}
        self._hashes.update(stored_hashes or {})

    def at_hand(self, question: Question) -> bool:
        has_videos = all(segment.path or segment.name in self._hashes for segment in question.segments)
        return has_videos and all(image.source or image.name in self._hashes for image in question.images)

    async def identified(self, chosen: dict[int, Question], *, at_once: bool) -> tuple[dict[int, Question], Problems]:
        """The questions with their videos' hashes and subtitles, and what is wrong with those."""
        if self.model.config.replies_from:
            return chosen, {}
        videos, counting = self.videos, self.observer.counting
        blind = is_blind(self.model.config)
        may_wait = self._opens_videos and not (at_once or blind)
        later = _to_read_later(chosen.values(), self._rows, videos.index) if may_wait else []
        absent = self._supply.absent(chosen.values()) if self._supply else []
        stand_ins = dict.fromkeys(absent, "") | await videos.read_headers(later, counting)
        stand_ins |= self._supply.recognise(absent, videos) if self._supply else {}
        hashed = with_hashes(chosen.values(), videos.index, self._hashes, counting, stand_ins)
        if absent or (blind and self._opens_videos):
            hashed = [self._with_absent_assumed(question, stand_ins, blind) for question in hashed]
        of_images: Problems = {}
        questions = dict(zip(chosen, with_images(hashed, self._hashes, of_images), strict=True))
        if not self._opens_videos:
            return questions, {}
        # Also the videos of answered questions: an earlier release may have scored a damaged one.
        problems = await check_videos(hashed, self.benchmark, videos, counting)
        if blind:
            problems = {name: found for name, found in problems.items() if not _only_missing(found)}
        for place, question in questions.items():
            if _only_missing(problems.get(question.id, [])):
                segments = tuple(self._corrected(s, question) for s in question.segments)
                questions[place] = question if segments == question.segments else replace(question, segments=segments)
        for name, found in of_images.items():
            problems.setdefault(name, []).extend(found)
        if self.model.config.subtitles:
            questions = with_subtitles(questions, self._earlier, problems)
        return questions, problems

    def with_missing_assumed(
        self, questions: dict[int, Question], problems: Problems, spec: RunSpec
    ) -> tuple[dict[int, Question], Problems]:
        """For an estimate, which needs no video. It warns of what a run would refuse."""
        lacking = {name: found for name, found in problems.items() if _only_missing(found)}

        def assumed(segment: Segment) -> Segment:
            return segment if segment.path else self.videos.assume(segment, segment.sha256 or None)

        questions = {
            place: replace(question, segments=tuple(map(assumed, question.segments)))
            for place, question in questions.items()
        }
        answered = {row["id"] for row in self._rows if row["status"] != "failed"}
        if new := [q for q in questions.values() if q.id in lacking and q.id not in answered]:
            offer = offer_of(spec, self.benchmark, new)
            words = describe([problem for question in new for problem in lacking[question.id]])
            self.observer.warn(f"{offer} A run with --fetch gets it." if offer else f"A run would stop here.\n{words}")
        return questions, {name: found for name, found in problems.items() if name not in lacking}

    def _with_absent_assumed(self, question: Question, stand_ins: Mapping[Path, str], blind: bool) -> Question:
        """A question that has a row keeps that row's hash, so that the row still counts."""

        def assumed(segment: Segment) -> Segment:
            own = self._own.get((question.id, segment.name, segment.start, segment.end))
            is_unknown = segment.path is not None and stand_ins.get(segment.path) == ""
            if not blind:
                return self.videos.assume(segment, own["sha256"] if own else None) if is_unknown else segment
            # An answer that was bought without the video is not bought again once that has come.
            if is_unknown or segment.path is None or (own and not own["sha256"]):
                return self.videos.assume(segment, own["sha256"] if own else segment.sha256)
            return segment

        return replace(question, segments=tuple(map(assumed, question.segments)))

    def _corrected(self, segment: Segment, question: Question) -> Segment:
        if segment.path and not self.videos.is_assumed(segment):
            return _corrected(segment, len(question.segments) == 1, self.model, self.videos)
        interval = segment.name, segment.start, segment.end
        known = self._own.get((question.id, *interval)) or self._earlier.get(interval)
        return segment._replace(corrections=tuple(known.get("corrections", ()))) if known else segment


def leave_out_or_refuse(plan: Plan, problems: Problems, wanted: Collection[str], spec: RunSpec, checks: Checks) -> None:
    """`wanted` are the ids of the command's own questions."""
    # A judge needs no video.
    to_ask = {one.question.id for one in plan.pending if problems and (call := one.next_call()) and call.segments}
    problems = {name: found for name, found in problems.items() if name in to_ask or not _only_missing(found)}
    if not spec.selection.skip_missing:
        own = [problem for name, found in problems.items() if name in wanted for problem in found]
        stuck = problems.keys() & wanted
        _refuse(own, (question for question in plan.questions.values() if question.id in stuck), spec, checks.benchmark)
        return
    plan.drop(problems)
    lacking = {question.id for question in checks.benchmark.questions if not checks.at_hand(question)}
    if absent := len(lacking | problems.keys()):
        checks.observer.note(f"{absent:,} questions of the benchmark lack a usable video and are left out.")


def _to_read_later(questions: Collection[Question], rows: Sequence[Row], index: VideoIndex) -> list[Path]:
    """A question with a ledger row needs its hashes now, to tell whether that row still counts."""
    asked = {row["id"] for row in rows}
    needed = {segment.path for question in questions if question.id in asked for segment in question.segments}
    unseen = index.unseen({s.path: None for q in questions for s in q.segments if s.path and s.path not in needed})
    return list(unseen) if sum(unseen.values()) > READ_AT_ONCE_BYTES else []


async def read_videos(pending: PendingQuestion, benchmark: Benchmark, model: Model, videos: Videos) -> None:
    """Gives a question the hashes that planning left for later. Raises `MediaError` for what a header did not show."""
    question = pending.question
    if not any(is_unread(segment) or videos.is_assumed(segment) for segment in question.segments):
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
    if clip.seconds <= EPSILON_S:
        fault = f"starts at {clip.start:g} s"
    elif segment.end and not benchmark.pinned_revision and _is_far_past(segment.end, clip.info.seconds):
        fault = f"ends at {segment.end:g} s"
    else:
        return None if any(map(videos.is_assumed, question.segments)) else _span_problem(question, benchmark, videos)
    example = f"{question.id}: it {fault}, and {segment.name} lasts {clip.info.seconds:.2f} s"
    return Problem("Intervals outside their videos", "Check that the times are seconds and the file is whole.", example)


def _is_far_past(time_s: float, length_s: float) -> bool:
    """A copy of a video may be somewhat shorter than the annotators'. A time in another unit is many times too late."""
    return time_s > 2 * length_s + 10


def _span_problem(question: Question, benchmark: Benchmark, videos: Videos) -> Problem | None:
    """A published benchmark's answers stand as its authors gave them."""
    if benchmark.pinned_revision or not (spans := spans_of(question)) or not all(map(videos.opens, question.segments)):
        return None
    start, end = max(spans)
    seconds = sum(clip.seconds for clip in videos.clips(question.segments))
    if start < seconds and not _is_far_past(end, seconds):
        return None
    example = f"{question.id}: its answer runs from {start:g} to {end:g} s, and {seconds:.2f} s are shown"
    return Problem("Spans outside their videos", "If the answers are not times in seconds, set `kind`.", example)
