"""Running a coroutine so that Ctrl-C and SIGTERM end it gently the first time, and at once the second."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

from apieval.cli.terminal import say
from apieval.client.pace.stop import StopSignal

T = TypeVar("T")


def run_interruptibly(work: Callable[[StopSignal], Awaitable[T]]) -> T:
    stop = StopSignal()

    async def main() -> T:
        loop = asyncio.get_running_loop()

        def interrupt() -> None:
            stop.interrupt()
            if not stop.aborted:
                say("Sending nothing new, and waiting for the replies in flight. Interrupt again to leave at once.")

        def on_signal(*_: object) -> None:
            if not stop.asking:
                raise KeyboardInterrupt
            loop.call_soon_threadsafe(interrupt)

        for number in earlier:
            signal.signal(number, on_signal)
        return await work(stop)

    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return asyncio.run(main())
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
