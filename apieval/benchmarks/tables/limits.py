"""How large a table may be, once it is unpacked."""

from pathlib import Path

from apieval.errors import ApievalError
from apieval.files import LARGEST_INPUT_BYTES

MOST_ROWS, MOST_CELLS = 500_000, 10_000_000


def require_within_limits(path: Path, *, rows: int = 0, cells: int = 0, size_bytes: int = 0) -> None:
    for found, limit, unit in (
        (rows, MOST_ROWS, "rows"),
        (cells, MOST_CELLS, "cells"),
        (size_bytes / 2**20, LARGEST_INPUT_BYTES // 2**20, "MB"),
    ):
        if found > limit:
            raise ApievalError(
                f"{path} holds more than {limit:,} {unit} once it is read, which is the limit. "
                "Delete what is not needed, such as stray cells far from the table, or split it."
            )
