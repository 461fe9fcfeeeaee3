"""The paper's claims, in our words. Each is a set of comparisons on a run's results, and those give the verdict."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from simfuse.paper.comparators import COMPARATORS
from simfuse.paper.experiments import READINGS
from simfuse.paper.measurements import Curve, Measured, Measurements
from simfuse.paper.predictors import ITEM_NORMS, NEIGHBOURS
from simfuse.runtime.jit import Floats

HOLDS, IN_PART, FAILS, UNTESTED = "holds", "holds in part", "does not hold", "not tested"

# Where the paper puts the best settings. It gives δ as 0.8, and we allow a step each way.
BEST_USER_WEIGHT, BEST_SMOOTHING, BEST_K = (0.6, 0.9), (0.7, 0.9), (50, 100)
_ABOUT_HALF = 0.4, 0.6
_STANDARD_ERRORS = 1.96  # a 95% interval
_LEAST_MARGIN = 0.001  # the paper's own figures are no finer


class Finding(NamedTuple):
    agreements: Sequence[bool]  # for each comparison, whether it went the paper's way
    evidence: str
    narrow: Sequence[bool] = ()  # for each comparison, whether its margin is within chance

    @classmethod
    def of(cls, margins: Sequence[Floats], evidence: str) -> Finding:
        """Each margin is a difference of `Measured.samples`, positive where it goes the paper's way."""
        narrow = [abs(one[0]) < max(_STANDARD_ERRORS * one[1:].std(), _LEAST_MARGIN) for one in margins]
        return cls([bool(one[0] > 0) for one in margins], evidence, narrow)

    @property
    def verdict(self) -> str:
        return _verdict(self.agreements)

    @property
    def within_chance(self) -> bool:
        """Whether the verdict depends on which way the narrow margins fall."""
        if not any(self.narrow):
            return False
        at_best, at_worst = (np.where(self.narrow, way, self.agreements).tolist() for way in (True, False))
        return _verdict(at_best) != _verdict(at_worst)


def _verdict(agreements: Sequence[bool]) -> str:
    if not agreements:
        return UNTESTED
    if all(agreements):
        return HOLDS
    return IN_PART if fmean(agreements) >= 0.5 else FAILS


class Judgement(NamedTuple):
    claim: str
    source: str
    findings: list[Finding]  # under each of READINGS, or of ITEM_NORMS
    seeds_agreeing: list[int]  # for each finding, the seeds that give its verdict on their own

    @property
    def changes(self) -> bool:
        return self.findings[0].verdict != self.findings[1].verdict


Test = Callable[[Measurements], Finding]

_NOTHING = Finding([], "This data has no ratings to test it on.")


def judge_models(results: Measurements) -> list[Judgement]:
    """With neighbours restricted as in Eq. 1 and 4, and without."""
    readings, judgements = [results.read_as(reading) for reading in READINGS], []
    for claim, source, test in _MODEL_CLAIMS:
        findings = [test(reading) for reading in readings]
        agreeing = [
            sum(test(reading.of_seed(seed)).verdict == finding.verdict for seed in results.seeds)
            for reading, finding in zip(readings, findings, strict=True)
        ]
        judgements.append(Judgement(claim, source, findings, agreeing))
    return judgements


def judge_predictors(results: Measurements) -> list[Judgement]:
    """With each kind of item norms. Tables 1 and 2 have no seeds, and their neighbours are never restricted."""
    judgements = []
    for claim, source, column, test in _PREDICTOR_CLAIMS:
        tables = (results.predictors.filter(item_norms=norms).drop_nulls(column) for norms in ITEM_NORMS)
        cells = [
            {row[:2]: row[2] for row in table["user_rank", "item_rank", column].rows()} for table in tables
        ]
        judgements.append(Judgement(claim, source, [test(table) for table in cells], []))
    return judgements


