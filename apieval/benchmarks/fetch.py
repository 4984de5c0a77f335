"""Downloading a benchmark's data at its pinned revision."""

import hashlib
import shutil
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import httpx2

from apieval.benchmarks.load import download_note
from apieval.benchmarks.spec import Source, Spec
from apieval.errors import ApievalError
from apieval.files import replacing, write_whole

_GITHUB = "https://raw.githubusercontent.com"
_WITHOUT_XET = "set HF_HUB_DISABLE_XET=1 and fetch again"
_DEEPEST_NESTING = 4
# Video does not compress, so an archive that grows more than this is not what we asked for.
_MOST_GROWTH, _GROWTH_ALLOWANCE_BYTES = 20, 2**28

Say = Callable[[str], None]


def fetch(spec: Spec, folder: Path, mirror: str | None, say: Say) -> str:
    """Returns what is left for the user to do."""
    assert spec.source
    videos = folder / spec.video_folder
    if spec.source.host == "github":
        _from_github(spec, spec.source, folder, mirror, say)
        return spec.remedy(videos, "")
    _from_hub(spec.source, folder, mirror, say)
    unpack_all(videos, say)
    return "\n".join(f"{name}: {spec.remedy(videos, name)}" for name, task in spec.tasks.items() if task.video_remedy)


def _from_hub(source: Source, folder: Path, mirror: str | None, say: Say) -> None:
    from huggingface_hub import HfApi
    from huggingface_hub.errors import GatedRepoError

    hub = HfApi(endpoint=mirror)
    try:
        for name in hub.list_repo_files(source.repository, repo_type="dataset", revision=source.revision):
            note = download_note(path := folder / name, folder)
            # The hub's library would replace a file that it did not download, or that was edited since.
            if path.exists() and not (note.exists() and path.stat().st_mtime_ns <= note.stat().st_mtime_ns):
                raise _in_the_way(path)
        say(f"If the hub limits your rate, the download waits in silence. If it stalls, {_WITHOUT_XET}.")
        hub.snapshot_download(source.repository, repo_type="dataset", revision=source.revision, local_dir=folder)
    except GatedRepoError:
        page = f"https://huggingface.co/datasets/{source.repository}"
        raise ApievalError(f"Accept the dataset's terms at {page}, run `hf auth login`, and fetch again.") from None
    # hf_xet, which the hub's library downloads with, reports every failure as a RuntimeError.
    except (httpx2.HTTPError, OSError, RuntimeError) as error:
        reason = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        advice = f" If it stops again, {_WITHOUT_XET}." if isinstance(error, RuntimeError) else ""
        raise ApievalError(f"The download stopped ({reason}). The same command goes on from there.{advice}") from None


def _from_github(spec: Spec, source: Source, folder: Path, mirror: str | None, say: Say) -> None:
    root = f"{(mirror or _GITHUB).rstrip('/')}/{source.repository}/{source.revision}/{source.path}".rstrip("/")
    with httpx2.Client(follow_redirects=True, timeout=60) as http:
        for name, sha256 in {spec.annotation_files(name)[0]: task.sha256 for name, task in spec.tasks.items()}.items():
            if (path := folder / name).exists():
                if hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
                    raise _in_the_way(path)
                continue
            say(f"Fetching {name}")
            try:
                content = http.get(f"{root}/{name}").raise_for_status().content
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                reason = str(error).partition("\n")[0]
                raise ApievalError(f"Could not fetch {name} ({reason}). The same command goes on from there.") from None
            if hashlib.sha256(content).hexdigest() != sha256:
                raise ApievalError(f"{root}/{name} does not have the pinned commit's hash, so it was not saved.")
            write_whole(path, content)


def _in_the_way(path: Path) -> ApievalError:
    return ApievalError(f"{path} is not as apieval fetched it, and was left alone. Move it, or give another --data.")


def unpack_all(folder: Path, say: Say) -> None:
    """Each ZIP beside itself, then those that came out of it."""
    done: set[Path] = set()
    for _ in range(_DEEPEST_NESTING):
        archives = {path for path in folder.rglob("*.[zZ][iI][pP]") if "__MACOSX" not in path.parts} - done
        for archive in sorted(archives):
            say(f"Unpacking {archive.relative_to(folder)}")
            try:
                _unpack(archive, folder)
            except (zipfile.BadZipFile, zlib.error, EOFError) as error:
                raise ApievalError(f"{archive} is damaged ({error}). Delete it and fetch again.") from None
        done |= archives


def _unpack(path: Path, root: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX/")]
        if sum(member.file_size for member in members) > _MOST_GROWTH * path.stat().st_size + _GROWTH_ALLOWANCE_BYTES:
            raise ApievalError(f"{path} would unpack to far more than videos do. It was left alone.")
        # Annotations expect a folder named after the archive, whether or not the archive brings it.
        brings_folder = any(member.filename.startswith(f"{path.stem}/") for member in members)
        base = path.parent if brings_folder else path.with_suffix("")
        targets = [base / member.filename for member in members]
        for member, target in zip(members, targets, strict=True):
            if not target.resolve().is_relative_to(root.resolve()):
                raise ApievalError(f"{path} holds {member.filename!r}, which lies outside {root}. It was left alone.")
        for member, target in zip(members, targets, strict=True):
            if target.exists() and target.stat().st_size != member.file_size:
                raise _in_the_way(target)
            if not target.exists():
                with replacing(target) as scratch, archive.open(member) as packed, scratch.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
