"""Where results go: a table in a terminal, CSV in a pipe, or a file. Messages go to standard error."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from simfuse.cli.flags import Output
from simfuse.errors import SimfuseError

if TYPE_CHECKING:
    import polars as pl

_MOST_TABLE_ROWS = 1000
# Control characters in a title could drive the terminal.
_CONTROLS = dict.fromkeys([*range(32), *range(127, 160)], " ")


def printable(text: object) -> str:
    return str(text).translate(_CONTROLS)


def say(message: object) -> None:
    print(printable(message), file=sys.stderr)


def for_a_person(output: Output) -> bool:
    return output.output is None and (
        output.format == "table" or (output.format is None and sys.stdout.isatty())
    )


def emit(frames: pl.DataFrame | Iterable[pl.DataFrame], output: Output) -> None:
    """Write a frame, or batches of one as they come."""
    import polars as pl

    from simfuse.io.write import write_table

    batches = [frames] if isinstance(frames, pl.DataFrame) else frames
    if for_a_person(output):
        _print_table(batches)
    elif output.format == "table":
        raise SimfuseError("--format table is for the screen: leave it out to write a file.")
    else:
        write_table(batches, output.output, output.format)


def _print_table(batches: Iterable[pl.DataFrame]) -> None:
    import polars as pl
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    shown = []
    for batch in batches:
        shown.append(batch)
        if sum(map(len, shown)) > _MOST_TABLE_ROWS:
            break
    frame = pl.concat(shown)
    if len(frame):
        frame = frame.select(
            _reading_order([name for name in frame.columns if frame[name].is_not_null().any()])
        )
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, dtype in frame.schema.items():
        table.add_column(
            Text(printable(name)),
            justify="right" if dtype.is_numeric() else "left",
            overflow="fold",
            no_wrap=dtype.is_numeric(),
        )
    for row in frame.head(_MOST_TABLE_ROWS).iter_rows():
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(table)
    if len(frame) > _MOST_TABLE_ROWS:
        say(f"These are the first {_MOST_TABLE_ROWS:,} rows. For all of them, add -o FILE or use a pipe.")


def _reading_order(columns: list[str]) -> list[str]:
    """The title goes beside the id that it names."""
    named = next((name for name in ("neighbour", "item") if name in columns), None)
    if named and "title" in columns:
        columns.remove("title")
        columns.insert(columns.index(named) + 1, "title")
    return columns


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if value == 0 or abs(value) >= 0.01 else f"{value:.2g}"
    return "" if value is None else printable(value)
