"""The list signals against a slow reference, which is written from the docs and shares no code with them."""

from math import copysign, log1p
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simfuse as sf
from simfuse.arrays.sparse import empty
from simfuse.arrays.top_lists import Eligible
from simfuse.data.ratings import Ratings
from simfuse.methods.learned_lists import ranking
from simfuse.methods.learned_lists import training as training_module
from simfuse.methods.learned_lists.signal_sums import curves
from simfuse.methods.learned_lists.signals import SIGNALS, closest, together
from simfuse.methods.learned_lists.tables import Signal, between_items
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind
from tests.methods.test_learned_lists import DAY, START, everyone, genres
from tests.methods.test_timed_lists import courses, dated
from tests.samples import frame

VIEWS = {
    "latest": lambda back: back == 0,
    "recent": lambda back: 0.75**back,
    "earlier": lambda back: 0.75 ** (back - 1) * (back > 0),
    "lately": lambda back: 0.93**back,
}
SUMS = {  # each signal's table and view
    "cosine": ("cosine", "whole"),
    "cosine, recent": ("cosine", "recent"),
    "conditional": ("conditional", "whole"),
    "conditional, recent": ("conditional", "recent"),
    "two hops": ("two hops", "recent"),
    "joint": ("joint", "whole"),
    "joint, lately": ("joint", "lately"),
    "joint, latest": ("joint", "latest"),
    "follows next": ("closely", "latest"),
    "follows closely, earlier": ("closely", "earlier"),
    "follows later, recent": ("later", "recent"),
}


