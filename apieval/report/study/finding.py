"""Finding runs in folders of any depth. A damaged run is named and skipped."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from apieval.errors import ApievalError
from apieval.report.study.run_settings import values_of
from apieval.scoring.marked_run import is_labelled
from apieval.scoring.score import score
from apieval.storage.run_folder import LEDGER, RECORD, Run, marked
from apieval.storage.summaries import Summarised, unsummarised_bytes
from apieval_providers.json_values import SHAPE_ERRORS

DEFAULT_FOLDER = Path("runs")
_BYTES_WORTH_PROCESSES, _MOST_PROCESSES = 40e6, 8
Reading = TypeVar("Reading", bound=Summarised)


class ReadInFull(Summarised):
    """With every row, for the report."""

    def __init__(self, run: Run) -> None:
        self.marks = marked(run)
        self.score = score(self.marks)
        super().__init__(run, self.marks)


def find_runs(paths: Sequence[Path], skip: Callable[[str], None]) -> list[Summarised]:
    return _found(paths, skip, Summarised)


def require_runs(paths: Sequence[Path], skip: Callable[[str], None]) -> list[Summarised]:
    return _with_labels(find_runs(paths, skip), paths, skip)


def read_in_full(paths: Sequence[Path], skip: Callable[[str], None]) -> list[ReadInFull]:
    return _with_labels(_found(paths, skip, ReadInFull), paths, skip)


def _found(paths: Sequence[Path], skip: Callable[[str], None], reading: type[Reading]) -> list[Reading]:
    """Each path is a run, or a folder that holds runs. `skip` gets a message for each damaged one."""
    folders, seen = list[Path](), set[Path]()
    for path in map(Path.expanduser, paths):
        if not path.exists():
            raise ApievalError(f"{path} does not exist. Name a run's folder, or a folder of runs such as runs/.")
        # The shell's runs/* also names the files that lie beside the runs.
        if path.is_dir() or path.name in (RECORD, LEDGER):
            folders += _run_folders(path if path.is_dir() else path.parent, seen, skip)
    if reading is Summarised:
        _summarise_side_by_side(folders)
    runs = []
    for folder in folders:
        if isinstance(found := _opened(folder, reading), str):
            skip(f"Skipped {folder}: {found}")
        else:
            runs.append(found)
    return runs


def _with_labels(found: list[Reading], paths: Sequence[Path], skip: Callable[[str], None]) -> list[Reading]:
    """Those that can have a score."""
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


def _opened(folder: Path, reading: type[Reading]) -> Reading | str:
    """The run, or what is wrong with it."""
    try:
        run = reading(Run(folder))
        # Settings that cannot be put into words are damaged too.
        values_of(run)
        return run
    except (ApievalError, OSError) as error:
        return str(error)
    except SHAPE_ERRORS as error:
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
    _opened(folder, Summarised)
