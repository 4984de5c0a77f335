from pathlib import Path

from apieval.cli.main import INCOMPLETE, OK
from apieval.cli.terminal import JsonFlag, say, show_json, show_table
from apieval.errors import ApievalError
from apieval.report.text.tables import score_table
from apieval.storage.merge import merge_shards
from apieval.storage.run_folder import Run, score_of


def merge(*shards: Path, out: Path, json: JsonFlag = False) -> int:
    """Join the shards of a run into one run, and score it.

    Args:
        shards: The folder of every shard.
        out: A new folder for the whole run.
    """
    if not shards:
        raise ApievalError("Give the folder of every shard: apieval merge runs/*-shard-* --out whole")
    result = score_of(whole := merge_shards([Run(path) for path in shards], out))
    if json:
        show_json(result.to_json() | {"out": str(out)})
    else:
        show_table(score_table(result, whole.record))
    if not result.finished:
        say("Some shards are unfinished. Run their commands again, then merge again.")
    return OK if result.finished else INCOMPLETE
