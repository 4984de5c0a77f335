"""A chart as a PDF, SVG or PNG for a paper's column. Only this file needs matplotlib."""

import io
import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from apieval.errors import ApievalError
from apieval.report.study.charts import Chart, Dot, Panel, Warn
from apieval.text import inert

CREATOR = "apieval plot"
# Okabe and Ito's colours, which readers with colour blindness can tell apart. The markers also work in grey.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^DvPX<>p"
MOST_SERIES, MOST_INCHES = 20, 40
_GREY = "#555555"
_STYLE: Any = {
    "font.size": 8, "axes.titlesize": 8, "axes.titleweight": "bold", "axes.titlelocation": "left", "axes.titlepad": 4,
    "xtick.labelsize": 7, "ytick.labelsize": 7, "legend.fontsize": 7, "legend.frameon": False,
    "axes.spines.top": False, "axes.spines.right": False, "axes.linewidth": 0.6, "axes.axisbelow": True,
    "xtick.major.width": 0.6, "ytick.major.width": 0.6, "xtick.major.size": 2.5, "ytick.major.size": 2.5,
    "grid.color": "#e2e2e2", "grid.linewidth": 0.5, "lines.markersize": 3.6, "lines.markeredgewidth": 0.8,
    "savefig.dpi": 300, "svg.hashsalt": CREATOR,
    # Conferences refuse Type 3 fonts.
    "pdf.fonttype": 42,
    # A name is text, also between two dollar signs.
    "text.parse_math": False, "text.usetex": False,
}  # fmt: skip
# With no date in it, the same runs give the same file.
_METADATA: dict[str, dict[str, str | None]] = {
    "pdf": {"Creator": CREATOR, "CreationDate": None},
    "svg": {"Creator": CREATOR, "Date": None},
    "png": {"Software": CREATOR},
}
_CHANCE: dict[str, Any] = {"color": _GREY, "linestyle": (0, (2, 1.5)), "linewidth": 0.8}
# Of 7-point text.
_CHARACTERS_AN_INCH = 17
Styles = Mapping[str, dict[str, Any]]


def draw(chart: Chart, form: str, width_in: float, warn: Warn) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        figure_of(chart, width_in).savefig(buffer, format=form, metadata=_METADATA[form])
    if any("missing from" in str(warning.message) for warning in caught):
        warn("The figure's font lacks some characters of these names, and shows boxes for them.")
    if any("layout" in str(warning.message) for warning in caught):
        warn("The labels do not fit the figure. Raise --width.")
    return buffer.getvalue()


def figure_of(chart: Chart, width_in: float) -> Figure:
    drawn = dict.fromkeys(dot.series for panel in chart.panels for dot in panel.dots)
    names = [name for name in dict.fromkeys([*chart.series, *drawn]) if name in drawn]
    styles = {
        name: {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place % len(_MARKERS)]}
        for place, name in enumerate(names)
    }
    across = max(1, min(len(chart.panels), int(width_in / (2.1 if chart.at_label else 3.2))))
    lines = [chart.panels[start : start + across] for start in range(0, len(chart.panels), across)]
    heights = [max(1.3 if chart.at_label else _height(panel) for panel in line) for line in lines]
    heights = [1.7] if chart.at_label and len(lines) == 1 else heights
    if len(names) > MOST_SERIES or sum(heights) > MOST_INCHES:
        raise ApievalError(
            f"{len(names)} models or settings are too many to read in one figure of this size. Name fewer runs."
        )
    figure = Figure((width_in, sum(heights)), layout="constrained")
    FigureCanvasAgg(figure)
    grid = figure.subplots(len(lines), across, squeeze=False, height_ratios=heights, sharex=True)
    for place, axes in enumerate(grid.flat):
        if place >= len(chart.panels):
            axes.remove()
            continue
        panel = chart.panels[place]
        axes.set_title(_wrapped(panel.title, width_in / across * 0.55))
        (_upright if chart.at_label else _sideways)(axes, chart, panel, styles, width_in / across)
        axes.tick_params(labelbottom=True)
        if place + across >= len(chart.panels):
            axes.set_xlabel(chart.at_label or chart.score_label)
        if chart.at_label and not place % across:
            axes.set_ylabel(chart.score_label)
    figure.set_figheight(sum(heights) + 0.42 * len(lines) + 0.15 + _add_legend(figure, chart, styles, width_in))
    return figure


def _height(panel: Panel) -> float:
    return len(panel.labels) * max(0.24, 0.08 + 0.065 * len({dot.series for dot in panel.dots}))


def _wrapped(text: str, inches: float) -> str:
    return textwrap.fill(
        " ".join(inert(text).split()), max(8, int(inches * _CHARACTERS_AN_INCH)), max_lines=3, placeholder="…"
    )


def _is_hollow(dot: Dot) -> bool:
    return any(caveat.is_no_result for caveat in dot.caveats)


def _mark(axes: Axes, x: float, y: float, dot: Dot, styles: Styles, error: str) -> None:
    value, low, high = vars(dot.score).values()
    bar: dict[str, Any] = {error: [[max(0, value - low)], [max(0, high - value)]]}
    hollow: dict[str, Any] = {"markerfacecolor": "white"} if _is_hollow(dot) else {}
    axes.errorbar(
        x, y, **bar, **styles[dot.series], **hollow, elinewidth=0.8, linestyle="none", clip_on=False, zorder=3
    )


