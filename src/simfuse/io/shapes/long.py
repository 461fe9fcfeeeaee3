"""A row for each rating or event, with a column for each role."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from simfuse.data.coded import Coded, Complain
from simfuse.data.event_kinds import plain_name
from simfuse.data.options import ReadOptions
from simfuse.data.schema import Schema
from simfuse.errors import SimfuseError, option
from simfuse.io import limits
from simfuse.io.columns.roles import Roles
from simfuse.io.events import EventColumns
from simfuse.io.feedback import parse_values
from simfuse.io.formats.collect import CellKind
from simfuse.io.id_cells import without_placeholders
from simfuse.io.shapes.listed_items import expand_lists, list_mark
from simfuse.io.table import Column
from simfuse.io.values import BLANKS, counted, fold, parse_clock_times, parse_times

_MANY_VALUES = 500  # among the first rows; such a column is cheaper as numbers than as codes


def long_events(roles: Roles) -> EventColumns:
    table, options = roles.table, roles.options
    if options.event_weights and "event" not in roles:
        raise SimfuseError(
            f"{option('event_weights')} needs the column of events in {table.name}; give {option('event_col')}."
        )
    table.notes += roles.notes()
    cells, origins = _load(roles)

    def complain(role: str, row: int, problem: str) -> SimfuseError:
        return roles[role].error(row if origins is None else origins[row], problem)

    events: EventColumns = {}
    for role in cells.keys() & {"user", "item", "order"}:
        may_be_rounded = role == "order" and not cells[role].values.dtype.is_integer()  # which does no harm
        ids = cells[role].map(table.tidy if may_be_rounded else table.ids)
        events[role] = ids if table.verbatim else without_placeholders(ids, people=role != "item")
    events |= _parsed(cells, Schema.of(options), complain)
    if "title" in cells:
        events["title"] = cells["title"].map(table.tidy)
        limits.check_length(table.name, events["title"].values, "a title")
    return events


def _load(roles: Roles) -> tuple[dict[str, Coded], pl.Series | None]:
    """Each role's cells. Where a row lists several items, also the row that each came from."""
    table, items = roles.table, roles["item"]
    kinds: dict[Column, CellKind] = {}
    for role, column in roles.in_order().items():  # the titles, which come last, may be the items too
        kinds.setdefault(column, _cell_kind(role, column, roles.options))
    loaded = table.load(kinds)
    if table.repeated_headers:
        table.notes.append(f"Skipped {counted(table.repeated_headers, 'repeat')} of the header.")
    cells = {role: loaded[column] for role, column in roles.items()}
    typed_lists = cells["item"].values.dtype == pl.List
    mark = None if typed_lists else list_mark(items)
    if not typed_lists and not mark:
        return cells, None
    cells, origins = expand_lists(cells, mark)
    if len(origins) > len(loaded[items]):
        table.notes.append(f"Column {items} lists items, and each became a row.")
    return cells, origins


def _cell_kind(role: str, column: Column, options: ReadOptions) -> CellKind:
    """What the first rows suggest."""

    def all_like(pattern: str) -> bool:
        return all(re.fullmatch(pattern, cell) for cell in set(column.cells) - {""})

    if role in ("user", "item", "rating", "order") and all_like("0|[1-9][0-9]{0,8}"):
        return "integer" if role == "rating" else "integer id"
    if role == "time" and all_like(r"\d{4}[-\d]{6}[ T][:.\d]{8,}Z?"):
        return "moment"
    varied = role == "time" or (role == "rating" and len(set(column.cells)) > _MANY_VALUES)
    return "number" if varied and options.decimal != "comma" and all_like(r"-?\d+(\.\d+)?") else "text"


def _parsed(
    cells: dict[str, Coded], schema: Schema, complain: Callable[[str, int, str], SimfuseError]
) -> EventColumns:
    """Whichever of `value`, `time`, `event` and `weight` the cells give."""

    def parse(role: str, parser: Callable[[pl.Series, Complain], pl.Series]) -> Coded:
        return cells[role].map(lambda values: parser(values, cells[role].by_value(partial(complain, role))))

    events: EventColumns = {}
    if "rating" in cells:
        events["value"] = parse("rating", lambda values, blame: parse_values(values, schema, blame))
    if "time" in cells:
        events["time"] = parse("time", lambda values, blame: parse_times(values, schema.date_order, blame))
    if "clock" in cells:
        events["time"] = Coded(events["time"].rows() + parse("clock", parse_clock_times).rows())
    if "event" in cells:
        events |= _meanings(cells["event"], schema, partial(complain, "event"))
    if "event" in cells and "rating" in cells and events["value"].values.has_nulls():
        # A view has no quantity and no rating, and is an event all the same.
        blank = cells["rating"].map(_is_blank).rows() & ~cells["event"].map(_is_blank).rows()
        if blank.any():
            events["value"] = Coded(events["value"].rows().set(blank, float("nan")))
    return events


def _is_blank(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).is_nan().fill_null(True)
    return fold(cells).is_in(BLANKS).fill_null(True)


def _meanings(cells: Coded, schema: Schema, complain: Complain) -> EventColumns:
    """The columns `event` and `weight`."""
    text = cells.values.cast(pl.String).fill_null("")
    distinct = text.unique(maintain_order=True)
    codes = text.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.uint32)
    written = Coded(distinct, codes if cells.codes is None else codes[cells.codes])
    plain = [plain_name(name) for name in distinct]
    meanings: list[tuple[str, float | None]] = []
    for place, name in enumerate(plain):
        try:
            meanings.append(schema.meaning(name) if written.counts[place] else ("", None))
        except SimfuseError as problem:
            unused = sorted((schema.event_weights or {}).keys() - set(plain))
            hint = f" No row has the event {unused[0]!r}." if unused else ""
            raise written.by_value(complain)(place, f"{problem}{hint}") from None
    return {
        "event": Coded(pl.Series([name or None for name, _ in meanings], dtype=pl.String), written.codes),
        "weight": Coded(pl.Series([weight for _, weight in meanings], dtype=pl.Float32), written.codes),
    }
