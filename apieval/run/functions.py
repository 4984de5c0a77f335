"""Evaluating a Python function: which settings it can honour, and which thread calls it."""

import queue
import uuid
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from apieval.core.fields import SETTINGS
from apieval.errors import ApievalError
from apieval.run.context import RUNS
from apieval.settings.fields import Settings
from apieval_providers.contract import Failure, FailureKind
from apieval_providers.function import Function, ModelFunction, is_async, name_of, provider_for

_NOT_FOR_FUNCTIONS = {
    *("provider", "like", "base_url", "key_env", "headers", "deployment", "server", "serve", "tier"),
    *("effort", "max_output_tokens", "temperature", "constrain", "extra_body", "resolution"),
}


class FunctionRun(NamedTuple):
    settings: Settings
    provider: type[Function]
    # What holds the default folder.
    root: Path


def function_run(settings: Settings, function: ModelFunction, threads: Executor) -> FunctionRun:
    if not callable(function):
        raise ApievalError(f"`model` takes a function, not a {type(function).__name__}. A name goes in Settings.")
    _refuse_what_it_cannot_honour(settings, function)
    call = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}"
    named = settings.changed(provider=Function.name, model=settings.model or name_of(function), price="0,0")
    # Without a revision, the weights may have changed since any earlier call. With one, the name may be another
    # training's too, so only an `out` continues a folder.
    return FunctionRun(named, provider_for(function, threads, None if settings.revision else call), RUNS / call)


def _refuse_what_it_cannot_honour(settings: Settings, function: ModelFunction) -> None:
    given = {name for name, value in settings.given.items() if value != SETTINGS[name].default}
    refused = sorted(given & _NOT_FOR_FUNCTIONS)
    if settings.media == "video":
        refused.append("media")
    # A thread cannot be stopped.
    if settings.timeout and not is_async(function):
        refused.append("timeout")
    if any(map(float, (settings.price or "0").split(","))):
        refused.append("price")
    if refused:
        names = ", ".join(f"`{name}`" for name in refused)
        raise ApievalError(f"apieval cannot apply {names} to a function. Leave that out of the settings.")
    if "max_cost" in given and not (settings.judge or settings.price):
        raise ApievalError("apieval cannot see what a function spends, so `max_cost` only caps a judge. Leave it out.")


class CallersThread(Executor):
    """Does work on the thread that waits for the run.

    PyTorch keeps `no_grad`, `autocast` and the current GPU for each thread, so a model elsewhere would lose them.
    """

    def __init__(self) -> None:
        self._work: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._unanswered: set[Future[Any]] = set()
        self._lock, self._closed = Lock(), False

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        # From here on nobody else can cancel it, so only this class ever ends it.
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._closed:
                raise _given_up()
            self._unanswered.add(future)
        self._work.put((future, lambda: fn(*args, **kwargs)))
        return future

    def work_until(self, finished: Future[Any]) -> None:
        finished.add_done_callback(lambda _: self._work.put(None))
        while not finished.done():
            # On Windows, a wait with no time limit is deaf to Ctrl-C.
            with suppress(queue.Empty):
                if item := self._work.get(timeout=1):
                    self._do(*item)

    def _do(self, future: Future[Any], work: Callable[[], Any]) -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
        self._unanswered.discard(future)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._closed = True
        for future in self._unanswered:
            if not future.done():
                future.set_exception(_given_up())


def _given_up() -> Failure:
    """This kind is about no question, so it leaves no row."""
    return Failure(FailureKind.BAD_CONFIG, "Interrupted.")
