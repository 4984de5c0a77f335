"""Reading an `answer` cell the same way, whether a file holds it as text or as a typed value."""

import ast
import warnings
from typing import Any

from apieval.core.cells import RowError, as_text

_LONGEST_LIST = 10_000


def texts_of(answer: Any) -> list[str]:
    """The items of a list, also of one written as text. Any other cell is a list of one."""
    if isinstance(answer, str) and answer.lstrip().startswith("[") and len(answer) <= _LONGEST_LIST:
        answer = _as_list(answer.strip()) or answer
    return [as_text(item, "answer") for item in (answer if isinstance(answer, list) and answer else [answer])]


def texts_or_none(answer: Any) -> list[str]:
    """Empty for a cell that `texts_of` refuses."""
    try:
        return texts_of(answer)
    except RowError:
        return []


def _as_list(text: str) -> list[Any] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            items = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    return items if isinstance(items, list) and all(isinstance(item, str | int | float) for item in items) else None
