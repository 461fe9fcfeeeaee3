"""Figures 2 to 4, and Table 4 as a picture. A band is one standard deviation over the seeds, each way."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from simfuse.evaluation.html_page import BLUE, COLOURS, GREEN, GREY, RED, figure
from simfuse.methods.registry import DEFAULT
from simfuse.paper.claims import BEST_K, BEST_SMOOTHING, BEST_USER_WEIGHT
from simfuse.paper.experiments import READINGS
from simfuse.paper.measurements import Curve, Measurements

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINES = {"sf1": ("SF1", BLUE), "sf2": ("SF2", RED), "average": ("Average", GREEN), DEFAULT: (DEFAULT, GREEN)}
# For each figure that has both readings: its methods, and the name of its axis.
_CURVES = {
    "3": (["sf2"], "Neighbourhood size"),
    "4a": (["sf1", "average"], "Ratings given"),
    "4b": (["sf1", "average"], "The item has fewer ratings than"),
    "4c": (["sf1", "sf2"], "Share of the training ratings kept"),
}


def draw_figures(results: Measurements) -> dict[str, str]:
    """Each figure as SVG."""
    drawings = {
        f"table4 {users}": partial(_table_4, results, users) for users in results.protocol.train_users
    }
    for reading in READINGS:
        weights = partial(_weights, results.read_as(reading))
        drawings[f"2a {reading}"] = partial(weights, "sf1", "λ, the weight of users", BEST_USER_WEIGHT)
        drawings[f"2b {reading}"] = partial(
            weights, "sf2", "δ, the weight of the third source", BEST_SMOOTHING
        )
    drawings |= {name: partial(_both_readings, results, name) for name in _CURVES}
    return {name: figure(draw) for name, draw in drawings.items()}


def _table_4(results: Measurements, users: int, axes: Axes) -> None:
    """The columns for one number of training users, on a scale that the other panels share."""
    drawn, given = ("sf2", "sf1", DEFAULT), results.protocol.given
    published = {cell[1:3]: mae for cell, mae in results.published("table4").items() if cell[0] == "sf2"}
    if published:
        axes.plot(given, [published[users, n] for n in given], "o--", color=GREY, label="SF2, published")
    for method in drawn:
        _line(axes, results.by("given", "table4", method, train_users=users), *_LINES[method])
    ours = [point.mae for method in drawn for point in results.curve("table4", method).values()]
    axes.update_datalim([(given[0], mae) for mae in (*ours, *published.values())])
    axes.set_xticks(given)
    _finish(axes, f"Ratings given, with {users} training users")


def _weights(results: Measurements, method: str, label: str, best: tuple[float, float], axes: Axes) -> None:
    for colour, ((given, limit), curve) in zip(COLOURS, results.weight_curves(method).items(), strict=False):
        _line(axes, curve, f"Given {given}, " + (f"item has < {limit}" if limit else "any item"), colour)
    _mark_claim(results, best, axes)
    _finish(axes, label)


def _both_readings(results: Measurements, number: str, axes: Axes) -> None:
    methods, label = _CURVES[number]
    if number == "3":
        axes.set_xscale("log")
        axes.minorticks_off()
        _mark_claim(results, BEST_K, axes)
    for method in methods:
        name, colour = _LINES[method]
        for reading, style in zip(READINGS, ("-", "--"), strict=True):
            curve = results.read_as(reading).curve(f"figure{number}", method)
            _line(axes, curve, f"{name}, {reading}", colour, style)
    points = list(results.curve(f"figure{number}", methods[0]))
    axes.set_xticks(points, [f"{point:g}" for point in points])
    _finish(axes, label)


def _line(axes: Axes, curve: Curve, label: str, colour: str, style: str = "-") -> None:
    mae = np.array([point.mae for point in curve.values()])
    spread = np.array([point.spread or 0.0 for point in curve.values()])
    axes.plot(list(curve), mae, style, marker="o", color=colour, label=label)
    axes.fill_between(list(curve), mae - spread, mae + spread, color=colour, alpha=0.12, linewidth=0)


def _mark_claim(results: Measurements, best: tuple[float, float], axes: Axes) -> None:
    if results.protocol.is_published:
        axes.axvspan(*best, color=GREY, alpha=0.1, linewidth=0)


def _finish(axes: Axes, label: str) -> None:
    axes.set(xlabel=label, ylabel="MAE")
    axes.figure.legend(loc="outside upper center", ncols=2, handlelength=2.4, columnspacing=1)
