"""What a model function or a plug-in sees. `apieval` exports these, so nothing here may be removed or changed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

if TYPE_CHECKING:
    from PIL.Image import Image


class Clip(NamedTuple):
    """A video file or a folder of frames, and the part of it that a question is about, in seconds."""

    path: Path
    start: float
    end: float


@dataclass(frozen=True, kw_only=True)
class Request:
    """One question for a model."""

    text: str
    frames: Sequence["Image"] = ()
    # Each frame's time in seconds, counted from the start of what is shown.
    times: Sequence[float] = ()
    # The text to put before each frame, such as its time. It is empty where there is none.
    labels: Sequence[str] = ()
    # With `audio`: the sound of what is shown, as the bytes of a mono WAV file at 16 kHz. None for a silent video.
    audio: bytes | None = None
    # The question's own pictures, which are none of the frames.
    images: Sequence["Image"] = ()
    system: str | None = None
    # Earlier turns, in text alone: each is a prompt and its reply.
    examples: Sequence[tuple[str, str]] = ()
    # A provider must keep to these. A function gets None.
    max_output_tokens: int | None = None
    temperature: float | None = None
    # Only a function gets these. Questions that make equal requests share a provider's answer.
    id: str | None = None
    task: str | None = None
    videos: Sequence[Clip] = ()


@dataclass(frozen=True, kw_only=True)
class Reply:
    """An answer. Without both counts, a provider's is taken to have cost the most that it could."""

    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    truncated: bool = False


class Provider(ABC):
    """Subclass this, and name the class in the entry point group `apieval.providers`."""

    # The environment variable that holds the key, if one is needed.
    key_env: ClassVar[str | None] = None
    # Which of a request's "audio" and "images" it passes on. A run that needs one that is not listed is refused.
    takes: ClassVar[Sequence[str]] = ()

    def __init__(self, *, model: str, base_url: str | None, key: str | None, extra_body: Mapping[str, Any]) -> None:
        """Called once, before a run's first request. An exception here ends the run."""
        self.model, self.base_url, self.key, self.extra_body = model, base_url, key, extra_body

    @abstractmethod
    async def ask(self, request: Request) -> Reply:
        """One attempt. `ConnectionError` and `TimeoutError` are retried, and any other exception fails the question."""
