"""Which questions a run asks, and in which order."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, zip_longest

from apieval.answers.kinds.lists import AboutClips
from apieval.answers.marking import KINDS
from apieval.core.cells import loosely
from apieval.core.config import REORDER_CLIPS
from apieval.core.question import MACRO, MICRO, TASK, Benchmark, Question, in_groups, values_of
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.settings.fitting import chosen_tasks


def select(benchmark: Benchmark, spec: RunSpec, usable: Callable[[Question], bool]) -> dict[int, Question]:
    """The questions to ask, by their place in the order of the whole selection, which shards share."""
    selection, tasks = spec.selection, chosen_tasks(benchmark, spec)
    ordered = fair_order(benchmark.questions, selection.seed, evenly=tuple(benchmark.metrics) != (MACRO, MICRO))
    wanted = [question for question in ordered if question.task in tasks]
    if selection.level and not (wanted := [q for q in wanted if q.tags.get("level") == selection.level]):
        raise ApievalError(f"No chosen question has --level {selection.level}. Leave it out.")
    ids = {question.id for question in _where(wanted, selection.where)}
    # One wanted question brings its group, and one that cannot be asked takes it away.
    groups = [group for group in in_groups(ordered) if any(q.id in ids for q in group) and all(map(usable, group))]
    if selection.limit:
        groups = _spread_sample(groups, selection.limit)
    ids = {question.id for group in groups for question in group}
    questions = [question for question in ordered if question.id in ids]
    if selection.against:
        questions = fair_order(questions, selection.seed, evenly=True)
    if questions and not (questions := [probed for one in questions if (probed := _probed(one, spec))]):
        raise ApievalError(
            f"--probe {REORDER_CLIPS} needs questions that join several clips and ask for their order or "
            "positions, as VECTOR's do. To reorder the frames of one clip, use --probe shuffle."
        )
    if not selection.shard:
        return dict(enumerate(questions))
    index, count = selection.shard_of
    # Dealing the videos task by task gives every shard its share of each.
    videos = dict.fromkeys(q.cluster for q in sorted(questions, key=lambda question: question.task))
    ours = set(list(videos)[index::count])
    return {place: question for place, question in enumerate(questions) if question.cluster in ours}


def _where(questions: list[Question], conditions: Sequence[str]) -> list[Question]:
    """Those that have, of each tag that is named, one of the values named."""
    by_tag: dict[str, list[str]] = defaultdict(list)
    for tag, _, value in (condition.partition("=") for condition in conditions):
        by_tag[loosely(tag)].append(value)
    known = {loosely(tag): tag for question in questions for tag in (TASK, *question.tags)} if by_tag else {}
    for name, values in by_tag.items():
        if not (tag := known.get(name, "")):
            raise ApievalError(f"--where {name}: the chosen questions have the tags {', '.join(known.values())}.")
        there = {loosely(value): value for q in questions for value in values_of(tag, q.task, q.tags)}
        if absent := [value for value in values if loosely(value) not in there]:
            listed = ", ".join(sorted(there.values()))[:400]
            raise ApievalError(f"--where {tag}={absent[0]} matches no chosen question. Their values are {listed}.")
        wanted = set(map(loosely, values))
        questions = [q for q in questions if wanted.intersection(map(loosely, values_of(tag, q.task, q.tags)))]
    return questions


def selected_before(benchmark: Benchmark, spec: RunSpec, order: Sequence[tuple[str, str, int]]) -> dict[int, Question]:
    """Those of a folder's questions that the benchmark still has."""
    by_id = {question.id: question for question in benchmark.questions}
    found = {place: _probed(by_id[name], spec) for name, _, place in order if name in by_id}
    return {place: question for place, question in found.items() if question}


def fair_order(questions: Sequence[Question], seed: int, *, evenly: bool = False) -> list[Question]:
    """Seeded, with one video's questions together, so that any prefix is a fair sample.

    The tasks take turns, which suits their macro mean. `evenly` gives every video the same chance to come early, which
    stays fair when a video has questions of several tasks.
    """
    by_video: dict[str, list[Question]] = defaultdict(list)
    for question in questions:
        by_video[question.cluster].append(question)
    strata: dict[tuple[str, ...], list[list[Question]]] = defaultdict(list)
    for _, group in sorted(by_video.items()):
        strata[tuple(sorted({question.task for question in group}))].append(group)
    placed = []
    for tasks, groups in strata.items():
        dice = random.Random(f"{seed} {tasks}")
        dice.shuffle(groups)
        asked = dice.random()
        for group in groups:
            dice.shuffle(group)
            # One interval's questions side by side share their frames and the provider's prompt cache.
            by_interval: dict[object, list[Question]] = defaultdict(list)
            for question in group:
                by_interval[question.segments].append(question)
            placed.append((asked / len(groups) if evenly else asked, list(chain.from_iterable(by_interval.values()))))
            asked += 1 if evenly else len(group) / len(tasks)
    return [question for _, group in sorted(placed, key=lambda item: item[0]) for question in group]


def _spread_sample(groups: list[list[Question]], limit: int) -> list[list[Question]]:
    """The tasks take turns, until there are at least `limit` questions."""
    by_task: dict[str, list[list[Question]]] = defaultdict(list)
    for group in groups:
        by_task[group[0].task].append(group)
    kept = []
    for group in chain.from_iterable(zip_longest(*by_task.values())):
        if group and limit > 0:
            kept.append(group)
            limit -= len(group)
    return kept


def _probed(question: Question, spec: RunSpec) -> Question | None:
    if spec.asking.probe == "rotate-options":
        return _rotated(question, spec.selection.seed)
    return reordered(question, spec.selection.seed) if spec.asking.probe == REORDER_CLIPS else question


def reordered(question: Question, seed: int) -> Question | None:
    """None if it has one clip, or if its answer for another order of the clips is not known."""
    kind = KINDS[question.kind]
    if len(question.segments) < 2 or question.gold is None or not isinstance(kind, AboutClips):
        return None
    return kind.reordered(question, random.Random(f"{seed} {question.id}"))


def _rotated(question: Question, seed: int) -> Question:
    """The same question with every option under another letter."""
    shift = random.Random(f"{seed} {question.id}").randrange(1, max(2, len(question.options)))
    return KINDS[question.kind].rotated(question, shift)
