"""Finds items by their titles: exactly, or as someone might type them."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from simfuse.data.ids import Ids
from simfuse.errors import SimfuseError
from simfuse.runtime.jit import Positions

_YEAR = r"\s*\(\d{4}\)$"

_TRAILING_ARTICLE = r"^(.*), (the|a|an)( \(.*)?$"


@dataclass(frozen=True, eq=False)
class TitleIndex:
    ids: Ids
    titles: pl.Series

    def find(self, text: str) -> int | str | None:
        """The item with this title: as written, or else in any letter case, or else without its year."""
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
        if not wanted:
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

    @cached_property
    def _titles(self) -> list[str]:
        return self.titles.fill_null("").to_list()

    @cached_property
    def _folded(self) -> list[str]:
        return _fold(self.titles.fill_null("")).to_list()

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
