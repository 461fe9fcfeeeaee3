"""Each comparator against its formula, written as slow loops over `{user: {item: rating}}`."""

from math import exp, prod, sqrt
from statistics import fmean

import numpy as np
import pytest

import simfuse as sf
from simfuse.measures.splits import Holdout
from simfuse.model.scorer import Scorer
from simfuse.paper.comparators import COMPARATORS, PCC, SCBPCC, AspectModel, PersonalityDiagnosis
from tests import reference
from tests.samples import frame, random_users

ITEMS = range(10)


def deviations(ratings):
    return {item: rating - fmean(ratings.values()) for item, rating in ratings.items()}


def pearson(x, y):
    shared = x.keys() & y.keys()
    norms = sqrt(sum(x[item] ** 2 for item in shared) * sum(y[item] ** 2 for item in shared))
    return sum(x[item] * y[item] for item in shared) / norms if norms > 1e-9 else 0.0


def voted(history, votes):
    votes = [(weight, deviation) for weight, deviation in votes if weight > 1e-9]
    shift = sum(w * d for w, d in votes) / sum(w for w, _ in votes) if votes else 0.0
    return fmean(history.values()) + shift


def pcc(users):
    rows = [deviations(ratings) for ratings in users.values()]
    return lambda history, item: voted(
        history, [(pearson(deviations(history), row), row[item]) for row in rows if item in row]
    )


def personality_diagnosis(users, sigma):
    levels = sorted({rating for ratings in users.values() for rating in ratings.values()})
    sigma *= (levels[-1] - levels[0]) / 4

    def g(x, y):
        if y is None:
            return 1 / len(levels)
        bell = {level: exp(-((level - y) ** 2) / (2 * sigma**2)) for level in levels}
        return bell[x] / sum(bell.values())

    def chance(history, item, rating):
        return sum(
            g(rating, other.get(item)) * prod(g(r, other.get(j)) for j, r in history.items())
            for other in users.values()
        )

    return lambda history, item: max(levels, key=lambda rating: chance(history, item, rating))


def aspect_model(users, classes, passes):
    common = fmean(d**2 for ratings in users.values() for d in deviations(ratings).values())
    every_class = range(classes)

    def standardised(ratings):
        spread = sqrt((sum(d**2 for d in deviations(ratings).values()) + 5 * common) / (len(ratings) + 5))
        return {item: d / spread for item, d in deviations(ratings).items()}, spread

    def posteriors(scores, mixture):
        joint = {
            i: [
                mixture[z] * exp(-((x - mean[i, z]) ** 2) / (2 * var[i, z])) / sqrt(var[i, z])
                for z in every_class
            ]
            for i, x in scores.items()
        }
        return {i: [part / sum(parts) for part in parts] for i, parts in joint.items()}

    def mixture_of(posterior):
        return [fmean(parts[z] for parts in posterior.values()) for z in every_class]

    scores = {user: standardised(ratings)[0] for user, ratings in users.items()}
    start = np.random.default_rng(0).dirichlet(np.ones(classes), len(users))
    posterior = {
        user: dict.fromkeys(users[user], mixture) for user, mixture in zip(users, start, strict=True)
    }
    mean, var = {}, {}
    for _ in range(passes):
        for i in ITEMS:
            for z in every_class:
                raters = [(posterior[user][i][z], scores[user][i]) for user in users if i in users[user]]
                weight = 1 + sum(w for w, _ in raters)
                mean[i, z] = sum(w * x for w, x in raters) / weight
                var[i, z] = (1 + sum(w * (x - mean[i, z]) ** 2 for w, x in raters)) / weight
        posterior = {user: posteriors(scores[user], mixture_of(posterior[user])) for user in users}

    def predict(history, item):
        (given, spread), mixture = standardised(history), [1 / classes] * classes
        for _ in range(passes):
            mixture = mixture_of(posteriors(given, mixture))
        return fmean(history.values()) + spread * sum(mixture[z] * mean[item, z] for z in every_class)

    return predict


def scbpcc(users, clusters, k):
    rows = {user: deviations(ratings) for user, ratings in users.items()}
    centroids = list(rows.values())[:clusters]
    for _ in range(10):
        cluster = {
            u: max(range(clusters), key=lambda c: round(pearson(rows[u], centroids[c]), 9)) for u in rows
        }
        members = [{u: rows[u] for u in rows if cluster[u] == c} for c in range(clusters)]
        centroids = [reference.means(reference.transposed(group)) for group in members]
    filled = {u: {i: rows[u].get(i, centroids[cluster[u]].get(i, 0.0)) for i in ITEMS} for u in rows}
    weight = {u: {i: 0.65 if i in rows[u] else 0.35 for i in ITEMS} for u in rows}

    def predict(history, item):
        s = {u: pearson(deviations(history), {i: weight[u][i] * filled[u][i] for i in ITEMS}) for u in rows}
        nearest = sorted(rows, key=lambda u: -round(s[u], 9))[:k]
        return voted(history, [(s[u] * weight[u][item], filled[u][item]) for u in nearest])

    return predict


@pytest.mark.parametrize("values", [(1, 2, 3, 4, 5), (-10, -2.5, 0, 10)], ids=["stars", "signed"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("method", "slow", "settings"),
    [
        (PCC, pcc, {}),
        (PersonalityDiagnosis, personality_diagnosis, {"sigma": 2.5}),
        (PersonalityDiagnosis, personality_diagnosis, {"sigma": 0.7}),
        (AspectModel, aspect_model, {"classes": 3, "passes": 6}),
        (SCBPCC, scbpcc, {"clusters": 3, "k": 4}),
    ],
)
def test_agrees_with_the_slow_formula(method, slow, settings, seed, values):
    users = random_users(seed, users=16, items=len(ITEMS), values=values)
    histories = random_users(seed + 100, users=6, items=len(ITEMS), density=0.4, values=values)
    given = {100 + user: ratings for user, ratings in histories.items()}
    asked = {user: dict.fromkeys(ITEMS, 0) for user in given}
    holdout = Holdout(*(sf.read(frame(part), feedback="explicit") for part in (users, asked, given)))
    scorer = Scorer.fit(method(**settings), holdout.train)
    predict = slow(users, **settings)
    expected = [
        reference.clipped(users, predict(history, item)) for history in given.values() for item in ITEMS
    ]
    assert scorer.estimate(holdout.histories, holdout.rows, holdout.items).value == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("method", [PCC(), PersonalityDiagnosis(), SCBPCC(smoothing=0)])
def test_nobody_is_their_own_neighbour(method):
    model = method.fit(frame({"a": {"x": 1, "y": 5}, "b": {"z": 3}}))
    assert model.predict(frame({"a": ["x", "y"]}))["source"].to_list() == ["user-mean"] * 2


@pytest.mark.parametrize("name", COMPARATORS)
def test_equal_ratings_and_newcomers_get_finite_predictions(name):
    model = COMPARATORS[name].fit(frame(random_users(0, values=[3])), feedback="explicit")
    assert model.predict(frame({0: [0, 1], 99: [0, 99]}))["prediction"].to_list() == [3.0] * 4


def test_personality_diagnosis_survives_a_history_whose_likelihood_underflows():
    alternating = {item: 1 + 4 * (item % 2) for item in range(3000)}
    opposite = {item: 6 - rating for item, rating in alternating.items()}
    model = PersonalityDiagnosis().fit(
        frame({0: alternating, 1: alternating | {-1: 5}, 2: opposite | {-1: 1}})
    )
    assert model.predict(frame({0: [-1]}))["prediction"].to_list() == [5.0]
