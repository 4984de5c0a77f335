"""Getting single files of a benchmark's download, or whole archives. A file appears once it has been checked."""

import hashlib
import math
import shutil
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from apieval.benchmarks.fetch import archives
from apieval.benchmarks.fetch.archives import PIECE_BYTES, Damaged, Member, Read, Seekable
from apieval.benchmarks.fetch.catalogue import NOTES, THREADS, Catalogue, damaged
from apieval.benchmarks.fetch.hub import Listed, NoRanges
from apieval.core.observer import Counting
from apieval.errors import ApievalError
from apieval.files import Json, json_line, read_own, write_whole
from apieval.storage.locks import Held, Lock

_TRIES = 3


def size_in_words(size_bytes: float) -> str:
    return f"{size_bytes / 1e9:,.1f} GB" if size_bytes >= 1e8 else f"{max(0.1, size_bytes / 1e6):.1f} MB"


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def in_the_way(path: Path) -> ApievalError:
    return ApievalError(
        f"{path} differs from the download's file, and was left alone. Delete or move it and fetch again, or give "
        "another --data."
    )


class Download:
    """A path is a video, a subtitle file or a folder of frames. Several threads may get paths at once."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.folder = catalogue, catalogue.folder
        self.scratch = self.folder / NOTES / "partial"

    def lacking(self, path: Path) -> list[Member]:
        return [member for member in self.catalogue.members_at(path) if not (self.folder / member.name).exists()]

    def size_of(self, paths: Iterable[Path]) -> int:
        """The room that those still lacking will take."""
        return sum(member.size for path in paths for member in self.lacking(path))

    def note_of(self, path: Path) -> Json:
        """What was fetched there. It outlasts the file, so that a cached answer needs no download."""
        return read_own(self._note(path)) or {}

    def amend_note(self, path: Path, **fields: object) -> None:
        name = path.relative_to(self.folder).as_posix()
        write_whole(self._note(path), json_line(self.note_of(path) | {"name": name} | fields))

    def drop_partial_files(self) -> None:
        """What a killed run left would take room that nothing counts."""
        for lock in {path.with_name(f"{path.name.partition('.')[0]}.lock") for path in self.scratch.glob("*")}:
            with suppress(Held), Lock(lock).holding():
                for path in self.scratch.glob(f"{lock.stem}*"):
                    if path != lock and path.suffix != ".part":
                        _remove(path)
                lock.unlink()

    def delete(self, path: Path) -> None:
        """Only what was fetched for now, and has not been changed since."""
        if self.is_untouched(path) and self.note_of(path).get("for_now"):
            # A folder of frames goes at one stroke too.
            _remove(path.replace(path.with_name(f".{self._note(path).stem}.tmp")) if path.is_dir() else path)

    def fetched_for_now(self) -> Iterator[tuple[Path, int]]:
        """With the size of each."""
        for note in filter(None, map(read_own, (self.folder / NOTES / "files").glob("*.json"))):
            path = self.folder / note["name"]
            is_inside = ".." not in Path(note["name"]).parts and path.is_relative_to(self.folder)
            if note.get("for_now") and is_inside and self.is_untouched(path):
                yield path, note["state"][0]

    def is_untouched(self, path: Path) -> bool:
        return path.exists() and self.note_of(path).get("state") == _state(path)

    def differs(self, path: Path) -> bool:
        """A file that came from elsewhere is judged by its size alone, since hashing them all would take long."""
        present = [(self.folder / m.name, m.size) for m in self.catalogue.members_at(path)]
        if any(file.exists() and file.stat().st_size != size for file, size in present):
            return True
        if not path.is_file() or self.is_untouched(path) or not (sha256 := self.note_of(path).get("sha256")):
            return False
        with path.open("rb") as file:
            return bool(hashlib.file_digest(file, "sha256").hexdigest() != sha256)

    def is_as_listed(self, name: str) -> bool:
        listed = self.catalogue.listing[name]
        with suppress(Damaged), (self.folder / name).open("rb") as file:
            _checked(archives.pieces_of(file), self.catalogue.loose(name), listed)
            return True
        return False

    def get_all(self, paths: Collection[Path], counting: Counting) -> None:
        lacking = {path: members for path in paths if (members := self.lacking(path))}
        whole = self.better_whole(member for members in lacking.values() for member in members)
        single = {path: members for path, members in lacking.items() if members[0].archive not in whole}
        packed = [member.packed_size for members in single.values() for member in members]
        parts = [self._to_download(archive) for archive in whole]
        unpacked = self.size_of(single) + sum(map(self.catalogue.size_of, whole))
        self.require_room(sum(packed) + sum(parts), unpacked + max([0, *packed, *parts]))
        for archive in whole:
            self.unpack(archive)
        with ThreadPoolExecutor(THREADS) as threads:
            try:
                for done, job in enumerate(as_completed([threads.submit(self.get, path) for path in single]), 1):
                    job.result()
                    counting("Fetching files", done, len(single))
            except BaseException:
                self.catalogue.hub.close()
                threads.shutdown(cancel_futures=True)
                raise

    def better_whole(self, members: Iterable[Member]) -> list[str]:
        """Also a tar archive of which most is needed: its members have no checksums, and its parts have."""
        needed: Counter[str] = Counter()
        for member in members:
            if member.way in ("whole", "tar"):
                needed[member.archive] += member.size + 1
        return [
            archive
            for archive, size in needed.items()
            if any(member.way == "whole" for member in self.catalogue.members_of(archive))
            or 2 * size > sum(member.size + 1 for member in self.catalogue.members_of(archive))
        ]

    def require_room_whole(self, whole: Sequence[str]) -> None:
        """For the first of these, since the others may prove needless."""
        sizes = [self._to_download(archive) for archive in whole]
        if any(sizes):
            self.catalogue.say(f"No single files can be read from {some_of(whole)}, so whole archives are fetched.")
        self.require_room(sum(sizes), sizes[0] + self.catalogue.size_of(whole[0]))

    def _to_download(self, archive: str) -> int:
        parts = (part for part in self.catalogue.archives[archive] if not (self.folder / part).exists())
        return sum(self.catalogue.listing[part].size for part in parts)

    def require_room(self, download_bytes: int, room_bytes: int, advice: str = "") -> None:
        if not download_bytes:
            return
        free = shutil.disk_usage(next(place for place in (self.folder, *self.folder.parents) if place.exists())).free
        self.catalogue.say(f"Size: {size_in_words(download_bytes)} to download. {size_in_words(free)} of disk is free.")
        if room_bytes > free:
            raise ApievalError(
                f"{self.folder} lacks {size_in_words(room_bytes - free)} of free space. Make room, give a folder on "
                f"another disk as --data, or choose fewer questions with --limit or --task.{advice}"
            )

    def get(self, path: Path, *, for_now: bool = False) -> None:
        """`for_now` says that it may be deleted after use, and that the disk has no room to spare."""
        with self._alone(path) as staged:
            if not (members := self.lacking(path)):
                return
            try:
                if members[0].way == "whole":
                    raise NoRanges
                self._get(path, members, staged, for_now)
            except NoRanges:
                if for_now:
                    raise needs_whole(members[0].archive) from None
                self.require_room_whole([members[0].archive])
                self.unpack(members[0].archive)

    def get_loose(self, name: str) -> None:
        with self._alone(target := self.folder / name) as staged:
            if not target.exists():
                self._fetch(self.catalogue.loose(name), staged)
                _move(staged, target)

    def unpack(self, archive: str) -> None:
        """The whole-archive way. Parts that were not in the folder before are deleted afterwards."""
        catalogue = self.catalogue
        with self._alone(self.folder / archive) as staged:
            known = catalogue.members_of(archive)
            if known and all((self.folder / member.name).exists() for member in known):
                return
            places = {part: self._part(part) for part in catalogue.archives[archive]}
            catalogue.say(f"Unpacking {archive}")
            parts = [(partial(_read_file, place), catalogue.listing[part].size) for part, place in places.items()]
            file = Seekable(partial(archives.joined, parts), catalogue.size_of(archive), PIECE_BYTES)
            shutil.rmtree(staged, ignore_errors=True)
            staged.mkdir()
            try:
                members = list(self._unpacked(archive, file, staged))
                _merge(staged, self.folder)
            except Damaged as error:
                raise damaged(archive, error) from None
            finally:
                shutil.rmtree(staged)
            catalogue.unpacked(archive, members)
            for place in places.values():
                if place.is_relative_to(self.scratch):
                    place.unlink()

    def _unpacked(self, archive: str, file: Seekable, staged: Path) -> Iterator[Member]:
        """A file that is already there stays. It is compared with the download if a question needs it."""
        in_place = self.catalogue.source.unpack_in_place
        for member, pieces in archives.contents(archive, file, file.size, in_place=in_place):
            yield member._replace(archive=archive)
            target, new = self.folder / member.name, staged / member.name
            if not (target.exists() or new.exists()):
                new.parent.mkdir(parents=True, exist_ok=True)
                sha256 = _checked(_saved(pieces, new), member)
                self.amend_note(target, sha256=sha256, state=_state(new), for_now=False)

    def _part(self, name: str) -> Path:
        if not (self.folder / name).exists():
            staged = self.scratch / f"{self._note(self.folder / name).stem}.part"
            self._fetch(self.catalogue.loose(name), staged)
            return staged
        if not self.is_as_listed(name):
            raise in_the_way(self.folder / name)
        return self.folder / name

    def _get(self, path: Path, members: Sequence[Member], staged: Path, for_now: bool) -> None:
        if path in self.catalogue.members:
            sha256 = self._fetch(members[0], staged, for_now)
            self.amend_note(path, sha256=sha256, state=_state(staged), for_now=for_now)
            return _move(staged, path)
        # Half a folder of frames would pass for a shorter video.
        staged.mkdir(exist_ok=True)
        for member in members:
            self._fetch(member, staged / Path(member.name).name, for_now)
        if not path.exists():
            self.amend_note(path, state=_state(staged), for_now=for_now)
        _merge(staged, path)
        return shutil.rmtree(staged, ignore_errors=True)

    def _fetch(self, member: Member, staged: Path, thrifty: bool = False) -> str:
        """Returns its SHA-256. It goes on from what an earlier try left, unless that would take room twice."""
        read = self.catalogue.reader(member)
        listed = self.catalogue.listing[member.name] if member.way == "loose" else None
        packed = staged.with_name(f"{staged.name}.packed")
        for _ in range(_TRIES):
            try:
                start = archives.data_offset(member, read)
                stop = start + member.packed_size
                if member.way != "deflated":
                    return _checked(_resumed(read, start, stop, staged), member, listed)
                staged.unlink(missing_ok=True)
                pieces = read(start, stop) if thrifty else _resumed(read, start, stop, packed)
                sha256 = _checked(_saved(archives.inflated(pieces), staged), member)
                packed.unlink(missing_ok=True)
                return sha256
            except Damaged as error:
                failure = damaged(member.name, error)
                staged.unlink(missing_ok=True)
                packed.unlink(missing_ok=True)
        self.catalogue.forget()
        raise failure

    def _note(self, path: Path) -> Path:
        return self.catalogue.note("files", path.relative_to(self.folder).as_posix())

    @contextmanager
    def _alone(self, path: Path) -> Iterator[Path]:
        """Keeps other threads and processes from the same work, and gives a scratch path for it."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        staged = self.scratch / self._note(path).stem
        with Lock(lock := staged.with_suffix(".lock")).holding(math.inf):
            try:
                yield staged
            finally:
                lock.unlink(missing_ok=True)


