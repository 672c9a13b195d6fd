"""One look for every figure: a page's width, 8-point type and Okabe and Ito's colours."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

WIDTH = 7.0  # inches
BLUE, ORANGE, VERMILION, GREEN, SKY = "#0072B2", "#E69F00", "#D55E00", "#009E73", "#56B4E9"
INK, GREY, PALE = "#222222", "#777777", "#E4E4E4"
SEQUENTIAL, DIVERGING = "Blues", "RdBu"
THRESHOLD: dict[str, Any] = {"color": GREY, "linestyle": (0, (4, 3)), "linewidth": 0.7, "zorder": 1}

STYLE: dict[Any, Any] = {
    "font.family": "DejaVu Sans",  # comes with matplotlib, so every machine draws the same
    "font.size": 8,
    "axes.titlesize": 8.5,
    "figure.titlesize": 9,
    "figure.labelsize": 8,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.prop_cycle": mpl.cycler(color=[BLUE, VERMILION, GREEN, ORANGE, SKY, INK]),
    "grid.color": PALE,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "figure.facecolor": "white",
}


def canvas(
    height: float, rows: int = 1, columns: int = 1, width: float = WIDTH, **grid: Any
) -> tuple[Figure, Any]:
    """A styled figure and its axes, as from `plt.subplots`, but unknown to pyplot."""
    mpl.rcParams.update(STYLE)  # ticks are made when the figure is saved, so this must last
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **grid)


def label(text: str, width: int = 34) -> str:
    """A user's text as a label: never read as mathematics, and cut in the middle if long."""
    text = " ".join(str(text).split())
    if len(text) > width:
        text = f"{text[: width // 2]}…{text[width // 2 + 1 - width :]}"
    return text.replace("$", r"\$")


def labels(texts: Iterable[str], width: int = 34) -> list[str]:
    """Labels for a list of names. Those that cutting makes alike are numbered."""
    short = [label(text, width) for text in texts]
    count = Counter(short)
    return [f"{text} [{i}]" if count[text] > 1 else text for i, text in enumerate(short, 1)]


def footnote(figure: Figure, text: str) -> None:
    """A note under the whole figure, such as how many rows are left out."""
    wrapped = textwrap.fill(text, round(18 * figure.get_figwidth()))
    figure.supxlabel(wrapped, x=0.01, ha="left", fontsize=7, color="#555555")
