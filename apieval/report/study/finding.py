"""Finding runs in folders of any depth. A damaged run is named and skipped."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from apieval.core.config import RunConfig
from apieval.errors import ApievalError
from apieval.report.study.run_settings import values_of
from apieval.scoring.marked_run import is_labelled
from apieval.storage.run_folder import LEDGER, RECORD, Run
from apieval.storage.summaries import Summarised, unsummarised_bytes

# What reading a file raises when its JSON is sound and its fields are not.
_SHAPE_ERRORS = (LookupError, TypeError, AttributeError, ValueError)
_TYPES: dict[str, type | tuple[type, ...]] = {"created": str, "seed": int, "warnings": list, "full_counts": dict}
_BYTES_WORTH_PROCESSES, _MOST_PROCESSES = 40e6, 8
_BENCHMARK_FIELDS = {"name", "revision", "pinned_revision", "annotations_sha256", "official_counts", "notes"}


def find_runs(paths: Sequence[Path], skip: Callable[[str], None]) -> list[Summarised]:
    """Each path is a run, or a folder that holds runs. `skip` gets a message for each damaged one."""
    folders, seen = list[Path](), set[Path]()
    for path in map(Path.expanduser, paths):
        if not path.exists():
            raise ApievalError(f"{path} does not exist. Name a run's folder, or a folder of runs such as runs/.")
        # The shell's runs/* also names the files that lie beside the runs.
        if path.is_dir() or path.name in (RECORD, LEDGER):
            folders += _run_folders(path if path.is_dir() else path.parent, seen, skip)
    _summarise_side_by_side(folders)
    runs = []
    for folder in folders:
        if isinstance(found := _opened(folder), str):
            skip(f"Skipped {folder}: {found}")
        else:
            runs.append(found)
    return runs


def require_runs(paths: Sequence[Path], skip: Callable[[str], None]) -> list[Summarised]:
    """Those that can have a score."""
    found = find_runs(paths, skip)
    for run in (run for run in found if not is_labelled(run.record)):
        skip(f"Skipped {run.path}: its questions have no public answers, so it has no score.")
    if not (runs := [run for run in found if is_labelled(run.record)]):
        kind = "scored" if found else "readable"
        raise ApievalError(
            f"There is no {kind} run in {', '.join(map(str, paths))}. Name a run's folder, or one above it."
        )
    return runs


def _run_folders(top: Path, seen: set[Path], skip: Callable[[str], None]) -> Iterator[Path]:
    def closed(error: OSError) -> None:
        skip(f"Skipped {error.filename}: {error.strerror}.")

    for name, folders, files in os.walk(top, onerror=closed, followlinks=True):
        if (real := Path(name).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        if RECORD in files or LEDGER in files:
            # A run's own cache has a file for each answer.
            folders[:] = [folder for folder in folders if folder != "cache"]
            yield Path(name)


def _opened(folder: Path) -> Summarised | str:
    """The run, or what is wrong with it."""
    try:
        # Settings that cannot be put into words are damaged too.
        values_of(run := Summarised(_checked(Run(folder))))
        return run
    except (ApievalError, OSError) as error:
        return str(error)
    except _SHAPE_ERRORS as error:
        return f"its {RECORD} or {LEDGER} is damaged ({type(error).__name__}: {error})."


def _summarise_side_by_side(folders: Sequence[Path]) -> None:
    """Many runs that are new to this machine get their summaries from several processes. It only saves time."""
    with suppress(OSError, RuntimeError):
        sizes = {folder: size for folder in folders if (size := unsummarised_bytes(folder))}
        cores = min(len(sizes), os.cpu_count() or 1, _MOST_PROCESSES)
        if cores > 1 and sum(sizes.values()) > _BYTES_WORTH_PROCESSES:
            from concurrent.futures import ProcessPoolExecutor

            with ProcessPoolExecutor(
                cores, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
            ) as pool:
                list(pool.map(_summarise, sizes))


def _summarise(folder: Path) -> None:
    _opened(folder)


def _checked(run: Run) -> Run:
    """So that one run's odd record cannot fail a whole table later on."""
    record = dict(run.record)
    config = RunConfig.from_json(run.record["settings"])
    odd = [name for name, kind in _TYPES.items() if not isinstance(record.get(name), kind)]
    odd += sorted(_BENCHMARK_FIELDS - run.record["benchmark"].keys())
    texts = {"model": config.model, "weights": config.weights or "", "name": run.record.get("name") or ""}
    odd += [name for name, text in texts.items() if not isinstance(text, str)]
    odd += [] if run.record["selected_counts"].keys() <= run.record["full_counts"].keys() else ["selected_counts"]
    if odd:
        raise ApievalError(f"`{odd[0]}` in {run.path / RECORD} is missing or damaged.")
    return run
