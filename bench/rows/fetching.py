"""Peak memory of `data fetch` on a very large member of a ZIP64 archive, from the stand-in hub on loopback."""

import io
import json
import mmap
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.measure import Measure, Rig
from bench.process import cost_of
from bench.tools import APIEVAL
from tests.fake.hub import serving_hub

_COMMIT = "a" * 40
_ZEROS = bytes(10**6)
# In MB. The first is not asked for, and puts the others beyond the 4 GiB that plain ZIP can address.
_MEMBERS = [("filler.mp4", 4400, zipfile.ZIP_STORED), ("large.mp4", 3000, zipfile.ZIP_STORED)]
_MEMBERS += [("deflated.mp4", 1000, zipfile.ZIP_DEFLATED)]
_SPEC = f"""
annotations = "questions.json"
answers = "text"
source = {{ host = "huggingface", repository = "lab/large", revision = "{_COMMIT}", unpack_in_place = true }}
"""


class _Sparse(io.FileIO):
    """Zeros take no room on disk."""

    def write(self, data: Any) -> int:
        if data != _ZEROS:
            return super().write(data)
        self.seek(len(data), os.SEEK_CUR)
        return len(data)


def large_member(rig: Rig) -> Iterator[Measure]:
    folder = rig.tools.new_folder()
    _write_archive(folder / "videos.zip")
    rows = [{"video": name, "question": "?", "candidates": ["x", "y"], "answer": "x"} for name, _, _ in _MEMBERS[1:]]
    (folder / "large.toml").write_text(_SPEC)
    with (folder / "videos.zip").open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as archive:
        files = {"questions.json": json.dumps(rows).encode(), "videos.zip": archive}
        with serving_hub(_COMMIT, files) as hub:
            hub.cuts_after = 10**9
            command = [*APIEVAL, "data", "fetch", folder / "large.toml", "--data", folder / "data", "--source", hub.url]
            inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
            cost = cost_of(command, inherited | {"HF_HOME": str(folder / "no-token")})
    sizes = {path.name: path.stat().st_size for path in (folder / "data").glob("*.mp4")}
    if sizes != {name: megabytes * len(_ZEROS) for name, megabytes, _ in _MEMBERS[1:]}:
        raise SystemExit(f"data fetch left {sizes}")
    detail = f"{hub.bytes_sent / 1e9:.2f} GB sent, {cost.cpu_s:.0f} s of CPU"
    yield Measure("Peak memory, fetching a 3 GB member of a ZIP64 file", cost.peak_mb, "under", 300, " MB", detail)


def _write_archive(path: Path) -> None:
    with _Sparse(path, "w") as file, zipfile.ZipFile(file, "w") as archive:
        for name, megabytes, method in _MEMBERS:
            entry = zipfile.ZipInfo(name)
            entry.compress_type = method
            with archive.open(entry, "w", force_zip64=True) as member:
                for _ in range(megabytes):
                    member.write(_ZEROS)
