import numpy as np
import polars as pl
import pytest

import simfuse as sf
from simfuse.data.catalogue import Catalogue
from simfuse.data.ids import Ids
from simfuse.methods import new_items
from simfuse.methods.new_items import NewItems
from tests.samples import frame

TRAINED = {"a": "Red Jumbo Bag", "b": "Blue jumbo bag", "c": "Red mug", "d": "緑茶の缶", "e": None}


def catalogue(titles, **columns):
    return Catalogue.of(pl.DataFrame({"item": list(titles), "title": list(titles.values())} | columns))


def lenders_of(described, before=None):
    new = NewItems.of(described, Ids(pl.Series(list(TRAINED))), np.full(len(TRAINED), 0.5), before)
    names = [
        [list(TRAINED)[at] for at in new.lenders.take(slice(row, row + 1)).columns]
        for row in range(len(new.ids))
    ]
    return new, dict(zip(new.ids.values, names, strict=True))


def test_lenders_follow_the_cosine_of_weighted_words():
    new, found = lenders_of(catalogue(TRAINED | {"x": "RED bag", "y": "緑茶", "z": "Lamp", "zz": None}))
    assert found == {"x": ["a", "c", "b"], "y": ["d"], "z": [], "zz": []}
    twice, once = np.log(6 / 2), np.log(6 / 1)  # the squared weights of words in two titles, and in one
    cosines = (
        np.array([2, 1, 1])
        * twice
        / np.sqrt(2 * twice * np.array([3 * twice, twice + once, 2 * twice + once]))
    )
    np.testing.assert_allclose(new.resemblance.values[:3], cosines, rtol=1e-5)
    np.testing.assert_allclose(new.lenders.values[:3], cosines**3 / (cosines**3).sum(), rtol=1e-5)


def test_attributes_count_without_titles_but_availability_does_not():
    described = catalogue(dict.fromkeys([*TRAINED, "x"]), shelf=list("pqqrrq"), available=["true"] * 6)
    assert lenders_of(described)[1] == {"x": ["b", "c"]}


def test_a_change_finds_lenders_only_for_the_changed_items(monkeypatch):
    before, _ = lenders_of(catalogue(TRAINED | {"x": "mug", "y": "mug"}))
    searched, nearest = [], new_items._Vocabulary.nearest
    monkeypatch.setattr(
        new_items._Vocabulary, "nearest", lambda *given: searched.append(len(given[1])) or nearest(*given)
    )
    changed = catalogue(TRAINED | {"w": "blue", "x": "mug", "y": "jumbo"})
    assert (
        lenders_of(changed, before)[1] == lenders_of(changed)[1] == {"w": ["b"], "x": ["c"], "y": ["a", "b"]}
    )
    assert searched == [2, 3]
    assert lenders_of(catalogue(TRAINED | {"e": "mug", "x": "mug"}), before)[1] == {"x": ["e", "c"]}


@pytest.mark.parametrize("name", ["learned-fusion", "item-knn"])
def test_a_new_item_ranks_by_what_it_resembles(name):
    kinds = {"bag": range(8), "mug": range(8, 16)}
    users = {
        user: [item for item in kinds["bag" if user % 2 else "mug"] if (item + user) % 3]
        for user in range(60)
    }
    titles = {item: f"{kind} {item}" for kind, items in kinds.items() for item in items} | {
        20: "bag",
        21: "mug",
    }
    model = sf.fit(
        frame(users), name, items=pl.DataFrame({"item": list(titles), "title": list(titles.values())})
    )
    listed = model.recommend([1, 2], n=1, only=[20, 21])
    assert listed["item", "source"].rows() == [(20, "new-item"), (21, "new-item")]
    assert model.explain(1, 20, of="score")["contribution"].sum() == pytest.approx(
        listed["score"][0], rel=1e-4
    )
