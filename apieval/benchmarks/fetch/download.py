"""Downloading a benchmark's data at its pinned revision."""

import glob
import hashlib
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

import httpx2

from apieval.benchmarks.fetch.archives import archives_among, in_the_way, is_unpacked, unpack
from apieval.benchmarks.load import download_note, find_tables
from apieval.benchmarks.spec import Source, Spec
from apieval.core.question import NO_PIN
from apieval.errors import ApievalError
from apieval.files import json_line, read_own, write_whole

if TYPE_CHECKING:
    from huggingface_hub import HfApi

_GITHUB = "https://raw.githubusercontent.com"
_WITHOUT_XET = "set HF_HUB_DISABLE_XET=1 and fetch again"
_FETCHED_COMMIT = ".cache/apieval/commit.json"

Say = Callable[[str], None]


def fetch(spec: Spec, folder: Path, mirror: str | None, say: Say, tasks: Collection[str] | None = None) -> str:
    """All annotations, and the videos of `tasks`, which None makes all. Returns what is left for the user to do."""
    assert spec.source
    say(f"Terms: {spec.terms or 'not known to apieval'}. Read them at {spec.source.page}")
    videos = folder / spec.video_folder
    if spec.source.host == "github":
        _from_github(spec, spec.source, folder, mirror, say)
        return spec.remedy(videos, "")
    commit, on_hub = _from_hub(spec, spec.source, folder, mirror, say, tasks)
    left = list(_lacking_annotations(spec, folder, mirror, say, commit, on_hub))
    if spec.source.revision == NO_PIN:
        left.append(f"No commit is pinned for {spec.name}. This is commit {commit}, and runs record it as unverified.")
    own = [name for name, task in spec.tasks.items() if task.video_remedy and (tasks is None or name in tasks)]
    return "\n".join([*left, *(f"{name}: {spec.remedy(videos, name)}" for name in own)])


def size_in_words(size_bytes: float) -> str:
    return f"{size_bytes / 1e9:,.1f} GB" if size_bytes >= 1e8 else f"{max(0.1, size_bytes / 1e6):.1f} MB"


def _from_hub(
    spec: Spec, source: Source, folder: Path, mirror: str | None, say: Say, tasks: Collection[str] | None
) -> tuple[str, Collection[str]]:
    """Returns the commit, and the names of all its files."""
    from huggingface_hub import HfApi, RepoFile

    hub = HfApi(endpoint=mirror)
    if source.gated:
        say("The dataset is gated: accept its terms on that page and run `hf auth login`, unless you have.")
    with _explained(source):
        commit = _commit(hub, source, folder)
        listed = hub.list_repo_tree(source.repository, repo_type="dataset", revision=commit, recursive=True)
        sizes = {entry.path: entry.size for entry in listed if isinstance(entry, RepoFile)}
    names = _needed(spec, source, sizes, tasks)
    if tasks and names == _needed(spec, source, sizes, None):
        say("These tasks share their files with the others, so everything is fetched.")
    within = Path() if source.unpack_in_place else Path(spec.video_folder)
    archives = archives_among(name for name in names if Path(name).is_relative_to(within))
    packed = {name: parts for name, parts in archives.items() if not is_unpacked(folder, name, commit)}
    spare = {part for name, parts in archives.items() if name not in packed for part in parts}
    names = [name for name in names if name not in spare]
    for path in (folder / name for name in names):
        note = download_note(path, folder)
        # The hub's library would replace a file that it did not download, or that was edited since.
        if path.exists() and not (note.exists() and path.stat().st_mtime_ns <= note.stat().st_mtime_ns):
            raise in_the_way(path)
    to_download = sum(sizes[name] for name in names if not (folder / name).exists())
    _require_room(folder, to_download, sum(sizes[part] for parts in packed.values() for part in parts), say)
    if source.revision == NO_PIN:
        write_whole(folder / _FETCHED_COMMIT, json_line({"commit": commit}))
    if names:
        say(f"If the hub limits your rate, the download waits in silence. If it stalls, {_WITHOUT_XET}.")
        patterns = None if len(names) == len(sizes) else list(map(glob.escape, names))
        with _explained(source):
            hub.snapshot_download(
                source.repository, repo_type="dataset", revision=commit, local_dir=folder, allow_patterns=patterns
            )
        # When it cannot reach the hub, the library returns whatever the folder holds.
        if absent := [name for name in names if not (folder / name).exists()]:
            raise ApievalError(f"The download stopped before {absent[0]}. The same command goes on from there.")
    for name, parts in packed.items():
        say(f"Unpacking {name}")
        unpack(folder, name, parts, commit, in_place=source.unpack_in_place)
    if packed:
        say("You can delete the archives now. They are fetched again only if something from them goes missing.")
    return commit, sizes


def _commit(hub: "HfApi", source: Source, folder: Path) -> str:
    """Without a pin, a download that is resumed keeps the commit that it began with."""
    if source.revision != NO_PIN:
        return source.revision
    earlier = (read_own(folder / _FETCHED_COMMIT) or {}).get("commit")
    return str(earlier or hub.dataset_info(source.repository, revision="main").sha)


