import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from simfuse.arrays.top_k import index_of, key_buffer, score_of, select


@given(
    st.integers(0, 999),
    st.sampled_from([0, 1, 7, 3000]),
    st.sampled_from([1, 5, 100, 700]),
    st.sampled_from([-np.inf, 0.0]),
)
def test_select_is_a_stable_sort(seed, count, k, above):
    random = np.random.default_rng(seed)
    scores = random.choice([np.nan, -0.0, *np.arange(-20, 20) / 4], count).astype(np.float32)
    indices = random.permutation(count).astype(np.uint32)
    keys = key_buffer(k)
    found = [(score_of(key), index_of(key)) for key in keys[: select(scores, indices, count, above, k, keys)]]
    passing = [(score, index) for score, index in zip(scores, indices, strict=True) if score > above]
    assert found == sorted(passing, key=lambda pair: (-pair[0], pair[1]))[:k]
