"""What a command costs, with its child processes. Linux only."""

import contextlib
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

_LOOK_EVERY_S = 0.1


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    # The sum of each process's own peak RSS. Shared pages count in each, so the true peak is lower.
    peak_mb: float
    output: str
    largest_mb: float


def cost_of(
    command: Sequence[object], environment: Mapping[str, str] | None = None, statuses: Sequence[int] = (0,)
) -> Cost:
    words = [str(word) for word in command]
    peaks_kb: dict[int, int] = {}
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(_LOOK_EVERY_S):
            _note_peaks(process.pid, peaks_kb)

    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        # This usage includes every child that the command has waited for.
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - started
        ended.set()
        watcher.join()
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        said = output.read()
    if process.returncode not in statuses:
        raise SystemExit(f"{' '.join(words)} ended with {process.returncode}:\n{said[-3000:]}")
    return Cost(
        usage.ru_utime + usage.ru_stime,
        wall_s,
        sum(peaks_kb.values()) * 1024 / 1e6,
        said,
        max(peaks_kb.values(), default=0) * 1024 / 1e6,
    )


def _note_peaks(pid: int, peaks_kb: dict[int, int]) -> None:
    with contextlib.suppress(OSError):
        if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            peaks_kb[pid] = int(peak[1])
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listing.read_text().split():
                # Until it starts its own program, a child shows its parent's memory.
                if Path(f"/proc/{child}/cmdline").read_bytes() != Path(f"/proc/{pid}/cmdline").read_bytes():
                    _note_peaks(int(child), peaks_kb)
