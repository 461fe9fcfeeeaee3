"""The paper's claims, in our words. Each is a set of comparisons on a run's results, and those give the verdict."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

from simfuse.paper.comparators import COMPARATORS
from simfuse.paper.experiments import READINGS
from simfuse.paper.predictors import ITEM_NORMS, NEIGHBOURS
from simfuse.paper.results import CELL, Measured, Results

HOLDS, IN_PART, FAILS, UNTESTED = "holds", "holds in part", "does not hold", "not tested"

# Where the paper puts the best settings. It gives δ as 0.8, and we allow a step each way.
BEST_USER_WEIGHT, BEST_SMOOTHING, BEST_K = (0.6, 0.9), (0.7, 0.9), (50, 100)
_ABOUT_HALF = 0.4, 0.6
_SIDES = "ubvs", "ibvs"

Curve = Mapping[Any, Measured]


class Finding(NamedTuple):
    agreements: Sequence[bool]  # for each comparison, whether it went the paper's way
    evidence: str

    @property
    def verdict(self) -> str:
        if not self.agreements:
            return UNTESTED
        return HOLDS if all(self.agreements) else IN_PART if fmean(self.agreements) >= 0.5 else FAILS


class Judgement(NamedTuple):
    claim: str
    source: str
    findings: list[Finding]  # under each of READINGS, or of ITEM_NORMS
    seeds_agreeing: list[int]  # for each finding, the seeds that give its verdict on their own

    @property
    def changes(self) -> bool:
        return self.findings[0].verdict != self.findings[1].verdict


_NOTHING = Finding([], "This data has no ratings to test it on.")


def judge_models(results: Results) -> list[Judgement]:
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


def judge_predictors(results: Results) -> list[Judgement]:
    """With each kind of item norms. Tables 1 and 2 have no seeds, and their neighbours are never restricted."""
    judgements = []
    for claim, source, column, test in _PREDICTOR_CLAIMS:
        tables = (results.predictors.filter(item_norms=norms).drop_nulls(column) for norms in ITEM_NORMS)
        cells = [
            {row[:2]: row[2] for row in table["user_rank", "item_rank", column].rows()} for table in tables
        ]
        judgements.append(Judgement(claim, source, [test(table) for table in cells], []))
    return judgements


def _gains(better: Curve, *rivals: Curve) -> list[float]:
    """At each point, by how much the first curve lies below the lowest of the others."""
    return [min(rival[point].mae for rival in rivals) - measured.mae for point, measured in better.items()]


def _wins(gains: Sequence[float], of: str) -> Finding:
    if not gains:
        return _NOTHING
    wins, mean = [gain > 0 for gain in gains], fmean(gains)
    average = f"{abs(mean):.3f} {'better' if mean > 0 else 'worse'}"
    return Finding(wins, f"Better in {sum(wins)} of {len(wins)} {of}; on average {average}.")


def _best(curve: Curve) -> float:
    best: float = min(curve, key=lambda point: curve[point].mae)
    return best


def _optima(curves: Sequence[Curve], name: str, within: tuple[float, float]) -> Finding:
    if not curves:
        return _NOTHING
    low, high = within
    inside = [{point: mae for point, mae in curve.items() if low <= point <= high} for curve in curves]
    cost = max(
        part[_best(part)].mae - curve[_best(curve)].mae for curve, part in zip(curves, inside, strict=True)
    )
    evidence = f"Best {name}: {', '.join(f'{_best(curve):g}' for curve in curves)}."
    evidence += f" Keeping to the paper's range costs up to {cost:.4f}." if cost else ""
    return Finding([low <= _best(curve) <= high for curve in curves], evidence)


def _cells(results: Results, table: str, *methods: str) -> list[Curve]:
    return [results.by(CELL, table, method) for method in methods]


def in_table_3(method: str, rivals: Sequence[str], results: Results) -> Finding:
    return _wins(_gains(*_cells(results, "table3", method, *rivals)), "cells")


def _beats_comparators(results: Results) -> Finding:
    sf2, *rivals = _cells(results, "table4", "sf2", *COMPARATORS)
    finding = _wins(_gains(sf2, *rivals), "cells, against the best of the four")
    ahead = [
        f"{name.upper()} in {count}"
        for name, rival in zip(COMPARATORS, rivals, strict=True)
        if (count := sum(gain > 0 for gain in _gains(rival, sf2)))
    ]
    return finding._replace(evidence=finding.evidence + (f" Behind {', '.join(ahead)}." if ahead else ""))


def _mixing_helps(results: Results) -> Finding:
    curves = [[point.mae for point in curve.values()] for curve in results.weight_curves("sf1").values()]
    return _wins([min(items, users) - min(mixes) for items, *mixes, users in curves], "curves")


def _best_user_weight(results: Results) -> Finding:
    return _optima(list(results.weight_curves("sf1").values()), "λ", BEST_USER_WEIGHT)


def _rare_items_lean_on_users(results: Results) -> Finding:
    best = {key: _best(curve) for key, curve in results.weight_curves("sf1").items()}
    pairs = {given: (weight, best[given, None]) for (given, limit), weight in best.items() if limit}
    told = "; ".join(f"{rare:g} against {every:g} given {given}" for given, (rare, every) in pairs.items())
    return (
        Finding([rare > every for rare, every in pairs.values()], f"Best λ: {told}.") if pairs else _NOTHING
    )


def _best_smoothing(results: Results) -> Finding:
    curves = [curve for (_, limit), curve in results.weight_curves("sf2").items() if limit]
    return _optima(curves, "δ", BEST_SMOOTHING)


def _best_neighbourhood(results: Results) -> Finding:
    return _optima([results.by("setting", "figure3", "sf2")], "size", BEST_K)


def _beats_average(curve: Callable[[Results, str], Curve], results: Results) -> Finding:
    return _wins(_gains(curve(results, "sf1"), curve(results, "average")), "points")


def _gain_grows_with_sparsity(results: Results) -> Finding:
    sf2, sf1 = (results.by("kept", "figure4c", method) for method in ("sf2", "sf1"))
    gains = _gains(sf2, sf1)
    grows = [sparser > max(denser, 0) for sparser, denser in pairwise(gains)]
    ends = f"SF2's lead goes from {gains[-1]:+.3f} with every rating to {gains[0]:+.3f} with {min(sf2):.0%}"
    return Finding(grows, f"{ends}; it is positive and growing at {sum(grows)} of {len(grows)} steps.")


def _half_available(shares: Mapping[tuple[int, int], float]) -> Finding:
    users = [share for (_, item), share in shares.items() if not item]
    rest = [share for (_, item), share in shares.items() if item]
    evidence = f"{fmean(users):.0%} exist on the item itself, and {fmean(rest):.0%} on similar items."
    return Finding([_ABOUT_HALF[0] <= share <= _ABOUT_HALF[1] for share in shares.values()], evidence)


def _nearer_is_better(errors: Mapping[tuple[int, int], float]) -> Finding:
    steps = [((rank, 0), (rank + 1, 0)) for rank in range(1, NEIGHBOURS)]
    steps += [(near[::-1], far[::-1]) for near, far in steps]
    gains = [errors[far] - errors[near] for near, far in steps if near in errors and far in errors]
    return _wins(gains, "steps from a neighbour to the one before")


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


_MODEL_CLAIMS: list[tuple[str, str, Callable[[Results], Finding]]] = [
    ("SF1 beats the user-based and item-based methods.", "Table 3", partial(in_table_3, "sf1", _SIDES)),
    ("SF2 beats the user-based and item-based methods.", "Table 3", partial(in_table_3, "sf2", _SIDES)),
    ("The third source helps: SF2 beats SF1.", "Table 3", partial(in_table_3, "sf2", ["sf1"])),
    ("SF2 beats SCBPCC, AM, PD and PCC.", "Table 4", _beats_comparators),
    ("A mix of users and items beats either alone.", "Figure 2a", _mixing_helps),
    ("The best λ is between 0.6 and 0.9.", "Figure 2a", _best_user_weight),
    ("Rarely rated items need a higher λ than others.", "Figure 2a", _rare_items_lean_on_users),
    ("On rarely rated items, the best δ is near 0.8.", "Figure 2b", _best_smoothing),
    ("The best neighbourhood holds 50 to 100.", "Figure 3", _best_neighbourhood),
    ("SF1 beats the plain average of UBVS and IBVS.", "Figure 4a", partial(_beats_average, Results.by_given)),
    ("It does so on rarely rated items too.", "Figure 4b", partial(_beats_average, Results.by_item_limit)),
    ("SF2 gains on SF1 as the training data thins.", "Figure 4c", _gain_grows_with_sparsity),
]
_PREDICTOR_CLAIMS: list[tuple[str, str, str, Callable[[Mapping[tuple[int, int], float]], Finding]]] = [
    ("About half of the nearest neighbours' ratings exist.", "Table 1", "available", _half_available),
    ("A nearer neighbour predicts better.", "Table 2", "mae", _nearer_is_better),
    ("Similar users on similar items are the weakest source.", "Table 2", "mae", _third_source_is_weakest),
]
