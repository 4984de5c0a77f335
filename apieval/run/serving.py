"""`--serve`: an engine on a free loopback port, for as long as a run needs it."""

import contextlib
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import anyio
import httpx2

from apieval.errors import ApievalError
from apieval.files import Json
from apieval.run import engines, keeper
from apieval.run.observer import Observer
from apieval.run.settings import Settings

# A first start may download hundreds of gigabytes.
START_DEADLINE_S = 3600.0
_LOG_END_LINES = 25


@contextlib.asynccontextmanager
async def serving(
    settings: Settings, most_frames: int | None, observer: Observer
) -> AsyncIterator[tuple[Settings, Json]]:
    """Settings that point at the engine, and what the run records of it."""
    if not settings.serve:
        yield settings, {}
        return
    if settings.provider != "local" or not settings.model:
        raise ApievalError("--serve needs --provider local and a --model: its name on huggingface.co, or its folder.")
    engine, program = engines.find_engine(settings)
    port = _free_port()
    command = engines.engine_command(engine, program, settings, port, most_frames)
    url = f"http://127.0.0.1:{port}"

    def served() -> Settings:
        revision = settings.revision or engines.fingerprint(settings)
        flags = {"serve": False, "gpus": None, "engine_args": None, "engine_env": None}
        return settings.changed(**flags, server=engine, base_url=f"{url}/v1", revision=revision)

    if settings.dry_run:
        observer.note(f"A real run starts: {shlex.join(command)}")
        yield served(), {"started": False}
        return
    with tempfile.NamedTemporaryFile(prefix=f"apieval-{engine}-", suffix=".log", delete=False) as log:
        observer.note(f"Starting {engine} with {settings.model}. Its log is {log.name}")
        environment = os.environ | {"PATH": f"{program.parent}{os.pathsep}{os.environ.get('PATH', '')}"}
        process = subprocess.Popen(
            [sys.executable, "-P", keeper.__file__, *command],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,
        )
    try:
        await _wait_until_healthy(process, url, engine, Path(log.name))
        facts = {"command": [program.name, *command[1:]], "version": await _version(engine, program)}
        yield served(), facts
    finally:
        assert process.stdin
        process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(keeper.GRACE_S + 5)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def _wait_until_healthy(process: "subprocess.Popen[bytes]", url: str, engine: str, log: Path) -> None:
    async with httpx2.AsyncClient(trust_env=False) as http:
        with anyio.move_on_after(START_DEADLINE_S):
            while process.poll() is None:
                with contextlib.suppress(httpx2.RequestError):
                    if (await http.get(f"{url}/health")).is_success:
                        return
                await anyio.sleep(0.25)
    how = "ended" if process.poll() is not None else f"did not answer in {START_DEADLINE_S:g} s"
    ending = "\n".join(log.read_text(errors="replace").splitlines()[-_LOG_END_LINES:])
    raise ApievalError(f"{engine} {how} while starting. The end of {log}:\n{ending}")


async def _version(engine: str, program: Path) -> str | None:
    ask = f"import importlib.metadata as m; print(m.version('{engine}'))"
    try:
        answer = await anyio.run_process([program.with_name("python"), "-P", "-c", ask], check=False)
    except OSError:
        return None
    return answer.stdout.decode().strip() or None
