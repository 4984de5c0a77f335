"""Providers that other packages add. None is imported until a run names it."""

import inspect
from dataclasses import replace
from importlib.metadata import EntryPoint, entry_points
from typing import ClassVar

import anyio
import httpx2

from apieval_providers import public
from apieval_providers.contract import FailureKind, Json, ModelOptions, Request, Unsupported
from apieval_providers.in_process import InProcess, described, shown
from apieval_providers.wire.http import checked_url

GROUP = "apieval.providers"


class Plugin(InProcess):
    """Asks a `public.Provider`."""

    concurrency = 8
    # Several, if packages clash over the name.
    _entries: ClassVar[list[EntryPoint]]

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.model = options.model or ""
        self.endpoint = checked_url(options.base_url) if options.base_url else ""
        self._require("--media", options.media, ["frames"])
        for name in ("effort", "resolution", "deployment"):
            self._require(f"--{name}", getattr(options, name), ())
        self._refuse_audio()
        if options.constrain or options.headers:
            setting = "--constrain" if options.constrain else "`headers`"
            raise Unsupported(f"The plug-in {self.name} cannot honour {setting}. Leave it out.")

    @classmethod
    async def discover(cls, options: ModelOptions, http: httpx2.AsyncClient) -> ModelOptions:
        cls._load()
        if not options.model:
            raise Unsupported(f"--provider {cls.name} needs a --model.")
        return options

    @classmethod
    def _load(cls) -> type[public.Provider]:
        packages = " and ".join(sorted(entry.dist.name if entry.dist else entry.value for entry in cls._entries))
        if len(cls._entries) > 1:
            raise Unsupported(f"The packages {packages} each add --provider {cls.name}. Keep only one installed.")
        try:
            kind = cls._entries[0].load()
        except (Exception, SystemExit) as error:
            fault = f"cannot be loaded ({described(error)})"
        else:
            if isinstance(kind, type) and issubclass(kind, public.Provider) and not inspect.isabstract(kind):
                return kind
            fault = "is not a subclass of apieval.Provider with an `ask` method"
        raise Unsupported(f"--provider {cls.name} {fault}. Mend or reinstall the package {packages}.")

    def connect(self, http: httpx2.AsyncClient) -> None:
        kind = self._load()
        self.key_variables, self.needs_key = [kind.key_env] if kind.key_env else [], bool(kind.key_env)
        super().connect(http)
        try:
            self._plugin = kind(
                model=self.model,
                base_url=self.endpoint or None,
                key=self._key or None,
                extra_body=self.options.extra_body,
            )
        except Exception as error:
            said = self.secrets.out_of_message(described(error))
            raise Unsupported(f"--provider {self.name} could not start: {said}") from None

    async def _answer(self, request: Request) -> Json:
        given = await anyio.to_thread.run_sync(shown, request)
        given = replace(given, max_output_tokens=request.max_output_tokens, temperature=self.options.temperature)
        # Nothing says how far a failed attempt got, so each may have been billed.
        try:
            with anyio.fail_after(self.options.timeout_s):
                reply = await self._plugin.ask(given)
        except Exception as error:
            passing = isinstance(error, ConnectionError | TimeoutError)
            kind = FailureKind.TRANSIENT if passing else FailureKind.BAD_REQUEST
            raise self._failure(f"{self.name} raised {described(error)}", kind, uncertain=True) from None
        if not (isinstance(reply, public.Reply) and isinstance(reply.text, str)):
            fault = f"The plug-in {self.name} must return an apieval.Reply whose text is a string."
            raise self._failure(fault, FailureKind.BAD_CONFIG, uncertain=True)
        counts = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
        whole = {name: count for name, count in counts.items() if isinstance(count, int)}
        return {"text": reply.text, "truncated": bool(reply.truncated)} | whole


def installed() -> dict[str, type[Plugin]]:
    entries: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=GROUP):
        entries.setdefault(entry.name.lower(), []).append(entry)
    return {name: type("Plugin", (Plugin,), {"name": name, "_entries": found}) for name, found in entries.items()}
