"""Seeded simulations of --against: how early it decides, and how often its interval misses the full difference."""

import random
from collections import Counter
from statistics import median

import pytest

from apieval.scoring.sequential import decide, looks
from apieval.scoring.statistics import Point
from tests import clips
from tests.seeds import long


def stopped(videos, seed, weights, sizes):
    """`videos` are lists of points. They are asked in a random order until a look is sure."""
    order = [point for video in random.Random(seed).sample(videos, len(videos)) for point in video]
    found = (decide(order[:size], weights, sizes, 3) for size in looks([point.video for point in order]))
    return next(one for one in found if one.verdict)


def measured(videos, orders, macro=False):
    """The median share of questions asked, the share of intervals that miss, and the verdicts."""
    points = [point for video in videos for point in video]
    sizes = Counter(point.task for point in points)
    weights = dict.fromkeys(sizes, 1) if macro else sizes
    full, ends = decide(points, weights, sizes, 3), [stopped(videos, seed, weights, sizes) for seed in range(orders)]
    missed = sum(not end.low <= full.difference <= end.high for end in ends) / orders
    return median(end.questions / len(points) for end in ends), missed, Counter(end.verdict for end in ends)


def world(videos, better, worse, size=1, tasks=1):
    """All of a video's questions move together, which is the worst case for a test that ignores videos."""
    values = [1] * better + [-1] * worse + [0] * (videos - better - worse)
    return [[Point(str(video % tasks), video, value)] * size for video, value in enumerate(values)]


def real_pair(data):
    """LiveCC-7B on Video-MME, with subtitles against without."""
    import pyarrow.parquet

    folder, videos = data / "benchmarks/videomme", {}
    a, b = (
        {row["id"]: row["reply"][:1] for row in clips.read_lines(folder / f"predictions/livecc-7b{name}.jsonl")}
        for name in ("", "-subtitles")
    )
    for row in pyarrow.parquet.read_table(folder / "videomme/test-00000-of-00001.parquet").to_pylist():
        gain = (b[row["question_id"]] == row["answer"]) - (a[row["question_id"]] == row["answer"])
        videos.setdefault(row["videoID"], []).append(Point("", row["videoID"], gain))
    return list(videos.values())


# Each with the most questions that it may need at the median, and its usual verdict.
WORLDS = {
    "4 points apart": (world(4000, 440, 280), False, 0.25, "better"),
    "equal": (world(4000, 360, 360), False, 0.5, "same"),
    "equal, rarely differing": (world(2500, 25, 25), False, 0.2, "same"),
    "a rare drop": (world(2500, 0, 80), False, 0.3, "worse"),
    "equal, with whole videos differing": (world(300, 30, 30, size=10), False, 1, "same"),
    "macro over ten tasks": (world(1250, 60, 140, size=2, tasks=10), True, 0.4, "worse"),
}
ORDERS = [40, long(1000)]


@pytest.mark.parametrize("orders", ORDERS)
@pytest.mark.parametrize("name", [long(name) if name == "equal" else name for name in WORLDS])
def test_it_decides_early_and_the_interval_holds(name, orders):
    videos, macro, most, verdict = WORLDS[name]
    share, missed, verdicts = measured(videos, orders, macro)
    print(f"{name}: median share {share:.1%}, missed {missed:.1%}, {dict(verdicts)}")
    assert share <= most and missed <= 0.05
    assert verdicts.most_common(1)[0][0] == verdict


@pytest.mark.parametrize("orders", ORDERS)
def test_a_real_pair_takes_under_15_percent(shared_data, orders):
    share, missed, verdicts = measured(real_pair(shared_data), orders)
    print(f"Video-MME: median share {share:.1%}, missed {missed:.1%}, {dict(verdicts)}")
    assert share <= 0.15 and missed <= 0.05 and verdicts.keys() == {"better"}


def test_a_task_with_no_answer_yet_could_differ_by_anything():
    found = decide([Point("a", video, 0.2) for video in range(200)], {"a": 1, "b": 1}, {"a": 200, "b": 50}, 3)
    assert (found.verdict, found.low, found.high) == (None, -40, 60)
