"""Sets of questions, with their clips."""

import json
import random
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from bench import clips
from bench.clips import Shape

_CANDIDATES = ["To the left", "To the right", "Upwards", "Downwards"]
_ACTIONS = [f"doing action number {number}" for number in range(20)]
JOINED_CLIPS = 4


class Workload(NamedTuple):
    count: int
    # In the form of a question file, which the baselines read.
    questions: Path
    # What tells apieval of them.
    flags: list[object]

    @property
    def video(self) -> Path:
        """Of the first question."""
        return Path(json.loads(self.questions.read_text().splitlines()[0])["video"])


class Workloads:
    def __init__(self, masters: Path, scratch: Path, footage: Path | None) -> None:
        self._masters, self._scratch, self._footage = masters, scratch, footage
        self._made = 0

    def whole(self, shape: Shape, clip_count: int, each: int = 1, times: int = 1) -> Workload:
        """`each` questions on every clip. A clip is the shape's `times` over."""
        videos = self._clips(shape, clip_count, times)
        return self._write({"video": str(video)} for video in videos for _ in range(each))

    def intervals(self, shape: Shape, count: int) -> Workload:
        """Ten seconds out of thirty, starting anywhere."""
        dice = random.Random(0)
        starts = [dice.randrange(20) for _ in range(count)]
        videos = self._clips(shape, count, 30 // shape.seconds)
        return self._write(
            {"video": str(video), "start": start, "end": start + 10}
            for video, start in zip(videos, starts, strict=True)
        )

    def joined(self, shape: Shape, count: int, clip_count: int) -> Workload:
        """Questions in the form of VECTOR's first task, which take the clips in turn."""
        videos, dice = self._clips(shape, clip_count), random.Random(0)
        groups = [[videos[(JOINED_CLIPS * n + i) % clip_count] for i in range(JOINED_CLIPS)] for n in range(count)]
        rows = [
            {
                "combination_id": str(number),
                "class_order": dice.sample(_ACTIONS, JOINED_CLIPS),
                "task_subset": dice.sample(_ACTIONS, len(_ACTIONS)),
                "videos": [video.name for video in group],
            }
            for number, group in enumerate(groups)
        ]
        folder = videos[0].parent
        _write_lines(folder / "kinetics_jsonl/task1/full_sequence_ordering_L1.jsonl", rows)
        for_baselines = self._write({"video": list(map(str, group))} for group in groups)
        return for_baselines._replace(flags=["--benchmark", "vector", "--data", folder])

    def _clips(self, shape: Shape, count: int, times: int = 1) -> list[Path]:
        master = self._masters / f"{self._footage.stem if self._footage else 'drawn'}-{shape.name}.mp4"
        if not master.exists():
            print(f"Encoding {master.name}, once.", file=sys.stderr)
            clips.encode(unfinished := master.with_suffix(".tmp"), shape, self._footage)
            unfinished.rename(master)
        folder = self._new_folder()
        copies = [folder / f"{folder.name}-{number}.mp4" for number in range(count)]
        for path in copies:
            clips.copy(master, path, times)
        return copies

    def _write(self, showings: Iterable[dict[str, Any]]) -> Workload:
        rows = [
            showing | {"question": f"Which way does thing {n} move?", "candidates": _CANDIDATES, "answer": "Upwards"}
            for n, showing in enumerate(showings)
        ]
        _write_lines(path := self._new_folder() / "questions.jsonl", rows)
        return Workload(len(rows), path, ["--benchmark", path])

    def _new_folder(self) -> Path:
        self._made += 1
        (folder := self._scratch / f"set{self._made}").mkdir()
        return folder


def _write_lines(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
