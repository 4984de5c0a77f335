import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from apieval.cli.found_runs import runs_in, warn, write_out
from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, show, show_json
from apieval.errors import ApievalError
from apieval.files import is_own, require_replaceable
from apieval.report.study import charts
from apieval.report.study.curves import curve_chart
from apieval.text import plural

_SIGNATURE = re.compile(
    rb"%PDF.*/Creator \(apieval plot\)|\x89PNG.{0,200}Software\0apieval plot|<\?xml.{0,2000}<dc:title>apieval plot<",
    re.DOTALL,
)
# A PDF names its maker near its end.
_LARGEST_BYTES = 2**24
_NARROWEST_IN, _WIDEST_IN = 2, 20


def plot(
    *runs: Path,
    kind: Literal["tasks", "cost", "probes", "curve"] | None = None,
    x: Annotated[str | None, Parameter(metavar="SETTING")] = None,
    by: Annotated[str | None, Parameter(metavar="COLUMN")] = None,
    out: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    width: Annotated[float, Parameter(metavar="INCHES")] = 3.3,
    json: JsonFlag = False,
) -> int:
    """Draw a figure with 95% intervals, sized for a paper's column.

    Args:
        runs: Runs' folders, or folders that hold runs at any depth. Default: runs.
        kind: Tasks against chance, score against cost, the drops under probes, or a curve. Default: tasks.
        x: What a curve runs over: checkpoint, or a setting such as frames. Default: the one that differs.
        by: For tasks and probes: give a line to each task, or to each value of this tag.
        out: A .pdf, .svg or .png file. Default: the kind's name, as in tasks.pdf.
        width: Of the figure. A wider one puts its panels side by side.
    """
    kind = kind or ("tasks" if x is None else "curve")
    out = (out or Path(f"{kind}.pdf")).expanduser()
    if x is not None and kind != "curve":
        raise ApievalError(f"--x is for --kind curve, not {kind}. Leave it out.")
    if by is not None and kind not in ("tasks", "probes"):
        raise ApievalError(f"--by is for --kind tasks and --kind probes, not {kind}. Leave it out.")
    if not _NARROWEST_IN <= width <= _WIDEST_IN:
        raise ApievalError(f"--width {width:g}: give inches, from {_NARROWEST_IN} to {_WIDEST_IN}.")
    if (form := out.suffix.lower()[1:]) not in ("pdf", "svg", "png"):
        raise ApievalError(f"--out {out} must be a file whose name ends in .pdf, .svg or .png.")
    if not is_own(out, _SIGNATURE, _LARGEST_BYTES):
        require_replaceable(out, "--out", "a figure", _SIGNATURE)
    if not find_spec("matplotlib"):
        raise ApievalError("Figures need matplotlib. Install it with `pip install matplotlib`, or as apieval[plot].")
    from apieval.report.figures import draw

    found = runs_in(runs)
    if kind == "curve":
        chart = curve_chart(found, x, warn)
    elif kind == "cost":
        chart = charts.cost_chart(found, warn)
    else:
        chart = (charts.tasks_chart if kind == "tasks" else charts.probes_chart)(found, by, warn)
    write_out(out, draw(chart, form, width, warn))
    if json:
        show_json({"out": str(out), **chart.to_json()})
    else:
        show(f"Wrote {out}: {plural(sum(len(panel.dots) for panel in chart.panels), 'point')} with 95% intervals.")
    return OK
