from collections import defaultdict
from statistics import fmean

import pytest

import simfuse as sf
from simfuse.paper.predictors import ITEM_NORMS, single_predictors
from tests import reference
from tests.samples import frame, random_users


def slow_errors(users, norms):
    """Really leaves each rating out, and starts again."""
    errors = defaultdict(list)
    for user, ratings in users.items():
        for item, rating in ratings.items():
            rest = users | {user: {j: r for j, r in ratings.items() if j != item}}
            items = reference.transposed(rest)
            if not rest[user] or item not in items:
                continue
            user_mean, item_mean = reference.means(rest), reference.means(items)
            near_users = reference.nearest(rest, user, rest, 4, name="cosine", overlap="all")
            near_items = reference.nearest(items, item, items, 4, name="adjusted-cosine", overlap=norms)
            for user_rank, v in enumerate([user, *near_users]):
                for item_rank, j in enumerate([item, *near_items]):
                    if j in rest[v]:
                        predicted = (
                            rest[v][j] - (user_mean[v] - user_mean[user]) - (item_mean[j] - item_mean[item])
                        )
                        errors[user_rank, item_rank].append(abs(predicted - rating))
    return errors


@pytest.mark.parametrize("norms", ITEM_NORMS)
@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_leaving_each_rating_out(seed, norms):
    users = random_users(seed, users=14, items=12, density=0.45, values=(-3.25, 0, 1, 2.5, 4.75, 7))
    users |= {20: {0: 4.0}, 21: {1: 1.0, 99: 7.0}}  # a user and an item with one rating
    ratings = sf.read(frame(users), feedback="explicit")
    errors, table = slow_errors(users, norms), single_predictors(ratings.rated).filter(item_norms=norms)
    assert len(table) == 24
    for _, user_rank, item_rank, available, mae in table.rows():
        expected = errors[user_rank, item_rank]
        assert available == pytest.approx(len(expected) / len(ratings))
        assert mae == (pytest.approx(fmean(expected)) if expected else None)
