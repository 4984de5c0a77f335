"""Running each of the three tools on a workload, and checking what reached the server."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from bench.process import Cost, cost_of
from bench.server import Seen, Server
from bench.workloads import Workload

APIEVAL = [sys.executable, "-m", "apieval"]
INSPECT_AI = "inspect-ai==0.3.298"
BASELINES = Path(__file__).with_name("baselines")
# Nothing of the user's keys, addresses or proxies reaches a tool.
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "LD_LIBRARY_PATH", "PYTHONPATH")
_KEY = "not-a-real-key"
NO_PEERS = "not installed: see the README"


class Trial(NamedTuple):
    cost: Cost
    log: list[Seen]
    folder: Path

    @property
    def answered(self) -> list[Seen]:
        return [seen for seen in self.log if not seen.refused]


class Tools:
    def __init__(self, work: Path, scratch: Path) -> None:
        self._work, self._scratch = work, scratch

    @property
    def peers(self) -> Path | None:
        """The Python that has other harnesses' decoders. It takes gigabytes, so the user installs it."""
        python = self._work / "peers/bin/python"
        return python if python.exists() else None

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def apieval(
        self,
        server: Server,
        workload: Workload,
        *flags: object,
        provider: str = "openai",
        effort: str = "low",
        cache: Path | None = None,
        launcher: Sequence[str] = APIEVAL,
        statuses: Sequence[int] = (0,),
        capped: bool = False,
    ) -> Trial:
        """Without a `cache`, nothing is cached at the start. If `capped`, the run has the default cost cap."""
        folder = self.new_folder()
        aim = ["--provider", provider, "--base-url", server.url, "--effort", effort]
        if not capped:
            aim.append("--yes")
        places = ["--out", folder / "run", "--cache-dir", cache or folder / "cache"]
        trial = _trial([*launcher, "run", *aim, *places, *workload.flags, *flags], server, folder, statuses)
        shutil.rmtree(folder / "cache", ignore_errors=True)
        return trial

    def plain(self, server: Server, workload: Workload) -> Trial:
        return _trial([sys.executable, BASELINES / "plain.py", workload.questions, "low"], server, self.new_folder())

    def bare_loop(self, server: Server, workload: Workload, way: str) -> Trial:
        return _trial([sys.executable, BASELINES / "bare_loop.py", workload.count, way], server, self.new_folder())

    def inspect_ai(self, server: Server, workload: Workload, effort: str = "low") -> Trial:
        folder = self.new_folder()
        command = [self._inspect_python(), BASELINES / "with_inspect.py", workload.questions, effort, folder]
        return _trial(command, server, folder)

    def _inspect_python(self) -> Path:
        """An environment with Inspect AI, and our own versions of what both tools use."""
        home = self._work / "inspect"
        python, note = home / "bin/python", home / "installed.txt"
        packages = [INSPECT_AI, *(f"{name}=={version(name)}" for name in ("av", "pillow", "openai"))]
        if not note.exists() or note.read_text().split() != packages:
            print(f"Installing {INSPECT_AI} in {home}, once.", file=sys.stderr)
            cost_of([sys.executable, "-m", "venv", "--clear", home])
            cost_of([python, "-m", "pip", "install", "--quiet", *packages])
            note.write_text("\n".join(packages))
        return python


def on_cores(count: int) -> list[str]:
    """A launcher of apieval."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < count:
        raise SystemExit(f"It needs {count} cores.")
    return ["taskset", "-c", ",".join(map(str, cores[:count])), *APIEVAL]


def _trial(command: Sequence[object], server: Server, folder: Path, statuses: Sequence[int] = (0,)) -> Trial:
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    environment |= {"OPENAI_API_KEY": _KEY, "GEMINI_API_KEY": _KEY, "OPENAI_BASE_URL": server.url}
    environment |= {"XDG_DATA_HOME": str(folder), "XDG_CACHE_HOME": str(folder)}
    return Trial(cost_of(command, environment, statuses), server.take_log(), folder)


def require_same_work(workload: Workload, *trials: Trial) -> None:
    """A comparison means nothing unless every tool sent every question, with as many frames of about the same size."""
    # Inspect AI opens with a request of its own, which has no frames.
    frames = [sorted(seen.frames for seen in trial.answered if seen.frames) for trial in trials]
    sizes = [sum(seen.size_bytes for seen in trial.answered) for trial in trials]
    if any(sent != frames[0] or len(sent) != workload.count for sent in frames):
        sent = ", ".join(f"{sum(counts)} frames in {len(counts)} requests" for counts in frames)
        raise SystemExit(f"For {workload.count} questions, the runs sent {sent}.")
    if max(sizes) > 1.02 * min(sizes):
        raise SystemExit(f"The runs sent the same number of frames in unlike numbers of bytes: {sizes}.")
