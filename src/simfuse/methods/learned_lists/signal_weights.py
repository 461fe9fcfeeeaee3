"""How far to trust each signal, for each aim and length of history.

The weights maximise a softmax likelihood of the held-out choices among each user's likeliest items.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simfuse.arrays.pairs import values_at
from simfuse.arrays.sparse import empty
from simfuse.arrays.top_lists import Eligible, cut, empty_lists
from simfuse.data.interactions import Aim
from simfuse.methods.base import Learned
from simfuse.methods.learned_lists.choice_model import Examples, best_weights
from simfuse.methods.learned_lists.choices import Choices
from simfuse.methods.learned_lists.held_out import Cases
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
from simfuse.runtime.jit import Floats, Positions

# For each signal's name, LENGTHS × 4: its two curves on a new item, and then on one that they have had.
Weights = dict[str, Floats]

_NEW_CANDIDATES = {"next": 40, "soon": 100, "any": 100}  # for one choice, only the top of a list matters
_REPEAT_CANDIDATES = 40
_CASES_AT_ONCE = 128
_CONTEXT_LEAD, _HISTORY_SHARE = 4, 0.35  # times the usual weights, and times those of `any`


class _Question(NamedTuple):
    scale: Learned
    signals: list[Signal]
    tables: list[SignalTable]
    cases: Cases
    new_candidates: int

    @property
    def apart(self) -> list[int]:
        """The signals that get weights of their own for repeats.

        What someone has had always resembles their history, so there resemblance says far less.
        """
        return [
            place
            for place, signal in enumerate(self.signals)
            if self.cases.repeats and signal.terms and signal.kind != Kind.REPEAT
        ]


def learn_weights(signals: Sequence[Signal], rest: Training, cases: dict[Aim, Cases]) -> dict[Aim, Weights]:
    """From what `hold_out` returns. An aim with no held-out choices keeps the usual weights."""
    weights = {
        aim: {signal.name: _usual(signal) for signal in signals if aim in signal.aims} for aim in EVERY_AIM
    }
    questions = {}
    for aim, asked in cases.items():
        used = [
            signal for signal in signals if aim in signal.aims and signal.learned and rest.once(signal.table)
        ]
        tables = [table for signal in used if (table := rest.once(signal.table))]
        if used:
            questions[aim] = _Question(rest.scale, used, tables, asked, _NEW_CANDIDATES[aim])
    blocks = [
        (aim, block) for aim in questions for block in blocks_of(len(cases[aim].histories), _CASES_AT_ONCE)
    ]
    examples: dict[Aim, list[Examples]] = {aim: [] for aim in questions}
    parts = map_blocks(_examples, questions, blocks, "Trying signals")
    for (aim, _), found in zip(blocks, parts, strict=True):
        examples[aim].append(found)
    problems = [(questions[aim].signals, questions[aim].apart, examples[aim]) for aim in questions]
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
    return np.tile(np.array(signal.usual, np.float64), (len(LENGTHS), 2))


def _examples(questions: dict[Aim, _Question], block: tuple[Aim, slice]) -> Examples:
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
    features = np.zeros((len(items), len(evidence) + len(question.apart), 2, items.shape[1]), np.float32)
    for place, one in enumerate(evidence):
        one.terms.weights[~telling] = 0  # which skips those users
        both = pair_curves(one, rows, items.ravel(), choices.cells.width)
        if one.signal.relevance:
            both *= choices.once(one.signal.relevance)[rows]
        features[:, place] = both.reshape(2, *items.shape).swapaxes(0, 1)
    repeats = features[..., question.new_candidates :]
    repeats[:, len(evidence) :] = repeats[:, question.apart]
    repeats[:, question.apart] = 0
    return Examples(
        features.reshape(len(items), 2 * features.shape[1], items.shape[1]),
        chosen[telling],
        listed[telling],
        blend(choices.lengths[telling]).astype(np.float32),
    )


def _candidates(question: _Question, users: slice, choices: Choices, evidence: list[Evidence]) -> Positions:
    """Each user's best new items by the usual weights, then the best that they have had. Gaps hold -1."""
    height, width = len(choices), choices.cells.width
    allowed, had = np.ones(width, bool), question.cases.had.take(users)
    new = empty_lists(height, question.new_candidates)
    repeats = empty_lists(height, min(_REPEAT_CANDIDATES, width) if question.cases.repeats else 0)
    for block, scores in all_scores(evidence, height, width):
        if question.cases.repeats:
            own, own_scores = choices.cells.take(block), np.full_like(scores, np.nan)
            own_scores[own.rows(), own.columns] = scores[own.rows(), own.columns]
            cut(own_scores, Eligible(allowed, empty(len(scores), width)), repeats.take(block))
        cut(scores, Eligible(allowed, had.take(block)), new.take(block))
    return np.hstack([np.where(lists.filled(), lists.items, np.int32(-1)) for lists in (new, repeats)])


def _fit(_: None, problem: tuple[list[Signal], list[int], list[Examples]]) -> Weights:
    signals, apart, examples = problem
    weighed = signals + [signals[place] for place in apart]
    usual = np.hstack([_usual(signal)[:, :2] for signal in weighed])
    least = np.repeat([signal.least for signal in weighed], 2)
    fitted = best_weights(examples, usual, least).reshape(len(LENGTHS), len(weighed), 2)
    of_new = fitted[:, : len(signals)]
    of_had = of_new.copy()
    of_had[:, apart] = fitted[:, len(signals) :]
    return {
        signal.name: np.hstack([of_new[:, place], of_had[:, place]]) for place, signal in enumerate(signals)
    }
