"""What a command has to do in a folder: the questions that it selects, and those that the folder had before."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass

from apieval.core.config import is_blind
from apieval.core.observer import Observer
from apieval.core.question import Problem, Question, describe, raise_problems
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError, MediaError
from apieval.run.ask.pending import PendingQuestion
from apieval.run.context import Context
from apieval.run.corrections import corrected, within_duration
from apieval.run.plan.forecast import checked_layout
from apieval.run.plan.preflight import Checks, Problems, leave_out_or_refuse, read_videos
from apieval.run.plan.remaining import Plan, make_plan
from apieval.run.plan.selection import select, selected_before
from apieval.run.workspace import Workspace
from apieval.storage.batch_log import BatchLog
from apieval.text import plural
from apieval_providers.contract import Unsupported


@dataclass(frozen=True)
class Work:
    """A trial never narrows a folder, so `plan` may cover more than the command asks and scores."""

    plan: Plan
    # The command's own questions, by their place in its order of asking.
    questions: dict[int, Question]
    repeats: int
    jobs_are_out: bool

    @property
    def pending(self) -> list[PendingQuestion]:
        ids = {question.id for question in self.questions.values()}
        return [one for one in self.plan.pending if one.question.id in ids and one.repeat < self.repeats * one.orders]


async def plan_work(space: Workspace, context: Context) -> Work:
    spec, benchmark, model, replies = space.spec, space.benchmark, space.model, space.replies
    repeats = max(spec.selection.repeats, space.earlier["repeats"] if space.earlier else 1)

    jobs_are_out = bool(BatchLog(space.out).unfinished())
    # A batch job and a cassette hold every question's key, so they need all hashes first.
    needs_all_keys = bool(spec.paths.record or spec.limits.tier == "batch" or jobs_are_out)
    only_estimates = spec.limits.dry_run and (spec.paths.fetch or not context.rehearses)
    stored_hashes = replies.videos if replies else None
    checks = Checks(benchmark, model, space.videos, space.rows, stored_hashes, context.observer, space.supply)
    before = selected_before(benchmark, spec, space.earlier["order"]) if space.earlier else {}
    if spec.resumes and space.earlier:
        chosen = before
    elif spec.original and spec.original.same_questions:
        chosen = selected_before(benchmark, spec, spec.original.record["order"])
    else:
        chosen = select(benchmark, spec, lambda question: _is_usable(question, space, checks))
    everything = _joined(chosen, before)
    if space.supply and model.config.subtitles:
        space.supply.get_subtitles(everything.values())
    if space.supply and needs_all_keys and not (spec.limits.dry_run or is_blind(model.config)):
        space.supply.get_at_once(chosen.values())
    estimating = spec if only_estimates and not replies else None
    identified, problems = await identify(everything, checks, at_once=needs_all_keys, estimating=estimating)
    plan = make_plan(identified, repeats, space.rows, model, space)
    leave_out_or_refuse(plan, problems, {question.id for question in chosen.values()}, spec, checks)
    if replies:
        replies.settle(plan, model)
    planned = {question.id: question for question in plan.questions.values()}
    questions = {place: planned[question.id] for place, question in chosen.items() if question.id in planned}
    if not questions and not spec.selection.shard:
        raise ApievalError(
            "No selected question has its video. Check --data and --videos, or try `apieval data check`."
        )
    _ask_in_order(plan, questions.values(), strictly=spec.selection.may_stop_early and bool(plan.kept or plan.free))
    work = Work(plan, questions, spec.selection.repeats, jobs_are_out)
    if not (replies or is_blind(model.config)):
        _tell_of_absent_videos(work, space, context.observer)
        _tell_of_silent_videos(work, space, context.observer)
    return work


async def identify(
    chosen: dict[int, Question], checks: Checks, *, at_once: bool, estimating: RunSpec | None = None
) -> tuple[dict[int, Question], Problems]:
    """Gives the questions all that their keys depend on. For an estimate, missing videos are assumed."""
    model = checks.model
    chosen = {place: within_duration(question, model.config) for place, question in chosen.items()}
    questions, problems = await checks.identified(chosen, at_once=at_once)
    if estimating:
        questions, problems = checks.with_missing_assumed(questions, problems, estimating)
    return {place: corrected(question, model, checks.videos) for place, question in questions.items()}, problems


@asynccontextmanager
async def read_on_demand(space: Workspace, pending: PendingQuestion) -> AsyncIterator[None]:
    """In the block, the question's videos are on disk and it has their hashes."""
    supply, videos, call = space.supply, space.videos, pending.next_call()
    if not (call and call.segments) or is_blind(space.model.config):
        yield
        return
    async with supply.holding(pending.question) if supply else nullcontext():
        was_assumed = any(map(videos.is_assumed, pending.question.segments))
        await read_videos(pending, space.benchmark, space.model, videos)
        pending.question = corrected(pending.question, space.model, videos)
        if supply:
            supply.remember(pending.question.segments, videos)
        if was_assumed:
            _check_layout(pending, space)
        yield


