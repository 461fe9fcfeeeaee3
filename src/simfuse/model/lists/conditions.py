"""Conditions on the items' attributes, such as genres!=Horror and price<=5."""

import operator
import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from simfuse.data.ids import id_text, without_point
from simfuse.errors import did_you_mean
from simfuse.model.lists.list_options import OptionError, Tell, Where, as_several
from simfuse.runtime.jit import Floats, Mask, Positions

_CONDITION = re.compile(r"([^=<>]+?)(!=|<=|>=|==|=|<|>)(.*)", re.DOTALL)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_DATE = r"^\d{4}-\d{2}-\d{2}"
_SEPARATOR = r"\s*[|;,]\s*"


class Condition(NamedTuple):
    name: str
    sign: str
    values: list[str]  # with = they are alternatives; an order has one


def parse_conditions(where: Where) -> Iterator[Condition]:
    """From `{name: value or values}`, or from text. Several = on one name are alternatives."""
    if isinstance(where, Mapping):
        for name, wanted in where.items():
            values = wanted if isinstance(wanted, list | tuple | set) else [wanted]
            yield Condition(str(name), "=", [id_text(value) for value in values])
        return
    alternatives: dict[str, list[str]] = {}
    for text in as_several(where):
        if not (parts := _CONDITION.fullmatch(str(text))):
            raise OptionError("where", f"needs a condition such as genres=Comedy or price<=5, not {text!r}.")
        name, sign, value = (part.strip() for part in parts.groups())
        if sign in ("=", "=="):
            alternatives.setdefault(name, []).append(value)
        else:
            yield Condition(name, sign, [value])
    yield from (Condition(name, "=", values) for name, values in alternatives.items())


class Attribute:
    """One column of the catalogue, by item position. Each reading of it is made once, on first use."""

    def __init__(self, cells: pl.Series) -> None:
        self._name = cells.name
        self._written = cells.cast(pl.String).str.strip_chars()

    def meets(self, condition: Condition, tell: Tell) -> Mask:
        """The items that meet a condition. `Comedy` equals `Comedy|Drama`, and an empty cell equals nothing."""
        if condition.sign in _ORDERS:
            return self._compared(condition.sign, condition.values[0])
        having = np.zeros(len(self._written), bool)
        for value in condition.values:
            holders = self._holders_of(value)
            having[holders] = True
            if len(holders) == 0:
                tell(f"No item has {self._name} {value!r}.{did_you_mean(value, self._spellings)}")
        return having if condition.sign == "=" else ~having

    @cached_property
    def values(self) -> list[tuple[str, ...]]:
        """Each item's values, such as its genres."""
        return [tuple(set(parts or ()) - {""}) for parts in _split(self._folded).to_list()]

    def _holders_of(self, value: str) -> Positions:
        folded = without_point(unicodedata.normalize("NFC", value).strip().lower())
        holders = self._holders.get(folded, np.empty(0, np.int32))
        if (number := _as_number(value)) is not None and not value.startswith("0"):  # 007 is a code
            return np.append(holders, np.flatnonzero(self._numbers == number))
        return holders

    def _compared(self, sign: str, value: str) -> Mask:
        if (limit := _as_number(value)) is not None:
            amounts, unit = self._numbers, "numbers"
        elif (limit := _as_day(value)) is not None:
            amounts, unit = self._days, "dates such as 2024-03-31"
        else:
            problem = f"takes a number or a date such as 2024-03-31 after {sign}, not {value!r}."
            raise OptionError("where", problem)
        if np.isnan(amounts).all():
            raise OptionError("where", f"cannot compare {self._name} with {value}: it holds no {unit}.")
        return np.asarray(_ORDERS[sign](amounts, limit))

    @cached_property
    def _folded(self) -> pl.Series:
        return self._written.str.to_lowercase().str.replace(r"^(-?\d+)\.0+$", "$1")

    @cached_property
    def _holders(self) -> dict[str, Positions]:
        """The items that have each value, as their whole cell or as a part of it."""
        cells = pl.DataFrame({"whole": self._folded, "parts": _split(self._folded)}).with_row_index("item")
        pairs = cells.select("item", value=pl.concat_list("whole", "parts")).explode("value").drop_nulls()
        groups = pairs.group_by("value").agg("item")
        return {value: np.array(items, np.int32) for value, items in groups.iter_rows()}

    @cached_property
    def _spellings(self) -> list[str]:
        return _split(self._written).explode().drop_nulls().unique().sort().to_list()

    @cached_property
    def _numbers(self) -> Floats:
        """Also prices as people write them: £1,299.00, or 5,99 €."""
        bare = self._written.str.replace_all(r"[\p{Sc}\s]", "")
        with_comma = bare.str.replace_all(".", "", literal=True).str.replace(",", ".")
        with_point = bare.str.replace_all(r",(\d{3})", "$1")
        plain = with_comma.zip_with(bare.str.contains(r"^-?[\d.]+,\d{1,2}$").fill_null(False), with_point)
        return plain.cast(pl.Float64, strict=False).to_numpy()

    @cached_property
    def _days(self) -> Floats:
        digits = self._written.str.extract(_DATE, 0).str.replace_all("-", "")
        return digits.cast(pl.Float64).to_numpy()


def _split(cells: pl.Series) -> pl.Series:
    return cells.str.replace_all(_SEPARATOR, "|").str.split("|")


def _as_number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", text) else None


def _as_day(text: str) -> float | None:
    """2024-03-31 as 20240331, which sorts as the dates do."""
    return float(text.replace("-", "")) if re.fullmatch(_DATE, text) else None
