"""What the client needs of every provider: make a body, send it once, and read the response."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from io import IOBase
from typing import Any, ClassVar

import httpx2

from apieval_providers.batches import BatchApi
from apieval_providers.catalogue import families
from apieval_providers.contract import (
    Json,
    Limits,
    ModelOptions,
    Reply,
    Request,
    Response,
    Size,
    Tier,
    Tokens,
    Unsupported,
    Upload,
)
from apieval_providers.credentials import Secrets, find_key, refuse_secrets

# Encoders make 6 to 32 tokens of a second of sound, and some first pad it to whole chunks.
_SOUND_TOKENS_A_SECOND, _MOST_SOUND_TOKENS_A_SECOND = 25, 50
SOUND_CHUNK_S = 30
# This much WAV takes 4 MB, which leaves the frames their room in a request of 20 MB.
HOSTED_WAV_S = 125


class Provider(ABC):
    """Making one is pure and needs no key. It never sleeps, retries, caches or scores.

    This class is private and may change. What a plug-in subclasses is in `public.py`.
    """

    name: ClassVar[str]
    key_variables: Sequence[str] = ()
    # The provider's name in genai-prices.
    price_list: ClassVar[str | None] = None
    tiers: Sequence[Tier] = ("standard",)
    needs_key = True

    model: str
    endpoint: str
    media = "frames"
    resolution: str | None = None
    limits = Limits()
    # Which of top_p, top_k and sampling_seed it heeds.
    sampling: Sequence[str] = ()
    # The kind of a local server. It stands in the cache key in place of the address.
    server: str | None = None
    concurrency = 32
    # The token formula comes from the provider's documentation for this very model.
    tokens_verified = False
    # Writing to the provider's prompt cache costs extra, so it is asked for only when media is reused.
    charges_cache_writes = False
    # A charge that its replies report is the bill in USD. Any other may be a gateway's, in a currency of its own.
    charges_in_usd = False
    # What a local server reports of the weights that it has loaded. It changes when they do, as far as it can tell.
    weights: str | None = None
    # It talks to the user's own server, which `--serve` can start.
    self_hosted = False
    # Of such a server: the model's family, and the flag with which it would keep the model's thoughts apart.
    family = families.UNKNOWN
    parser_flag = ""
    # Set by `connect`, on a provider that has a batch tier.
    batches: BatchApi

    def __init__(self, options: ModelOptions) -> None:
        refuse_secrets(options.extra_body)
        self.options = options
        self.effort = options.effort
        self.max_output_tokens = options.max_output_tokens or self._default_output_limit()
        # Effort and media settings in the API's own spelling.
        self.sent: Json = {}
        self.notes: list[str] = []
        self._key, self.secrets = "", Secrets()

    @property
    def address(self) -> str:
        """Where requests go, for a person to read. Empty if we do not know."""
        return self.endpoint

    @property
    def surcharge(self) -> float:
        """The factor on the listed price that the host, the location and the settings imply."""
        return 1.0

    @property
    def most_surcharge(self) -> float:
        """The largest factor that could apply, until a reply shows its own."""
        return self.surcharge

    @property
    def may_drop_parts(self) -> bool:
        """Whether a server or a gateway translates its requests, and so may leave out a part that it does not know."""
        return False

    @classmethod
    async def discover(cls, options: ModelOptions, http: httpx2.AsyncClient) -> ModelOptions:
        """Fill in what only the server can say. A replay, which only reads responses, skips this."""
        return options

    def at(self, options: ModelOptions) -> "Provider":
        """The same model at another address, on a provider that is self-hosted."""
        raise NotImplementedError

    def connect(self, http: httpx2.AsyncClient) -> None:
        """Find the key and load the SDK. A run that has nothing to send never calls this."""
        variables = [self.options.key_env] if self.options.key_env else self.key_variables
        self._key = find_key(variables)
        if not self._key and (self.needs_key or self.options.key_env):
            names = " or ".join(sorted(variables))
            raise Unsupported(f"No key for {self.name}. Set {names}, or estimate without one: --dry-run.")
        self.secrets = Secrets(self._key, self.options.headers, self.model)

    @abstractmethod
    def body(self, request: Request) -> bytes | Any:
        """What `send` takes: bytes, on a provider that speaks HTTP."""

    @abstractmethod
    async def send(self, body: Any) -> tuple[Json, Response]:
        """One attempt: the raw JSON of a success, or a `Failure`."""

    @abstractmethod
    def read(self, raw: Json) -> Reply:
        """The model's outcome, or a `Failure` if the response holds none."""

    @abstractmethod
    def tokens(self, sizes: Sequence[Size]) -> Tokens:
        """Input tokens for frames of these sizes."""

    def picture_tokens(self, sizes: Sequence[Size]) -> Tokens:
        """Raises `Unsupported` if it takes no pictures beside the video."""
        return self.tokens(sizes)

    def sound_tokens(self, seconds: float) -> Tokens:
        padded = math.ceil(seconds / SOUND_CHUNK_S) * SOUND_CHUNK_S
        return Tokens(0, math.ceil(seconds * _SOUND_TOKENS_A_SECOND), padded * _MOST_SOUND_TOKENS_A_SECOND)

    def check(self, sizes: Sequence[Size]) -> None:  # noqa: B027
        """Raise `Unsupported` if the provider would reject or shrink frames of these sizes."""

    def accept(self, response: Response) -> Json:
        """The raw JSON to store for an item of a batch job, on a provider that has a batch tier."""
        raise NotImplementedError

    def needs_upload(self, size_bytes: int) -> bool:
        """The three upload steps are called only on a provider that says yes here."""
        return False

    async def start_upload(self, file: IOBase, mime: str) -> Upload:
        """The file may be larger than memory."""
        raise NotImplementedError

    async def poll_upload(self, name: str) -> Upload:
        raise NotImplementedError

    async def delete_upload(self, name: str) -> None:
        raise NotImplementedError

    def _default_output_limit(self) -> int:
        if self.effort == "none":
            return 1024
        return 32_768 if self.effort in ("high", "xhigh", "max") else 16_384

    def _require(self, flag: str, value: object, allowed: Collection[str]) -> None:
        if value is not None and value not in allowed:
            remedy = f"It takes {', '.join(allowed)}." if allowed else f"Leave {flag} out."
            raise Unsupported(f"{self.model} on {self.server or self.name} cannot honour {flag} {value}. {remedy}")

    def _refuse_audio(self, who: str, remedy: str = "Choose a model that does") -> None:
        if self.options.audio:
            raise Unsupported(
                f"{who} takes no sound, and this run has sound (by --audio, or as its benchmark's default). "
                f"{remedy}, or add --no-audio to ask without it."
            )
