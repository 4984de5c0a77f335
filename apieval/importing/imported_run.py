"""The folder of a run that holds another tool's replies. Its ledger is only added to, as any run's is."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from apieval.answers.marking import mark, with_mark
from apieval.core.records import REPLIES_FROM, RunRecord
from apieval.core.rows import Row, key_of
from apieval.errors import ApievalError
from apieval.files import now
from apieval.importing.predictions import Predictions
from apieval.storage import run_folder
from apieval.storage.jsonlog import JsonLog
from apieval.text import plural


class ImportedRun:
    def __init__(self, out: Path, predictions: Predictions, warn: Callable[[str], None]) -> None:
        self.out, self.ledger = out, JsonLog[Row](out / run_folder.LEDGER)
        earlier = _earlier_record(out)
        self.earlier_rows = run_folder.read_rows(self.ledger)
        self._last = {row["id"]: row for row in self.earlier_rows}
        self.record = predictions.record.copy()
        if not earlier:
            return
        self.record |= {"created": earlier["created"], "prices": earlier["prices"]}
        outdated = set(map(tuple, earlier["outdated"]))
        held = {name: row["key"] for name, row in self._last.items() if (name, key_of(row)) not in outdated}
        lost = sum(name not in predictions.rows or predictions.rows[name]["key"] != key for name, key in held.items())
        (model, benchmark), (new_model, new_benchmark) = _subject(earlier), _subject(self.record)
        # With the same replies, another --model only renames the run.
        if benchmark != new_benchmark or (lost and model != new_model):
            raise ApievalError(f"{out} holds the replies of {model} on {benchmark}. Give another --out.")
        if lost:
            warn(f"{out} had {plural(lost, 'answer')} that these predictions change or lack. Those no longer count.")

    def write(self, settled: Sequence[Row], awaited: Mapping[str, Collection[str]]) -> None:
        """`awaited` has, for each question that still needs a verdict, the outcome keys that stand."""
        standing = {row["id"]: [key_of(row)] for row in settled} | dict(awaited)
        self.record["outdated"] = [
            (name, key_of(row)) for name, row in self._last.items() if key_of(row) not in standing.get(name, ())
        ]
        run_folder.write_record(self.out, self.record)
        marked, time = (with_mark(row, mark(row)) for row in settled), now()
        self.ledger.append(*(row | {"time": time} for row in marked if not self._has(row)))

    def _has(self, row: Row) -> bool:
        last = self._last.get(row["id"])
        return last is not None and all(last.get(name) == row.get(name) for name in row.keys() - {"time", "attempts"})


@contextmanager
def opened(
    out: Path, predictions: Predictions, warn: Callable[[str], None], *, writing: bool = True
) -> Iterator[ImportedRun]:
    # Not even a lock is left in a folder that is refused.
    _earlier_record(out)
    with run_folder.sole_writer(out) if writing else nullcontext():
        yield ImportedRun(out, predictions, warn)


def save(predictions: Predictions, out: Path, warn: Callable[[str], None]) -> None:
    with opened(out, predictions, warn) as run:
        run.write(list(predictions.rows.values()), {})


def _earlier_record(out: Path) -> RunRecord | None:
    if out.is_file():
        raise ApievalError(f"--out {out} is a file. Give a folder.")
    earlier = run_folder.read_record(out)
    if earlier and REPLIES_FROM not in earlier["settings"]:
        raise ApievalError(f"{out} holds a run that apieval asked itself. Give another --out.")
    if not earlier and (out / run_folder.LEDGER).exists():
        raise ApievalError(f"{out} has a ledger but no {run_folder.RECORD}. Restore that, or give another --out.")
    return earlier


def _subject(record: RunRecord) -> tuple[str, str]:
    settings = record["settings"]
    return settings["model"], " ".join(filter(None, [record["benchmark"]["name"], settings.get("split")]))
