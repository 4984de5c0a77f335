"""Getting a benchmark's tables of questions, from the hub or from its authors' GitHub repository."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import httpx2

from apieval.benchmarks.fetch.download import Download, in_the_way
from apieval.benchmarks.fetch.hub import Hub, Say
from apieval.benchmarks.load import download_note, find_tables
from apieval.benchmarks.spec import Source, Spec
from apieval.core.question import NO_PIN
from apieval.errors import ApievalError
from apieval.files import write_whole

GITHUB = "https://raw.githubusercontent.com"


def get_every_split(download: Download, mirror: str | None) -> Iterator[str]:
    """Yields why a split other than the default has no annotations."""
    spec = download.catalogue.spec
    for place, split in enumerate([spec.of_split(name) for name in spec.splits] or [spec]):
        for name in _on_hub(split, download):
            if (download.folder / name).exists() and not download.is_as_listed(name):
                raise in_the_way(download.folder / name)
        try:
            get_split(split, download, mirror)
        except ApievalError as error:
            if not place or _on_hub(split, download):
                raise
            yield f"--split {next(iter(split.splits))} has no annotations yet. {error}"


def get_split(split: Spec, download: Download, mirror: str | None) -> None:
    """Tables that are there stay as they are."""
    folder, catalogue = download.folder, download.catalogue
    for name in (names := _on_hub(split, download)):
        download.get_loose(name)
        if not download_note(folder / name, folder).exists() and download.is_as_listed(name):
            _note_download(folder / name, folder, catalogue.commit)
    if names or not (source := split.annotation_source):
        return
    at_hand = find_tables(split, folder)
    for name in (split.annotation_files(task)[0] for task in split.table_tasks if task not in at_hand):
        get = _github_file if source.host == "github" else _hub_file
        write_whole(folder / name, get(source, name, folder, mirror, catalogue.say))
        _note_download(folder / name, folder, split.split.revision or catalogue.commit)


def get_from_github(spec: Spec, folder: Path, mirror: str | None, say: Say) -> None:
    """For a benchmark whose only source is there."""
    assert spec.source
    for name, sha256 in {spec.annotation_files(name)[0]: task.sha256 for name, task in spec.tasks.items()}.items():
        if (path := folder / name).exists():
            if hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
                raise in_the_way(path)
            continue
        content = _github_file(spec.source, name, folder, mirror, say)
        if hashlib.sha256(content).hexdigest() != sha256:
            raise ApievalError(f"The download of {name} does not have the pinned commit's hash, so it was not saved.")
        write_whole(path, content)


def _on_hub(split: Spec, download: Download) -> list[str]:
    names = (name for task in split.table_tasks for name in split.annotation_files(task))
    return [name for name in dict.fromkeys(names) if name in download.catalogue.listing]


def _note_download(path: Path, folder: Path, commit: str) -> None:
    """As the hub's library notes one, so that a run can tell whether the file has changed since."""
    note = f"{commit}\n{hashlib.sha256(path.read_bytes()).hexdigest()}\n{time.time()}\n"
    write_whole(download_note(path, folder), note.encode())


def _hub_file(source: Source, name: str, folder: Path, mirror: str | None, say: Say) -> bytes:
    say(f"Fetching {name} from {source.repository}")
    with closing(Hub(source, mirror, say)) as hub:
        commit = hub.commit_of("main" if source.revision == NO_PIN else source.revision)
        if not (listed := hub.listing(commit).get(name)):
            raise ApievalError(f"{source.page} has no {name}. Get it from the authors, and save it as {folder / name}.")
        return b"".join(hub.read(commit, name, 0, listed.size, may_skip=True))


def _github_file(source: Source, name: str, folder: Path, mirror: str | None, say: Say) -> bytes:
    """A mirror of the hub has nothing of GitHub's, so GitHub itself is asked next."""
    path = "/".join(filter(None, [source.repository, source.revision, source.path, name]))
    say(f"Fetching {name} from {source.repository}")
    for root in filter(None, [mirror, GITHUB]):
        try:
            return (
                httpx2.get(f"{root.rstrip('/')}/{path}", follow_redirects=True, timeout=60).raise_for_status().content
            )
        except httpx2.HTTPStatusError as error:
            reason = f"status {error.response.status_code}"
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            reason = str(error) or type(error).__name__
    raise ApievalError(f"Could not fetch {name} ({reason}). Fetch again, or save {GITHUB}/{path} as {folder / name}.")
