"""`--serve`: an engine on a free loopback port, for as long as a run needs it."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

import anyio
import httpx2

from apieval.core.observer import Observer
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.local import engines, watchdog
from apieval.settings.fields import Settings

# A first start may download hundreds of gigabytes.
START_DEADLINE_S = 3600.0
_LOG_END_LINES = 25


class Engine(NamedTuple):
    """One that is running."""

    url: str
    # Of the weights as they were loaded.
    fingerprint: str | None
    # What a run records of it.
    facts: Json
    process: "subprocess.Popen[bytes]"


class Launch:
    """Making one checks the engine's settings, and starts nothing."""

    def __init__(self, settings: Settings, self_hosted: bool, needs: engines.MediaNeeds) -> None:
        if not self_hosted or not settings.model:
            raise ApievalError("--serve needs --provider local and a --model: its name on the hub, or its folder.")
        self._given, self._model = settings, settings.model
        self._engine, self._program = engines.find_engine(settings)
        port = _free_port()
        self._url = f"http://127.0.0.1:{port}"
        ours = [str(self._program), "serve", *engines.engine_flags(self._engine, settings, needs)]
        own = engines.engine_arguments(settings)
        self.command = [*ours, "--host", "127.0.0.1", "--port", str(port), *own]
        # Equal for launches that start the same engine.
        self.signature = (ours, own)

    def settings(self, engine: Engine | None = None) -> Settings:
        """The run's settings, pointed at the engine and naming its weights."""
        revision = self._given.revision or (engine.fingerprint if engine else engines.fingerprint(self._given))
        flags = {"serve": False, "gpus": None, "engine_args": None, "engine_env": None}
        url = f"{engine.url if engine else self._url}/v1"
        return self._given.changed(**flags, server=self._engine, base_url=url, revision=revision)

    @contextlib.asynccontextmanager
    async def running(self, observer: Observer) -> AsyncIterator[Engine]:
        if refusal := engines.lacking_consent(self._given):
            raise ApievalError(refusal)
        engine, program, before = self._engine, self._program, engines.fingerprint(self._given)
        variables = engines.engine_variables(engine)
        with tempfile.NamedTemporaryFile(prefix=f"apieval-{engine}-", suffix=".log", delete=False) as log:
            observer.note(f"Starting {engine} with {self._model}. Its log is {log.name}")
            process = subprocess.Popen(
                [sys.executable, "-P", watchdog.__file__, *self.command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=os.environ | variables | {"PATH": f"{program.parent}{os.pathsep}{os.environ.get('PATH', '')}"},
                start_new_session=True,
            )
        try:
            await _wait_until_healthy(process, self._url, engine, Path(log.name))
            # Only now has a model from the hub been fetched or brought up to date.
            loaded = engines.fingerprint(self._given)
            if loaded != before and not self._given.revision and Path(self._model).exists():
                raise ApievalError(f"{self._model} changed while {engine} loaded it. Run the command again.")
            facts = {"command": [program.name, *self.command[1:]], "version": await _version(engine, program)}
            yield Engine(self._url, loaded, facts | {"variables": variables}, process)
        finally:
            assert process.stdin
            process.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(watchdog.GRACE_S + 5)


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
                await anyio.sleep(0.1)
    how = "ended" if process.poll() is not None else f"did not answer in {START_DEADLINE_S:g} s"
    ending = "\n".join(log.read_text(errors="replace").splitlines()[-_LOG_END_LINES:])
    if re.search("trust.remote.code", ending):
        ending += '\nTo run the publisher\'s code that it needs, add --engine-args="--trust-remote-code".'
    raise ApievalError(f"{engine} {how} while starting. The end of {log}:\n{ending}")


async def _version(engine: str, program: Path) -> str | None:
    ask = f"import importlib.metadata as m; print(m.version('{engine}'))"
    try:
        answer = await anyio.run_process([program.with_name("python"), "-P", "-c", ask], check=False)
    except OSError:
        return None
    return answer.stdout.decode().strip() or None
