"""Decoding processes. A decoder that hangs or crashes takes only its own job with it.

The library pools will not do: they import the user's main module again, and cannot end a single job.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from apieval.errors import ApievalError, MediaError
from apieval.media.plan.clip import Clip
from apieval.media.store.fingerprint import KNOWN

MOST_WORKERS = 16
# One thread scales and encodes what these decode, and keeps up with few more.
_MOST_THREADS = 4
# A longer clip has the timeout once for each such stretch.
_STRETCH_S = 300
# -P keeps the current folder off its path.
WORKER = [sys.executable, "-P", "-m", "apieval.media.decode.worker"]
# What a worker says once its imports have worked.
READY = b"\0ready\0"
SAVE_MEMORY = "Use a lower --max-pixels or --concurrency, or fewer frames"
_START_DEADLINE_S = 120


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class DecoderPool:
    def __init__(self, deadline_s: float, workers: int | None = None) -> None:
        self.size = workers or min(usable_cores(), MOST_WORKERS)
        self._deadline_s = deadline_s
        self._slots = anyio.Semaphore(self.size)
        self._idle: list[Process] = []

    async def __aenter__(self) -> "DecoderPool":
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._idle:
            await _end(self._idle.pop())

    @property
    def threads_for_a_job(self) -> int:
        """A job that starts now may use the cores of the workers that have nothing to do."""
        return max(1, min(self._slots.value, _MOST_THREADS))

    async def run(self, job: str, *arguments: Any) -> Any:
        """The result of a function in `worker.JOBS`."""
        paths = [argument.path if isinstance(argument, Clip) else argument for argument in arguments]
        hashes = {path: KNOWN[path] for path in paths if isinstance(path, Path) and path in KNOWN}
        seconds = sum(argument.seconds for argument in arguments if isinstance(argument, Clip))
        deadline_s = self._deadline_s * max(1, seconds / _STRETCH_S)
        async with self._slots:
            worker = self._idle.pop() if self._idle else await _start()
            assert worker.stdin and worker.stdout
            healthy = False
            try:
                with anyio.fail_after(deadline_s):
                    await worker.stdin.send(pickle.dumps((job, arguments, hashes, deadline_s)))
                    answers = BufferedByteReceiveStream(worker.stdout)
                    length = int.from_bytes(await answers.receive_exactly(8))
                    result = pickle.loads(await answers.receive_exactly(length))
                healthy = True
            except TimeoutError:
                raise MediaError(f"the decoder took over {deadline_s:g} s (--decode-timeout)") from None
            except (anyio.IncompleteRead, anyio.BrokenResourceError, ConnectionError):
                raise MediaError(f"the decoder crashed on it, or ran out of memory. {SAVE_MEMORY}") from None
            finally:
                if healthy:
                    self._idle.append(worker)
                else:
                    await _end(worker)
        if isinstance(result, Exception):
            raise result
        return result


async def _start() -> Process:
    try:
        # Its own session keeps Ctrl-C from reaching it.
        worker = await anyio.open_process(WORKER, stderr=subprocess.STDOUT, start_new_session=True)
    except OSError as error:
        raise _cannot_start(str(error)) from None
    assert worker.stdout
    said = b""
    try:
        with anyio.move_on_after(_START_DEADLINE_S) as waiting:
            async for chunk in worker.stdout:
                if (said := said + chunk).endswith(READY):
                    return worker
            await worker.wait()
    finally:
        if not said.endswith(READY):
            await _end(worker)
    silence = f"It was not ready after {_START_DEADLINE_S} s." if waiting.cancelled_caught else None
    last_lines = "\n".join(said.decode(errors="replace").strip().splitlines()[-6:])
    raise _cannot_start(silence or last_lines or f"It ended with status {worker.returncode}.")


def _cannot_start(why: str) -> ApievalError:
    return ApievalError(
        f"The video decoder cannot start. Your videos are not at fault.\n{why}\n"
        f"Check that `{sys.executable} -c 'import av, PIL.Image'` works, and install av and Pillow again if not."
    )


async def _end(worker: Process) -> None:
    with anyio.CancelScope(shield=True), contextlib.suppress(OSError, anyio.BrokenResourceError):
        with contextlib.suppress(ProcessLookupError):
            worker.kill()
        await worker.aclose()
