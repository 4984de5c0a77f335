"""What `apieval benchmarks` tells of each benchmark."""

from dataclasses import dataclass

from apieval.benchmarks.load import load, usual_folder
from apieval.benchmarks.spec import Spec
from apieval.errors import ApievalError
from apieval.files import Json


@dataclass(frozen=True)
class Listed:
    name: str
    title: str
    # Of the default split.
    questions: int | None
    tasks: dict[str, int | None]
    # The first is the default. Each has `questions` and `labelled`.
    splits: dict[str, Json]
    gigabytes: float | None
    # The download is known only to be larger than that.
    larger: bool
    source: str | None
    revision: str | None
    gated: bool
    terms: str
    headline: str
    checked_against: str
    # Beyond the download itself, which has never been tried.
    unverified: str
    defaults: Json
    has_subtitles: bool
    # "yes", "no", "no videos" or "some videos", and the folder in which a run would find it.
    data: str
    folder: str | None


def listed(whole: Spec, benchmark: str) -> Listed:
    """`benchmark` is how --benchmark names it."""
    spec, source = whole.of_split(None), whole.source
    tasks = {name: task.count for name, task in spec.tasks.items()}
    try:
        folder, loaded = str(usual_folder(spec)), load(benchmark)
        found = [segment.path is not None for question in loaded.questions for segment in question.segments]
        data = "some videos" if any(found) else "no videos"
        data = "yes" if found and all(found) and not loaded.count_warning() else data
        tasks = tasks if any(tasks.values()) else {**loaded.counts}
    except ApievalError:
        folder, data = None, "no"
    return Listed(
        name=spec.name,
        title=spec.title or spec.name,
        questions=spec.count or sum(filter(None, tasks.values())) or None,
        tasks=tasks,
        splits={
            name: {"questions": sum(split.counts.values()) or None, "labelled": split.labelled}
            for name, split in whole.splits.items()
        },
        gigabytes=source.gigabytes if source else None,
        larger=bool(source and source.larger),
        source=source.page if source else None,
        revision=spec.pinned_revision,
        gated=bool(source and source.gated),
        terms=spec.terms,
        headline=spec.metrics[0].name,
        checked_against=spec.checked_against,
        unverified=spec.unverified,
        defaults=dict(spec.defaults),
        has_subtitles=spec.subtitles is not None,
        data=data,
        folder=folder,
    )