def _check_layout(pending: PendingQuestion, space: Workspace) -> None:
    """The estimate could not, since it did not know the video."""
    try:
        if call := pending.next_call():
            checked_layout(call, space.model, space.videos)
    except (ApievalError, Unsupported) as error:
        raise MediaError(str(error)) from None


def _tell_of_absent_videos(work: Work, space: Workspace, observer: Observer) -> None:
    to_show = [one.question for one in work.pending if (call := one.next_call()) and call.segments]
    if space.supply:
        space.supply.announce(to_show)
    if assumed := {s.name for question in to_show for s in question.segments if space.videos.is_assumed(s)}:
        typical = space.videos.typical
        observer.note(
            f"For {plural(len(assumed), 'video')} not yet on disk, the estimate assumes {typical.size[0]}×"
            f"{typical.size[1]} pixels and {typical.seconds:.0f} s, or the length of the question's interval. "
            "Its worst case is then no bound, though the cap is."
        )


def _tell_of_silent_videos(work: Work, space: Workspace, observer: Observer) -> None:
    if not (space.model.config.audio and work.pending):
        return
    segments = {s.name: s for question in work.questions.values() for s in question.segments if space.videos.opens(s)}
    silent = [name for name, segment in segments.items() if not space.videos.clip(segment).has_sound]
    remedy = "They are asked without it."
    # Copies with no sound must not give an audio-visual score.
    is_spoiled = len(silent) == len(segments) > 0 and space.benchmark.defaults.get("audio")
    if is_spoiled:
        remedy = "No selected video has any. Get copies that have their sound, or add --no-audio."
    problems = [Problem("Videos without sound", remedy, name) for name in silent]
    if is_spoiled:
        raise_problems(problems)
    elif problems:
        observer.warn(describe(problems))


def _is_usable(question: Question, space: Workspace, checks: Checks) -> bool:
    if space.replies and not space.replies.covers(question):
        return False
    return not space.spec.selection.skip_missing or checks.at_hand(question)


def _joined(chosen: dict[int, Question], before: dict[int, Question]) -> dict[int, Question]:
    if {question.id for question in chosen.values()} >= {question.id for question in before.values()}:
        return chosen
    known = {question.id for question in before.values()}
    added = [question for question in chosen.values() if question.id not in known]
    return before | dict(enumerate(added, max(before) + 1))


def _ask_in_order(plan: Plan, questions: Collection[Question], *, strictly: bool) -> None:
    """Questions that failed before come last, unless an estimate, which looks past none that is out, needs them."""
    places = {question.id: place for place, question in enumerate(questions)}
    failed = set() if strictly else {row["id"] for row in plan.superseded if row["status"] == "failed"}
    plan.pending.sort(key=lambda one: (one.question.id in failed, places.get(one.question.id, 0)))
