"""`simfuse inspect`."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from simfuse.cli.flags import Data, Output, given
from simfuse.cli.output import emit, for_a_person, printable
from simfuse.cli.sources import is_saved, open_ratings
from simfuse.data.options import ReadOptions

_BAR_WIDTH = 40
_CELL_WIDTH = 36


def inspect(data: Data, output: Output, reading: ReadOptions) -> None:
    """Show how a file is read and what is in it."""
    from simfuse.data.profile import profile
    from simfuse.io.read import read
    from simfuse.io.write import atomic_path, output_format

    wanted = "table" if for_a_person(output) else output_format(output.output, output.format)
    figures = profile(open_ratings(data, reading) if is_saved(data) else read(data, **given(reading)))
    if wanted == "table":
        for name, text in _report(figures):
            print(f"{name:<10}{printable(text)}")
    elif wanted != "json" or str(output.output).lower().endswith(".gz"):
        import polars as pl

        emit(pl.DataFrame([dict(_flattened(figures))]), output)
    elif output.output is None:
        print(json.dumps(figures, indent=2))
    else:
        with atomic_path(output.output) as path:
            path.write_text(json.dumps(figures, indent=2) + "\n")


def _flattened(figures: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """One row for a table: `per_user_median`, and so on."""
    for name, value in figures.items():
        if isinstance(value, dict):
            yield from _flattened(value, "" if name == "reading" else f"{prefix}{name}_")
        elif name == "histogram":
            yield name, " ".join(f"{_range(bar)}:{bar['count']}" for bar in value)
        elif name != "sample":
            yield prefix + name, " ".join(value) if isinstance(value, list) else value


def _report(figures: dict[str, Any]) -> Iterator[tuple[str, str]]:
    from simfuse.data.profile import COLD

    yield from _how_read(figures["reading"])
    for number, line in enumerate(_aligned(figures["sample"])):
        yield "" if number else "rows", line
    unit, value = ("ratings", "rating") if figures["feedback"] == "explicit" else ("interactions", "strength")
    yield "size", f"{figures['ratings']:,} {unit}, {figures['users']:,} users, {figures['items']:,} items"
    scale = f"from {figures['lowest']:g} to {figures['highest']:g}, mean {figures['mean']:.3f}"
    yield "feedback", f"{figures['feedback']}: {value}s {scale}"
    if figures["first_time"] and figures["last_time"]:
        yield "period", f"{figures['first_time'][:10]} to {figures['last_time'][:10]}"
    yield "sparsity", f"{figures['sparsity']:.3%} of the matrix is empty"
    for axis in ("user", "item"):
        spread = "{least:,} to {most:,}, median {median:,g}".format(**figures[f"per_{axis}"])
        yield f"per {axis}", f"{spread}; {figures[f'cold_{axis}s']:.1%} are cold, with fewer than {COLD}"
    tail = "the top 1% of items have {top_1_percent:.0%}, and the top 20% have {top_20_percent:.0%}"
    yield "long tail", f"{tail.format(**figures['long_tail'])} of the {unit}"
    if figures["overlap"]:
        overlap = "two users share {mean:.3g} items on average; {at_least_1:.1%} of pairs share one or more"
        yield "overlap", f"{overlap}, and {{at_least_5:.1%}} five".format(**figures["overlap"])
    bars = figures["histogram"]
    tallest, width = max(bar["count"] for bar in bars), max(len(_range(bar)) for bar in bars)
    digits = len(f"{tallest:,}")
    block = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    for number, bar in enumerate(bars):
        drawn = block * round(_BAR_WIDTH * bar["count"] / tallest)
        yield "" if number else value, f"{_range(bar):>{width}}  {bar['count']:>{digits},}  {drawn}"


def _aligned(rows: list[dict[str, Any]]) -> Iterator[str]:
    """The lines of a small table, with its header."""
    lines = [list(rows[0]), *([_shown(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        yield "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return "" if value is None else str(value)[:_CELL_WIDTH]


def _how_read(reading: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if "format" not in reading:
        return
    parts = [reading["format"]]
    parts += [f"{name} {reading[name]!r}" for name in ("sheet", "separator", "encoding") if name in reading]
    parts.append("a header" if reading.get("header") else "no header")
    parts.append(f"{reading['rows']:,} {'cells' if 'wide' in reading else 'rows'}")
    yield "file", ", ".join(parts)
    if "wide" in reading:
        yield "columns", f"a matrix with {reading['wide']} in its rows"
    elif "ragged" in reading:
        of_baskets = reading["ragged"] == "basket"
        yield "columns", "a basket on each line" if of_baskets else "a user, then their items"
    elif "columns" in reading:
        yield "columns", ", ".join(f"{role} = {name}" for role, name in reading["columns"].items())
    for number, note in enumerate(note for note in reading["notes"] if not note.startswith("Read column")):
        yield "" if number else "notes", note


def _range(bar: dict[str, float]) -> str:
    return f"{bar['from']:g}" if bar["from"] == bar["to"] else f"{bar['from']:g}..{bar['to']:g}"
