"""The softmax model of held-out choices, and the weights that fit it best.

A prior holds the weights near the usual ones, and near those of the next length, so that little data moves
them little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simfuse.runtime.jit import Floats, Mask, Values

_PULL_TO_USUAL, _PULL_TO_NEXT_LENGTH = 1.0, 3.0  # in held-out choices
_MOST_STEPS, _MOST_HALVINGS = 12, 8
_SETTLED = 2e-3  # the gain in log-likelihood for each choice, under which Newton's method stops


class Examples(NamedTuple):
    """A row for each user who chose one of their candidates."""

    features: Values  # users × curves × candidates
    chosen: Values  # users × candidates
    listed: Mask  # users × candidates, since a user may have fewer than the others
    blend: Values  # users × lengths


def best_weights(examples: Sequence[Examples], usual: Floats, least: Floats) -> Floats:
    """Lengths × curves, like `usual`, with no curve's weight under its `least`.

    This is Newton's method. Each step is a least-squares problem, which keeps the weights above their bounds.
    """
    from scipy.optimize import nnls

    lengths, curves = usual.shape
    usual, least = usual.ravel(), np.tile(least, lengths)
    differences = np.diff(np.eye(lengths), axis=0)[1:]  # an empty history is like no other
    pulls = _PULL_TO_USUAL * np.eye(lengths) + _PULL_TO_NEXT_LENGTH * differences.T @ differences
    prior = np.kron(pulls, np.eye(curves))
    choice_count = sum(float(part.chosen.sum()) for part in examples)

    def posterior(weights: Floats) -> tuple[float, Sequence[Values]]:
        chances, likelihoods = zip(*(_softmax(part, weights) for part in examples), strict=True)
        return float(sum(likelihoods) - (weights - usual) @ prior @ (weights - usual) / 2), chances

    weights, (best, chances) = usual, posterior(usual)
    for _step in range(_MOST_STEPS):
        slopes, curvatures = zip(*map(_derivatives, examples, chances, strict=True), strict=True)
        slope = sum(slopes) - prior @ (weights - usual)
        root = np.linalg.cholesky(sum(curvatures) + prior).T
        target = root @ (weights - least) + np.linalg.solve(root.T, slope)
        step = least + nnls(root, target, maxiter=100 * len(usual))[0] - weights
        promised = slope @ step / 2
        for _halving in range(_MOST_HALVINGS):
            reached, new_chances = posterior(weights + step)
            if reached >= best:
                weights, best, chances = weights + step, reached, new_chances
                break
            step /= 2
        if promised <= _SETTLED * choice_count:
            break
    return np.where(np.abs(weights) < 1e-9, 0, weights).reshape(lengths, curves)


def _softmax(examples: Examples, weights: Floats) -> tuple[Values, float]:
    """Each candidate's chance, and the log-likelihood of what was chosen."""
    blended = examples.blend @ weights.reshape(examples.blend.shape[1], -1).astype(np.float32)
    scores = np.where(examples.listed, (blended[:, None] @ examples.features)[:, 0], np.float32(-1e4))
    scores -= scores.max(1, keepdims=True)
    chances = np.exp(np.maximum(scores, -50))  # any smaller would be slow to multiply
    totals = chances.sum(1, keepdims=True)
    likelihood = (examples.chosen * (scores - np.log(totals))).sum(dtype=np.float64)
    return np.asarray(chances / totals, np.float32), float(likelihood)


def _derivatives(examples: Examples, chances: Values) -> tuple[Floats, Floats]:
    """The gradient of the log-likelihood, and minus its Hessian."""
    features, chosen, _, shares = examples
    expected = chances * chosen.sum(1, keepdims=True)
    slope = shares.T @ (features @ (chosen - expected)[:, :, None])[:, :, 0]
    spread = features - features @ chances[:, :, None]
    spread *= np.sqrt(expected)[:, None]
    lengths, size = shares.shape[1], features.shape[1]
    by_user = (spread @ spread.transpose(0, 2, 1)).reshape(len(features), size * size)
    pairs_of_lengths = (shares[:, :, None] * shares[:, None]).reshape(len(features), lengths * lengths)
    curvature = (pairs_of_lengths.T @ by_user).reshape(lengths, lengths, size, size).transpose(0, 2, 1, 3)
    return slope.ravel().astype(np.float64), curvature.reshape(lengths * size, -1).astype(np.float64)
