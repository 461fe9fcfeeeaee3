"""Finds items by their titles: exactly, or as someone might type them."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from simfuse.data.ids import Ids
from simfuse.errors import SimfuseError
from simfuse.runtime.jit import Floats, Positions

_YEAR = r"\s*\(\d{4}\)$"
_TRAILING_ARTICLE = r"^(.*), (the|a|an)( \(.*)?$"
_LEADING_ARTICLE = r"^(the|a|an) "

_LONGEST_SEARCH = 200
_MOST_WORDS = 12
_LETTERS_PER_SLIP = 3  # a slip is a letter added, dropped, changed or swapped with the next
_MOST_SLIPS = 2
_LEAST_LIKENESS = 70  # of 100


@dataclass(frozen=True, eq=False)
class TitleIndex:
    ids: Ids
    titles: pl.Series

    def find(self, text: str) -> int | str | None:
        """The item with this title: as written, or else in any letter case, or else without its year."""
        titles, wanted = self.titles, _fold(pl.Series([text]))[0]
        found = self._by_name.get(re.sub(_YEAR, "", wanted), [])
        exact = [at for at in found if titles[at] == text]
        folded = [at for at in found if self._folded[at] == wanted]
        found = exact or folded or ([] if re.search(_YEAR, wanted) else found)
        if len(found) > 1:
            choices = ", ".join(f"{self.ids[at]} for {titles[at]!r}" for at in found[:10])
            raise SimfuseError(f"{len(found)} items have the title {text!r}; give an id: {choices}.")
        return self.ids[found[0]] if found else None

    def search(self, text: str, n: int = 10, popularity: Floats | None = None) -> Positions:
        """The positions of the titles that hold these words, or else of the nearest spellings.

        The best kind of match comes first, and within a kind the title with the most `popularity`.
        """
        typed = _searchable(_fold(pl.Series([text[:_LONGEST_SEARCH]]))).row(0, named=True)
        words = typed["words"].split()[:_MOST_WORDS]
        if not words:
            return np.empty(0, np.int32)
        titles = self._searchable.with_columns(popularity=0 if popularity is None else pl.Series(popularity))
        found = _matches(titles, words)
        if found.is_empty():
            found = self._near_misses(titles, words, typed["name"])
        ranked = found.sort("grade", -pl.col("popularity"), pl.col("words").str.len_chars(), "position")
        return ranked["position"].head(n).cast(pl.Int32).to_numpy()

    def _near_misses(self, titles: pl.DataFrame, words: list[str], name: str) -> pl.DataFrame:
        """The titles with a word much like each of these, or with much the same name as a whole."""
        from rapidfuzz import distance, fuzz, process

        has_word = []
        for word in words:
            slips = min(len(word) // _LETTERS_PER_SLIP, _MOST_SLIPS)
            near = process.extract(
                word, self._vocabulary, scorer=distance.OSA.distance, score_cutoff=slips, limit=None
            )
            spellings = [f" {word}", *(f" {spelling} " for spelling, _, _ in near)]
            has_word.append(pl.col("words").str.contains_any(spellings))
        has_words = pl.all_horizontal(has_word)
        likeness = process.cdist([name], self._names, scorer=fuzz.ratio, score_cutoff=_LEAST_LIKENESS)[0]
        is_alike = pl.col("likeness") > 0
        # Titles that are only alike come last, the most alike first.
        grade = (
            pl.when(has_words & is_alike).then(0).when(has_words).then(1).otherwise(102 - pl.col("likeness"))
        )
        return titles.with_columns(likeness=likeness).filter(has_words | is_alike).with_columns(grade=grade)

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
        return _searchable(pl.Series(self._folded, dtype=pl.String)).with_row_index("position")

    @cached_property
    def _names(self) -> list[str]:
        return self._searchable["name"].to_list()

    @cached_property
    def _vocabulary(self) -> list[str]:
        return self._searchable["words"].str.split(" ").explode().unique().to_list()


def _matches(titles: pl.DataFrame, words: list[str]) -> pl.DataFrame:
    """The titles that hold every word, each with a `grade` that is lower for a better kind of match."""
    title_words, name, joined = pl.col("words").str, pl.col("name"), "".join(words)
    best_first = [
        name == joined,
        pl.col("phrase").str.contains(" " + " ".join(words), literal=True) | name.str.starts_with(joined),
        pl.all_horizontal(title_words.contains(" " + word, literal=True) for word in words),
        pl.all_horizontal(title_words.contains(word, literal=True) for word in words),
    ]
    grade = pl.coalesce(pl.when(test).then(place) for place, test in enumerate(best_first))
    return titles.with_columns(grade=grade).drop_nulls("grade")


def _searchable(folded: pl.Series) -> pl.DataFrame:
    """Three forms without accents, punctuation or a leading article.

    For "the wall·é (2008)", `words` is " wall e 2008 ", `phrase` is " wall e" and `name` is "walle".
    """
    plain = folded.str.normalize("NFD").str.replace_all(r"\p{Mn}|'", "").str.replace(_LEADING_ARTICLE, "")
    words = " " + plain.str.replace_all(r"\W+", " ").str.strip_chars() + " "
    phrase = " " + plain.str.replace(_YEAR, "").str.replace_all(r"\W+", " ")
    name = plain.str.replace(r"\s\(.*\)$", "").str.replace_all(r"\W+", "")
    return pl.DataFrame({"words": words, "phrase": phrase, "name": name})


def _fold(titles: pl.Series) -> pl.Series:
    """Lower case, single spaces and plain quotes, with "Matrix, The" as "the matrix"."""
    plain = titles.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
    plain = plain.str.replace_many(list("‘’“”–—"), list("''\"\"--"))
    return plain.str.replace(_TRAILING_ARTICLE, "$2 $1$3")
