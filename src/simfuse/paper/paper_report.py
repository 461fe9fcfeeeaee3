"""Writes a run into a folder: the report, the four tables, and every single measurement."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import polars as pl

from simfuse.errors import SimfuseError
from simfuse.evaluation.html_page import render, require_report
from simfuse.io.write import atomic_path, write_table
from simfuse.methods.registry import DEFAULT
from simfuse.paper import claims
from simfuse.paper.claims import Judgement
from simfuse.paper.experiments import CURVE_TEST_USERS, READINGS, UNRESTRICTED
from simfuse.paper.figures import draw_figures
from simfuse.paper.measurements import Measurements
from simfuse.paper.published import ITEM_LIMITS, Cell

REPORT = "report.html"

_TITLE = "Similarity fusion, rerun"
_TABLES = ("table1", "table2", "table3", "table4", "runs")


class _Entry(NamedTuple):
    """One cell of a table on the page."""

    value: float | None
    spread: float | None = None
    published: float | None = None
    is_best: bool = False


def check_folder(folder: Path) -> None:
    """Before the work. Only an earlier run's files are replaced: any other table1.csv may be someone's data."""
    require_report()
    if any(path.exists() and not path.is_dir() for path in (folder, *folder.parents)):
        raise SimfuseError(f"{folder} is not a folder: give -o the name of one, new or not.")
    report = folder / REPORT
    if report.is_file() and f"<title>{_TITLE}</title>".encode() in report.read_bytes():
        return
    paths = [report, *(folder / f"{name}.csv" for name in _TABLES)]
    if existing := [path for path in paths if path.exists()]:
        raise SimfuseError(f"{existing[0]} exists and is not from an earlier run: choose another folder.")


def write_report(results: Measurements, folder: Path, data_name: str) -> list[str]:
    """Returns the findings in a few sentences."""
    check_folder(folder)
    models, tables = claims.judge_models(results), results.tables()
    summary = _summary(results, models)
    protocol = results.protocol
    page = render(
        "simfuse.paper",
        "paper.html",
        title=_TITLE,
        data_name=data_name,
        protocol=protocol,
        seeds=len(results.seeds),
        summary=summary,
        model_claims=models,
        predictor_claims=claims.judge_predictors(results),
        table1=_grids(tables["table1"]),
        table2=_grids(tables["table2"]),
        table3=_rows(results, "table3"),
        table4=_rows(results, "table4"),
        item_limits=ITEM_LIMITS,
        readings=READINGS,
        curve_test_users=CURVE_TEST_USERS,
        figures=draw_figures(results),
    )
    folder.mkdir(parents=True, exist_ok=True)
    with atomic_path(folder / REPORT) as draft:
        draft.write_text(page, encoding="utf-8")
    for name, table in zip(_TABLES, [*tables.values(), results.runs.drop("noise")], strict=True):
        write_table(table.with_columns(pl.col(pl.Float64).round(6)), folder / f"{name}.csv")
    return summary


def _summary(results: Measurements, models: list[Judgement]) -> list[str]:
    verdicts = Counter(judgement.findings[0].verdict for judgement in models)
    order = claims.HOLDS, claims.IN_PART, claims.FAILS, claims.UNTESTED
    tally = [f"{verdicts[one]} {_agreed(one, verdicts[one])}" for one in order if verdicts[one]]
    narrow = sum(judgement.findings[0].within_chance for judgement in models) or "None"
    changed = sum(judgement.changes for judgement in models) or "none"
    sf2_beats_sf1 = claims.beats("table3", "sf2", "sf1")
    restricted, unrestricted = (sf2_beats_sf1(results.read_as(reading)).agreements for reading in READINGS)
    sentences = [
        f"Of the paper's {len(models)} claims about its models, {', '.join(tally)}.",
        f"{narrow} of those verdicts {'rests' if narrow == 1 else 'rest'} on a margin within chance.",
        f"Ranking neighbours without the restriction in Eq. 1 and 4 changes {changed} of those verdicts.",
        f"SF2 beats SF1 in {sum(restricted)} of Table 3's {len(restricted)} cells with the restriction, "
        f"and in {sum(unrestricted)} without it.",
    ]
    ours = {method: results.curve("table4", method) for method in results.methods("table4")}
    default = ours.pop(DEFAULT)
    if published := results.published("table4"):
        gap = max(abs(measured.mae - published["sf2", *cell]) for cell, measured in ours["sf2"].items())
        sentences.append(f"Our SF2 is within {gap:.3f} of every published SF2 figure in Table 4.")
        wins = sum(default[cell].mae < best for cell, best in results.best_published().items())
        sentences.append(
            f"{DEFAULT} is below the best published figure in {wins} of the {len(default)} columns."
        )
    wins = sum(all(default[cell].mae < other[cell].mae for other in ours.values()) for cell in default)
    sentences.append(
        f"Of the methods run here, {DEFAULT} is best in {wins} of Table 4's {len(default)} columns."
    )
    return sentences


def _agreed(verdict: str, count: int) -> str:
    return verdict if count == 1 else verdict.replace("holds", "hold").replace("does", "do")


def _rows(results: Measurements, table: str) -> dict[tuple[str, str], dict[Cell, _Entry]]:
    """Table 3 or 4: the entries of each method, which has a note if its neighbours are unrestricted."""
    published, unrestricted = results.published(table), results.read_as(UNRESTRICTED)
    curves = {(method, ""): results.curve(table, method) for method in results.methods(table)}
    own_models = results.runs.filter(experiment=table, neighbours=UNRESTRICTED)["method"]
    for method in own_models.unique(maintain_order=True):
        curves[method, UNRESTRICTED] = unrestricted.curve(table, method)
    rows: dict[tuple[str, str], dict[Cell, _Entry]] = {name: {} for name in curves}
    for (method, note), curve in curves.items():
        for cell, point in curve.items():
            is_best = point.mae == min(other[cell].mae for other in curves.values())
            theirs = None if note else published.get((method, *cell))
            rows[method, note][cell] = _Entry(point.mae, point.spread, theirs, is_best)
    return rows


def _grids(table: pl.DataFrame) -> dict[str, dict[tuple[int, int], _Entry]]:
    """Table 1 or 2, by item norms and then by (user rank, item rank)."""
    grids: dict[str, dict[tuple[int, int], _Entry]] = {}
    for norms, user, item, value, published in table.rows():
        grids.setdefault(norms, {(0, 0): _Entry(None)})[user, item] = _Entry(value, None, published)
    return grids