def _sideways(axes: Axes, chart: Chart, panel: Panel, styles: Styles, inches: float) -> None:
    """A line for each label, with the scores running across."""
    series = [name for name in styles if any(dot.series == name for dot in panel.dots)]
    for dot in panel.dots:
        shift = (series.index(dot.series) - (len(series) - 1) / 2) * 0.72 / len(series)
        _mark(axes, dot.score.value, panel.labels.index(str(dot.at)) + shift, dot, styles, "xerr")
    for place, label in enumerate(panel.labels):
        if label in panel.chance:
            axes.plot([panel.chance[label]] * 2, [place - 0.5, place + 0.5], **_CHANCE)
        if place % 2 == 0:
            axes.axhspan(place - 0.5, place + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
    axes.set_yticks(range(len(panel.labels)), [_wrapped(label.replace("_", " "), inches / 3) for label in panel.labels])
    axes.set_ylim(len(panel.labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    if chart.baseline is None:
        axes.set_xlim(0, 100)
    else:
        axes.axvline(chart.baseline, color=_GREY, linewidth=0.8)


def _upright(axes: Axes, chart: Chart, panel: Panel, styles: Styles, inches: float) -> None:
    def place_of(dot: Dot) -> float:
        return panel.labels.index(dot.at) if isinstance(dot.at, str) else dot.at

    places = sorted({place_of(dot) for other in chart.panels for dot in other.dots})
    scaled = list(map(math.log, places)) if chart.logarithmic else places
    nearest = min((after - before for before, after in pairwise(scaled)), default=1)
    # Lines that share their places stand a little apart, so that no interval hides another.
    apart = min(nearest / 2 / len(styles), (scaled[-1] - scaled[0]) / 70) if chart.joined else 0
    for number, name in enumerate(styles):
        shift, dots = (number - (len(styles) - 1) / 2) * apart, [dot for dot in panel.dots if dot.series == name]
        xs = [place_of(dot) * math.exp(shift) if chart.logarithmic else place_of(dot) + shift for dot in dots]
        for x, dot in zip(xs, dots, strict=True):
            _mark(axes, x, dot.score.value, dot, styles, "yerr")
        if chart.joined:
            axes.plot(xs, [dot.score.value for dot in dots], color=styles[name]["color"], linewidth=1)
    if None in panel.chance:
        axes.axhline(panel.chance[None], **_CHANCE)
    axes.grid(axis="y")
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    low, high = axes.get_ylim()
    axes.set_ylim(max(0, low), min(100, high))
    _label_places(axes, chart, panel.labels, places, nearest / ((scaled[-1] - scaled[0]) or 1) * (inches - 0.7))


def _label_places(axes: Axes, chart: Chart, labels: Sequence[str], places: Sequence[float], room_in: float) -> None:
    """`room_in` is the distance between the two nearest places."""
    if chart.logarithmic:
        ratio = places[-1] / places[0]
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio < 10 else (1, 3) if ratio < 100 else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: _number(value)))
    if labels:
        slanted = max(map(len, labels)) + 1 > room_in * _CHARACTERS_AN_INCH
        turn: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        axes.set_xticks(range(len(labels)), [_wrapped(label, 1.2) for label in labels], **turn)
    elif not chart.joined:
        # A margin this wide always holds two round prices.
        axes.set_xlim(places[0] / 2.3, places[-1] * 2.3)
    elif max(len(_number(place)) for place in places) + 1 <= room_in * _CHARACTERS_AN_INCH:
        axes.set_xticks(places)
    elif not chart.logarithmic:
        axes.xaxis.set_major_locator(
            MaxNLocator(5, integer=all(place % 1 == 0 for place in places), steps=[1, 2, 5, 10])
        )


def _number(value: float) -> str:
    return f"{value / 1000:g}k" if value >= 1000 and value % 100 == 0 else f"{value:,.10g}"


def _add_legend(figure: Figure, chart: Chart, styles: Styles, width_in: float) -> float:
    """Returns its height in inches."""
    entries = [(Line2D([], [], linewidth=0.8, **style), name) for name, style in styles.items()]
    if any(panel.chance for panel in chart.panels):
        entries.append((Line2D([], [], **_CHANCE), "chance"))
    dots = [dot for panel in chart.panels for dot in panel.dots]
    if caveats := dict.fromkeys(caveat.name for dot in dots for caveat in dot.caveats if caveat.is_no_result):
        hollow = Line2D([], [], color=_GREY, marker="o", markerfacecolor="white", linestyle="none")
        entries.append((hollow, f"{' or '.join(caveats)}: not a result"))
    handles, labels = [handle for handle, _ in entries], [_wrapped(name, width_in - 0.7) for _, name in entries]
    for columns in range(min(len(entries), 6), 0, -1):
        # The labels are set afterwards, since some versions leave out those that begin with an underscore.
        legend = figure.legend(
            handles,
            ["-"] * len(labels),
            loc="outside upper center",
            ncols=columns,
            columnspacing=1.2,
            handlelength=1.6,
            handletextpad=0.5,
            labelspacing=0.3,
            borderpad=0,
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)
        box = legend.get_window_extent()
        if box.width / figure.dpi <= width_in - 0.1 or columns == 1:
            break
        legend.remove()
    return float(box.height / figure.dpi) + 0.1