def _gains(better: Curve, *rivals: Curve) -> list[Floats]:
    """At each point, by how much the first curve lies below the lowest of the others."""
    return [_lowest(rival[point] for rival in rivals) - one.samples for point, one in better.items()]


def _lowest(points: Iterable[Measured]) -> Floats:
    return min(points, key=lambda point: point.mae).samples


def _wins(gains: Sequence[Floats], of: str) -> Finding:
    if not gains:
        return _NOTHING
    wins, mean = sum(gain[0] > 0 for gain in gains), fmean(gain[0] for gain in gains)
    average = f"{abs(mean):.4f} {'better' if mean > 0 else 'worse'}"
    return Finding.of(gains, f"Better in {wins} of {len(gains)} {of}; on average {average}.")


def _best(curve: Curve) -> float:
    best: float = min(curve, key=lambda point: curve[point].mae)
    return best


def _optima(curves: Sequence[Curve], name: str, within: tuple[float, float]) -> Finding:
    if not curves:
        return _NOTHING
    low, high = within
    margins = [
        _lowest(one for point, one in curve.items() if not low <= point <= high)
        - _lowest(one for point, one in curve.items() if low <= point <= high)
        for curve in curves
    ]
    evidence = f"Best {name}: {', '.join(f'{_best(curve):g}' for curve in curves)}."
    if (cost := -min(margin[0] for margin in margins)) > 0:
        evidence += f" Keeping to the paper's range costs up to {cost:.4f}."
    return Finding.of(margins, evidence)


def beats(where: str, *methods: str) -> Test:
    """Whether the first method beats the best of the others, at each point of this table or figure."""
    points = "cells" if where == "table3" else "points"
    return lambda results: _wins(_gains(*(results.curve(where, name) for name in methods)), points)


def _beats_comparators(results: Measurements) -> Finding:
    sf2, *rivals = (results.curve("table4", name) for name in ("sf2", *COMPARATORS))
    finding = _wins(_gains(sf2, *rivals), "cells, against the best of the four")
    ahead = [
        f"{name.upper()} in {count}"
        for name, rival in zip(COMPARATORS, rivals, strict=True)
        if (count := sum(gain[0] > 0 for gain in _gains(rival, sf2)))
    ]
    return finding._replace(evidence=finding.evidence + (f" Behind {', '.join(ahead)}." if ahead else ""))


def _mixing_helps(results: Measurements) -> Finding:
    curves = [curve.values() for curve in results.weight_curves("sf1").values()]
    return _wins([_lowest([items, users]) - _lowest(mixes) for items, *mixes, users in curves], "curves")


def _best_user_weight(results: Measurements) -> Finding:
    return _optima(list(results.weight_curves("sf1").values()), "λ", BEST_USER_WEIGHT)


def _rare_items_lean_on_users(results: Measurements) -> Finding:
    """The margin is what rare items gain from their best λ above that of all items, or lose by it."""
    curves, margins, told = results.weight_curves("sf1"), [], []
    for (given, limit), rare in curves.items():
        if limit:
            usual = _best(curves[given, None])
            higher = [one for weight, one in rare.items() if weight > usual] or [rare[usual]]
            margins.append(_lowest(one for weight, one in rare.items() if weight <= usual) - _lowest(higher))
            told.append(f"{_best(rare):g} against {usual:g} given {given}")
    return Finding.of(margins, f"Best λ: {'; '.join(told)}.") if margins else _NOTHING


def _best_smoothing(results: Measurements) -> Finding:
    curves = [curve for (_, limit), curve in results.weight_curves("sf2").items() if limit]
    return _optima(curves, "δ", BEST_SMOOTHING)


def _best_neighbourhood(results: Measurements) -> Finding:
    return _optima([results.curve("figure3", "sf2")], "size", BEST_K)


