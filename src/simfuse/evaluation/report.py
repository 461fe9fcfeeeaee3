"""A result as a file: a page with plots, a Markdown or LaTeX table, or data."""

import os
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from simfuse.errors import SimfuseError
from simfuse.evaluation import page
from simfuse.evaluation.result import Result
from simfuse.evaluation.tables import ACCURACY, BANDS, BEHAVIOUR, REPEATS
from simfuse.io.write import FORMATS, atomic_path, output_format, write_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from simfuse.evaluation.evaluate import Evaluation

PAGES = (".html", ".htm")
DOCUMENTS = (*PAGES, ".md", ".tex")

_LABELS = {"mae": "MAE", "rmse": "RMSE", "ndcg": "nDCG", "map": "MAP", "mrr": "MRR", "auc": "AUC"}
_LABELS |= {"repeat_ndcg": "Repeat nDCG", "fit_seconds": "Fit (s)", "query_seconds": "Query (s)"}
_AXES = {"history": "Items in the user's history", "popularity": "Training users who have the item"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"}
_FEWEST_PLOTTED = 10
_LONGEST_LABEL = 34


class Cell(NamedTuple):
    text: str
    best: bool


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[Cell]]


def check_destination(path: str | os.PathLike[str]) -> None:
    """Before the work, not after it."""
    suffix = Path(path).suffix.lower()
    if suffix in PAGES:
        page.require_report()
    elif suffix not in DOCUMENTS:
        try:
            output_format(path)
        except SimfuseError:
            raise SimfuseError(f"End {path} in one of .html, .md, .tex, .{', .'.join(FORMATS)}.") from None
    if not Path(path).expanduser().parent.is_dir():
        raise SimfuseError(f"There is no folder {Path(path).parent} to write in.")


def save(result: Result, path: str | os.PathLike[str]) -> None:
    check_destination(path)
    suffix = Path(path).suffix.lower()
    if suffix not in DOCUMENTS:
        write_table(result, path)
        return
    text = {".md": _markdown, ".tex": _latex}.get(suffix, _html)(result)
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _label(column: str) -> str:
    return _LABELS.get(column) or column.replace("_", " ").capitalize()


def _grid(frame: pl.DataFrame, marked: bool = True) -> Grid:
    """The columns that hold anything, as text, with the best of each measure of accuracy marked."""
    columns = [column for column in frame if column.count()]
    cells = []
    for column in columns:
        judged = marked and column.name in (*ACCURACY, *REPEATS) and column.count() > 1
        best = (column.min() if column.name in ("mae", "rmse") else column.max()) if judged else None
        cells.append([Cell(_text(column.name, value), judged and value == best) for value in column])
    return Grid([_label(column.name) for column in columns], [list(row) for row in zip(*cells, strict=True)])


def _text(column: str, value: Any) -> str:
    if isinstance(value, float):
        share = column in ("coverage", "fallback", "list_fallback", "cold")
        return format(value, ".1%" if share else ".2f" if column in BEHAVIOUR else ".4f")
    return "" if value is None else f"{value:,}" if isinstance(value, int) else " ".join(str(value).split())


def _markdown(result: Result) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_|<>\[\]&~$]", r"\\\g<0>", text)

    header, rows = _grid(result, "history" not in result and "popularity" not in result)
    lines = [header, [":--", *["--:"] * (len(header) - 1)]]
    lines += [[f"**{text}**" if best else escaped(text) for text, best in row] for row in rows]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([table, *map(escaped, [*result.verdict, " ".join(result.notes)])]) + "\n"


def _latex(result: Result) -> str:
    """A `tabular` that needs no package. It holds the accuracy alone, so that it fits a page."""
    frame = result.drop(BEHAVIOUR, strict=False)
    header, rows = _grid(frame, "history" not in result and "popularity" not in result)
    escapes = str.maketrans(_LATEX)
    body = [
        [rf"\textbf{{{text}}}" if best else text.translate(escapes) for text, best in row] for row in rows
    ]
    first, *rest = (" & ".join(line) + r" \\" for line in [header, *body])
    opening = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
    notes = (f"% {' '.join(note.split())}" for note in result.notes)
    return "\n".join([*notes, opening, r"\hline", first, r"\hline", *rest, r"\hline", r"\end{tabular}", ""])


def _html(result: Result) -> str:
    detailed = hasattr(result, "gaps")
    return page.render(
        "simfuse.evaluation",
        "evaluation.html",
        title="Model comparison",
        verdict=result.verdict,
        notes=result.notes,
        accuracy=_grid(result.drop(BEHAVIOUR) if detailed else result, detailed),
        details=_details(result) if detailed else None,  # type: ignore[arg-type]
    )


def _details(result: "Evaluation") -> dict[str, Any]:
    colours = {name: page.COLOURS[place % len(page.COLOURS)] for place, name in enumerate(result["model"])}
    gaps = result.gaps.filter(pl.len().over("metric") > 1).partition_by("metric", maintain_order=True)
    details: dict[str, Any] = {
        "behaviour": _grid(result.select("model", *BEHAVIOUR)),
        "gaps": [
            page.figure(partial(_draw_gaps, part, colours), height=0.9 + 0.3 * len(part)) for part in gaps
        ],
        "colours": colours,
    }
    for counted, frame, measures in (
        ("history", result.by_history, {"rmse": "pairs", "ndcg": "users"}),
        ("popularity", result.by_popularity, {"rmse": "pairs", "recall": "relevant"}),
    ):
        parts = {metric: frame.filter(pl.col(size) >= _FEWEST_PLOTTED) for metric, size in measures.items()}
        drawings = (
            partial(_draw_bands, part, counted, metric, colours)
            for metric, part in parts.items()
            if len(part)
        )
        details[counted] = {"figures": list(map(page.figure, drawings)), "table": _grid(frame, marked=False)}
    return details


def _draw_gaps(gaps: pl.DataFrame, colours: dict[str, str], axes: "Axes") -> None:
    for place, row in enumerate(gaps.iter_rows(named=True)):
        axes.barh(place, row["behind"], 0.6, color=colours[row["model"]], alpha=0.75)
        if row["low"] is not None and place:
            axes.plot(
                [row["low"], row["high"]], [place, place], "|-", color="#111827", linewidth=1.2, markersize=7
            )
    axes.annotate(
        "best", (0, 0), (5, 0), textcoords="offset points", va="center", color="#065f46", weight="bold"
    )
    labels = [name if len(name) <= _LONGEST_LABEL else "…" + name[-_LONGEST_LABEL:] for name in gaps["model"]]
    axes.set_yticks(range(len(gaps)), labels)
    axes.set(xlabel=f"{_label(gaps['metric'][0])} behind the best", ylim=(len(gaps) - 0.4, -0.6))
    axes.grid(visible=False, axis="y")


def _draw_bands(
    frame: pl.DataFrame, counted: str, metric: str, colours: dict[str, str], axes: "Axes"
) -> None:
    bands = [band for band in BANDS[counted] if band in frame[counted]]
    for name, colour in reversed(colours.items()):
        rows = frame.filter(model=name)
        axes.plot([bands.index(band) for band in rows[counted]], rows[metric].to_list(), "o-", color=colour)
    axes.set_xticks(range(len(bands)), [band.replace(" to ", "–") for band in bands], fontsize=8.5)
    axes.set(xlabel=_AXES[counted], ylabel=_label(metric))
