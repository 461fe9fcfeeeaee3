"""The named similarities, as weightings of the one product. Users and items share this code, transposed."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from simfuse.arrays import product_kernel
from simfuse.arrays.centring import centred_values, inverse_norms
from simfuse.arrays.product import Formula, Product, Side
from simfuse.arrays.sparse import Sparse
from simfuse.data.ratings import Ratings
from simfuse.runtime.jit import Floats, Positions

Axis = Literal["users", "items"]
Name = Literal["cosine", "pearson", "adjusted-cosine", "jaccard"]
Overlap = Literal["shared", "all"]

# Centred ratings that should cancel leave this much behind, and that must not vote.
_CENTRING_RESIDUE = 3e-7
_NOISY_BITS = 4  # of a similarity between centred ratings, which are themselves rounded


@dataclass(frozen=True)
class Similarity:
    """Clicks have no values to centre, so on them every name but `jaccard` is the cosine with whole norms."""

    name: Name = "cosine"
    overlap: Overlap = "all"
    shrinkage: float = 0.0
    min_similarity: float = 0.0
    min_overlap: int = 1

    def learn(self, ratings: Ratings, axis: Axis) -> dict[str, Any]:
        """The training users or items, ready to be compared with."""
        profiles, index = ratings.rated, ratings.rated_by_item
        if axis == "items":
            profiles, index = index, profiles
        kind, centring = self._reading(ratings.explicit)
        feature_centres = np.nan_to_num(index.row_means()) if centring == "other" else np.zeros(index.height)
        if centring:
            own_centres = _own_centres(profiles, centring)
            index = index.with_values(centred_values(index, feature_centres, own_centres))
        scale = _left_side(profiles, feature_centres, kind, centring).scale
        return {
            "index": index,
            "scale": scale,
            "feature_centres": feature_centres,
            "explicit": ratings.explicit,
        }

    def compare(self, space: dict[str, Any], profiles: Sparse, own: Positions, hidden: Positions) -> Product:
        """These rows against all that `learn` prepared."""
        kind, centring = self._reading(space["explicit"])
        centred = centring or kind == product_kernel.SHARED_PEARSON
        above = max(self.min_similarity, _CENTRING_RESIDUE if centred else 0.0)
        noisy_bits = _NOISY_BITS if centring else 0
        formula = Formula(kind, float(self.shrinkage), self.min_overlap, float(above), noisy_bits)
        left = _left_side(profiles, space["feature_centres"], kind, centring)
        return Product(left, Side(space["index"], space["scale"]), formula, own, hidden)

    def _reading(self, explicit: bool) -> tuple[int, str]:
        """The product's formula, and whose means are taken off first: "own", "other" or none."""
        if self.name == "jaccard":
            return product_kernel.JACCARD, ""
        if not explicit:
            return product_kernel.SCALED, ""
        if self.name == "pearson" and self.overlap == "shared":
            return product_kernel.SHARED_PEARSON, ""
        kind = product_kernel.SHARED_COSINE if self.overlap == "shared" else product_kernel.SCALED
        return kind, {"cosine": "", "pearson": "own", "adjusted-cosine": "other"}[self.name]


def _own_centres(profiles: Sparse, centring: str) -> Floats:
    return np.nan_to_num(profiles.row_means()) if centring == "own" else np.zeros(profiles.height)


def _left_side(profiles: Sparse, feature_centres: Floats, kind: int, centring: str) -> Side:
    if kind == product_kernel.JACCARD:
        return Side(profiles, profiles.lengths().astype(np.float64))
    if centring:
        profiles = profiles.with_values(
            centred_values(profiles, _own_centres(profiles, centring), feature_centres)
        )
    return Side(profiles, inverse_norms(profiles))