def needs_whole(archive: str) -> ApievalError:
    return ApievalError(
        f"{archive} can only be fetched whole, so --max-disk cannot hold. Leave it out, or choose other tasks."
    )


def _state(path: Path) -> list[int]:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    states = [file.stat() for file in files]
    return [sum(state.st_size for state in states), max((state.st_mtime_ns for state in states), default=0)]


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def _move(staged: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if staged.stat().st_dev != target.parent.stat().st_dev:
        # The videos' folder is a link to another disk.
        staged = Path(shutil.move(staged, target.with_name(f".{staged.name}.tmp")))
    staged.replace(target)


def _merge(staged: Path, target: Path) -> None:
    """A new folder appears whole, and nothing is replaced."""
    if not target.exists():
        _move(staged, target)
    elif staged.is_dir():
        for child in list(staged.iterdir()):
            _merge(child, target / child.name)


def _read_file(path: Path, start: int, stop: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        while piece := file.read(min(PIECE_BYTES, stop - file.tell())):
            yield piece


def _saved(pieces: Iterable[bytes], path: Path) -> Iterator[bytes]:
    with path.open("ab") as file:
        for piece in pieces:
            file.write(piece)
            yield piece


def _resumed(read: Read, start: int, stop: int, path: Path) -> Iterator[bytes]:
    there = path.stat().st_size if path.exists() else 0
    if there:
        yield from _read_file(path, 0, there)
    yield from _saved(read(start + there, stop), path)


def _checked(pieces: Iterable[bytes], member: Member, listed: Listed | None = None) -> str:
    """Returns their SHA-256."""
    sha256, crc, size = hashlib.sha256(), 0, 0
    blob = hashlib.sha1(b"blob %d\0" % member.size, usedforsecurity=False)
    for piece in pieces:
        if (size := size + len(piece)) > member.size:
            break
        sha256.update(piece)
        if member.crc is not None:
            crc = zlib.crc32(piece, crc)
        if listed and listed.blob_id:
            blob.update(piece)
    if size != member.size:
        raise Damaged("it has another size than is listed")
    if member.crc not in (None, crc):
        raise Damaged("its checksum is wrong")
    if listed and (listed.sha256 not in ("", sha256.hexdigest()) or listed.blob_id not in ("", blob.hexdigest())):
        raise Damaged("it has another hash than the hub lists")
    return sha256.hexdigest()
