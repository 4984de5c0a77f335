"""Fixed costs that thousands of short commands would each pay again. Together they are half of the suite's CPU.

A test marked `no_shortcuts` pays them, and so does every command that runs as a process of its own.
"""

import functools
import importlib.metadata
import os
import pickle
import sys
from typing import get_args

import anyio
import httpx2
from cyclopts import App

from apieval.cli import ask
from apieval.core.fields import flag
from apieval.media.decode import worker
from apieval.media.store.pool import DecoderPool

# The commands that have a flag for every setting.
ASKING = {"run": ask.run, "probe": ask.probe, "doctor": ask.doctor}
_call_app = App.__call__
_entry_points = importlib.metadata.entry_points
_entry_points_once = functools.cache(_entry_points)
_ssl_context = httpx2.create_ssl_context


@functools.cache
def flags_of(command):
    """Each flag's parameter and type."""
    parameters = ASKING[command].__signature__.parameters.values()
    return {flag(parameter.name): (parameter.name, get_args(parameter.annotation)[0]) for parameter in parameters}


def plain_flags(command, words):
    """What the parser makes of a line of switches, `--flag text` and `--flag=text`. None for any other line."""
    found, words = {}, iter(words)
    for word in words:
        typed, equals, value = word.partition("=")
        name, kind = flags_of(command).get(typed, (None, None))
        if not equals:
            value = True if kind is bool else next(words, "")
        # The parser would take these for a flag or for a JSON list.
        special = ("[",) if name == "engine_args" else ("[", "-")
        if value is not True and (kind is bool or not value or value.startswith(special)):
            return None
        if kind == list[str] | None:
            found.setdefault(name, []).append(value)
        elif kind in (bool, str | None) and name not in found:
            found[name] = value
        else:
            return None
    return found


def _call_without_the_parser(app, words, **options):
    """The parser builds every flag of a command each time, which takes longer than a short run."""
    flags = plain_flags(words[0], words[1:]) if words and words[0] in ASKING else None
    return _call_app(app, words, **options) if flags is None else ASKING[words[0]](**flags)


def _decode(job, arguments):
    try:
        return worker.JOBS[job](*pickle.loads(pickle.dumps(arguments)))
    except Exception as error:
        raise worker._for_the_parent(error) from None


async def _decode_in_a_thread(pool, job, *arguments):
    """A decoding process takes a quarter of a second to start."""
    async with pool._slots:
        return await anyio.to_thread.run_sync(_decode, job, arguments)


@functools.cache
def _ssl_context_once(file, folder):
    return _ssl_context()


def _shared_ssl_context():
    return _ssl_context_once(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


def take(monkeypatch):
    path = list(sys.path)

    def entry_points(**wanted):
        """The installed packages stay the same, unless a test adds a folder of its own."""
        return (_entry_points_once if sys.path == path else _entry_points)(**wanted)

    monkeypatch.setattr(App, "__call__", _call_without_the_parser)
    monkeypatch.setattr(DecoderPool, "run", _decode_in_a_thread)
    monkeypatch.setattr(importlib.metadata, "entry_points", entry_points)
    monkeypatch.setattr(httpx2, "create_ssl_context", _shared_ssl_context)
    # No test cuts the power.
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
