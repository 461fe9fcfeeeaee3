"""An evaluation as a file: a page with plots, a Markdown or LaTeX table, or data."""

import os
import re
import textwrap
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from simfuse.errors import SimfuseError
from simfuse.evaluation.html_page import BLACK, COLOURS, figure, render, require_report
from simfuse.evaluation.result_table import ResultTable
from simfuse.evaluation.scorecard import ACCURACY, BANDS, BEHAVIOUR, COSTS, REPEATS, VARIETY
from simfuse.io.write import FORMATS, atomic_path, output_format, write_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PAGES = (".html", ".htm")
DOCUMENTS = (*PAGES, ".md", ".tex")

_LABELS = {"mae": "MAE", "rmse": "RMSE", "ndcg": "nDCG", "map": "MAP", "mrr": "MRR", "auc": "AUC"}
_LABELS |= {"repeat_ndcg": "Repeat nDCG", "all_ndcg": "All nDCG"}
_LABELS |= {"fit_seconds": "Fit (s)", "query_seconds": "Query (s)"}
_PERCENTAGES = ("coverage", "fallback", "list_fallback", "cold")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"}
# For each breakdown: the name of its axis, and each measure that is plotted, with the count that it rests on.
_PLOTS = {
    "window": ("Window, oldest first", {"rmse": "pairs", "ndcg": "users", "all_ndcg": "users"}),
    "history": ("Items in the user's history", {"rmse": "pairs", "ndcg": "users"}),
    "popularity": ("Training users who have the item", {"rmse": "pairs", "recall": "relevant"}),
}
_MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼"}  # for Matplotlib, and for the legend
_FEWEST_PLOTTED = 10
_LABEL_WIDTH = 20  # characters


