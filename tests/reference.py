"""Each classical formula as slow, obvious loops over `{user: {item: rating}}`."""

import struct
from math import sqrt
from statistics import fmean


def transposed(rows):
    columns = {}
    for row, values in rows.items():
        for column, value in values.items():
            columns.setdefault(column, {})[row] = value
    return columns


def global_mean(users):
    return fmean(rating for ratings in users.values() for rating in ratings.values())


def means(rows):
    return {row: fmean(values.values()) for row, values in rows.items()}


def clipped(users, value):
    everything = [rating for ratings in users.values() for rating in ratings.values()]
    return min(max(value, min(everything)), max(everything))


def biases(users, damping=5, passes=10):
    items, mean = transposed(users), global_mean(users)
    item_bias = dict.fromkeys(items, 0.0)
    for _ in range(passes):
        user_bias = {
            u: sum(r - mean - item_bias[i] for i, r in rs.items()) / (len(rs) + damping)
            for u, rs in users.items()
        }
        item_bias = {
            i: sum(r - mean - user_bias[u] for u, r in rs.items()) / (len(rs) + damping)
            for i, rs in items.items()
        }
    return mean, user_bias, item_bias


def similarity(rows, a, b, name, overlap="all", shrinkage=0, min_overlap=1):
    """Between two users, or between two items if `rows` is transposed."""
    x, y = rows[a], rows[b]
    shared = [key for key in x if key in y]
    n = len(shared)
    if n < min_overlap:
        return 0.0
    if name == "jaccard":
        return n / len(x.keys() | y.keys()) * n / (n + shrinkage)
    if name == "adjusted-cosine":
        other = means(transposed(rows))
        x, y = ({key: value - other[key] for key, value in vector.items()} for vector in (x, y))
    if overlap == "shared":
        x, y = ({key: vector[key] for key in shared} for vector in (x, y))
    if name == "pearson":
        x, y = ({key: value - fmean(vector.values()) for key, value in vector.items()} for vector in (x, y))
    norms = sqrt(sum(value**2 for value in x.values()) * sum(value**2 for value in y.values()))
    return sum(x[key] * y[key] for key in shared) / norms * n / (n + shrinkage) if norms > 1e-9 else 0.0


def nearest(rows, target, candidates, k, min_similarity=0.0, **settings):
    """`{neighbour: similarity}` for the k most similar candidates. Ties go to the lower id."""
    found = [
        (as_float32(similarity(rows, target, other, **settings)), other)
        for other in candidates
        if other != target
    ]
    found = [(s, other) for s, other in found if s > max(min_similarity, 1e-7)]
    return {other: s for s, other in sorted(found, key=lambda pair: (-pair[0], pair[1]))[:k]}


def as_float32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


def knn_neighbours(users, user, item, axis, k, keep=0, **settings):
    if axis == "users":
        return nearest(users, user, transposed(users)[item], k, **settings)
    items = transposed(users)
    stored = nearest(items, item, items, keep, **settings) if keep else items
    return nearest(items, item, [other for other in users[user] if other in stored], k, **settings)


def knn(users, user, item, axis, k, center, **settings):
    """c + Σ s·(r − c) / Σ s, unclipped, or None without neighbours."""
    mean, user_bias, item_bias = biases(users)
    user_mean, item_mean = means(users), means(transposed(users))

    def centre(u, i):
        if center == "mean":
            return user_mean[u] if axis == "users" else item_mean[i]
        return mean + user_bias[u] + item_bias[i] if center == "bias" else 0.0

    neighbours = knn_neighbours(users, user, item, axis, k, **settings)
    if not neighbours:
        return None
    cells = {other: (other, item) if axis == "users" else (user, other) for other in neighbours}
    total = sum(neighbours[other] * (users[u][i] - centre(u, i)) for other, (u, i) in cells.items())
    return centre(user, item) + total / sum(neighbours.values())


def fusion_votes(users, user, item, user_weight, smoothing, k, centred=True):
    """(weight, predicted rating) for each known rating, with the weights summing to 1 (Eq. 5, 14 and 17)."""
    items = transposed(users)
    user_mean, item_mean = means(users), means(items)
    s_u = nearest(users, user, items[item], k, name="cosine", overlap="all")  # Eq. 1
    s_i = nearest(items, item, users[user], k, name="adjusted-cosine", overlap="shared")  # Eq. 4

    def predicts(v, j):
        return users[v][j] - centred * ((user_mean[v] - user_mean[user]) + (item_mean[j] - item_mean[item]))

    sur = [(s, predicts(v, item)) for v, s in s_u.items()]
    sir = [(s, predicts(user, j)) for j, s in s_i.items()]
    suir = [
        (1 / sqrt(1 / s_u[v] ** 2 + 1 / s_i[j] ** 2), predicts(v, j))
        for v in s_u
        for j in s_i
        if j in users[v]
    ]
    shares = user_weight * (1 - smoothing), (1 - user_weight) * (1 - smoothing), smoothing
    present = [
        (share, source) for share, source in zip(shares, (sur, sir, suir), strict=True) if source and share
    ]
    whole = sum(share for share, _ in present)
    return [
        (share / whole * s / sum(s for s, _ in source), p) for share, source in present for s, p in source
    ]


def fusion(users, user, item, **settings):
    votes = fusion_votes(users, user, item, **settings)
    return sum(weight * predicted for weight, predicted in votes) if votes else None


def distribution(votes, levels):
    """Eq. 15, with each vote shared between its two nearest whole ratings."""
    probabilities = dict.fromkeys(levels, 0.0)
    for weight, predicted in votes:
        on_scale = min(max(predicted, levels[0]), levels[-1])
        for level in levels:
            probabilities[level] += weight * max(0.0, 1 - abs(on_scale - level))
    return list(probabilities.values())
