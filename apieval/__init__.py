"""Evaluate video-language models through their APIs. What `__all__` lists is public, and nothing else is."""

from importlib import import_module
from typing import TYPE_CHECKING

from apieval.errors import ApievalError, ReplayMiss
from apieval.version import __version__

if TYPE_CHECKING:
    from apieval.api import Question, compare, evaluate, evaluate_sync, load_run, score
    from apieval.run.configuring.settings import Settings
    from apieval.run.evaluation import Result
    from apieval.run.storage.folder import Run
    from apieval.scoring.compare import Comparison
    from apieval.scoring.score import Score

__all__ = [
    "ApievalError",
    "Comparison",
    "Question",
    "ReplayMiss",
    "Result",
    "Run",
    "Score",
    "Settings",
    "__version__",
    "compare",
    "evaluate",
    "evaluate_sync",
    "load_run",
    "score",
]
_HOMES = {
    "Comparison": "scoring.compare",
    "Result": "run.evaluation",
    "Run": "run.storage.folder",
    "Score": "scoring.score",
    "Settings": "run.configuring.settings",
}

if not TYPE_CHECKING:
    # Loaded on first use: every pytest start-up, `--help` and decoding process imports this package.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'apieval' has no attribute {name!r}")
        return getattr(import_module(f"apieval.{_HOMES.get(name, 'api')}"), name)

    def __dir__() -> list[str]:
        return __all__
