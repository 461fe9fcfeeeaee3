"""Prints the tables that the accuracy benchmarks yield, a row at a time."""

import sys
from collections.abc import Callable, Iterator

Rows = Iterator[dict[str, object]]


def print_tables(*tables: Callable[[], Rows]) -> None:
    """Those named on the command line, or all of them, each under its docstring."""
    named = {table.__name__: table for table in tables}
    for name in sys.argv[1:] or named:
        print(f"\n{named[name].__doc__}\n")
        for place, row in enumerate(named[name]()):
            if place == 0:
                print("|", " | ".join(row), "|\n|", " | ".join(["---"] * len(row)), "|")
            print("|", " | ".join(map(_cell, row.values())), "|", flush=True)


def _cell(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else "–" if value is None else str(value)


def seconds(value: float) -> str:
    """A time to about three figures."""
    if value < 1:
        return f"{value * 1e3:.3g} ms"
    return f"{value:.3g} s" if value < 1000 else f"{value:.0f} s"
