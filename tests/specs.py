"""What tests need to know of the built-in benchmarks."""

from apieval import Settings
from apieval.benchmarks.spec import built_in
from apieval.core.spec import Layer
from apieval.settings.resolve import resolve

TVBENCH, VECTOR = built_in("tvbench"), built_in("vector")
TVBENCH_COUNTS = {name: task.count for name, task in TVBENCH.tasks.items()}
VECTOR_FILES = [f"{task.prompt}/{name}.jsonl" for name, task in VECTOR.tasks.items()]


def resolved(**given):
    """The description of the run that these flags give."""
    return resolve(Layer("flag", Settings(**given).given))