def _gain_grows_with_sparsity(results: Measurements) -> Finding:
    sf2 = results.curve("figure4c", "sf2")
    gains = _gains(sf2, results.curve("figure4c", "sf1"))
    growth = [sparser - denser if denser[0] > 0 else sparser for sparser, denser in pairwise(gains)]
    return Finding.of(
        growth,
        f"SF2's lead goes from {gains[-1][0]:+.3f} with every rating to {gains[0][0]:+.3f} with {min(sf2):.0%}; "
        f"it is positive and growing at {sum(step[0] > 0 for step in growth)} of {len(growth)} steps.",
    )


def _half_available(shares: Mapping[tuple[int, int], float]) -> Finding:
    users = [share for (_, item), share in shares.items() if not item]
    rest = [share for (_, item), share in shares.items() if item]
    evidence = f"{fmean(users):.0%} exist on the item itself, and {fmean(rest):.0%} on similar items."
    return Finding([_ABOUT_HALF[0] <= share <= _ABOUT_HALF[1] for share in shares.values()], evidence)


def _nearer_is_better(errors: Mapping[tuple[int, int], float]) -> Finding:
    steps = [((rank, 0), (rank + 1, 0)) for rank in range(1, NEIGHBOURS)]
    steps += [((0, rank), (0, rank + 1)) for rank in range(1, NEIGHBOURS)]
    gains = [errors[far] - errors[near] for near, far in steps if near in errors and far in errors]
    better = [gain > 0 for gain in gains]
    evidence = f"Better in {sum(better)} of {len(better)} steps from a neighbour to the one before."
    return Finding(better, evidence) if gains else _NOTHING


def _third_source_is_weakest(errors: Mapping[tuple[int, int], float]) -> Finding:
    kinds = (True, False), (False, True), (True, True)
    sources = [
        [mae for (user, item), mae in errors.items() if (user > 0, item > 0) == kind] for kind in kinds
    ]
    if not all(sources):
        return _NOTHING
    users, items, both = map(fmean, sources)
    evidence = (
        f"Mean MAE {both:.3f}, against {users:.3f} for similar users and {items:.3f} for similar items."
    )
    return Finding([both > users, both > items], evidence)


_MODEL_CLAIMS: list[tuple[str, str, Test]] = [
    ("SF1 beats the user-based and item-based methods.", "Table 3", beats("table3", "sf1", "ubvs", "ibvs")),
    ("SF2 beats the user-based and item-based methods.", "Table 3", beats("table3", "sf2", "ubvs", "ibvs")),
    ("The third source helps: SF2 beats SF1.", "Table 3", beats("table3", "sf2", "sf1")),
    ("SF2 beats SCBPCC, AM, PD and PCC.", "Table 4", _beats_comparators),
    ("A mix of users and items beats either alone.", "Figure 2a", _mixing_helps),
    ("The best λ is between 0.6 and 0.9.", "Figure 2a", _best_user_weight),
    ("Rarely rated items need a higher λ than others.", "Figure 2a", _rare_items_lean_on_users),
    ("On rarely rated items, the best δ is near 0.8.", "Figure 2b", _best_smoothing),
    ("The best neighbourhood holds 50 to 100.", "Figure 3", _best_neighbourhood),
    ("SF1 beats the plain average of UBVS and IBVS.", "Figure 4a", beats("figure4a", "sf1", "average")),
    ("It does so on rarely rated items too.", "Figure 4b", beats("figure4b", "sf1", "average")),
    ("SF2 gains on SF1 as the training data thins.", "Figure 4c", _gain_grows_with_sparsity),
]
_PREDICTOR_CLAIMS: list[tuple[str, str, str, Callable[[Mapping[tuple[int, int], float]], Finding]]] = [
    ("About half of the nearest neighbours' ratings exist.", "Table 1", "available", _half_available),
    ("A nearer neighbour predicts better.", "Table 2", "mae", _nearer_is_better),
    ("Similar users on similar items are the weakest source.", "Table 2", "mae", _third_source_is_weakest),
]
