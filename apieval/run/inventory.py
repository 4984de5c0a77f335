"""`data check`: which of a benchmark's videos are there, and which of those open."""

from dataclasses import dataclass
from pathlib import Path

from apieval.core.observer import Counting
from apieval.core.question import Benchmark, Problem
from apieval.media.index import VideoIndex
from apieval.media.pool import DecoderPool
from apieval.media.store import FrameStore
from apieval.media.videos import Videos
from apieval.run import preflight


@dataclass(frozen=True)
class TaskInventory:
    questions: int
    # Questions that can be asked. The other counts are of videos.
    ready: int
    present: int
    missing: int
    undecodable: int


async def take_inventory(
    benchmark: Benchmark, cache: Path, deadline_s: float, counting: Counting
) -> tuple[dict[str, TaskInventory], list[Problem]]:
    async with DecoderPool(deadline_s) as pool:
        videos = Videos(VideoIndex(cache / "videos"), FrameStore(cache / "frames", 0), pool)
        problems = await preflight.check_videos(
            preflight.with_hashes(benchmark.questions, videos.index, {}, counting), benchmark, videos, counting
        )
    tasks = {}
    for task, count in benchmark.counts.items():
        questions = [question for question in benchmark.questions if question.task == task]
        paths = {segment.name: segment.path for question in questions for segment in question.segments}
        missing = sum(path is None for path in paths.values())
        broken = {p.example for q in questions for p in problems.get(q.id, []) if p.group == preflight.UNDECODABLE}
        ready = sum(question.id not in problems for question in questions)
        tasks[task] = TaskInventory(count, ready, len(paths) - missing - len(broken), missing, len(broken))
    return tasks, [*benchmark.problems, *(problem for found in problems.values() for problem in found)]
