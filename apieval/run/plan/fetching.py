"""Which files of a benchmark's download the chosen questions need, and `data fetch`, which gets them all."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from apieval.benchmarks.fetch import annotations
from apieval.benchmarks.fetch.catalogue import Catalogue
from apieval.benchmarks.fetch.download import Download, in_the_way, needs_whole, size_in_words, some_of
from apieval.benchmarks.fetch.hub import Hub, Say
from apieval.benchmarks.load import fetch_folder, find_tables, load, usual_folder
from apieval.benchmarks.names import did_you_mean
from apieval.benchmarks.row_files import note_subtitles
from apieval.benchmarks.spec import BUILT_IN, Spec, built_in, described
from apieval.core.observer import Counting
from apieval.core.question import NO_PIN, Benchmark, Question, Segment, raise_problems
from apieval.core.spec import RunSpec
from apieval.core.subtitles import SubtitleFile
from apieval.errors import ApievalError
from apieval.run.plan.selection import select
from apieval.settings.fitting import chosen_tasks


class Fetched(NamedTuple):
    folder: Path
    # What the user must know, or get elsewhere.
    remarks: list[str]


class NotFetched(ApievalError):
    """A run lacks data that --fetch would get."""

    def __init__(self, problem: str, offer: str) -> None:
        super().__init__(f"{problem}\n{offer} Add --fetch to download it as the run goes.")
        self.offer = offer


def offer_of(spec: RunSpec, benchmark: Benchmark | None, questions: Iterable[Question] = ()) -> str | None:
    """The terms and the size of what these questions lack, without asking the hub. None if --fetch would not help."""
    description = described(spec.inputs.benchmark)
    source = description and description.source
    if not (description and source) or source.host != "huggingface":
        return None
    if spec.paths.fetch or spec.paths.replay or spec.inputs.videos:
        return None
    count, total = spec.selection.limit, source.videos
    if benchmark:
        files = files_of(questions, description, subtitles=spec.asking.subtitles)
        if all(file.path for file in files):
            return None
        count = len({file.name for file in files if isinstance(file, Segment) and not file.path})
        total = total or len({segment.name for question in benchmark.questions for segment in question.segments})
    elif find_tables(description.of_split(spec.asking.split), folder_of(description, spec)):
        return None
    size = "a size that the hub will tell"
    if source.gigabytes:
        share = min(1, count / total) if count is not None and total else 1
        size = f"{'about' if benchmark else 'up to about'} {size_in_words(source.gigabytes * 1e9 * share)}"
    return f"{terms_of(description)}\nThis run needs a download of {size}."


def fetch(spec: RunSpec, mirror: str | None, say: Say, counting: Counting, *, annotations_only: bool) -> Fetched:
    description = downloadable(spec.inputs.benchmark)
    assert description.source
    description.split_named(spec.asking.split)
    folder = own_folder(description, spec.inputs.data or fetch_folder(description))
    say(f"Fetching {description.name} into {folder}")
    say(terms_of(description))
    videos = folder / description.video_folder
    if description.source.host == "github":
        annotations.get_from_github(description, folder, mirror, say)
        return Fetched(folder, [description.remedy(videos, "")])
    with open_download(description, folder, mirror, say) as download:
        remarks = list(annotations.get_every_split(download, mirror))
        if description.source.revision == NO_PIN:
            commit = f"This is commit {download.catalogue.commit}, and runs record it as unverified."
            remarks.append(f"No commit is pinned for {description.name}. {commit}")
        if annotations_only:
            return Fetched(folder, remarks)
        questions = chosen_of(located(spec, download, subtitles=True), spec)
        elsewhere = {q.task: description.remedy(videos, q.task) for q in questions if not is_hosted(q, description)}
        for name in download.catalogue.listing:
            # Such as the list of the clips to ask another site for.
            if any(name in remedy.split() for remedy in elsewhere.values()):
                download.get_loose(name)
        _get_files(files_of(questions, description, subtitles=True), download, counting)
    return Fetched(folder, [*remarks, *(f"{task}: {remedy}" for task, remedy in sorted(elsewhere.items()))])


def downloadable(benchmark: str) -> Spec:
    if (description := described(benchmark)) and description.source:
        return description
    names = [name for name in BUILT_IN if (found := built_in(name)) and found.source]
    hint = "" if description else did_you_mean(benchmark)
    raise ApievalError(f"There is no download for {benchmark}.{hint} Choose from {', '.join(names)}.")


def folder_of(description: Spec, spec: RunSpec) -> Path:
    """Where a run looks for the data, whether or not it is there."""
    with suppress(ApievalError):
        return own_folder(description, spec.inputs.data or usual_folder(description))
    return fetch_folder(description).absolute()


def own_folder(description: Spec, given: Path) -> Path:
    """The user may have named the folder that holds the data's own."""
    folder = given.expanduser().absolute()
    tables = find_tables(description.of_split(None), folder)
    return next(iter(tables.values())).root if tables and description.published else folder


