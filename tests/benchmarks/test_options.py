import pytest

import simfuse as sf
from benchmarks import options
from tests.samples import EXAMPLES


@pytest.fixture(scope="module")
def model():
    return sf.fit(EXAMPLES / "films.csv", items=EXAMPLES / "film-titles.csv")


@pytest.mark.parametrize("table", [options.in_python, options.over_http])
def test_every_option_is_timed(model, table):
    timed = [row["Option"] for row in table(model, calls=2)]
    assert {"plain", "why", "variety", "similar"} <= set(timed)


def test_a_small_audience_is_exact(model):
    (row,) = options.audiences(model, calls=2)
    assert row["Found"] == 1


def test_contexts_are_timed(model):
    assert len(list(options.with_contexts(model, calls=2))) == 3
