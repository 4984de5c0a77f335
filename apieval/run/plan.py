"""What is left to do: which questions the ledger or the cache has answered, and whether the others' videos open."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from apieval.core.question import Benchmark, Problem, Question, Segment
from apieval.errors import ApievalError, MediaError
from apieval.files import Json
from apieval.media.index import VideoIndex
from apieval.media.layout import EPSILON_S, Clip, VideoInfo
from apieval.media.pool import DecoderPool
from apieval.run.jobs import Call, PendingQuestion, Steps, question_fields, with_question
from apieval.scoring.marked_run import latest
from apieval_providers.contract import Reply

UNDECODABLE = "Videos that do not open"
# A stored entry for a call, with its reply.
Recall = Callable[[PendingQuestion, Call], tuple[Json, Reply] | None]


@dataclass
class Plan:
    questions: dict[int, Question]
    # Of each video, by its name.
    hashes: dict[str, str]
    # Outcomes that the ledger has, and those that it is about to get at no cost.
    kept: list[Json] = field(default_factory=list)
    free: list[Json] = field(default_factory=list)
    pending: list[PendingQuestion] = field(default_factory=list)
    # The id and key of ledger rows that answer a request which is no longer the question's.
    outdated: list[tuple[str, str]] = field(default_factory=list)

    def drop(self, ids: set[str]) -> None:
        self.questions = {place: question for place, question in self.questions.items() if question.id not in ids}
        self.kept, self.free = ([row for row in rows if row["id"] not in ids] for rows in (self.kept, self.free))
        self.pending = [job for job in self.pending if job.question.id not in ids]


def hashes_by_name(questions: Iterable[Question], catalog: VideoIndex, remembered: Mapping[str, str]) -> dict[str, str]:
    """A file that has gone keeps its remembered hash, so that its finished questions stay finished."""
    paths = {segment.name: segment.path for question in questions for segment in question.segments}
    found = catalog.hashes(path for path in paths.values() if path)
    return {name: found[path] if path in found else remembered.get(name, "") for name, path in paths.items()}


def follow(job: PendingQuestion, steps: Steps, recall: Recall) -> Json | None:
    """Takes `job` through the calls that are stored. Returns its row if they are all that it needs."""
    while stored := recall(job, call := steps.call(job)):
        if row := steps.advance(job, call, *stored, cached=True):
            return row
    return None


def make_plan(
    questions: dict[int, Question],
    repeats: int,
    hashes: dict[str, str],
    rows: list[Json],
    steps: Steps,
    recall: Recall,
) -> Plan:
    plan, last = Plan(questions, hashes), latest(rows)
    failed_before: list[PendingQuestion] = []
    for question in questions.values():
        for repeat in range(repeats):
            job = PendingQuestion(
                question, repeat, tuple(hashes[s.name] for s in question.segments), steps.output_limits[0]
            )
            row = last.get((question.id, repeat))
            if row and (resumed := steps.resumed(job, row)):
                job = resumed
                if steps.is_final(job, row):
                    # A corrected gold answer changes no request, only the mark.
                    if question_fields(job).items() <= row.items():
                        plan.kept.append(row)
                    else:
                        plan.free.append(with_question(row, job))
                    continue
            elif row:
                plan.outdated.append((question.id, row["key"]))
            if fresh := follow(job, steps, recall):
                plan.free.append(fresh)
            else:
                (failed_before if row and row["status"] == "failed" else plan.pending).append(job)
    # Questions that fail for good must not stand in the way of the others.
    plan.pending += failed_before
    return plan


async def check_videos(
    jobs: Sequence[PendingQuestion], benchmark: Benchmark, catalog: VideoIndex, pool: DecoderPool
) -> dict[str, list[Problem]]:
    """Gives each job its clips. Returns what is wrong, by question id."""
    shown = [pair for job in jobs for pair in zip(job.question.segments, job.hashes, strict=True)]
    facts = await catalog.info({sha256: s.path for s, sha256 in shown if s.path and sha256}, pool)
    problems: dict[str, list[Problem]] = {}
    for job in jobs:
        pairs = zip(job.question.segments, job.hashes, strict=True)
        found = [_clip(job.question, segment, sha256, facts.get(sha256), benchmark) for segment, sha256 in pairs]
        job.clips = [clip for clip in found if isinstance(clip, Clip)]
        if wrong := [problem for problem in found if isinstance(problem, Problem)]:
            problems[job.question.id] = wrong
    return problems


def missing(question: Question, segment: Segment, benchmark: Benchmark) -> Problem:
    group = f"Missing videos of {question.task}" if len(question.segments) == 1 else "Missing clips"
    return Problem(group, benchmark.video_remedy(question.task), segment.name)


def _clip(
    question: Question, segment: Segment, sha256: str, facts: VideoInfo | MediaError | None, benchmark: Benchmark
) -> Clip | Problem:
    if segment.path is None:
        return missing(question, segment, benchmark)
    if not isinstance(facts, VideoInfo):
        example = f"{segment.path}: {facts or 'it cannot be read'}"
        return Problem(UNDECODABLE, "Download or copy them again.", example)
    start, end = segment.start or 0.0, min(segment.end or facts.seconds, facts.seconds)
    if start >= end - EPSILON_S:
        example = f"{question.id}: it starts at {start:g} s, and {segment.name} lasts {facts.seconds:.2f} s"
        return Problem(
            "Intervals outside their videos", "Check that the times are seconds and the file is whole.", example
        )
    return Clip(segment.path, sha256, facts, start, end)


def require_questions(plan: Plan, sharded: bool) -> None:
    if not plan.questions and not sharded:
        raise ApievalError(
            "No selected question has its video. Check --data and --videos, or try `apieval data check`."
        )
