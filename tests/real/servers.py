"""What the tests against real servers share."""

import contextlib
import os
import socket
import subprocess
import sys
import time

import httpx2

from apieval.local import watchdog
from tests.conftest import needed, wait_until


def installed(path):
    return needed("APIEVAL_TEST_ENGINES", "a folder that `.ci/engines --keep` has filled") / path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def kept(command, log, env=None):
    """Runs a program under the watchdog, which ends it even if the tests are killed."""
    words = [sys.executable, "-P", watchdog.__file__, *map(str, command)]
    with (
        log.open("w") as file,
        subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=file, stderr=file, env=os.environ | (env or {})
        ) as process,
    ):
        yield process


@contextlib.contextmanager
def started(command, log, env=None, port=None, health="/health"):
    """Runs a server on a loopback port, and gives its address once it is healthy. `env` may hold the `port`."""
    if not port:
        command = [*command, "--host", "127.0.0.1", "--port", port := free_port()]
    with kept(command, log, env) as process:

        def healthy():
            assert process.poll() is None, log.read_text()
            time.sleep(0.25)
            with contextlib.suppress(httpx2.RequestError):
                return httpx2.get(f"http://127.0.0.1:{port}{health}", trust_env=False).is_success

        wait_until(healthy, 600)
        yield f"http://127.0.0.1:{port}/v1"


def verdicts(outcome):
    return {check["check"]: check["verdict"] for check in outcome.json["checks"]}
