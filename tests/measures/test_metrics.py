import numpy as np
import pytest
import pytrec_eval

from simfuse.arrays import sparse
from simfuse.measures import metrics


def marks(lists, relevant, n):
    hits = [
        (row, rank)
        for row, listed in enumerate(lists)
        for rank, item in enumerate(listed[:n], 1)
        if item in relevant[row]
    ]
    rows, ranks = np.array(hits[::-1], int).reshape(-1, 2).T
    return metrics.list_metrics(rows, ranks, np.array([len(items) for items in relevant]), n)


@pytest.mark.parametrize("n", [1, 5, 10, 20])
def test_list_metrics_agree_with_trec_eval(n):
    random = np.random.default_rng(n)
    lists = [random.permutation(40)[: random.integers(1, n + 1)].tolist() for _ in range(200)]
    relevant = [set(random.permutation(40)[: random.integers(1, 25)].tolist()) for _ in lists]
    names = {"recall": f"recall_{n}", "ndcg": f"ndcg_cut_{n}", "precision": f"P_{n}"}
    names |= {"map": f"map_cut_{n}", "mrr": "recip_rank", "hit_rate": f"success_{n}"}
    truth = {str(row): {str(item): 1 for item in items} for row, items in enumerate(relevant)}
    run = {str(row): {str(item): -rank for rank, item in enumerate(one)} for row, one in enumerate(lists)}
    theirs = pytrec_eval.RelevanceEvaluator(truth, set(names.values())).evaluate(run)
    ours = marks(lists, relevant, n)
    assert tuple(ours) == metrics.LIST_METRICS
    for name, their_name in names.items():
        assert ours[name] == pytest.approx([theirs[str(row)][their_name] for row in range(len(lists))])


def test_the_ideal_list_is_cut_at_n_and_a_short_list_is_not_excused():
    assert marks(["ab", "a"], ["abc", "abc"], 2)["ndcg"] == pytest.approx([1, 0.613], abs=1e-3)


def test_one_relevant_item_in_a_list_of_ten():
    found = marks(["abcdefghij"], ["d"], 10)
    assert (found["precision"][0], found["recall"][0]) == (0.1, 1)


def test_no_hits_score_zero():
    assert all(values.tolist() == [0] for values in marks(["a"], ["b"], 3).values())


def test_diversity_is_one_less_the_mean_cosine_within_lists():
    has = np.random.default_rng(0).random((30, 6)) < 0.4
    cells = sparse.from_entries(*np.nonzero(has), np.ones(has.sum()), 30, 6)[0]
    unit = has / np.linalg.norm(has, axis=0)
    cosines = unit.T @ unit
    expected = 1 - np.mean([cosines[0, 1], cosines[0, 5], cosines[1, 5], cosines[4, 2]])
    assert metrics.diversity(np.array([[0, 1, 5], [4, 2, -1]]), cells) == pytest.approx(expected)
    assert metrics.diversity(np.array([[0], [4]]), cells) is None


@pytest.mark.parametrize(
    ("lists", "expected"),
    [([[1, 2], [2, 1]], 0), ([[1, 2], [3, -1]], 1), ([[1, 2], [1, 3], [4, 5]], 5 / 6), ([[1, 2]], None)],
)
def test_personalisation_is_the_share_of_a_list_that_another_lacks(lists, expected):
    assert metrics.personalisation(np.array(lists)) == pytest.approx(expected)


def test_auc_counts_a_tie_as_half():
    positive = np.array([True, True, False, False])
    assert metrics.auc(np.array([3, 2, 2, 1]), positive) == 0.875
    assert metrics.auc(np.zeros(4), positive) == 0.5
    assert np.isnan(metrics.auc(np.zeros(2), positive[:2]))


def test_gini():
    assert [metrics.gini(np.array(amounts)) for amounts in ([2, 2], [0, 8, 0, 0], [0, 0])] == [0, 0.75, 0]


@pytest.mark.parametrize("users", [300, 20_000])
def test_the_bootstrap_is_paired_and_draws_whole_users(users):
    of_user = np.random.default_rng(1).normal(size=users)
    values = np.repeat(of_user, 4)  # four copies of a mark say no more than one does
    means = metrics.resampled_means(np.repeat(np.arange(users), 4), np.array([values, values + 1]), 0)
    assert means[0].std() == pytest.approx(of_user.std() / np.sqrt(users), rel=0.1)
    assert means[1] - means[0] == pytest.approx(1)
