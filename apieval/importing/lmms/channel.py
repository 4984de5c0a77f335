"""Starting the worker in lmms-eval's environment, and talking to it."""

import json
import os
import re
import select
import signal
import subprocess
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from apieval.errors import ApievalError
from apieval.files import Json

TESTED = "0.7.3"
# Its evaluator imports a module that filelock 4 lacks, and some tasks import decord.
INSTALL = (
    "python3.11 -m venv lmms-env",
    f'lmms-env/bin/pip install lmms-eval=={TESTED} "filelock<4" decord',
)
HOW_TO_INSTALL = "\n  ".join(["To make such an environment:", *INSTALL]) + "\nThen give --lmms-eval lmms-env."
_PASSED_ON = re.compile(
    r"PATH|HOME|USER|LANG|TMPDIR|OPENAI_API_URL|(LC|HF|LMMS|NLTK|XDG|OMP|SSL)_.*|.*_(DIR|ROOT|HOME|PATH|PROXY|BUNDLE)",
    re.IGNORECASE,
)
_SECRET = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
# With no key at all, some tasks would skip their judge and mark every reply wrong. With this one they try to ask it.
_NO_KEYS = dict.fromkeys(
    (f"{name}_API_KEY" for name in ("OPENAI", "AZURE", "AZURE_OPENAI", "GOOGLE", "GEMINI", "REKA", "JUDGE")), "none"
)


class WorkerFailed(ApievalError):
    """The message is a clause that says how."""


def hub_home() -> Path:
    """Where lmms-eval keeps its videos."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    return Path(os.environ.get("HF_HOME") or usual).expanduser().absolute()


class Channel:
    """One worker serves all tasks of a command, since it takes some 20 s to start."""

    def __init__(self, environment: Path, secrets: Collection[str]) -> None:
        """`secrets` are the names of variables that hold a key."""
        python = environment / "bin/python" if environment.is_dir() else environment
        if not (python.is_file() and python.name.startswith("python")):
            raise ApievalError(f"--lmms-eval {environment} is not a Python environment. {HOW_TO_INSTALL}")
        variables = {
            name: value
            for name, value in os.environ.items()
            if _PASSED_ON.fullmatch(name) and not _SECRET.search(name) and name not in secrets
        }
        # A prompt that is built from a set must come out the same on a resume.
        variables |= _NO_KEYS | {"HF_HOME": str(hub_home()), "PYTHONHASHSEED": "0"}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._unread = bytearray()
        requests, self._requests = os.pipe()
        self._replies, replies = os.pipe()
        self._process = subprocess.Popen(
            [python.absolute(), Path(__file__).with_name("worker.py"), str(requests), str(replies)],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            pass_fds=(requests, replies),
            env=variables,
            start_new_session=True,
        )
        os.close(requests)
        os.close(replies)

    @property
    def is_open(self) -> bool:
        return not self._log.closed

    def close(self) -> None:
        if self.is_open:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._log.close()
            os.close(self._requests)
            os.close(self._replies)

    def ask(
        self, action: str, patience_s: float, progress: Callable[[int, int], None] | None = None, **arguments: Any
    ) -> Json:
        """The worker may be silent for `patience_s`, and for any time before it counts: it may be downloading."""
        with suppress(BrokenPipeError), open(self._requests, "w", encoding="utf-8", closefd=False) as pipe:
            pipe.write(json.dumps({"action": action, **arguments}) + "\n")
        message = self._next(None if action == "questions" else patience_s)
        while "progress" in message:
            if progress:
                progress(*message["progress"])
            message = self._next(patience_s)
        reply: Json = message["reply"]
        if "error" in reply:
            raise WorkerFailed(reply["error"])
        return reply

    def _next(self, patience_s: float | None) -> Json:
        while (end := self._unread.find(b"\n")) < 0:
            if not select.select([self._replies], [], [], patience_s)[0]:
                raise self._ended(f"it was silent for {patience_s:g} s, which is the --timeout")
            if not (chunk := os.read(self._replies, 2**20)):
                raise self._ended("it crashed")
            self._unread += chunk
        message: Json = json.loads(self._unread[:end])
        del self._unread[: end + 1]
        return message

    def _ended(self, how: str) -> WorkerFailed:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 300))
        last = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        self.close()
        return WorkerFailed(", after it printed: ".join([how, *last]))
