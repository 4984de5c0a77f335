"""Fixed costs that thousands of short commands would each pay again. Together they are a third of the suite's CPU.

A test marked `no_shortcuts` pays them, and so does every command that runs as a process of its own.
"""

import functools
import importlib.metadata
import pickle
import sys
from unittest import mock

import anyio
from cyclopts import App

from apieval.core.fields import SETTINGS, flag
from apieval.media.decode import worker
from apieval.media.store.pool import DecoderPool

_call_app = App.__call__
_entry_points = importlib.metadata.entry_points
_entry_points_once = functools.cache(_entry_points)


def _call_with_the_typed_flags(app, words, **options):
    """The parser builds every flag of a command each time. For a line without a mistake, the typed ones are enough."""
    command = app[words[0]].default_command if words and words[0] in app else None
    if not hasattr(command, "__signature__"):
        return _call_app(app, words, **options)
    typed = {word.partition("=")[0] for word in words if word.startswith("-")}
    kept = [p for p in command.__signature__.parameters.values() if p.name not in SETTINGS or flag(p.name) in typed]
    if not typed <= {flag(parameter.name) for parameter in kept}:
        return _call_app(app, words, **options)
    signature = command.__signature__.replace(parameters=kept)
    annotations = {parameter.name: parameter.annotation for parameter in kept}
    with (
        mock.patch.object(command, "__signature__", signature),
        mock.patch.dict(command.__annotations__, annotations, clear=True),
    ):
        return _call_app(app, words, **options)


def _decode(job, arguments):
    try:
        return worker.JOBS[job](*pickle.loads(pickle.dumps(arguments)))
    except Exception as error:
        raise worker._for_the_parent(error) from None


async def _decode_in_a_thread(pool, job, *arguments):
    """A decoding process takes a quarter of a second to start."""
    async with pool._slots:
        return await anyio.to_thread.run_sync(_decode, job, arguments)


def take(monkeypatch):
    path = list(sys.path)

    def entry_points(**wanted):
        """The installed packages stay the same, unless a test adds a folder of its own."""
        return (_entry_points_once if sys.path == path else _entry_points)(**wanted)

    monkeypatch.setattr(App, "__call__", _call_with_the_typed_flags)
    monkeypatch.setattr(DecoderPool, "run", _decode_in_a_thread)
    monkeypatch.setattr(importlib.metadata, "entry_points", entry_points)
