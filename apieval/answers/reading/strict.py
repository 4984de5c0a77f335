"""The rule by which VECTOR's authors read a reply, for comparing with their paper."""

import ast
import re
import warnings
from itertools import islice

from apieval.answers.reading.text import Reading

# No list this long can be right, and reading all of a runaway one would stall scoring.
LONGEST_LIST = 2000

_QUOTED_LETTERS = re.compile(r"\[(?:'[A-Z]', )*'[A-Z]'\]")
_BARE_LETTERS = re.compile(r"\[[A-Z, ]*\]")
# Python refuses to convert very long numbers, so digits past the 18th are dropped.
_NUMBER = re.compile(r"(\d{1,18})\d*")


def read_strictly(reply: str, kind: str) -> Reading:
    inside, closed, _ = reply.partition("[")[2].partition("]")
    bracket = f"[{inside}]" if closed else ""
    if kind == "sequence":
        return Reading(_python_list(bracket[:LONGEST_LIST]) or None, "strict")
    searched, most = (bracket or reply, LONGEST_LIST) if kind == "positions" else (reply, 1)
    return Reading([int(number[1]) for number in islice(_NUMBER.finditer(searched), most)] or None, "strict")


def _python_list(source: str) -> list[str]:
    # The usual replies, without the cost of Python's parser.
    if _QUOTED_LETTERS.fullmatch(source):
        return re.findall("[A-Z]", source)
    if _BARE_LETTERS.fullmatch(source):
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            return [str(item) for item in ast.literal_eval(source)]
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return []
