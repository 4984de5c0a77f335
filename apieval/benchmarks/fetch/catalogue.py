"""Which files a benchmark's download holds at its commit. What has been learnt is kept in the data's folder."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from apieval.benchmarks.fetch.archives import (
    Damaged,
    Member,
    Read,
    Seekable,
    archives_among,
    index_of,
    is_zip,
    joined,
    place_of,
)
from apieval.benchmarks.fetch.hub import Hub, Listed, NoRanges, Say
from apieval.benchmarks.spec import Spec
from apieval.core.question import NO_PIN
from apieval.errors import ApievalError
from apieval.files import digest, json_line, read_own, write_whole

NOTES = ".cache/apieval"
THREADS = 8


def damaged(name: str, error: Damaged) -> ApievalError:
    return ApievalError(f"{name} is damaged ({error}), so it was not kept. Fetch again, or try another --source.")


class Catalogue:
    def __init__(self, spec: Spec, folder: Path, hub: Hub, say: Say) -> None:
        assert spec.source
        self.spec, self.source, self.folder, self.hub = spec, spec.source, folder, hub
        self.say = say
        # By where each belongs, and the members of each folder.
        self.members: dict[Path, Member] = {}
        self._within: dict[Path, list[Member]] = {}
        self._indexed: dict[str, Sequence[Member]] = {}

    @cached_property
    def commit(self) -> str:
        """Without a pin, a download that is resumed keeps the commit that it began with."""
        if re.fullmatch("[0-9a-f]{40}", revision := self.source.revision):
            return revision
        note = self.folder / NOTES / "commit.json"
        known = read_own(note) or {}
        if "commit" in known and known.get("revision", NO_PIN) == revision:
            return str(known["commit"])
        commit = self.hub.commit_of("main" if revision == NO_PIN else revision)
        write_whole(note, json_line({"commit": commit, "revision": revision}))
        return commit

    @cached_property
    def listing(self) -> dict[str, Listed]:
        if known := read_own(self.note("index", "")):
            return {name: Listed(*fields) for name, fields in known.items()}
        listed = self.hub.listing(self.commit)
        listed = {name: file for name, file in listed.items() if place_of(name, PurePosixPath(), "The hub's list")}
        if all(file.sha256 or file.blob_id for file in listed.values()):
            write_whole(self.note("index", ""), json_line(listed))
        return listed

    @cached_property
    def archives(self) -> dict[str, list[str]]:
        within = Path() if self.source.unpack_in_place else Path(self.spec.video_folder)
        return archives_among(name for name in self.listing if Path(name).is_relative_to(within))

    def note(self, kind: str, name: str) -> Path:
        """Offsets and hashes hold for one commit."""
        return self.folder / NOTES / kind / f"{digest([self.source.repository, self.commit, name])[:32]}.json"

    def loose(self, name: str) -> Member:
        return Member(name, self.listing[name].size, name, "loose", 0, self.listing[name].size)

    def size_of(self, archive: str) -> int:
        return sum(self.listing[part].size for part in self.archives[archive])

    def members_at(self, path: Path) -> Sequence[Member]:
        """A file, or the frames of a folder."""
        return [self.members[path]] if path in self.members else self._within.get(path, [])

    def members_of(self, archive: str) -> Sequence[Member]:
        return self._indexed.get(archive, [])

    def reader(self, member: Member) -> Read:
        if member.way == "loose":
            return partial(self.hub.read, self.commit, member.name, may_skip=True)
        return self._archive_reader(member.archive)

    def learn(self, tasks: Collection[str], *, thoroughly: bool) -> list[str]:
        """Reads the indexes that these tasks need. Returns the archives that tell what they hold only when unpacked.

        A tar archive takes a request for each member, so it is read only `thoroughly`.
        """
        names = set(self._of_tasks(tasks))
        archives = [name for name, parts in self.archives.items() if names.intersection(parts)]
        parts = {part for own in self.archives.values() for part in own}
        self._add(map(self.loose, sorted(names - parts)))
        unread = [name for name in archives if name not in self._indexed]
        with ThreadPoolExecutor(THREADS) as threads:
            try:
                found = list(threads.map(partial(self._index, thoroughly=thoroughly), unread))
            except BaseException:
                self.hub.close()
                raise
        for name, members in zip(unread, found, strict=True):
            if members is not None:
                self._indexed[name] = members
                self._add(members)
        return sorted((name for name in archives if name not in self._indexed), key=self.size_of)

    def unpacked(self, archive: str, members: Sequence[Member]) -> None:
        """An index that was read from the server stays, since it serves single members."""
        if archive not in self._indexed:
            self._keep_index(archive, members)
            self._indexed[archive] = members
            self._add(members)

    def forget(self) -> None:
        """After a failure, the next command asks the hub again, in case what was learnt is the cause."""
        doubtful = [name for name, members in self._indexed.items() if any(m.way != "whole" for m in members)]
        for name in ["", *doubtful]:
            self.note("index", name).unlink(missing_ok=True)

    def _of_tasks(self, tasks: Collection[str]) -> Iterator[str]:
        patterns = {name: task.files for name, task in self.spec.tasks.items()}
        ours = [pattern for name in tasks for pattern in patterns.get(name, ())]
        theirs = [pattern for own in patterns.values() for pattern in own]
        for name in self.listing:
            if not _matches(name, self.source.unused) and (_matches(name, ours) or not _matches(name, theirs)):
                yield name

    def _add(self, members: Iterable[Member]) -> None:
        for member in members:
            if (path := self.folder / member.name) not in self.members:
                self.members[path] = member
                self._within.setdefault(path.parent, []).append(member)

    def _archive_reader(self, archive: str) -> Read:
        parts = self.archives[archive]
        return partial(joined, [(partial(self.hub.read, self.commit, part), self.listing[part].size) for part in parts])

    def _index(self, archive: str, *, thoroughly: bool) -> list[Member] | None:
        if known := read_own(self.note("index", archive)):
            return [Member(*fields) for fields in known["members"]]
        is_here = all((self.folder / part).is_file() for part in self.archives[archive])
        if is_here or not (thoroughly or is_zip(archive)):
            return None
        if f"{archive[:-3]}z01" in self.listing:
            if not thoroughly:
                return None
            raise ApievalError(
                f"{archive} is a ZIP archive of several volumes, which Python cannot unpack. Download them, and "
                f"unpack them into {self.folder} with 7-Zip."
            )
        if archive.lower().endswith(".tar"):
            self.say(f"Reading the headers of {archive}, which takes a request for each file in it. It is done once.")
        # An index that is twice damaged gives way to the whole archive, which has a hash to check.
        for _ in range(2):
            with suppress(NoRanges, Damaged):
                return self._read_index(archive)
        return None

    def _read_index(self, archive: str) -> list[Member] | None:
        file = Seekable(self._archive_reader(archive), self.size_of(archive))
        members = index_of(archive, file, in_place=self.source.unpack_in_place)
        if members is not None:
            self._keep_index(archive, members)
        return members

    def _keep_index(self, archive: str, members: Sequence[Member]) -> None:
        write_whole(self.note("index", archive), json_line({"members": members}))


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
