"""How far to trust each signal, for each aim and length of history.

The weights maximise a softmax likelihood of the held-out choices among each user's likeliest items. A prior
holds them near the usual weights, and near those of the next length, so that little data moves them little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simfuse.arrays.pairs import values_at
from simfuse.arrays.sparse import empty
from simfuse.arrays.top_lists import Eligible, Lists, cut, empty_lists
from simfuse.data.interactions import Aim
from simfuse.methods.base import Learned
from simfuse.methods.learned_lists.choices import Choices
from simfuse.methods.learned_lists.held_out import Cases, hold_out
from simfuse.methods.learned_lists.scoring import (
    LENGTHS,
    Evidence,
    all_scores,
    blend,
    evidence_of,
    pair_curves,
)
from simfuse.methods.learned_lists.signal_sums import SignalTable
from simfuse.methods.learned_lists.tables import EVERY_AIM, Signal
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Floats, Mask, Positions, Values

Weights = dict[str, Floats]  # for each signal's name, LENGTHS × its two curves

_FEWEST_CELLS = 300  # a smaller file keeps the usual weights
_MOST_EVENTS = 5_000_000
_NEW_CANDIDATES = {"next": 40, "soon": 100, "any": 100}  # for one choice, only the top of a list matters
_REPEAT_CANDIDATES = 40
_CASES_AT_ONCE = 128
_PULL_TO_USUAL, _PULL_TO_NEXT_LENGTH = 1.0, 3.0  # in held-out choices
_CONTEXT_LEAD, _HISTORY_SHARE = 4, 0.35  # times the usual weights, and times those of `any`
_MOST_STEPS, _MOST_HALVINGS = 12, 8
_SETTLED = 2e-3  # the gain in log-likelihood for each choice, under which Newton's method stops


class _Question(NamedTuple):
    scale: Learned
    signals: list[Signal]
    tables: list[SignalTable]
    cases: Cases
    new_candidates: int


class _Examples(NamedTuple):
    """A row for each user who chose one of their candidates."""

    features: Values  # users × the signals' curves × candidates
    chosen: Values  # users × candidates
    listed: Mask  # users × candidates, since a user may have fewer than the others
    blend: Values  # users × LENGTHS


def learn_weights(signals: Sequence[Signal], training: Training) -> dict[Aim, Weights]:
    """An aim with no held-out choices keeps the usual weights."""
    weights = {
        aim: {signal.name: _usual(signal) for signal in signals if aim in signal.aims} for aim in EVERY_AIM
    }
    if len(training.cells.columns) < _FEWEST_CELLS:
        return weights
    rest, cases = hold_out(training.thinned(_MOST_EVENTS))
    questions = {}
    for aim, asked in cases.items():
        used = [
            signal for signal in signals if aim in signal.aims and signal.learned and rest.once(signal.table)
        ]
        tables = [table for signal in used if (table := rest.once(signal.table))]
        if used:
            questions[aim] = _Question(training.scale, used, tables, asked, _NEW_CANDIDATES[aim])
    del rest
    blocks = [
        (aim, block) for aim in questions for block in blocks_of(len(cases[aim].histories), _CASES_AT_ONCE)
    ]
    examples: dict[Aim, list[_Examples]] = {aim: [] for aim in questions}
    parts = map_blocks(_examples, questions, blocks, "Trying signals")
    for (aim, _), found in zip(blocks, parts, strict=True):
        examples[aim].append(found)
    problems = [(questions[aim].signals, examples[aim]) for aim in questions]
    for aim, fitted in zip(questions, map_blocks(_fit, None, problems, "Weighing signals"), strict=True):
        weights[aim] |= fitted
    return weights


def without_times(signals: Sequence[Signal], weights: Weights) -> dict[Aim, Weights]:
    """From the weights for `any`. Nothing in such data says what comes next, so a context simply leads."""
    of_context = {
        signal.name: _CONTEXT_LEAD * _usual(signal)
        for signal in signals
        if "next" in signal.aims and signal.terms and signal.kind != Kind.REPEAT
    }
    of_history = {
        signal.name: weights[signal.name] * (_HISTORY_SHARE if signal.learned else 1)
        for signal in signals
        if signal.name in weights
    }
    return {"any": weights, "next": of_context | of_history}


def _usual(signal: Signal) -> Floats:
    return np.tile(np.array(signal.usual, np.float64), (len(LENGTHS), 1))


def _examples(questions: dict[Aim, _Question], block: tuple[Aim, slice]) -> _Examples:
    question, users = questions[block[0]], block[1]
    choices = Choices(question.scale, question.cases.histories.take(users))
    usual = np.array([_usual(signal) for signal in question.signals])
    usual[usual == 0] = 1e-9  # so that no signal is left out
    evidence = evidence_of(question.signals, question.tables, usual, choices)
    items = _candidates(question, users, choices, evidence)
    listed, wanted = items >= 0, question.cases.wanted.take(users)
    rows = np.arange(len(choices), dtype=np.int32).repeat(items.shape[1])
    chosen = np.nan_to_num(values_at(wanted, rows, items.ravel())).reshape(items.shape)
    chosen /= np.sqrt(wanted.lengths())[:, None]  # someone who chooses a great deal counts for less each time

    telling = chosen.any(1)
    rows, items = rows.reshape(items.shape)[telling].ravel(), np.maximum(items[telling], 0)
    features = np.empty((len(items), 2 * len(evidence), items.shape[1]), np.float32)
    for place, one in enumerate(evidence):
        one.terms.weights[~telling] = 0  # which skips those users
        both = pair_curves(one, rows, items.ravel(), choices.cells.width)
        if one.signal.relevance:
            both *= one.signal.relevance(choices)[rows]
        features[:, 2 * place : 2 * place + 2] = both.reshape(2, *items.shape).swapaxes(0, 1)
    return _Examples(
        features, chosen[telling], listed[telling], blend(choices.lengths[telling]).astype(np.float32)
    )


def _candidates(question: _Question, users: slice, choices: Choices, evidence: list[Evidence]) -> Positions:
    """Each user's best new items by the usual weights, then the best that they have had. Gaps hold -1."""
    height, width = len(choices), choices.cells.width
    allowed, had = np.ones(width, bool), question.cases.had.take(users)
    new = empty_lists(height, min(question.new_candidates, width))
    repeats = empty_lists(height, min(_REPEAT_CANDIDATES, width) if question.cases.repeats else 0)
    for block, scores in all_scores(evidence, height, width):
        if question.cases.repeats:
            own, own_scores = choices.cells.take(block), np.full_like(scores, np.nan)
            own_scores[own.rows(), own.columns] = scores[own.rows(), own.columns]
            cut(own_scores, Eligible(allowed, empty(len(scores), width)), rows_of(repeats, block))
        cut(scores, Eligible(allowed, had.take(block)), rows_of(new, block))
    return np.hstack([np.where(lists.filled(), lists.items, np.int32(-1)) for lists in (new, repeats)])


