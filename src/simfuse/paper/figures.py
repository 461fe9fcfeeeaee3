"""Figures 2 to 4, and Table 4 as a picture. A band is one standard deviation over the seeds, each way."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from simfuse.evaluation.page import COLOURS, figure
from simfuse.methods.registry import DEFAULT
from simfuse.paper.claims import BEST_K, BEST_SMOOTHING, BEST_USER_WEIGHT
from simfuse.paper.experiments import READINGS
from simfuse.paper.results import CELL, Measured, Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Curve = Mapping[Any, Measured]


def draw_figures(results: Results) -> dict[str, str]:
    """Each figure as SVG."""
    drawings: dict[str, Callable[[Axes], None]] = {}
    for reading in READINGS:
        read = results.read_as(reading)
        drawings[f"2a {reading}"] = partial(_weights, read, "sf1", "λ, the weight of users", BEST_USER_WEIGHT)
        drawings[f"2b {reading}"] = partial(
            _weights, read, "sf2", "δ, the weight of the third source", BEST_SMOOTHING
        )
    fused, smoothed = {"sf1": "SF1", "average": "Average"}, {"sf1": "SF1", "sf2": "SF2"}
    drawings["3"] = partial(_neighbourhoods, results)
    drawings["4a"] = partial(_both_readings, results, Results.by_given, fused, "Ratings given")
    drawings["4b"] = partial(
        _both_readings, results, Results.by_item_limit, fused, "The item has fewer ratings than"
    )
    drawings["4c"] = partial(
        _both_readings, results, _by_kept, smoothed, "Share of the training ratings kept"
    )
    return {"table4": figure(partial(draw_table_4, results), 9.0, 3.6)} | {
        name: figure(draw) for name, draw in drawings.items()
    }


def draw_table_4(results: Results, axes: "Axes") -> None:
    cells = list(results.by(CELL, "table4", "sf2"))
    # An empty place between two numbers of training users breaks the lines there.
    places = {cell: place + place // len(results.protocol.given) for place, cell in enumerate(cells)}

    def spaced(curve: _Curve) -> _Curve:
        gaps = dict.fromkeys(range(max(places.values())), Measured(np.nan, None))
        return gaps | {places[cell]: measured for cell, measured in curve.items()}

    if published := results.published("table4"):
        theirs = {cell: Measured(published["sf2", *cell], None) for cell in cells}
        _line(axes, spaced(theirs), "SF2, published", COLOURS[6], "--")
    for method, label, colour in (("sf2", "SF2", 1), ("sf1", "SF1", 0), (DEFAULT, DEFAULT, 2)):
        _line(axes, spaced(results.by(CELL, "table4", method)), label, COLOURS[colour])
    middle = results.protocol.given[len(results.protocol.given) // 2]
    labels = [f"given {given}\n" + f"{users} training users" * (given == middle) for users, given, _ in cells]
    axes.set_xticks(list(places.values()), labels)
    axes.grid(visible=False, axis="x")
    _finish(axes, "", columns=4)


def _weights(results: Results, method: str, label: str, best: tuple[float, float], axes: "Axes") -> None:
    for colour, ((given, limit), curve) in zip(COLOURS, results.weight_curves(method).items(), strict=False):
        _line(axes, curve, f"Given {given}, " + (f"item has < {limit}" if limit else "any item"), colour)
    _mark_claim(results, best, axes)
    _finish(axes, label)


def _neighbourhoods(results: Results, axes: "Axes") -> None:
    axes.set_xscale("log")
    axes.minorticks_off()
    _mark_claim(results, BEST_K, axes)
    _both_readings(results, _by_size, {"sf2": "SF2"}, "Neighbourhood size", axes)


def _by_size(results: Results, method: str) -> _Curve:
    return results.by("setting", "figure3", method)


def _by_kept(results: Results, method: str) -> _Curve:
    return results.by("kept", "figure4c", method)


def _both_readings(
    results: Results, curve: Callable[[Results, str], _Curve], names: dict[str, str], label: str, axes: "Axes"
) -> None:
    for method, name in names.items():
        colour = COLOURS[["sf1", "sf2", "average"].index(method)]
        for reading, style in zip(READINGS, ("-", "--"), strict=True):
            _line(axes, curve(results.read_as(reading), method), f"{name}, {reading}", colour, style)
    points = list(curve(results, method))
    axes.set_xticks(points, [f"{point:g}" for point in points])
    _finish(axes, label)


def _line(axes: "Axes", curve: _Curve, label: str, colour: str, style: str = "-") -> None:
    mae, spread = np.array(list(curve.values()), np.float64).reshape(-1, 2).T
    axes.plot(list(curve), mae, style, marker="o", color=colour, label=label)
    axes.fill_between(list(curve), mae - spread, mae + spread, color=colour, alpha=0.12, linewidth=0)


def _mark_claim(results: Results, best: tuple[float, float], axes: "Axes") -> None:
    if results.protocol.is_published:
        axes.axvspan(*best, color=COLOURS[6], alpha=0.1, linewidth=0)


def _finish(axes: "Axes", label: str, columns: int = 2) -> None:
    axes.set(xlabel=label, ylabel="MAE")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1.0), ncols=columns, handlelength=3.2)
