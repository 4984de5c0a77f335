"""The command as a process of its own, forked from one that has imported everything, which takes seconds."""

import multiprocessing.connection
import os
import signal
import sys
import threading

from tenacity import wait_random

from apieval.cli.main import main
from apieval.client import uploads
from apieval.client.batch import jobs as batch_jobs
from apieval.client.batch import queue as batch
from apieval.client.pace import retries

# The waits between retries and polls, cut short.
IMPATIENCE = [
    (retries, "BACKOFF", wait_random(0, 0.01)),
    (batch, "FIRST_POLL_S", 0.01),
    (batch_jobs, "LISTING_DELAY_S", 0.3),
    (uploads, "FIRST_POLL_S", 0.01),
]
_FORKS = multiprocessing.get_context("forkserver")
_IMPORTED_LATE = ["apieval.cli.ask", "openai.resources", "google.genai", "genai_prices.data", "httpcore2", "chardet"]
_FORKS.set_forkserver_preload([__name__, "anyio._backends._asyncio", *_IMPORTED_LATE])


def _command(words, prelude, environment, streams):
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, pipe in enumerate(streams, 1):
        os.dup2(pipe.fileno(), descriptor)
        pipe.close()
    encoding = environment.get("PYTHONIOENCODING")
    sys.stdout, sys.stderr = (os.fdopen(descriptor, "w", 1, encoding, closefd=False) for descriptor in (1, 2))
    for module, name, value in IMPATIENCE:
        setattr(module, name, value)
    exec(prelude, {})
    sys.exit(main(words))


class Command:
    """With the methods of `subprocess.Popen` that tests use. It leads its own session."""

    def __init__(self, words, prelude=""):
        ours, theirs = zip(*(_FORKS.Pipe(duplex=False) for _ in range(2)), strict=True)
        self._process = _FORKS.Process(target=_command, args=(words, prelude, dict(os.environ), theirs))
        self._process.start()
        self.pid, self._turn = self._process.pid, threading.Lock()
        self.stdout, self.stderr = (os.fdopen(os.dup(pipe.fileno())) for pipe in ours)
        for pipe in (*ours, *theirs):
            pipe.close()

    def poll(self):
        # The fake's thread waits for a process too, and only one can read its exit status.
        with self._turn:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, seconds=None):
        multiprocessing.connection.wait([self._process.sentinel], seconds)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self):
        said = self.stderr.read()
        printed = self.stdout.read()
        self.wait()
        return printed, said
