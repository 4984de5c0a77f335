"""Runs an engine, and ends it with all its children when apieval ends, even by SIGKILL.

Its stdin is a pipe from apieval, which the system closes however apieval goes.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

GRACE_S = 10


def keep(command: list[str]) -> int:
    engine = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)

    def signal_all(number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(engine.pid, number)

    # A scheduler signals every process of a job. This one must outlast apieval, to end the engine's workers.
    signal.signal(signal.SIGTERM, lambda *_: None)

    def end_with_parent() -> None:
        os.read(0, 1)
        signal_all(signal.SIGTERM)
        time.sleep(GRACE_S)
        signal_all(signal.SIGKILL)

    threading.Thread(target=end_with_parent, daemon=True).start()
    status = engine.wait()
    signal_all(signal.SIGKILL)
    return status


if __name__ == "__main__":
    sys.exit(keep(sys.argv[1:]))