class Reference:
    """For a small log of (user, item, day) clicks, where no bound and no sample applies."""

    def __init__(self, rows, users, items):
        self.rows, self.x = rows, np.zeros((users, items))
        for user, item, _ in rows:
            self.x[user, item] += 1
        self.x = 2.5 * self.x / (self.x + 1.5)
        self.lengths = (self.x > 0).sum(1)
        self.chosen = self.x * np.maximum(1 - (self.lengths / items) ** 2, 0.02)[:, None]
        self.totals = self.chosen.sum(0)
        self.credit = np.where((self.x > 0).sum(0) > 1, 1, 0.5)
        self.days = [sorted({day for who, _, day in rows if who == user}) for user in range(users)]

    def view(self, name):
        if name == "whole":
            return self.x / self.x.sum(1, keepdims=True)
        view = np.zeros_like(self.x)
        for user, item, day in self.rows:
            in_step = sum((who, when) == (user, day) for who, _, when in self.rows)
            view[user, item] += self.x[user, item] * VIEWS[name](self.days[user][::-1].index(day)) / in_step
        return view / np.maximum(view.sum(1, keepdims=True), 1e-30)

    def together(self, source, target, user):
        shared = self.chosen.T @ (self.chosen / self.lengths[:, None] ** user)
        np.fill_diagonal(shared, 0)
        return shared / np.outer((self.totals + 2) ** source, (self.totals + 2) ** target) * self.credit

    def follows(self, decay):
        links, events = np.zeros((len(self.totals),) * 2), np.zeros(len(self.totals))
        for user, first, day in self.rows:
            events[first] += self.chosen[user, first]
            for who, second, later in self.rows:
                if who == user and later > day and second != first:
                    apart = self.days[user].index(later) - self.days[user].index(day)
                    both = self.chosen[user, first] * self.chosen[user, second]
                    links[first, second] += both * decay(apart) / self.lengths[user] ** 0.1
        return links / np.outer((events + 2) ** 0.6, (self.totals + 2) ** 0.4) * self.credit

    def joint(self):
        """Each column is a ridge regression of one item on the others."""
        credited = self.totals * self.credit
        head = np.flatnonzero(credited > 0.2 * credited.mean())
        z = self.chosen[:, head] / self.lengths[:, None] ** 0.3
        gram = z.T @ z / (z**2).sum(0).mean()
        links = np.zeros((len(self.totals),) * 2)
        for target in range(len(head)):
            others = np.arange(len(head)) != target
            ridged = (gram + np.diag(0.7 * gram.diagonal() + 1))[others][:, others]
            fitted = np.linalg.solve(ridged, gram[others, target])
            links[head[others], head[target]] = fitted / max(gram[target, target], 0.2) ** 0.2
        return links * (np.abs(links) > np.abs(links).max() / 65534)

    def sums(self, name):
        if name == "popular":
            return np.tile(self.totals / self.totals.mean(), (len(self.x), 1))
        if name == "share of steps":
            counts = np.zeros_like(self.x)
            for user, item, _ in self.rows:
                counts[user, item] += 1 / len(self.days[user])
            return counts
        table, view = SUMS[name]
        cosine = self.together(0.6, 0.55, 0.5)
        links = {
            "cosine": lambda: cosine,
            "conditional": lambda: self.together(0.8, 0.2, 0.8),
            "two hops": lambda: cosine / cosine.sum(1, keepdims=True) @ cosine * (1 - np.eye(len(cosine))),
            "joint": self.joint,
            "closely": lambda: self.follows(lambda apart: 0.5 ** (apart - 1)),
            "later": lambda: self.follows(lambda apart: (apart + 1) ** -0.7),
        }[table]()
        return self.view(view) @ links * 2 / links[links > 0].mean()


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_scores_are_those_of_the_reference(seed):
    random = np.random.default_rng(seed)
    users, items = 14, 16
    rows = {(number % users, number % items, int(random.integers(7))) for number in range(40)}
    rows |= {
        (int(random.integers(users)), int(random.integers(items)), int(random.integers(7))) for _ in range(50)
    }
    rows = sorted(rows | {(0, 0, 0), (0, 0, 6)})
    table = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
    ratings = Ratings.from_events(table.with_columns(pl.col("time") * DAY + START, value=1.0), "implicit")
    learned, reference = ranking.learn(ratings, None), Reference(rows, users, items)

    weights = {name: random.random((5, 4)) for name in [*SUMS, "popular", "share of steps"]}
    weights["popular"][:, 2:] = weights["popular"][
        :, :2
    ]  # it is the same for everyone, whatever they have had
    expected = np.zeros((users, items))
    for name, by_length in weights.items():
        for (user, item), total in np.ndenumerate(reference.sums(name)):
            length, lengths = log1p(reference.lengths[user]), np.log1p([0, 1, 8, 64, 512])
            columns = by_length.T[2:] if reference.x[user, item] else by_length.T[:2]
            a, b = (np.interp(length, lengths, column) for column in columns)
            expected[user, item] += copysign(a * log1p(abs(total)) + b * log1p(8 * abs(total)), total)
    learned["weights"] = {"any": weights}
    histories, people, asked = everyone(ratings)
    found = ranking.score(learned, histories, people, asked)
    assert found.reshape(users, items) == pytest.approx(expected, abs=0.01)
    trace = ranking.trace(learned, histories, people, asked)
    assert np.bincount(trace.pair, trace.contribution) == pytest.approx(found, abs=1e-4)
    lists = ranking.rank(learned, histories, Eligible(np.ones(items, bool), empty(users, items)), items)
    assert (np.take_along_axis(found.reshape(users, items), lists.items, 1) == lists.scores).all()


def test_the_fast_logarithm_is_the_logarithm():
    sums = np.append(0, np.geomspace(1e-6, 1e9, 500)).astype(np.float32)
    assert curves(-sums) == pytest.approx(-np.log1p([sums, 8 * sums]), rel=1e-6, abs=1e-6)


def test_signals_have_distinct_names():
    assert len({signal.name for signal in SIGNALS}) == len(SIGNALS)


def test_heavy_users_and_items_are_sampled_to_their_bounds():
    pairs = [(0, item) for item in range(6000)] + [(user, item) for user in range(1, 3000) for item in (0, 1)]
    ratings = sf.read(pl.DataFrame(pairs, ["user", "item"], orient="row"))
    training = Training({}, ratings.interactions, ratings.users.hashes, ratings.items.hashes)
    sides = together.sides_of(training, ratings.cells, ratings.users.hashes)
    assert sides.by_user.lengths()[:2] == pytest.approx([together.ITEMS_OF_A_USER, 2], rel=0.1)
    assert sides.by_item.lengths()[:3] == pytest.approx([together.USERS_OF_AN_ITEM] * 2 + [1], rel=0.15)


