"""What the commands that take any number of runs share."""

from collections.abc import Sequence
from pathlib import Path

from apieval.cli.terminal import complain
from apieval.errors import ApievalError
from apieval.files import write_whole
from apieval.report.study.finding import require_runs
from apieval.storage.summaries import Summarised

DEFAULT = Path("runs")


def warn(message: str) -> None:
    complain(message, "Warning")


def runs_in(paths: Sequence[Path]) -> list[Summarised]:
    return require_runs(paths or [DEFAULT], warn)


def write_out(out: Path, data: bytes) -> None:
    try:
        write_whole(out, data)
    except OSError as error:
        raise ApievalError(f"Cannot write {out}: {error.strerror}. Give another --out.") from None
