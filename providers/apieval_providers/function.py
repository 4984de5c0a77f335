"""A Python function as a model."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar

import anyio
import httpx2

from apieval_providers import public
from apieval_providers.contract import Failure, FailureKind, Json, ModelOptions, Reply, Unsupported
from apieval_providers.in_process import InProcess, described
from apieval_providers.json_values import storable
from apieval_providers.wire.failures import MESSAGE_LIMIT

ModelFunction = Callable[[public.Request], str | Awaitable[str]]


class _Caller(public.Provider):
    def __init__(self, model: str, function: ModelFunction, threads: Executor, timeout_s: float) -> None:
        super().__init__(model=model, base_url=None, key=None, extra_body={})
        self._function = function
        self._threads = threads
        self._timeout_s = timeout_s

    async def ask(self, request: public.Request) -> public.Reply:
        request = replace(request, max_output_tokens=None, temperature=None)
        result = await asyncio.wrap_future(self._threads.submit(contextvars.copy_context().run, self._call, request))
        if inspect.isawaitable(result):
            with self._as_failure(), anyio.fail_after(self._timeout_s):
                result = await result
        if not isinstance(result, str):
            raise self._failure(f"returned a {type(result).__name__}, and must return the reply's text")
        return public.Reply(text=str(result))

    def _call(self, request: public.Request) -> object:
        with self._as_failure():
            return self._function(request)

    @contextmanager
    def _as_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self._failure(f"raised {described(error)}") from error

    def _failure(self, what: str) -> Failure:
        """A function is never retried, and costs nothing."""
        return Failure(FailureKind.BAD_REQUEST, storable(f"{self.model} {what}")[:MESSAGE_LIMIT])


class Function(InProcess):
    """This class only reads recorded replies. `provider_for` makes one that has a function to ask."""

    name = "python"
    # As with a local server, only a revision says what the weights are.
    server = "python"
    needs_key = False
    tokens_verified = True
    charges_in_usd = True
    concurrency = 1
    _function: ClassVar[ModelFunction | None] = None
    _threads: ClassVar[Executor]
    _identity: ClassVar[Json] = {}

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.model = options.model or "function"
        self.sent = dict(self._identity)
        # A thread cannot be stopped, so only what the function leaves to be awaited is timed.
        self._patience_s = None

    @classmethod
    async def discover(cls, options: ModelOptions, http: httpx2.AsyncClient) -> ModelOptions:
        if cls._function is None:
            raise Unsupported("A function is given in Python, with no provider: evaluate(settings, model=function).")
        return options

    @classmethod
    def release(cls) -> None:
        """A class is freed only by the garbage collector, and the function may hold a model's weights."""
        cls._function = None

    def _start(self) -> public.Provider:
        return _Caller(self.model, self._call, self._threads, self.options.timeout_s)

    @classmethod
    def _call(cls, request: public.Request) -> str | Awaitable[str]:
        assert cls._function
        return cls._function(request)

    def read(self, raw: Json) -> Reply:
        return replace(super().read(raw), charge_usd=0.0)


def provider_for(function: ModelFunction, threads: Executor, call: str | None) -> type[Function]:
    """`call` goes into every key. It is for weights that have no name, whose answers nothing else may use."""
    inner = _unwrapped(function)
    # All the lambdas of a scope have one name.
    line = f":{inner.__code__.co_firstlineno}" if inner.__name__ == "<lambda>" else ""
    place = f"{getattr(inner, '__module__', '')}.{getattr(inner, '__qualname__', inner.__name__)}{line}"

    class Bound(Function):
        _function, _threads = function, threads
        _identity: ClassVar[Json] = {"function": place} | ({"call": call} if call else {})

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
