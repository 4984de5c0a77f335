"""A Python function as a model."""

import asyncio
import contextvars
import functools
import inspect
import logging
import traceback
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any, ClassVar

import anyio
import httpx2

from apieval_providers import public
from apieval_providers.contract import Failure, FailureKind, Json, ModelOptions, Reply, Response, Unsupported
from apieval_providers.in_process import InProcess, described
from apieval_providers.json_values import storable
from apieval_providers.wire.failures import MESSAGE_LIMIT

Said = str | public.Reply
ModelFunction = (
    Callable[[public.Request], Said | Awaitable[Said]]
    | Callable[[list[public.Request]], Sequence[Said] | Awaitable[Sequence[Said]]]
)
# In a stored reply: the function read the videos' paths, and no frames.
OWN_LOADER = "own_loader"
_OWN_LOADER_WARNING = "The function loaded the videos itself, so the run's settings of frames may not be what it used."
# In `sent`: keys hold the question's id, task and videos' names, since the function sees them.
SEES_QUESTION = "sees_question"
_FIELDS = [item.name for item in fields(public.Request)]
_log = logging.getLogger("apieval")


class _OnDemand(public.Request):
    """It looks each field up when that is first read. Copies and pickles are plain requests."""

    def __getattribute__(self, name: str) -> Any:
        known = object.__getattribute__(self, "__dict__")
        if name in _FIELDS and name not in known:
            known[name] = known["_look_up"](name)
        return object.__getattribute__(self, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(public.Request, **{name: getattr(self, name) for name in _FIELDS}), ()


def on_demand(look_up: Callable[[str], Any]) -> public.Request:
    request = object.__new__(_OnDemand)
    vars(request)["_look_up"] = look_up
    return request


class Function(InProcess):
    """This class only reads recorded replies. `provider_for` makes one that has a function to ask."""

    name = "python"
    # As with a local server, only a revision says what the weights are.
    server = "python"
    needs_key = False
    tokens_verified = True
    charges_in_usd = True
    concurrency = 1
    _function: ClassVar[Any] = None
    _threads: ClassVar[Executor]
    _identity: ClassVar[Json] = {}

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.model = options.model or "function"
        self.sent = dict(self._identity)
        self._logged: set[type] = set()

    @classmethod
    async def discover(cls, options: ModelOptions, http: httpx2.AsyncClient) -> ModelOptions:
        if cls._function is None:
            raise Unsupported("A function is given in Python, with no provider: evaluate(settings, model=function).")
        return options

    @classmethod
    def release(cls) -> None:
        """A class is freed only by the garbage collector, and the function may hold a model's weights."""
        cls._function = None

    async def send(self, body: Any) -> tuple[Json, Response]:
        raise NotImplementedError("A function is asked through `answer`.")

    async def answer(self, requests: list[public.Request], *, as_list: bool) -> list[Json | Failure]:
        """One call of the function, and what came of it for each request."""
        context = contextvars.copy_context()
        try:
            called = self._threads.submit(context.run, self._call, list(requests) if as_list else requests[0])
            result = await asyncio.wrap_future(called)
            # A thread cannot be stopped, so only what the function leaves to be awaited is timed.
            if inspect.isawaitable(result):
                with self._as_failure(), anyio.fail_after(self.options.timeout_s):
                    result = await result
        except Failure as failure:
            return [replace(failure) for _ in requests]
        if not as_list:
            return [self._outcome(result)]
        if isinstance(result, list | tuple) and len(result) == len(requests):
            return list(map(self._outcome, result))
        got = f"a list of {len(result)}" if isinstance(result, list | tuple) else f"a {type(result).__name__}"
        return [self._failure(f"returned {got}, and must return a list of {len(requests)}") for _ in requests]

    def _call(self, argument: Any) -> object:
        with self._as_failure():
            return self._function(argument)

    def _outcome(self, result: object) -> Json | Failure:
        reply = public.Reply(text=str(result)) if isinstance(result, str) else result
        if isinstance(reply, public.Reply) and isinstance(reply.text, str):
            return self._raw(reply)
        wrong = reply.text if isinstance(reply, public.Reply) else reply
        return self._failure(f"returned a {type(wrong).__name__}, and must return the reply's text")

    @contextmanager
    def _as_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # As text, since an exception would keep its frames' tensors alive.
            trace = storable(traceback.format_exc())
            if type(error) not in self._logged:
                self._logged.add(type(error))
                _log.warning("%s failed.\n%s", self.model, trace.rstrip())
            raise replace(self._failure(f"raised {described(error)}"), traceback=trace) from None

    def _failure(self, what: str) -> Failure:
        """A function is never retried, and costs nothing."""
        return Failure(FailureKind.BAD_REQUEST, storable(f"{self.model} {what}")[:MESSAGE_LIMIT])

    def read(self, raw: Json) -> Reply:
        reply = super().read(raw)
        warnings = (*reply.warnings, _OWN_LOADER_WARNING) if raw.get(OWN_LOADER) else reply.warnings
        return replace(reply, charge_usd=0.0, warnings=warnings)


def provider_for(function: ModelFunction, threads: Executor, call: str | None) -> type[Function]:
    """`call` goes into every key. It is for weights that have no name, whose answers nothing else may use."""
    inner = _unwrapped(function)
    # All the lambdas of a scope have one name.
    line = f":{inner.__code__.co_firstlineno}" if inner.__name__ == "<lambda>" else ""
    place = f"{getattr(inner, '__module__', '')}.{getattr(inner, '__qualname__', inner.__name__)}{line}"

    class Bound(Function):
        _function = staticmethod(function)
        _threads = threads
        _identity: ClassVar[Json] = {"function": place, SEES_QUESTION: True} | ({"call": call} if call else {})

    return Bound


def name_of(function: ModelFunction) -> str:
    return str(_unwrapped(function).__name__).strip("<>")


def is_async(function: ModelFunction) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _unwrapped(function: Any) -> Any:
    """The function inside a partial, or the class of a callable object."""
    while isinstance(function, functools.partial):
        function = function.func
    return function if hasattr(function, "__name__") else type(function)
