"""`data check`: which of a benchmark's videos are there, and which of those open."""

from dataclasses import dataclass
from pathlib import Path

from apieval.core.observer import Counting
from apieval.core.question import Benchmark, Problem, describe
from apieval.media.store.videos import Videos
from apieval.run.plan import preflight
from apieval.run.plan.images import with_images
from apieval.run.plan.subtitles import with_subtitles
from apieval.storage.cache import cache_folder
from apieval.text import plural


@dataclass(frozen=True)
class TaskInventory:
    questions: int
    # Questions that can be asked. The other counts are of videos.
    ready: int
    present: int
    missing: int
    undecodable: int


def check_subtitles(benchmark: Benchmark) -> tuple[list[Problem], list[str]]:
    """What is wrong with them, which is a problem only if the plain command shows them, and what else to say."""
    if not (named := {s.name for question in benchmark.questions for s in question.segments if s.subtitle_file}):
        return [], []
    found: dict[str, list[Problem]] = {}
    with_subtitles(dict(enumerate(benchmark.questions)), {}, found)
    problems = [problem for own in found.values() for problem in own]
    if problems and not benchmark.defaults.get("subtitles"):
        return [], [f"--subtitles will not work yet.\n{describe(problems)}"]
    without = {segment.name for question in benchmark.questions for segment in question.segments} - named
    return problems, [f"No subtitle file goes with {plural(len(without), 'video')}."] if without else []


async def take_inventory(
    benchmark: Benchmark, cache_dir: Path | None, counting: Counting
) -> tuple[dict[str, TaskInventory], list[Problem]]:
    async with Videos.open(cache_folder(cache_dir)) as videos:
        problems = await preflight.check_videos(
            preflight.with_hashes(benchmark.questions, videos.index, {}, counting), benchmark, videos, counting
        )
    with_images(benchmark.questions, {}, problems)
    tasks = {}
    for task, count in benchmark.counts.items():
        questions = [question for question in benchmark.questions if question.task == task]
        paths = {segment.name: segment.path for question in questions for segment in question.segments}
        missing = sum(path is None for path in paths.values())
        broken = {p.example for q in questions for p in problems.get(q.id, []) if p.group == preflight.UNDECODABLE}
        ready = sum(question.id not in problems for question in questions)
        tasks[task] = TaskInventory(count, ready, len(paths) - missing - len(broken), missing, len(broken))
    return tasks, [*benchmark.problems, *(problem for found in problems.values() for problem in found)]
