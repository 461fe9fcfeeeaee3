"""Items that nobody has yet, known only by their title or attributes.

Each borrows from its lenders: the trained items that it resembles most, by the cosine of TF-IDF vectors.
Words are weighed by the trained items alone, so one new item never changes the lenders of another.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from simfuse.arrays import sparse
from simfuse.arrays.centring import inverse_norms
from simfuse.arrays.product import Formula, Product, Side, top_products
from simfuse.arrays.sparse import Sparse
from simfuse.data.catalogue import Catalogue
from simfuse.data.ids import Ids
from simfuse.methods.similar_items.user_index import transposed_sample
from simfuse.methods.summary import descending
from simfuse.runtime.jit import Floats

# These two, and the root of the inverse document frequency, were chosen on held-out items.
LENDERS = 30
_SHARPNESS = 3  # a lender weighs its cosine to this power
_ITEMS_OF_A_TERM = 2000  # only a common term's most popular items are found through it, which bounds the work
_LONGEST_TEXT = 500  # characters of one attribute that are read
_STALE_SHARE = 0.01  # of the trained items may be described anew before all lenders are found again
_QUICK_TO_REDO = 2000  # items in the catalogue; up to here, any change finds all lenders again
_NOT_DESCRIPTIVE = ("available",)
# A word, or one character of a script that puts no spaces between words.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\w&&[^\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+"


@dataclass(frozen=True, eq=False)
class _Vocabulary:
    """The terms of the trained items, and the items that have each."""

    attributes: pl.DataFrame  # of the trained items, as they were read
    terms: Ids
    weights: Floats  # the root of each term's inverse document frequency
    items: Side  # terms × trained items, with one over each item's norm

    @classmethod
    def of(cls, attributes: pl.DataFrame, popularity: Floats) -> _Vocabulary:
        found = _terms(attributes)
        terms, columns = Ids.factorize(found["term"])
        counts = np.bincount(columns, minlength=len(terms))
        weights = np.sqrt(np.log((1 + len(popularity)) / counts))
        rows = found["row"].to_numpy()
        vectors, _ = sparse.from_entries(rows, columns, weights[columns], len(popularity), len(terms))
        order = descending(popularity)
        by_term = transposed_sample(vectors, order, _ITEMS_OF_A_TERM)
        by_term = by_term._replace(columns=order[by_term.columns])
        # An item that nobody has any more has nothing to lend.
        return cls(attributes, terms, weights, Side(by_term, inverse_norms(vectors) * (popularity > 0)))

    def nearest(self, attributes: pl.DataFrame) -> Sparse:
        """For each row, the most similar trained items and their cosines, best first."""
        found = _terms(attributes)
        rows, columns = found["row"].to_numpy(), self.terms.locate(found["term"])
        rows, columns = rows[columns >= 0], columns[columns >= 0]
        if len(rows) == 0:
            return sparse.empty(len(attributes), self.items.matrix.width)
        vectors, _ = sparse.from_entries(
            rows, columns, self.weights[columns], len(attributes), len(self.terms)
        )
        nobody = np.full(len(attributes), -1, np.int32)
        return top_products(
            Product(Side(vectors, inverse_norms(vectors)), self.items, Formula(), nobody), LENDERS
        )

    def is_stale(self, attributes: pl.DataFrame, tolerance: float) -> bool:
        """Whether more than this share of the trained items are now described otherwise."""
        if attributes.columns != self.attributes.columns:
            return True
        return float(np.mean(_fingerprints(attributes) != _fingerprints(self.attributes))) > tolerance


@dataclass(frozen=True, eq=False)
class NewItems:
    """The catalogue's items that the model was not trained on. A row may be empty: it resembles nothing."""

    ids: Ids
    resemblance: Sparse  # new × trained: the cosine with each lender, best first
    _described: pl.DataFrame | None = None
    _vocabulary: _Vocabulary | None = None

    @classmethod
    def of(
        cls, catalogue: Catalogue | None, trained: Ids, popularity: Floats, before: NewItems | None = None
    ) -> NewItems:
        """`before` is the answer for an earlier catalogue of the same model, and spares the unchanged rows."""
        nothing = cls(Ids(trained.values.clear()), sparse.empty(0, len(trained)))
        if catalogue is None:
            return nothing
        places = catalogue.ids.locate(trained.values)
        is_new = np.ones(len(catalogue.ids), bool)
        is_new[places[places >= 0]] = False
        if not is_new.any():
            return nothing
        ids = Ids(catalogue.ids.values.filter(is_new))
        attributes = catalogue.attributes.drop(_NOT_DESCRIPTIVE, strict=False)
        if attributes.width == 0 or len(trained) == 0:
            return cls(ids, sparse.empty(len(ids), len(trained)))
        described = attributes.filter(is_new)
        of_trained = attributes.select(pl.all().gather(pl.Series(places).replace(-1, None)))

        vocabulary = before and before._vocabulary
        tolerance = _STALE_SHARE if len(attributes) > _QUICK_TO_REDO else 0.0
        if before is None or not vocabulary or vocabulary.is_stale(of_trained, tolerance):
            vocabulary = _Vocabulary.of(of_trained, popularity)
            return cls(ids, vocabulary.nearest(described), described, vocabulary)
        assert before._described is not None
        rows = before.ids.locate(ids.values)
        changed = (rows < 0) | (_fingerprints(before._described)[rows] != _fingerprints(described))
        rows[changed] = len(before.ids) + np.arange(changed.sum())
        both = sparse.stack([before.resemblance, vocabulary.nearest(described.filter(changed))])
        return cls(ids, both.take(rows), described, vocabulary)

    @cached_property
    def lenders(self) -> Sparse:
        """New × trained: how much each borrows from each lender. A row sums to 1."""
        weights = self.resemblance.with_values(self.resemblance.values**_SHARPNESS)
        totals = weights.row_means() * weights.lengths()
        return weights.with_values(weights.values / np.repeat(totals, weights.lengths()))


def _terms(attributes: pl.DataFrame) -> pl.DataFrame:
    """The distinct `term`s of each `row`: the words of each attribute, marked with the attribute's place."""
    parts = []
    for place, column in enumerate(attributes):
        text = column.cast(pl.String).str.slice(0, _LONGEST_TEXT).str.normalize("NFKC").str.to_lowercase()
        words = text.str.extract_all(_WORD).list.unique().to_frame("term").with_row_index("row")
        words = words.explode("term").drop_nulls()
        parts.append(words.with_columns(term=pl.format(f"{place}:{{}}", "term")))
    return pl.concat(parts)


def _fingerprints(attributes: pl.DataFrame) -> np.ndarray:
    return attributes.hash_rows().to_numpy()
