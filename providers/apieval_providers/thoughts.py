"""Telling a model's thoughts from its answer, where a server leaves both in one text."""

import re

_THOUGHTS = re.compile(r"\A(?:\s*<think>)?(.*)</think>|\A\s*<think>(.*)", re.DOTALL)


def split_thoughts(text: str) -> tuple[str, str]:
    """The answer and the thoughts. Thoughts that never close leave no answer."""
    if inline := _THOUGHTS.match(text):
        return text[inline.end() :].strip(), inline[1] or inline[2] or ""
    return text, ""
