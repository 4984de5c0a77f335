"""`--serve`: an engine on a free loopback port, for as long as a run needs it."""

import contextlib
import os
import re
import shlex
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
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.local import engines, watchdog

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
    """Making one checks the engine's spec, and starts nothing."""

    def __init__(self, spec: RunSpec, self_hosted: bool, needs: engines.MediaNeeds) -> None:
        if not self_hosted or not (model := spec.asking.model):
            raise ApievalError("--serve needs --provider local and a --model: its name on the hub, or its folder.")
        self._engine, self._program = engines.find_engine(spec)
        # By the part of a published setting that they apply.
        self.protocol_words = _protocol_words(spec) if self._engine == "vllm" else {}
        self._given = spec = _with_words(spec, self.protocol_words)
        self._model = model
        port = _free_port()
        self._url = f"http://127.0.0.1:{port}"
        ours = [str(self._program), "serve", *engines.engine_flags(self._engine, spec, needs)]
        own = engines.engine_arguments(spec)
        self.command = [*ours, "--host", "127.0.0.1", "--port", str(port), *own]
        # Equal for launches that start the same engine.
        self.signature = (ours, own)

    def pointed_at(self, engine: Engine | None) -> RunSpec:
        """The run with the engine's address and the name of its weights. None stands for one that is yet to start."""
        revision = self._given.inputs.revision or (engine.fingerprint if engine else engines.fingerprint(self._given))
        url = f"{engine.url if engine else self._url}/v1"
        return self._given.changed(server=self._engine, base_url=url, revision=revision)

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
            if loaded != before and not self._given.inputs.revision and Path(self._model).exists():
                raise ApievalError(f"{self._model} changed while {engine} loaded it. Run the command again.")
            facts = {"command": [program.name, *self.command[1:]], "version": await _version(engine, program)}
            yield Engine(self._url, loaded, facts | {"variables": variables}, process)
        finally:
            assert process.stdin
            process.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(watchdog.GRACE_S + 5)


def _protocol_words(spec: RunSpec) -> dict[str, list[str]]:
    flags, options = engines.protocol_flags(spec), engines.engine_options(spec)
    return {part: words for part in flags if (words := engines.words_of(flags[part], options))}


def _with_words(spec: RunSpec, words: dict[str, list[str]]) -> RunSpec:
    if not words:
        return spec
    ours = shlex.join(word for each in words.values() for word in each)
    # The user's name for the weights stands in for the engine's arguments too, and these change the answers.
    revision = spec.inputs.revision and f"{spec.inputs.revision} ({'; '.join(words)})"
    return spec.changed(engine_args=f"{ours} {spec.access.engine_args or ''}".strip(), revision=revision)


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
