"""Evaluate video-language models through their APIs. What `__all__` lists is public, and nothing else is."""

from importlib import import_module
from typing import TYPE_CHECKING

from apieval.errors import ApievalError, ReplayMiss
from apieval.version import __version__

if TYPE_CHECKING:
    from apieval.api import Question, compare, evaluate, evaluate_sync, load_run, score
    from apieval.run.evaluate import Result
    from apieval.scoring.compare import Comparison
    from apieval.scoring.score import Score
    from apieval.settings.fields import Settings
    from apieval.storage.run_folder import Run
    from apieval_providers.public import Provider, Reply, Request

__all__ = [
    "ApievalError",
    "Comparison",
    "Provider",
    "Question",
    "ReplayMiss",
    "Reply",
    "Request",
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
    "Comparison": "apieval.scoring.compare",
    "Result": "apieval.run.evaluate",
    "Run": "apieval.storage.run_folder",
    "Score": "apieval.scoring.score",
    "Settings": "apieval.settings.fields",
    **dict.fromkeys(["Provider", "Reply", "Request"], "apieval_providers.public"),
}

if not TYPE_CHECKING:
    # Loaded on first use: every pytest start-up, `--help` and decoding process imports this package.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'apieval' has no attribute {name!r}")
        return getattr(import_module(_HOMES.get(name, "apieval.api")), name)

    def __dir__() -> list[str]:
        return __all__