def test_weights_follow_the_data():
    random = np.random.default_rng(0)
    chances = 1 / np.arange(3, 123)
    no_tastes = {user: random.choice(120, 8, False, chances / chances.sum()).tolist() for user in range(900)}
    with_tastes, without = (
        ranking.learn(sf.read(frame(users)), None)["weights"]["any"]["popular"][2].sum()
        for users in (genres(users=900, each=8), no_tastes)
    )
    assert without > 2 * with_tastes


def test_resemblance_is_weighed_apart_for_what_someone_has_had():
    """People try new things in their genre, and come back for one staple, which is of another."""
    rows = []
    for user, items in genres(users=600).items():
        rows += [(user, item, 30 * place + user % 30) for place, item in enumerate(items)]
        rows += [(user, (7 * user + 1) % 120, 30 * place + user % 30) for place in range(12)]
    weights = ranking.learn(sf.read(dated(rows)), None)["weights"]["soon"]
    resemblance = sum(weights.get(name, 0) for name in ("cosine", "conditional", "joint"))[2]
    assert resemblance[:2].sum() > 2 * resemblance[2:].sum()


def training_of(users):
    ratings = sf.read(frame(users))
    scale = ranking.learn(ratings, None)["scale"]
    return Training(scale, ratings.interactions, ratings.users.hashes, ratings.items.hashes)


def test_what_precedes_an_item_is_what_it_follows(monkeypatch):
    monkeypatch.setattr(training_module, "_AMPLE_CELLS", 0)
    tables = ranking.learn(sf.read(dated(courses())), None)["tables"]
    before, later = (tables[name]["links"].dense(0) for name in ("precedes.table", "follows.later"))
    assert ((before > 0) == (later.T > 0)).all()
    assert before[10].argmax() == 9


def test_a_bestseller_keeps_only_its_strongest_relatives():
    training = training_of({user: [0, 1 + user % 200] for user in range(600)})
    links = closest.table(training).links
    assert (links.dense(0)[1:, 0] > 0).all()
    assert links.lengths()[0] <= 8 + 24


def test_a_very_large_catalogue_keeps_fewer_links(monkeypatch):
    training = training_of(genres(items=300, each=40))
    assert together.cosine(training).links.lengths().max() == 200
    monkeypatch.setattr(together, "_LINKS_IN_ALL", 1000)
    assert together.cosine(training).links.lengths().max() == 100


def test_tables_that_lack_the_held_out_choices_still_follow_taste(monkeypatch):
    monkeypatch.setattr(ranking, "_NEGLIGIBLE_SHARE", 0.5)
    model = sf.fit(frame(genres()))
    assert {item % 6 for item in model.recommend(history=[2, 8], n=5)["item"]} == {2}


def next_number(training):
    items = np.arange(training.cells.width + 1)
    links = training.cells._replace(
        starts=items, columns=(items[1:] % items[-1]).astype(np.uint32), values=np.ones(items[-1], np.float32)
    )
    return between_items(links)


def test_a_new_signal_is_weighed_saved_and_explained(monkeypatch, tmp_path):
    signal = Signal("next number", Kind.SIMILAR_BOTH, next_number, lambda choices: choices.whole)
    monkeypatch.setattr(ranking, "SIGNALS", [*SIGNALS, signal])
    sf.fit(frame({user: [user * 3, user * 3 + 1, user * 3 + 2] for user in range(300)})).save(tmp_path / "m")
    model = sf.load(tmp_path / "m")
    assert model.scorer.learned["ranking"]["weights"]["any"]["next number"][1, :2].sum() > 2 * sum(
        signal.usual
    )
    first = model.recommend(history=[8], n=1).row(0, named=True)
    parts = model.explain(None, 9, history=[8], of="score")
    assert (first["item"], parts["kind"][0], parts["item"][0]) == (9, "similar-both", 8)
    assert parts["contribution"].sum() == pytest.approx(first["score"], abs=1e-5)


def test_the_signal_in_the_docs_works(monkeypatch):
    page = Path(__file__).parents[2] / "docs/default-model-lists.md"
    example = {"__name__": "first_step"}
    exec(page.read_text().split("```py\n")[1].split("```")[0], example)
    monkeypatch.setattr(ranking, "SIGNALS", [*SIGNALS, *example["SIGNALS"]])
    learned = ranking.learn(sf.read(dated(courses())), None)
    assert learned["weights"]["soon"]["first step"].any()