def terms_of(description: Spec) -> str:
    assert description.source
    terms = f"Terms: {description.terms or 'not known to apieval'}. Read them at {description.source.page}"
    gate = "The dataset is gated: accept its terms on that page and run `hf auth login`, unless you have."
    return f"{terms}\n{gate}" if description.source.gated else terms


@contextmanager
def open_download(description: Spec, folder: Path, mirror: str | None, say: Say) -> Iterator[Download]:
    assert description.source
    with closing(Hub(description.source, mirror, say)) as hub:
        yield Download(Catalogue(description, folder, hub, say))


def chosen_of(benchmark: Benchmark, spec: RunSpec) -> Collection[Question]:
    return select(benchmark, spec, lambda _: True).values()


def is_hosted(question: Question, description: Spec) -> bool:
    """A task with a remedy of its own has its videos on another site."""
    return not (question.task in description.tasks and description.tasks[question.task].video_remedy)


def files_of(questions: Iterable[Question], description: Spec, *, subtitles: bool) -> list[Segment | SubtitleFile]:
    segments = [segment for question in questions if is_hosted(question, description) for segment in question.segments]
    subtitle_files = [segment.subtitle_file for segment in segments if segment.subtitle_file and subtitles]
    sounds = [Segment(segment.name, segment.sound_file) for segment in segments if segment.sound_file]
    return [*subtitle_files, *sounds, *segments]


def located(spec: RunSpec, download: Download, *, subtitles: bool, may_unpack: bool = True) -> Benchmark:
    """The benchmark, in which a file of the download has the path that it will have.

    Archives that tell what they hold only when unpacked are fetched, until the chosen questions lack nothing.
    """
    catalogue, inputs = download.catalogue, spec.inputs

    def loaded() -> Benchmark:
        note_subtitles(catalogue.spec, download.folder, catalogue.members)
        split = spec.asking.split
        return load(inputs.benchmark, download.folder, None, inputs.column, inputs.answers, split, catalogue.members)

    def lacks_any(benchmark: Benchmark) -> bool:
        files = files_of(chosen_of(benchmark, spec), catalogue.spec, subtitles=subtitles)
        return any(file.path is None for file in files)

    benchmark = loaded()
    raise_problems(benchmark.problems)
    tasks = {question.task for question in chosen_of(benchmark, spec)}
    if spec.selection.skip_missing or spec.resumes:
        # These choose their questions once it is known which videos there are.
        tasks = chosen_tasks(benchmark, spec)
    whole = catalogue.learn(tasks, thoroughly=lacks_any(benchmark))
    benchmark = loaded()
    while whole and may_unpack and lacks_any(benchmark):
        if spec.paths.max_disk:
            raise needs_whole(whole[0])
        download.require_room_whole(whole)
        download.unpack(whole.pop(0))
        benchmark = loaded()
    return benchmark


def _get_files(files: Collection[Segment | SubtitleFile], download: Download, counting: Counting) -> None:
    paths = dict.fromkeys(file.path for file in files if file.path)
    download.get_all(paths, counting)
    for path in paths:
        if download.note_of(path).get("for_now"):
            download.amend_note(path, for_now=False)
    if lacking := sorted({file.name for file in files if not (file.path and file.path.exists())}):
        download.catalogue.forget()
        raise ApievalError(
            f"The download does not have {some_of(lacking)}, which the questions need. All else is in "
            f"{download.folder}. Add the files there, or leave their questions out of a run with --skip-missing."
        )
    if differing := next(filter(download.differs, paths), None):
        raise in_the_way(differing)
