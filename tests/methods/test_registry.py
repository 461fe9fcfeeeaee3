import pytest

import simfuse as sf
from simfuse.methods.registry import MODELS, describe, resolve


@pytest.mark.parametrize("text", [*MODELS, "item-knn:k=7,similarity=jaccard", "sf1:k=9", "bias:damping=0.0"])
def test_a_description_picks_the_same_method(text):
    assert describe(resolve(text)) == text


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sf.ItemKNN(simlarity="cosine"), "Did you mean 'similarity'"),
        (lambda: resolve("item-knn:shrinkge=3"), "Did you mean 'shrinkage'"),
        (lambda: sf.fit("unread.csv", "sf2", smothing=0), "Did you mean 'smoothing'"),
        (lambda: sf.fit("unread.csv", usr_col="a"), "Did you mean 'user_col'"),
        (lambda: resolve("itemknn"), "Did you mean 'item-knn'"),
        (lambda: sf.UserKNN(similarity="cosin"), "Did you mean 'cosine'"),
        (lambda: resolve("item-knn:k=0"), "k must be a whole number from 1"),
        (lambda: resolve("item-knn:k=2.5"), "whole number"),
        (lambda: resolve("sf2:smoothing=nan"), "from 0 to 1"),
        (lambda: resolve("item-knn:30"), "name=value"),
        (lambda: resolve("no_such_module.Method"), "Cannot load"),
        (lambda: resolve("json.dumps"), "subclass of simfuse.Method"),
    ],
)
def test_a_mistake_says_what_to_change(make, message):
    with pytest.raises(sf.SimfuseError, match=message):
        make()