def rows_of(lists: Lists, block: slice) -> Lists:
    """Some of the lists, to be filled in place."""
    return Lists(lists.items[block], lists.scores[block], lists.lengths[block])


def _fit(_: None, problem: tuple[list[Signal], list[_Examples]]) -> Weights:
    """Newton's method. Each step is a least-squares problem, which keeps the weights above their bounds."""
    from scipy.optimize import nnls

    signals, examples = problem
    usual = np.hstack([_usual(signal) for signal in signals]).ravel()  # LENGTHS × curves, flattened
    least = np.tile(np.repeat([signal.least for signal in signals], 2), len(LENGTHS))
    differences = np.diff(np.eye(len(LENGTHS)), axis=0)[1:]  # an empty history is like no other
    pulls = _PULL_TO_USUAL * np.eye(len(LENGTHS)) + _PULL_TO_NEXT_LENGTH * differences.T @ differences
    prior = np.kron(pulls, np.eye(2 * len(signals)))
    choice_count = sum(float(part.chosen.sum()) for part in examples)

    def posterior(weights: Floats) -> float:
        likelihood = sum(_softmax(part, weights)[1] for part in examples)
        return float(likelihood - (weights - usual) @ prior @ (weights - usual) / 2)

    weights, best = usual, posterior(usual)
    for _step in range(_MOST_STEPS):
        slopes, curvatures = zip(*(_derivatives(part, weights) for part in examples), strict=True)
        slope = sum(slopes) - prior @ (weights - usual)
        root = np.linalg.cholesky(sum(curvatures) + prior).T
        target = root @ (weights - least) + np.linalg.solve(root.T, slope)
        step = least + nnls(root, target, maxiter=100 * len(usual))[0] - weights
        promised = slope @ step / 2
        for _halving in range(_MOST_HALVINGS):
            if (reached := posterior(weights + step)) >= best:
                weights, best = weights + step, reached
                break
            step /= 2
        if promised <= _SETTLED * choice_count:
            break
    by_signal = np.where(np.abs(weights) < 1e-9, 0, weights).reshape(len(LENGTHS), len(signals), 2)
    return {signal.name: by_signal[:, place].copy() for place, signal in enumerate(signals)}


def _softmax(examples: _Examples, weights: Floats) -> tuple[Values, float]:
    """Each candidate's chance, and the log-likelihood of what was chosen."""
    blended = examples.blend @ weights.reshape(len(LENGTHS), -1).astype(np.float32)
    scores = np.where(examples.listed, (blended[:, None] @ examples.features)[:, 0], np.float32(-1e4))
    scores -= scores.max(1, keepdims=True)
    chances = np.exp(np.maximum(scores, -50))  # any smaller would be slow to multiply
    totals = chances.sum(1, keepdims=True)
    return chances / totals, float((examples.chosen * (scores - np.log(totals))).sum(dtype=np.float64))


def _derivatives(examples: _Examples, weights: Floats) -> tuple[Floats, Floats]:
    """The gradient of the log-likelihood, and minus its Hessian."""
    features, chosen, _, shares = examples
    chances = _softmax(examples, weights)[0]
    expected = chances * chosen.sum(1, keepdims=True)
    slope = shares.T @ (features @ (chosen - expected)[:, :, None])[:, :, 0]
    spread = features - features @ chances[:, :, None]
    spread *= np.sqrt(expected)[:, None]
    lengths, size = len(LENGTHS), features.shape[1]
    by_user = (spread @ spread.transpose(0, 2, 1)).reshape(len(features), size * size)
    pairs_of_lengths = (shares[:, :, None] * shares[:, None]).reshape(len(features), lengths * lengths)
    curvature = (pairs_of_lengths.T @ by_user).reshape(lengths, lengths, size, size).transpose(0, 2, 1, 3)
    return slope.ravel().astype(np.float64), curvature.reshape(lengths * size, -1).astype(np.float64)
