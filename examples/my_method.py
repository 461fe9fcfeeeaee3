"""A method of your own, in NumPy: a truncated SVD of the ratings, centred on each user's mean.

simfuse evaluate examples/films.csv --model examples.my_method.TruncatedSVD:factors=5 --model bias
"""

from dataclasses import dataclass

import numpy as np

import simfuse as sf


def deviations(rated):
    """A users × items table of each rating less its user's mean, with 0 where there is none."""
    return np.nan_to_num(rated.dense() - rated.row_means()[:, None])


@dataclass(frozen=True)
class TruncatedSVD(sf.Method):
    factors: int = 3

    def learn(self, ratings):
        directions = np.linalg.svd(deviations(ratings.rated), full_matrices=False).Vh
        return {"items": directions[: self.factors].T}

    def rate(self, learned, histories, rows, items):
        tastes = deviations(histories.rated) @ learned["items"]
        return histories.rated.row_means()[rows] + (tastes[rows] * learned["items"][items]).sum(axis=1)
