"""The paired test against brute force, and seeded simulations in which the true difference is known."""

import itertools
import math
import random
import time
from collections import Counter, defaultdict
from statistics import fmean

import pytest

from apieval.scoring.statistics import Point, difference
from apieval.text import span


def flips(to_b, to_a, same):
    """One task, with one question a video."""
    values = [1.0] * to_b + [-1.0] * to_a + [0.0] * same
    return difference([Point("task", video, value) for video, value in enumerate(values)], {"task": 1})


def odd_sample(dice, videos):
    """Unequal weights, videos that tasks share, and gains that are whole, thirds or anything."""
    weights = {task: dice.choice([1, 1, 7, dice.uniform(0.1, 5)]) for task in "xyz"[: dice.randint(1, 3)]}
    size = dice.choice([lambda: 1.0, lambda: dice.randint(1, 3) / 3, dice.random])
    odds = [dice.random(), dice.random() ** 3, dice.random()]
    lean = dice.choice([1, -1])
    points = [
        Point(dice.choice(list(weights)), video, dice.choices([lean, -lean, 0], odds)[0] * size())
        for video in range(videos)
        for _ in range(dice.choice([1, 1, 3]))
    ]
    return points, weights


def brute_force(points, weights):
    sizes, gains = Counter(point.task for point in points), defaultdict(float)
    for task, video, value in points:
        gains[video] += value * weights[task] / sizes[task]
    observed = abs(sum(gains.values())) - 1e-10
    return fmean(abs(sum(signed)) >= observed for signed in itertools.product(*((g, -g) for g in gains.values())))


@pytest.mark.parametrize(("same", "to_b", "to_a"), [(0, 4, 0), (4, 0, 4), (500, 4, 0)])
def test_four_flips_one_way_prove_nothing(same, to_b, to_a):
    found = flips(to_b, to_a, same)
    assert (found.p_value, found.low <= 0 <= found.high) == (0.125, True)


@pytest.mark.parametrize(("to_b", "to_a"), [(1, 0), (6, 0), (4, 1), (3, 12), (7, 7), (60, 40), (700, 790)])
def test_one_question_a_video_is_exact_mcnemar(to_b, to_a):
    tail = sum(math.comb(to_b + to_a, count) for count in range(min(to_b, to_a) + 1)) / 2 ** (to_b + to_a)
    assert flips(to_b, to_a, 30).p_value == pytest.approx(min(1, 2 * tail), rel=1e-9)


def test_a_video_counts_once_however_many_of_its_questions_flip():
    points = [Point(task, video, 1.0) for task in "xy" for video in range(3) for _ in range(10)]
    assert difference(points, {"x": 1, "y": 1}).p_value == 0.25


def test_few_videos_give_the_exact_p_value():
    dice = random.Random(0)
    for _ in range(150):
        sample = odd_sample(dice, dice.randint(1, 12))
        assert difference(*sample).p_value == pytest.approx(brute_force(*sample), abs=1e-12)


def test_more_videos_than_can_be_counted_give_nearly_the_exact_p_value():
    dice = random.Random(1)
    for _ in range(3):
        points = [Point("task", video, dice.uniform(-0.5, 1)) for video in range(15)]
        assert difference(points, {"task": 1}).p_value == pytest.approx(brute_force(points, {"task": 1}), rel=0.02)


def test_four_heavy_flips_prove_nothing_among_many_light_ones():
    points = [Point("small", video, 1.0) for video in range(4)]
    points += [Point("large", (n, sign), sign * n / 1000) for n in range(1000) for sign in (1, -1)]
    # The heavy ones agree one time in eight, and the light ones then add to them half of the time.
    assert difference(points, {"small": 1, "large": 1}).p_value == pytest.approx(1 / 16, abs=1e-3)


@pytest.mark.parametrize("questions", [1, 2, 6, 100, 5000])
def test_identical_runs_leave_room_for_a_difference(questions):
    found = flips(0, 0, questions)
    assert (found.difference, found.p_value, found.low) == (0, 1, -found.high)
    # A model that differs on this share of all questions would show no difference one time in twenty.
    assert found.high >= 100 * (1 - 0.05 ** (1 / questions))


def test_the_p_value_and_the_interval_agree():
    dice = random.Random(3)
    results = [difference(*odd_sample(dice, dice.choice([1, 2, 5, 6, 7, 9, 12, 25, 80]))) for _ in range(300)]
    results += [flips(b, a, same) for b in range(14) for a in range(14) for same in (0, 40) if b + a + same]
    # The nearest end of these is within a rounding error of 0.
    results += [flips(6, 0, 4994), flips(0, 6, 4994), flips(61, 40, 4899), flips(5000, 0, 0)]
    assert 0.2 < fmean(found.p_value < 0.05 for found in results) < 0.8
    for found in results:
        assert -100 <= found.low <= round(found.difference, 9) <= found.high <= 100
        shown = [float(end) for end in span(found.low, found.high).split(" to ")]
        for low, high in [(found.low, found.high), shown]:
            assert (found.p_value < 0.05) == (not low <= 0 <= high), found


@pytest.mark.parametrize(
    ("questions", "to_b", "to_a"),
    [(6, 0.7, 0.3), (8, 0.5, 0), (8, 0.4, 0.4), (20, 0.3, 0.1), (30, 0.2, 0.2), (100, 0.02, 0), (100, 0.07, 0)],
)
def test_small_samples_are_covered(questions, to_b, to_a):
    """Every outcome that is not negligible, by its chance. With equal models, a miss is a false positive."""
    covered = 0.0
    for b, a in itertools.product(range(questions + 1), repeat=2):
        if (same := questions - b - a) >= 0:
            ways = math.comb(questions, b) * math.comb(questions - b, a)
            if (chance := ways * to_b**b * to_a**a * (1 - to_b - to_a) ** same) > 1e-5:
                found = flips(b, a, same)
                covered += chance * (found.low <= 100 * (to_b - to_a) <= found.high)
    assert covered >= 0.95


@pytest.mark.parametrize(("videos", "gain", "most"), [(8, 0, 1), (8, 0.3, 1), (120, 0, 0.98), (120, 0.3, 0.98)])
def test_weighted_and_clustered_samples_are_covered(videos, gain, most):
    dice, weights, hits = random.Random(videos), {"x": 3, "y": 1}, []
    for _ in range(300):
        points = []
        for video in range(videos):
            value = dice.choices([1, -1, 0.5, -0.5], [0.2 + gain / 2, 0.2 - gain / 2, 0.3, 0.3])[0]
            points += [Point("xy"[video % 2], video, value)] * (1 + video // 2 % 2)
        found = difference(points, weights)
        hits.append(found.low <= 100 * gain <= found.high)
    assert 0.925 <= fmean(hits) <= most


def test_a_large_comparison_of_fractions_is_quick():
    dice = random.Random(4)
    tasks = {str(task): [Point(str(task), (task, n), dice.uniform(-1, 1)) for n in range(250)] for task in range(20)}
    started = time.process_time()
    for points in [*tasks.values(), *2 * [list(itertools.chain(*tasks.values()))]]:
        difference(points, dict.fromkeys(tasks, 1))
    assert time.process_time() - started < 0.6
