"""Benchmarks that other packages add. An entry point's name is the benchmark's, and it loads to a TOML file's path."""

from pathlib import Path
from typing import TYPE_CHECKING

from apieval.errors import ApievalError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "apieval.benchmarks"


def _entry_points() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {point.name.lower(): point for point in entry_points(group=GROUP)}


def names() -> list[str]:
    return sorted(_entry_points())


def description(name: str) -> Path | None:
    """Only the plug-in that is asked for is imported, so a broken one harms no other command."""
    if (point := _entry_points().get(name)) is None:
        return None
    try:
        return Path(point.load())
    except Exception as error:
        raise ApievalError(
            f"The plug-in for the benchmark {name} is broken: {point.value} must be the path of a TOML file, but gave "
            f"{type(error).__name__}: {error}. Upgrade or remove its package."
        ) from None
