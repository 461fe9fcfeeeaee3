"""The options that say how to read training data. The command line builds its flags from these."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, ClassVar, Literal, get_args, get_origin

from simfuse.errors import SimfuseError, did_you_mean, option


def _option(description: str, metavar: str | None = "NAME", **more: Any) -> Any:
    return field(default=None, metadata={"help": description, "metavar": metavar, **more})


@dataclass(frozen=True)
class ReadOptions:
    """Every field is None, text or a list of text, so the model file can hold them."""

    HELP_PANEL: ClassVar[str] = "Reading the data"

    items: str | None = _option("A file of titles and other attributes of the items.", "FILE")
    user_col: str | None = _option("The user column, by name or by number from 1.")
    item_col: str | None = _option("The item column.")
    rating_col: str | None = _option("The column of ratings or strengths.")
    time_col: str | None = _option("The time column.")
    title_col: str | None = _option("The column of titles, in the items file or else in the data.")
    order_col: str | None = _option("The column of orders or baskets, for what is bought together.")
    event_col: str | None = _option("The column that says what kind of event a row is.")
    event_weights: str | None = _option("The strength of each event: view=1,cart=3,buy=5.", "WEIGHTS")
    drop_col: list[str] | None = _option("Leave this column out. Repeats.")
    ignore_items: list[str] | str | None = _option(  # a file until it is read, and then its ids
        "A file of items to leave out, such as postage.", "FILE", flag_type=str
    )
    feedback: Literal["explicit", "implicit"] | None = _option(
        "Whether values are ratings or strengths.", None
    )
    missing: list[str] | None = _option("A value that means no rating, such as 99. Repeats.", "VALUE")
    unrated: list[str] | None = _option("A value that means seen but not rated, such as 0.", "VALUE")
    wide: Literal["users", "items"] | None = _option("Read a matrix that has these in its rows.", None)
    rows: Literal["basket", "user"] | None = _option(
        "Read ragged lines: each is a basket, or a user and then their items in order.", None
    )
    query: str | None = _option("The SQL that selects the rows, if DATA is a database.", "SQL")
    header: Literal["yes", "no"] | None = _option("Whether the first row names the columns.", None)
    separator: str | None = _option("What separates the fields, such as ';' or tab.", "TEXT")
    decimal: Literal["point", "comma"] | None = _option("The decimal mark.", None)
    date_order: Literal["dmy", "mdy"] | None = _option("Whether the day or the month comes first.", None)
    encoding: str | None = _option("The text encoding, such as cp1252.")
    sheet: str | None = _option("The sheet of a workbook, by name or by number from 1.")

    @classmethod
    def of(cls, **given: Any) -> ReadOptions:
        """From Python's natural values, such as `missing=99` or `event_weights={"view": 1}`."""
        kinds = {setting.name: get_args(setting.type)[0] for setting in fields(cls)}
        if unknown := sorted(given.keys() - kinds.keys()):
            raise SimfuseError(f"There is no reading option {unknown[0]!r}.{did_you_mean(unknown[0], kinds)}")
        return cls(
            **{name: _plain(name, kinds[name], value) for name, value in given.items() if value is not None}
        )


def _plain(name: str, kind: Any, value: Any) -> Any:
    if name == "ignore_items" and isinstance(value, str | PathLike):
        return str(value)
    if get_origin(kind) is list:
        several = isinstance(value, Iterable) and not isinstance(value, str)
        return [str(one) for one in (value if several else [value])] or None
    if isinstance(value, Mapping):
        return ",".join(f"{key}={weight}" for key, weight in value.items())
    if isinstance(value, bool):
        value = "yes" if value else "no"
    if get_origin(kind) is Literal and value not in get_args(kind):
        raise SimfuseError(f"{option(name)} must be {' or '.join(get_args(kind))}, not {value!r}.")
    return str(value)
