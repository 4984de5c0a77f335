"""What tests need to know of the built-in benchmarks."""

from apieval.benchmarks.spec import built_in

TVBENCH, VECTOR = built_in("tvbench"), built_in("vector")
TVBENCH_COUNTS = {name: task.count for name, task in TVBENCH.tasks.items()}
VECTOR_FILES = [f"{task.prompt}/{name}.jsonl" for name, task in VECTOR.tasks.items()]
