"""Downloading a benchmark's data at its pinned revision."""

import hashlib
import shutil
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import httpx2

from apieval.benchmarks import tvbench, vector
from apieval.errors import ApievalError
from apieval.files import replacing, write_whole

_GITHUB = "https://raw.githubusercontent.com"
_DEEPEST_NESTING = 4
# Video does not compress, so an archive that grows more than this is not what we asked for.
_MOST_GROWTH, _GROWTH_ALLOWANCE_BYTES = 20, 2**28

Say = Callable[[str], None]


def fetch_tvbench(folder: Path, source: str | None, say: Say) -> str:
    """Returns what is left for the user to do."""
    import huggingface_hub
    from huggingface_hub.errors import GatedRepoError

    try:
        hub = huggingface_hub.HfApi(endpoint=source)
        for name in hub.list_repo_files(tvbench.DATASET, repo_type="dataset", revision=tvbench.REVISION):
            note = folder / ".cache/huggingface/download" / f"{name}.metadata"
            # The hub's library would replace a file that it did not download, or that was edited since.
            if (path := folder / name).exists() and not (note.exists() and _changed(path) <= _changed(note)):
                raise _in_the_way(path)
        huggingface_hub.snapshot_download(
            tvbench.DATASET, repo_type="dataset", revision=tvbench.REVISION, local_dir=folder, endpoint=source
        )
    except GatedRepoError:
        page = f"https://huggingface.co/datasets/{tvbench.DATASET}"
        raise ApievalError(f"Accept the dataset's terms at {page}, run `hf auth login`, and fetch again.") from None
    except (httpx2.HTTPError, OSError) as error:
        reason = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        raise ApievalError(f"The download stopped ({reason}). The same command goes on from there.") from None
    unpack_all(folder / "video", say)
    return f"action_antonym: {tvbench.video_remedy(folder / 'video', 'action_antonym')}"


def fetch_vector(folder: Path, source: str | None, say: Say) -> str:
    root = f"{(source or _GITHUB).rstrip('/')}/{vector.REPOSITORY}/{vector.REVISION}/kinetics-dataset/kinetics_jsonl"
    with httpx2.Client(follow_redirects=True, timeout=60) as http:
        for name, sha256 in vector.FILES.items():
            path = folder / "kinetics_jsonl" / name
            if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
                continue
            if path.exists():
                raise _in_the_way(path)
            say(f"Fetching {name}")
            try:
                content = http.get(f"{root}/{name}").raise_for_status().content
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                reason = str(error).partition("\n")[0]
                raise ApievalError(f"Could not fetch {name} ({reason}). The same command goes on from there.") from None
            if hashlib.sha256(content).hexdigest() != sha256:
                raise ApievalError(f"{root}/{name} has not the pinned commit's hash, so it was not saved.")
            write_whole(path, content)
    return vector.KINETICS_REMEDY


def _changed(path: Path) -> int:
    return path.stat().st_mtime_ns


def _in_the_way(path: Path) -> ApievalError:
    return ApievalError(f"{path} is not as apieval fetched it, and was left alone. Move it, or give another --data.")


FETCHERS = {"tvbench": fetch_tvbench, "vector": fetch_vector}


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
