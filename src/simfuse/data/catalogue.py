"""Titles and other attributes of items, rated or not."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from simfuse.data.column_names import key
from simfuse.data.ids import Ids, as_ids, id_text
from simfuse.errors import SimfuseError, did_you_mean
from simfuse.runtime.jit import Positions

_YEAR = r"\s*\(\d{4}\)$"
_TRAILING_ARTICLE = r"^(.*), (the|a|an)( \(.*)?$"


@dataclass(frozen=True, eq=False)
class Catalogue:
    ids: Ids
    attributes: pl.DataFrame  # a row for each id, in order; `title`, if it is there, is text

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "Catalogue":
        """From a column `item` and any others, kept as text. Of two rows for one item, the later stands."""
        frame = frame.with_columns(pl.exclude("item").cast(pl.String), item=as_ids(frame["item"]))
        frame = frame.unique("item", keep="last").sort("item")
        return cls(Ids(frame["item"]), frame.drop("item"))

    @property
    def has_titles(self) -> bool:
        return "title" in self.attributes.columns

    def column(self, name: str, items: pl.Series) -> pl.Series:
        """One attribute of these items; null for an item that the catalogue lacks."""
        places = pl.Series(self.ids.locate(items))
        return self.attributes[name].gather(places.set(places < 0, None))

    def updated(self, frame: pl.DataFrame) -> "Catalogue":
        """With these rows (`item` and any attributes) added. A null leaves an item's attribute as it was."""
        new = frame.with_columns(
            pl.exclude("item").cast(pl.String), item=as_ids(frame["item"]).cast(pl.String)
        )
        old = pl.DataFrame([self.ids.values.cast(pl.String).alias("item"), *self.attributes])
        both = pl.concat([old, new], how="diagonal_relaxed")
        return Catalogue.of(both.group_by("item").agg(pl.all().drop_nulls().last()))

    def find_title(self, text: str) -> int | str | None:
        """The item with this title: as written, or else in any letter case, or else without its year."""
        if not self.has_titles:
            return None
        titles, wanted = self._titles, _fold(pl.Series([text]))[0]
        found = self._by_name.get(re.sub(_YEAR, "", wanted), [])
        exact = [at for at in found if titles[at] == text]
        folded = [at for at in found if self._folded[at] == wanted]
        found = exact or folded or ([] if re.search(_YEAR, wanted) else found)
        if len(found) > 1:
            choices = ", ".join(f"{self.ids[at]} for {titles[at]!r}" for at in found[:10])
            raise SimfuseError(f"{len(found)} items have the title {text!r}; give an id: {choices}.")
        return self.ids[found[0]] if found else None

    def search(self, text: str, n: int = 10) -> Positions:
        """The positions of the titles that hold these words, best first, and then of the nearest spellings."""
        wanted = _without_accents(_fold(pl.Series([text]))[0])
        if not self.has_titles or not wanted:
            return np.empty(0, np.int32)
        titles, name = self._searchable, pl.col("name")
        holding = titles.filter(*(name.str.contains(word, literal=True) for word in wanted.split()[:20]))
        bare = name.str.strip_prefix("the ")
        at_word = (" " + name).str.contains(" " + wanted, literal=True)
        order = (bare.str.starts_with(wanted) | name.str.starts_with(wanted), at_word)
        found = holding.sort(*(~test for test in order), name.str.len_chars(), "at")["at"].head(n).to_list()
        if not found:
            from rapidfuzz import fuzz, process

            bare_wanted = re.sub(_YEAR, "", wanted)[:200]
            for scorer in (fuzz.ratio, fuzz.WRatio):
                near = process.extract(bare_wanted, self._names, scorer=scorer, limit=n, score_cutoff=70)
                found += [at for _, _, at in near if at not in found]
        return np.array(found[:n], np.int32)

    def matching(self, where: Mapping[str, Any]) -> pl.Series:
        """The items that have, in each of these columns, one of its values. `Comedy` matches `Comedy|Drama`."""
        keep = pl.repeat(True, len(self.ids), eager=True)
        columns = {key(name): name for name in self.attributes.columns}
        for name, wanted in where.items():
            column = name if name in self.attributes.columns else columns.get(key(name))
            if column is None:
                hint = did_you_mean(name, self.attributes.columns)
                raise SimfuseError(f"The items have no column {name!r}.{hint}")
            values = wanted if isinstance(wanted, list | tuple | set) else [wanted]
            values = [unicodedata.normalize("NFC", id_text(value)).strip().lower() for value in values]
            cells = (
                self.attributes[column].cast(pl.String).str.to_lowercase().str.replace(r"^(\d+)\.0+$", "$1")
            )
            parts = cells.str.replace_all(r"\s*[|;,]\s*", "|").str.split("|")
            listed = parts.list.eval(pl.element().is_in(values)).list.any()
            keep &= (cells.is_in(values) | listed).fill_null(False)
        return self.ids.values.filter(keep)

    @cached_property
    def _titles(self) -> list[str]:
        return self.attributes["title"].fill_null("").to_list()

    @cached_property
    def _folded(self) -> list[str]:
        return _fold(self.attributes["title"].fill_null("")).to_list()

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, name in enumerate(pl.Series(self._folded, dtype=pl.String).str.replace(_YEAR, "")):
            if name:
                places[name].append(at)
        return places

    @cached_property
    def _searchable(self) -> pl.DataFrame:
        names = pl.Series(self._folded, dtype=pl.String).str.normalize("NFD").str.replace_all(r"\p{Mn}", "")
        return pl.DataFrame({"name": names}).with_row_index("at")

    @cached_property
    def _names(self) -> list[str]:
        return self._searchable["name"].str.replace(_YEAR, "").to_list()


def _fold(titles: pl.Series) -> pl.Series:
    """Lower case, single spaces and plain quotes, with "Matrix, The" as "the matrix"."""
    plain = titles.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
    plain = plain.str.replace_many(list("‘’“”–—"), list("''\"\"--"))
    return plain.str.replace(_TRAILING_ARTICLE, "$2 $1$3")


def _without_accents(text: str) -> str:
    return "".join(one for one in unicodedata.normalize("NFD", text) if unicodedata.category(one) != "Mn")