class Evaluation(ResultTable):
    """A row for each model, with its `verdict` and `notes`, and four frames that look closer."""

    by_history = pl.DataFrame()  # by how many items the user had
    by_popularity = pl.DataFrame()  # by how many training users had the item
    by_window = pl.DataFrame()  # for a split in time
    gaps = pl.DataFrame()  # how far each model is behind the best, with a 95% interval

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a page with plots (.html), or the table (.md, .tex, .csv, .xlsx and the like)."""
        check_destination(path)
        suffix = Path(path).suffix.lower()
        if suffix not in DOCUMENTS:
            write_table(self, path)
            return
        text = {".md": _markdown, ".tex": _latex}.get(suffix, _html)(self)
        with atomic_path(path) as draft:
            draft.write_text(text, encoding="utf-8")


class _TextTable(NamedTuple):
    header: list[str]
    rows: list[tuple[tuple[str, bool], ...]]  # each cell's text, and whether it is the best of its column


class _LineStyle(NamedTuple):
    colour: str
    marker: str


def check_destination(path: str | os.PathLike[str]) -> None:
    """Before the work, not after it."""
    suffix = Path(path).suffix.lower()
    if suffix in PAGES:
        require_report()
    elif suffix not in DOCUMENTS:
        try:
            output_format(path)
        except SimfuseError:
            raise SimfuseError(f"End {path} in one of .html, .md, .tex, .{', .'.join(FORMATS)}.") from None
    if not Path(path).expanduser().parent.is_dir():
        raise SimfuseError(f"There is no folder {Path(path).parent} to write in.")


def _label(column: str) -> str:
    return _LABELS.get(column) or column.replace("_", " ").capitalize()


def _as_text(frame: pl.DataFrame) -> _TextTable:
    """The columns that hold anything. Outside a breakdown, the best of each measure of accuracy is marked."""
    columns = [column for column in frame if column.count()]
    comparable = _PLOTS.keys().isdisjoint(frame.columns)
    cells = []
    for column in columns:
        judged = comparable and column.name in (*ACCURACY, *REPEATS, "auc") and column.count() > 1
        best = column.min() if column.name in ("mae", "rmse") else column.max()
        cells.append([(_text(column.name, value), judged and value == best) for value in column])
    return _TextTable([_label(column.name) for column in columns], list(zip(*cells, strict=True)))


def _text(column: str, value: Any) -> str:
    if isinstance(value, float):
        return format(value, ".1%" if column in _PERCENTAGES else ".2f" if column in BEHAVIOUR else ".4f")
    if isinstance(value, int):
        return f"{value:,}"
    return " ".join(str(value or "").split())


def _markdown(result: Evaluation) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_|<>\[\]&~$]", r"\\\g<0>", text)

    header, rows = _as_text(result)
    lines = [header, [":--", *["--:"] * (len(header) - 1)]]
    lines += [[f"**{text}**" if best else escaped(text) for text, best in row] for row in rows]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([table, *map(escaped, [*result.verdict, " ".join(result.notes)])]) + "\n"


def _latex(result: Evaluation) -> str:
    """A `tabular` that needs no package. It holds the accuracy alone, so that it fits a page."""
    header, rows = _as_text(result.drop(BEHAVIOUR, strict=False))
    escapes = str.maketrans(_LATEX)
    body = [
        [rf"\textbf{{{text}}}" if best else text.translate(escapes) for text, best in row] for row in rows
    ]
    first, *rest = (" & ".join(line) + r" \\" for line in [header, *body])
    opening = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
    notes = (f"% {' '.join(note.split())}" for note in result.notes)
    return "\n".join([*notes, opening, r"\hline", first, r"\hline", *rest, r"\hline", r"\end{tabular}", ""])


def _html(result: Evaluation) -> str:
    def table(columns: tuple[str, ...]) -> _TextTable | None:
        return _as_text(result.select("model", *columns)) if columns[0] in result else None

    # The counts of colours and markers share no factor, so that a pair of them seldom comes round again.
    styles = dict(zip(result["model"], map(_LineStyle, cycle(COLOURS), cycle(_MARKERS)), strict=False))
    gaps = [ranking for _, ranking in result.gaps.group_by("metric", maintain_order=True) if len(ranking) > 1]
    return render(
        "simfuse.evaluation",
        "evaluation.html",
        title="Model comparison",
        verdict=result.verdict,
        notes=result.notes,
        accuracy=_as_text(result.drop(*BEHAVIOUR, *REPEATS, strict=False)),
        repeats=table(REPEATS),
        variety=table(VARIETY),
        costs=table(COSTS),
        gaps=[_gaps_figure(ranking, styles) for ranking in gaps],
        legend=[(name, style.colour, _MARKERS[style.marker]) for name, style in styles.items()],
        breakdowns={by: _breakdown(getattr(result, f"by_{by}"), by, styles) for by in _PLOTS},
    )


def _gaps_figure(gaps: pl.DataFrame, styles: dict[str, _LineStyle]) -> str:
    labels = [textwrap.wrap(name, _LABEL_WIDTH) for name in gaps["model"]]

    def draw(axes: Axes) -> None:
        for place, row in enumerate(gaps.iter_rows(named=True)):
            colour = styles[row["model"]].colour if row["model"] in styles else COLOURS[0]
            axes.barh(place, row["behind"], 0.6, color=colour, alpha=0.75)
            if row["low"] is not None and place > 0:
                interval = [row["low"], row["high"]]
                axes.plot(interval, [place] * 2, "|-", color=BLACK, linewidth=1.2, markersize=7)
        axes.annotate("best", (0, 0), (5, 0), textcoords="offset points", va="center", weight="bold")
        axes.set_yticks(range(len(gaps)), map("\n".join, labels))
        axes.set(xlabel=f"{_label(gaps['metric'][0])} behind the best", ylim=(len(gaps) - 0.4, -0.6))
        axes.locator_params(axis="x", nbins=3)
        axes.grid(visible=False, axis="y")

    return figure(draw, height=0.8 + len(gaps) * (0.1 + 0.18 * max(map(len, labels))))


def _breakdown(frame: pl.DataFrame, by: str, styles: dict[str, _LineStyle]) -> dict[str, Any] | None:
    if frame.is_empty() or (by == "window" and frame[by].n_unique() == 1):
        return None
    plots = []
    for metric, count in _PLOTS[by][1].items():
        plotted = frame.filter(pl.col(count) >= _FEWEST_PLOTTED).drop_nulls(metric)
        if len(plotted):
            plots.append(figure(partial(_draw_lines, plotted, by, metric, styles)))
    return {"plots": plots, "table": _as_text(frame)}


def _draw_lines(frame: pl.DataFrame, by: str, metric: str, styles: dict[str, _LineStyle], axes: Axes) -> None:
    in_order = BANDS.get(by) or frame[by].unique().sort()
    groups = [group for group in in_order if group in frame[by]]
    for name, style in reversed(styles.items()):
        rows = frame.filter(model=name)
        places = [groups.index(group) for group in rows[by]]
        axes.plot(places, rows[metric].to_list(), marker=style.marker, markersize=5, color=style.colour)
    labels = [str(group).replace(" to ", "–\n") for group in groups]
    axes.set_xticks(range(len(groups)), labels, fontsize=10)
    axes.set(xlabel=_PLOTS[by][0], ylabel=_label(metric))
