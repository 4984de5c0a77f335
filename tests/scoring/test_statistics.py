"""Seeded simulations of models whose true scores are known. Run with -s to see the figures."""

import random
from statistics import fmean

import pytest

from apieval.answers.kinds.kind import Mark
from apieval.benchmarks.load import load
from apieval.core.question import MACRO, MICRO, Question, Segment
from apieval.run.ask import stopping
from apieval.run.plan.selection import fair_order
from apieval.scoring import statistics
from apieval.scoring.compare import compare
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.score import estimate, score
from apieval.scoring.statistics import Point
from tests.seeds import long
from tests.specs import TVBENCH_COUNTS

SIZES = [pytest.param(8, id="an eighth of TVBench"), pytest.param(1, id="TVBench", marks=pytest.mark.long)]
TRIALS = 1000
# The share of TVBench, the trials, and the points by which coverage may miss 95%: about three standard errors.
COVERAGE = [(8, 250, 4), long(8, TRIALS, 2), long(1, TRIALS, 2)]


def made_up_questions(shrink):
    """TVBench's tasks, with one to five questions a video. Neighbouring tasks share some videos."""
    dice, questions = random.Random(0), []
    for number, (task, count) in enumerate(TVBENCH_COUNTS.items()):
        videos = [f"{number // 2}/{video}" for video in range(count) for _ in range(dice.randint(1, 5))]
        for index, video in enumerate(videos[: count // shrink]):
            segments = (Segment(video, None),)
            questions.append(Question(f"{task}/{index}", task, "choice", "", "xy", "A", segments, "choice"))
    return questions


class World:
    """A model is right about a video's questions together: all share a draw half of the time."""

    def __init__(self, questions, seed, skill=(0.35, 0.9)):
        self.dice, self.seed, self.questions = random.Random(seed), seed, questions
        self.counts = {}
        for question in questions:
            self.counts[question.task] = self.counts.get(question.task, 0) + 1
        self.truth = {task: self.dice.uniform(*skill) for task in self.counts}
        self._luck = {}

    def answers(self):
        dice, own = self.dice, {}
        right = {}
        for question in self.questions:
            # Two models of one world find some of the same videos hard.
            video = question.segments[0].name
            common = self._luck.setdefault(video, dice.random())
            shared = own.setdefault(video, common if dice.random() < 0.5 else dice.random())
            right[question.id] = (shared if dice.random() < 0.7 else dice.random()) < self.truth[question.task]
        return right

    def marked(self, order, right):
        record = {
            "benchmark": {"name": "", "annotations_sha256": "", "official_counts": True, "notes": []}
            | {"metrics": [vars(mean) | {"counts": {}} for mean in (MACRO, MICRO)]}
            | dict.fromkeys(["revision", "pinned_revision"]),
            "settings": {"benchmark": "", "provider": "", "model": ""},
            "order": [[question.id, question.task, place] for place, question in enumerate(order)],
            "repeats": 1,
            "selection": {},
        }
        record |= dict.fromkeys(["selected_counts", "full_counts"], self.counts)
        marked = MarkedRun(record | {"outdated": [], "warnings": []}, [])
        for question in order:
            if question.id in right:
                add(marked, question, right[question.id])
        return marked

    def means(self, by_task):
        micro = sum(by_task[task] * count for task, count in self.counts.items()) / len(self.questions)
        return {"macro": 100 * fmean(by_task.values()), "micro": 100 * micro}

    def full_score(self, right):
        totals = dict.fromkeys(self.counts, 0)
        for question in self.questions:
            totals[question.task] += right[question.id]
        return self.means({task: totals[task] / count for task, count in self.counts.items()})


def add(marked, question, right):
    row = {"id": question.id, "task": question.task, "repeat": 0, "status": "answered", "video": question.video}
    row |= {"kind": "choice", "question": "", "options": ["x", "y"], "gold": "A", "segments": []}
    marked.add(row, Mark("A" if right else "B", "", right))


def share(name, hits):
    print(f"\n{name}: {100 * fmean(hits):.1f}% of {len(hits)}")
    return 100 * fmean(hits)


@pytest.mark.parametrize(("shrink", "trials", "slack"), COVERAGE)
def test_intervals_cover_the_true_score(shrink, trials, slack):
    questions, hits, naive = made_up_questions(shrink), {"macro": [], "micro": [], "tasks": []}, []
    for seed in range(trials):
        world = World(questions, seed)
        right, truth = world.answers(), world.means(world.truth)
        result = score(world.marked(questions, right))
        for mean, interval in result.intervals.items():
            hits[mean].append(interval.low <= truth[mean] <= interval.high)
        hits["tasks"] += [task.low <= 100 * world.truth[name] <= task.high for name, task in result.tasks.items()]
        apart = statistics.accuracy([Point(q.task, q.id, right[q.id]) for q in questions], world.counts)
        naive.append(apart.low <= truth["micro"] <= apart.high)
    assert [name for name, found in hits.items() if abs(share(name, found) - 95) > slack] == []
    assert share("without clusters", naive) < 90


@pytest.mark.parametrize(("shrink", "trials", "slack"), COVERAGE)
def test_a_capped_runs_estimate_covers_its_full_score(shrink, trials, slack):
    questions, hits = made_up_questions(shrink), {"macro": [], "micro": []}
    for seed in range(trials):
        world, order = World(questions, seed), fair_order(questions, seed)
        right, stop = world.answers(), round(len(order) * world.dice.uniform(0.15 + 0.03 * shrink, 0.9))
        # Of the requests in flight at the end, only the right answers were quick enough.
        asked = [*order[:stop], *(question for question in order[stop : stop + 16] if right[question.id])]
        found = estimate(world.marked(order, {question.id: right[question.id] for question in asked}))
        for mean, full in world.full_score(right).items():
            hits[mean].append(getattr(found, mean).low <= full <= getattr(found, mean).high)
    assert [name for name, found in hits.items() if abs(share(name, found) - 95) > slack] == []


@pytest.mark.long
@pytest.mark.parametrize("shrink", SIZES)
def test_equal_models_differ_one_time_in_twenty(shrink):
    questions, found = made_up_questions(shrink), {"p": [], "interval": []}
    for seed in range(TRIALS // 2 if shrink > 1 else TRIALS):
        world = World(questions, seed)
        comparison = compare(*(world.marked(questions, world.answers()) for _ in "AB"))
        for paired in (comparison.macro, comparison.micro):
            found["p"].append(paired.p_value < 0.05)
            found["interval"].append(not paired.low <= 0 <= paired.high)
    assert [name for name, hits in found.items() if not 3 <= share(name, hits) <= 7] == []


def test_a_real_difference_is_found():
    questions = made_up_questions(1)
    worse, better = (World(questions, 0, (skill, skill)) for skill in (0.5, 0.6))
    a, b = worse.answers(), better.answers()
    found = compare(worse.marked(questions, a), better.marked(questions, b))
    assert found.macro.difference == pytest.approx(better.full_score(b)["macro"] - worse.full_score(a)["macro"])
    assert (found.macro.p_value < 0.001, found.macro.low > 0) == (True, True)
    assert set(found.flipped["only_b"]) == {question for question in b if b[question] and not a[question]}


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("videos", ["made up", "real"])
def test_stopping_at_a_precision_keeps_the_interval_honest(request, videos):
    questions = made_up_questions(1)
    if videos == "real":
        questions = load("tvbench", request.getfixturevalue("shared_data") / "tvbench").questions
    hits, needed = [], []
    for seed in range(TRIALS):
        world, order = World(questions, seed), fair_order(questions, seed)
        right, marked, due = world.answers(), world.marked(order, {}), stopping.next_check(0)
        for count, question in enumerate(order, 1):
            add(marked, question, right[question.id])
            if count == due:
                due = stopping.next_check(count)
                if stopping.is_precise(marked, 3):
                    break
        macro = estimate(marked).macro
        hits.append(macro.low <= world.full_score(right)["macro"] <= macro.high)
        needed.append(count / len(order))
    assert share("covered", hits) >= 94
    assert share("questions needed", needed) < 60


def test_precision_stops_a_run_and_going_on_wastes_nothing(run, fake, many_questions):
    flags = ["--concurrency", 1, "--price", "1,4"]
    stopped = run("--precision", 25, *flags, provider="anthropic", benchmark=many_questions)
    macro, asked = stopped.json["estimate"]["macro"], len(fake.served)
    assert (stopped.json["macro"], 40 <= asked < 120) == (None, True)
    assert max(macro["high"] - macro["value"], macro["value"] - macro["low"]) <= 25
    assert f"Asked {asked} of 120 questions, which saves about $" in stopped.err
    run("--precision", 25, *flags, provider="anthropic", benchmark=many_questions)
    assert len(fake.served) == asked
    assert run(*flags, provider="anthropic", benchmark=many_questions).json["complete"]
    assert len(fake.served) == 120
