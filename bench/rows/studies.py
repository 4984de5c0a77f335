"""Listing and tabulating a hundred runs."""

import json
import os
import random
import shutil
from collections.abc import Iterator
from pathlib import Path

from bench.clips import TINY
from bench.measure import Measure, Rig
from bench.process import Cost, cost_of
from bench.server import serving
from bench.tools import APIEVAL, require_same_work

MODELS, BENCHMARKS, QUESTIONS = 25, 4, 2500
_REPLIES = ("{}", "({})", "Answer: {}")


def ls_and_table(rig: Rig) -> Iterator[Measure]:
    workload, runs, cache = (
        rig.workloads.whole(TINY, 250, each=QUESTIONS // 250),
        *(rig.tools.new_folder() for _ in "ab"),
    )
    with serving() as server:
        require_same_work(workload, trial := rig.tools.apieval(server, workload, "--frames", 1))
    _vary(trial.folder / "run", runs)

    def cost(command: str, key: str, count: int, *, summarised: bool) -> Cost:
        if not summarised:
            shutil.rmtree(cache, ignore_errors=True)
        found = cost_of([*APIEVAL, command, runs, "--json"], os.environ | {"APIEVAL_CACHE_DIR": str(cache)})
        if len(json.loads(found.output)[key]) != count:
            raise SystemExit(f"apieval {command} did not show all {count} {key}.")
        return found

    for command, key, count, target in (("ls", "runs", MODELS * BENCHMARKS, 2), ("table", "rows", MODELS, 10)):
        for summarised in (False, True):
            least = min(cost(command, key, count, summarised=summarised) for _ in range(rig.rounds))
            name = f"apieval {command}, {MODELS * BENCHMARKS} runs{'' if summarised else ', with no summaries'}"
            yield Measure(name, least.cpu_s, "under", target, " s", f"of CPU time; {least.wall_s:.1f} s on the clock")


def _vary(run: Path, runs: Path) -> None:
    """Copies of a real run, under other names and with other replies."""
    record = json.loads((run / "run.json").read_text())
    rows = [json.loads(line) for line in (run / "ledger.jsonl").read_text().splitlines()]
    for number in range(MODELS * BENCHMARKS):
        model, benchmark, dice = number // BENCHMARKS, f"set{number % BENCHMARKS}", random.Random(number)
        record["settings"] |= {"model": f"model-{model}", "benchmark": benchmark}
        record["benchmark"]["name"] = benchmark
        (folder := runs / f"run{number}").mkdir()
        (folder / "run.json").write_text(json.dumps(record))
        with (folder / "ledger.jsonl").open("w") as ledger:
            for row in rows:
                letter = row["gold"] if dice.random() < 0.3 + model / 100 else dice.choice("ABCD")
                print(
                    json.dumps(row | {"reply": dice.choice(_REPLIES).format(letter)}, separators=(",", ":")),
                    file=ledger,
                )