def _splits(spec: Spec) -> list[Spec]:
    return [spec.of_split(name) for name in spec.splits] or [spec]


def _table_names(split: Spec) -> set[str]:
    return {name for task in split.table_tasks for name in split.annotation_files(task)}


def _needed(spec: Spec, source: Source, names: Collection[str], tasks: Collection[str] | None) -> list[str]:
    def matching(patterns: Iterable[str]) -> set[str]:
        return {name for pattern in patterns for name in names if fnmatchcase(name, pattern)}

    if tasks is not None and not tasks:
        wanted = {name for split in _splits(spec) for name in _table_names(split)}
        return [name for name in names if name in wanted]
    theirs = matching(pattern for task in spec.tasks.values() for pattern in task.files)
    ours = matching(p for name, task in spec.tasks.items() if tasks is None or name in tasks for p in task.files)
    left_out = matching(source.unused) | theirs - ours
    return [name for name in names if name not in left_out]


def _require_room(folder: Path, download_bytes: int, unpack_bytes: int, say: Say) -> None:
    if not download_bytes + unpack_bytes:
        return
    free_bytes = shutil.disk_usage(next(place for place in (folder, *folder.parents) if place.exists())).free
    download = f"{size_in_words(download_bytes)} to download" if download_bytes else "nothing left to download"
    unpacking = f", and about {size_in_words(unpack_bytes)} to unpack" if unpack_bytes else ""
    say(f"Size: {download}{unpacking}. The disk has {size_in_words(free_bytes)} free.")
    if download_bytes + unpack_bytes > free_bytes:
        raise ApievalError(
            f"{folder} lacks {size_in_words(download_bytes + unpack_bytes - free_bytes)} of free space, so nothing was "
            "fetched. Make room, give a folder on another disk as --data, or fetch less with --task or "
            "--annotations-only."
        )


@contextmanager
def _explained(source: Source) -> Iterator[None]:
    from huggingface_hub.errors import GatedRepoError

    try:
        yield
    # hf_xet, which the hub's library downloads with, reports every failure as a RuntimeError.
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, RuntimeError) as error:
        statuses = {getattr(getattr(one, "response", None), "status_code", None) for one in (error, error.__cause__)}
        if isinstance(error, GatedRepoError) or (source.gated and statuses & {401, 403}):
            raise ApievalError(
                f"{source.repository} is gated, and the hub refused the download. Accept the dataset's terms at "
                f"{source.page}, run `hf auth login` or set HF_TOKEN, and fetch again."
            ) from None
        reason = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        advice = f" If it stops again, {_WITHOUT_XET}." if isinstance(error, RuntimeError) else ""
        raise ApievalError(f"The download stopped ({reason}). The same command goes on from there.{advice}") from None


def _lacking_annotations(
    spec: Spec, folder: Path, mirror: str | None, say: Say, commit: str, on_hub: Collection[str]
) -> Iterator[str]:
    """Gets the tables that only the authors' repository has. Yields why a split other than the default has none."""
    if not (source := spec.annotation_source):
        return
    for place, split in enumerate(_splits(spec)):
        if _table_names(split).intersection(on_hub):
            continue
        at_hand = find_tables(split, folder)
        for name in (split.annotation_files(task)[0] for task in split.table_tasks if task not in at_hand):
            try:
                content = _github_file(source, name, mirror, say)
            except ApievalError as error:
                if not place:
                    raise
                yield f"--split {next(iter(split.splits))} has no annotations yet. {error}"
                break
            write_whole(folder / name, content)
            # As the hub's library notes a download, so that a run can tell whether the file has changed since.
            note = f"{split.split.revision or commit}\n{hashlib.sha256(content).hexdigest()}\n{time.time()}\n"
            write_whole(download_note(folder / name, folder), note.encode())


def _from_github(spec: Spec, source: Source, folder: Path, mirror: str | None, say: Say) -> None:
    hashes = {spec.annotation_files(name)[0]: t.sha256 for name, t in spec.tasks.items()}
    for name, sha256 in hashes.items():
        if (path := folder / name).exists():
            if hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
                raise in_the_way(path)
            continue
        if hashlib.sha256(content := _github_file(source, name, mirror, say)).hexdigest() != sha256:
            raise ApievalError(f"The download of {name} does not have the pinned commit's hash, so it was not saved.")
        write_whole(path, content)


def _github_file(source: Source, name: str, mirror: str | None, say: Say) -> bytes:
    root = f"{(mirror or _GITHUB).rstrip('/')}/{source.repository}/{source.revision}/{source.path}".rstrip("/")
    say(f"Fetching {name} from {source.repository}")
    try:
        return httpx2.get(f"{root}/{name}", follow_redirects=True, timeout=60).raise_for_status().content
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        reason = str(error).partition("\n")[0]
        raise ApievalError(f"Could not fetch {name} ({reason}). The same command goes on from there.") from None
