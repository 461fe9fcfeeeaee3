import numpy as np
import polars as pl
import pytest

import simfuse as sf
from simfuse.paper import published
from simfuse.paper.protocol import Protocol
from tests.samples import films


def ratings_with(lengths, items=60):
    random = np.random.default_rng(0)
    columns = np.concatenate([random.permutation(items)[:length] for length in lengths])
    users = np.repeat(np.arange(len(lengths)), lengths)
    return sf.read(
        pl.DataFrame({"user": users, "item": columns, "rating": random.integers(1, 6, len(users))})
    )


def test_movielens_gets_the_papers_settings_in_any_order_but_not_with_a_rating_changed(public_data):
    ratings = sf.read(public_data / "ml-100k" / "u.data")
    events = ratings.to_events().drop("time")
    protocol = Protocol.of(ratings.with_events(events.reverse()))
    assert protocol.is_published
    assert not protocol.is_sample
    assert (protocol.train_users, protocol.given) == ((100, 200, 300), (5, 10, 20))
    assert (len(protocol.subset.users), len(protocol.subset.items)) == (500, 1000)
    long_histories = ratings.users.take(np.flatnonzero(ratings.rated.lengths() > 40))
    assert protocol.subset.users.values.equals(long_histories[:500])
    assert np.flatnonzero(protocol.subset_test_users).tolist() == list(range(300, 500))
    events[0, "value"] = 1.5
    assert not Protocol.of(ratings.with_events(events)).is_published


def test_a_small_file_scales_the_protocol_down():
    protocol = Protocol.of(ratings_with([12] * 50 + [30] * 2 + [3] * 40))
    assert (protocol.train_users, protocol.given) == ((10, 20, 30), (5, 10))
    assert len(protocol.ratings.users) == 52
    assert protocol.is_sample
    assert not protocol.subset_test_users[:30].any()


def test_users_with_nothing_left_to_predict_do_not_crowd_out_the_rest():
    protocol = Protocol.of(ratings_with([8] * 20 + [5] * 2000))
    assert protocol.ratings.rated.lengths().tolist() == [8] * 20


def test_a_large_file_is_sampled_the_same_way_every_time():
    ratings = ratings_with([250] * 1200, items=2500)
    sample = Protocol.of(ratings).ratings
    assert (len(sample.users), len(sample.items)) == (1000, 2000)
    assert 149_000 <= len(sample) <= 150_000
    assert sample.to_events().equals(Protocol.of(ratings).ratings.to_events())
    assert sample.to_events().join(ratings.to_events(), on=["user", "item", "value"], how="anti").is_empty()


def test_clicks_and_tiny_files_are_refused():
    with pytest.raises(sf.SimfuseError, match="read as clicks"):
        Protocol.of(sf.read(films(clicks=True)))
    with pytest.raises(sf.SimfuseError, match=r"need 20 users with more than 5 ratings.*has 19"):
        Protocol.of(ratings_with([30] * 19 + [5] * 100))


def test_published_figures_sit_in_their_cells():
    tables = published.TABLES
    assert (tables["table1"][0, 1], tables["table1"][4, 0]) == (0.58, 0.49)
    assert (tables["table2"][1, 0], tables["table2"][3, 2]) == (0.914, 0.952)
    assert (tables["table3"]["ubvs", 200, 20, 10], tables["table3"]["sf1", 300, 5, None]) == (0.972, 0.802)
    assert (tables["table4"]["am", 100, 10, None], tables["table4"]["pcc", 300, 20, None]) == (0.922, 0.820)
