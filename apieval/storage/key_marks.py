"""Frozen rules that mark the cache keys of answers which an earlier release got from a wrong request.

Changing a rule or a name makes users pay again. Two more sets of marks need what the layers above know: those for odd
video files are in media/plan/corrections.py, and `heeded` is in the provider for local servers.
"""

from collections.abc import Iterable

from apieval.core.records import RunRecord
from apieval.files import Json
from apieval_providers.function import SEES_QUESTION

# What Ollama's OpenAI-compatible API reckoned with: its default context, and the least tokens of an image.
_OLLAMA_CONTEXT = 4096
_OLLAMA_IMAGE_TOKENS = 768


def ollama_marks(frame_tokens: Iterable[int], prompt: str) -> list[str]:
    """That API dropped the frames that it reckoned not to fit."""
    tokens = sum(max(_OLLAMA_IMAGE_TOKENS, frame) for frame in frame_tokens) + len(prompt) // 3
    return ["ollama-context"] if tokens > _OLLAMA_CONTEXT else []


def sent_in(earlier: RunRecord | None, sent: Json) -> Json:
    """A folder keeps its keys if its function, which the same name and revision still mean, could not see ids."""
    if earlier and sent == earlier["sent"] | {SEES_QUESTION: True}:
        return earlier["sent"]
    return sent
