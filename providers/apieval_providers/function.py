"""A Python function as a model."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, ClassVar

import anyio
import httpx2

from apieval_providers import public
from apieval_providers.contract import Json, ModelOptions, Reply, Request, Unsupported
from apieval_providers.in_process import InProcess, described, shown

ModelFunction = Callable[[public.Request], str | Awaitable[str]]


class Function(InProcess):
    """This class only reads recorded replies. `provider_for` makes one that has a function to ask."""

    name = "python"
    # As with a local server, only a revision says what the weights are.
    server = "python"
    endpoint = ""
    needs_key = False
    tokens_verified = True
    concurrency = 1
    _function: ClassVar[ModelFunction | None] = None
    _threads: ClassVar[Executor]
    _identity: ClassVar[Json] = {}

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.model, self.sent = options.model or "function", dict(self._identity)

    @classmethod
    async def discover(cls, options: ModelOptions, http: httpx2.AsyncClient) -> ModelOptions:
        if cls._function is None:
            raise Unsupported("A function is given in Python, with no provider: evaluate(settings, model=function).")
        return options

    @classmethod
    def release(cls) -> None:
        """A class is freed only by the garbage collector, and the function may hold a model's weights."""
        cls._function = None

    def read(self, raw: Json) -> Reply:
        return replace(super().read(raw), charge_usd=0.0)

    async def _answer(self, request: Request) -> Json:
        started = self._threads.submit(contextvars.copy_context().run, self._call, request)
        result = await asyncio.wrap_future(started)
        if inspect.isawaitable(result):
            try:
                with anyio.fail_after(self.options.timeout_s):
                    result = await result
            except Exception as error:
                raise self._failure(f"{self.model} raised {described(error)}") from error
        if not isinstance(result, str):
            raise self._failure(f"{self.model} returned a {type(result).__name__}, and must return the reply's text")
        return {"text": str(result)}

    def _call(self, request: Request) -> object:
        function, given = type(self)._function, shown(request)
        assert function
        try:
            return function(given)
        except Exception as error:
            raise self._failure(f"{self.model} raised {described(error)}") from error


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
