"""What each family of open models needs from an engine and from a request. The facts are in families.toml."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from apieval_providers.catalogue.models import tables
from apieval_providers.json_values import dig, parsed


@dataclass(frozen=True)
class Family:
    title: str = ""
    # Patterns for a part of a checkpoint's name, and for the start of `model_type` in its config.json.
    names: str = "(?!)"
    model_types: str = "(?!)"

    # By a part of a published setting, the vLLM flags that apply it.
    row_flags: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    # The flags that vLLM always needs.
    vllm: Mapping[str, str] = field(default_factory=dict)
    # It loads only with --trust-remote-code.
    remote_code: bool = False
    # vLLM's. It swallows the answers of a model that does not think, so most get it only to think under a constraint.
    reasoning_parser: str | None = None
    always_parsed: bool = False
    # Its entry in thoughts.FAMILIES.
    thoughts: str = "think tags"
    # SGLang can be told to keep every frame of its videos.
    sglang_video: bool = False
    # Its processor takes a video of one frame. Any other gets that frame twice.
    one_frame_video: bool = False
    # The pixels of video that make one token, and the tokens that a whole video gets by default.
    pixels_a_token: int | None = None
    video_tokens: int | None = None


UNKNOWN = Family()


@cache
def families() -> dict[str, Family]:
    return {title: Family(title, **facts) for title, facts in tables("families").items()}


def of_checkpoint(name: str, model_type: str | None = None) -> Family:
    """`name` is a name on the hub or a folder. What the checkpoint says of itself counts before its name."""
    with suppress(OSError, ValueError):
        model_type = model_type or dig(parsed(Path(name, "config.json").read_text(encoding="utf-8-sig")), "model_type")
    for family in families().values():
        if model_type and re.match(family.model_types, str(model_type), re.IGNORECASE):
            return family
    # A folder's name may be only `step-4000`, but one that gives its type is not judged by the folders above it.
    label = Path(name).name if model_type else name
    for family in families().values():
        typed = model_type and family.model_types != UNKNOWN.model_types
        if not typed and re.search(family.names, label, re.IGNORECASE):
            return family
    return UNKNOWN
