"""A study's folder: its runs, the journal of all that they spent, and study.json, which lists them."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from apieval.core.records import RunRecord
from apieval.errors import ApievalError
from apieval.files import Json, read_own, require_format, write_whole
from apieval.storage import run_folder
from apieval.storage.journal import Journal
from apieval.storage.locks import Lock

FORMAT = 1
LIST, BUDGET = "study.json", "budget.jsonl"
_LOCK_WAIT_S = 30
# A run's label, its folder and its settings as run.json has them.
Listed = tuple[str, Path, Json]


def require_free(root: Path) -> None:
    if root.is_file():
        raise ApievalError(f"--out {root} is a file. Give a folder.")
    if (root / run_folder.RECORD).exists():
        raise ApievalError(f"{root} holds a single run, and this command makes several. Give another --out.")
    if (root / LIST).exists() and "runs" not in (read_own(root / LIST) or {}):
        raise ApievalError(f"{root / LIST} is damaged, or is not from apieval. Move it, or give another --out.")


def read(root: Path) -> list[Listed]:
    if "runs" not in (stored := read_own(root / LIST) or {}):
        return []
    require_format(stored.get("format"), FORMAT, root / LIST)
    return [
        (run["label"], root / Path(run["folder"]).name, run_folder.with_absolute_paths(run["record"], root))
        for run in stored["runs"]
    ]


def folders(root: Path) -> list[Path]:
    """Of its runs, also those that have not begun. A single run's folder has none."""
    if (root / run_folder.RECORD).exists():
        return []
    return list(dict.fromkeys([*(folder for _, folder, _ in read(root)), *_runs(root)]))


def find(parent: Path, settings_sha256: str) -> Path | None:
    lists = sorted(parent.glob(f"study-*/{LIST}"))
    return next(
        (path.parent for path in lists if (read_own(path) or {}).get("settings_sha256") == settings_sha256), None
    )


def limits_of(root: Path) -> Json | None:
    """The record that has the study's cap. Without a list, that is the one that was written last."""
    if listed := read(root):
        return listed[0][2]
    newest = max(_runs(root), key=lambda folder: (folder / run_folder.RECORD).stat().st_mtime, default=None)
    return dict(run_folder.Run(newest).record) if newest else None


def write(root: Path, runs: Sequence[Listed], settings_sha256: str | None) -> None:
    """Every run in the folder comes under the cap, also one that ended before there was any."""
    given = {folder: record for _, folder, record in runs}
    first = runs[0][2]
    listed = [*runs, *(run for run in read(root) if run[1] not in given)]
    for folder in _runs(root):
        with run_folder.sole_writer(folder):
            record = run_folder.Run(folder).record
            _hand_down(first, record, "max_cost")
            _hand_down(first, record, "budget")
            if folder in given:
                _hand_down(given[folder], record, "price")
            run_folder.write_record(folder, record | {"max_cost": first["limits"]["max_cost"]})
    _gather(root, Path(first["limits"]["budget"]))
    entries = [
        {"label": label, "folder": folder.name, "record": run_folder.with_relative_paths(record, root)}
        for label, folder, record in listed
    ]
    settings_sha256 = settings_sha256 or (read_own(root / LIST) or {}).get("settings_sha256")
    document = {"format": FORMAT, "settings_sha256": settings_sha256, "runs": entries}
    write_whole(root / LIST, json.dumps(document, indent=2).encode())


def _hand_down(given: Json, record: RunRecord, limit: str) -> None:
    if limit in given["origins"]:
        record["limits"][limit], record["origins"][limit] = given["limits"][limit], given["origins"][limit]


def committed(root: Path, budget: Path) -> float:
    """The most that its runs, and all others that share its budget, can have spent."""
    amounts = {}
    for path in (*(folder / run_folder.SPEND for folder in _runs(root)), budget):
        for line in Journal(path).lines():
            amounts[line["id"]] = 0.0 if line["event"] == "release" else line["usd"] or 0.0
    return sum(amounts.values())


def _gather(root: Path, budget: Path) -> None:
    budget.parent.mkdir(parents=True, exist_ok=True)
    with Lock(Path(f"{budget.resolve()}.lock"), f"Another apieval holds {budget}.").holding(_LOCK_WAIT_S):
        shared = Journal(budget)
        shared.refresh()
        known = {(line["id"], line["event"]) for line in shared.lines()}
        own = (line for folder in _runs(root) for line in Journal(folder / run_folder.SPEND).lines())
        shared.write(*(line for line in own if (line["id"], line["event"]) not in known))


def _runs(root: Path) -> Iterator[Path]:
    return (path.parent for path in sorted(root.glob(f"*/{run_folder.RECORD}")))
