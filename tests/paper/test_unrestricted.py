from math import hypot

import pytest

from simfuse.paper.unrestricted import UnrestrictedFusion
from tests import reference
from tests.samples import frame, random_users


def slow_prediction(users, user, item, user_weight, smoothing, k):
    items = reference.transposed(users)
    user_mean, item_mean = reference.means(users), reference.means(items)
    s_u = reference.nearest(users, user, users, k, name="cosine", overlap="all")
    s_i = reference.nearest(items, item, items, k, name="adjusted-cosine", overlap="shared")
    sources = [
        (user_weight * (1 - smoothing), {(v, item): s for v, s in s_u.items()}),
        ((1 - user_weight) * (1 - smoothing), {(user, j): s for j, s in s_i.items()}),
        (smoothing, {(v, j): 1 / hypot(1 / s_u[v], 1 / s_i[j]) for v in s_u for j in s_i}),
    ]
    total = shares = 0.0
    for share, cells in sources:
        known = {(v, j): s for (v, j), s in cells.items() if j in users[v]}
        shares += share * bool(known)
        for (v, j), s in known.items():
            predicted = users[v][j] - (user_mean[v] - user_mean[user]) - (item_mean[j] - item_mean[item])
            total += share * s / sum(known.values()) * predicted
    return reference.clipped(users, total / shares if shares else user_mean[user])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("user_weight", "smoothing", "k"), [(0.7, 0.7, 3), (0.7, 0.7, 50), (0.7, 0, 2), (1, 0, 3), (0, 0, 3)]
)
def test_agrees_with_the_slow_formula(seed, user_weight, smoothing, k):
    users = random_users(seed, users=12, items=10, density=0.5)
    items = sorted(reference.transposed(users))
    model = UnrestrictedFusion(k=k, user_weight=user_weight, smoothing=smoothing).fit(frame(users))
    expected = [
        slow_prediction(users, user, item, user_weight, smoothing, k) for user in users for item in items
    ]
    predicted = model.predict(frame(dict.fromkeys(users, items)))["prediction"]
    assert predicted.to_list() == pytest.approx(expected, abs=1e-4)
