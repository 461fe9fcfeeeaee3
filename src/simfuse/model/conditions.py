"""Conditions on the items' attributes."""

import unicodedata
from collections.abc import Mapping
from typing import Any

import polars as pl

from simfuse.data.catalogue import Catalogue
from simfuse.data.column_names import key
from simfuse.data.ids import id_text
from simfuse.errors import SimfuseError, did_you_mean


def matching(catalogue: Catalogue, where: Mapping[str, Any]) -> pl.Series:
    """The items that have, in each of these columns, one of its values. `Comedy` matches `Comedy|Drama`."""
    keep = pl.repeat(True, len(catalogue.ids), eager=True)
    columns = {key(name): name for name in catalogue.attributes.columns}
    for name, wanted in where.items():
        column = name if name in catalogue.attributes.columns else columns.get(key(name))
        if column is None:
            hint = did_you_mean(name, catalogue.attributes.columns)
            raise SimfuseError(f"The items have no column {name!r}.{hint}")
        values = wanted if isinstance(wanted, list | tuple | set) else [wanted]
        values = [unicodedata.normalize("NFC", id_text(value)).strip().lower() for value in values]
        cells = (
            catalogue.attributes[column].cast(pl.String).str.to_lowercase().str.replace(r"^(\d+)\.0+$", "$1")
        )
        parts = cells.str.replace_all(r"\s*[|;,]\s*", "|").str.split("|")
        listed = parts.list.eval(pl.element().is_in(values)).list.any()
        keep &= (cells.is_in(values) | listed).fill_null(False)
    return catalogue.ids.values.filter(keep)
