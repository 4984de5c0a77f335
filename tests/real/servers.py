"""What the tests against real servers share."""

import contextlib
import socket
import subprocess
import sys
import time

import httpx2

from apieval.serving import watchdog
from tests.conftest import wait_until


@contextlib.contextmanager
def started(command, log):
    """Runs a server on a loopback port, and gives its address once it is healthy."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # The keeper ends the server even if the tests are killed.
    words = [sys.executable, "-P", watchdog.__file__, *map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with log.open("w") as file, subprocess.Popen(words, stdin=subprocess.PIPE, stdout=file, stderr=file) as process:

        def healthy():
            assert process.poll() is None, log.read_text()
            time.sleep(0.25)
            with contextlib.suppress(httpx2.RequestError):
                return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

        wait_until(healthy, 600)
        yield f"http://127.0.0.1:{port}/v1"


def verdicts(outcome):
    return {check["check"]: check["verdict"] for check in outcome.json["checks"]}
