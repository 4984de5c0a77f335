"""Giving each question its place in the groups that the metrics score together."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from apieval.benchmarks.spec import Spec
from apieval.core.groups import VIDEOMME_V2_SHAPES, Membership, linked
from apieval.core.question import VIDEO, Problem, Question, values_of


def grouped(questions: list[Question], spec: Spec) -> list[Question]:
    if not (tags := dict.fromkeys(metric.group for metric in spec.metrics if metric.group)):
        return questions
    groups: dict[str, dict[str, Membership]] = {question.id: {} for question in questions}
    for tag in tags:
        names = {question.id: name for question in questions if (name := _group_name(question, tag))}
        sizes, places = Counter(names.values()), Counter[str]()
        for question_id, name in names.items():
            groups[question_id][tag] = (name, places[name], sizes[name])
            places[name] += 1
    questions = [replace(question, groups=groups[question.id]) for question in questions]
    sets = linked(questions, lambda question: [question.video, *question.group_names])
    clusters = {question.id: members[0].video for members in sets for question in members}
    return [replace(question, linked_video=clusters[question.id]) for question in questions]


def _group_name(question: Question, tag: str) -> str:
    return question.video if tag == VIDEO else "".join(values_of(tag, question.task, question.tags)[:1])


def unfit_for_metrics(questions: Sequence[Question], spec: Spec) -> Iterator[Problem]:
    for metric in spec.metrics:
        title = f"Questions that the metric {metric.name} cannot score"
        for tag in filter(None, (metric.group, metric.mean_over)):
            remedy = f"Give each one value of `{tag}`."
            yield from (Problem(title, remedy, q.id) for q in questions if isinstance(q.tags.get(tag), list))
        if not metric.group:
            continue
        remedy = f"Give each a value of `{metric.group}`, or leave them out with the metric's `where`."
        for question in questions:
            if metric.stratum_of(question.task, question.tags) is None:
                continue
            if metric.group not in question.groups:
                yield Problem(title, remedy, question.id)
            elif metric.reduce == "videomme_v2" and not _has_a_shape(question, metric.group):
                shapes = " or ".join(VIDEOMME_V2_SHAPES)
                yield Problem("Groups of an unknown shape", f"Each needs four questions, and {shapes}.", question.id)


def _has_a_shape(question: Question, tag: str) -> bool:
    _, _, size = question.groups[tag]
    return size == 4 and str(question.tags.get("shape")) in VIDEOMME_V2_SHAPES
