import mmap
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import simfuse as sf
from simfuse.model import model_file
from tests.samples import films, frame


class Own(sf.Method):
    def learn(self, ratings):
        return {"strided": np.arange(12.0).reshape(3, 4).T, "nothing": np.empty((0, 3)), "one": np.float32(2)}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "small.simfuse"
    sf.fit(frame({"a": {"x": 1, "y": 4}, "b": {"x": 2, "y": 5, "z": 3}}), "item-knn").save(path)
    return path


def test_arrays_are_mapped(saved):
    owner = sf.load(saved).ratings.cells.values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner, mmap.mmap)


@given(st.floats(0, 1, exclude_max=True))
def test_a_truncated_file_is_refused(saved, share):
    cut = saved.with_name("cut.simfuse")
    cut.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(sf.SimfuseError, match=r"truncated|not a simfuse model"):
        sf.load(cut)


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(saved, share, flip):
    damaged, content = saved.with_name("damaged.simfuse"), bytearray(saved.read_bytes())
    content[int(share * len(content))] ^= flip
    damaged.write_bytes(content)
    try:
        answer = sf.load(damaged).recommend("a")
    except sf.SimfuseError:
        return
    assert answer.equals(sf.load(saved).recommend("a"))


def test_foreign_files_are_refused(tmp_path):
    (tmp_path / "text").write_text("user,item\n1,2\n")
    save_file({"weights": np.ones(3)}, tmp_path / "tensors")
    for name in ("text", "tensors"):
        with pytest.raises(sf.SimfuseError, match="not a simfuse model"):
            sf.load(tmp_path / name)


def test_a_newer_file_is_refused(saved, tmp_path, monkeypatch):
    model = sf.load(saved)
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION + 1)
        model.save(tmp_path / "newer")
    with pytest.raises(sf.SimfuseError, match="newer simfuse"):
        sf.load(tmp_path / "newer")


def test_a_failed_save_keeps_the_old_file(saved, tmp_path, monkeypatch):
    def fail_halfway(_arrays, path, _metadata):
        path.write_bytes(b"half")
        raise OSError("disk full")

    (tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr("safetensors.numpy.save_file", fail_halfway)
    with pytest.raises((OSError, sf.SimfuseError), match="disk full"):
        sf.load(saved).save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_saving_over_an_open_model_leaves_it_working(tmp_path):
    path = tmp_path / "model"
    sf.fit(films(), "item-knn").save(path)
    opened = sf.load(path)
    before = opened.recommend(42)
    sf.fit(frame({"a": ["x"]}), "popular").save(path)
    assert opened.recommend(42).equals(before)


def test_a_model_file_has_the_usual_permissions(saved):
    os.umask(umask := os.umask(0))
    assert saved.stat().st_mode & 0o777 == 0o666 & ~umask


def test_any_array_is_saved_as_it_is(tmp_path):
    Own().fit(films()).save(tmp_path / "own")
    learned = sf.load(tmp_path / "own").scorer.learned
    np.testing.assert_array_equal(learned["strided"], np.arange(12.0).reshape(3, 4).T)
    assert (learned["nothing"].shape, learned["one"]) == ((0, 3), 2)


def test_a_file_never_causes_an_import(tmp_path, monkeypatch):
    Own().fit(films()).save(tmp_path / "own")
    monkeypatch.delitem(sys.modules, Own.__module__)
    with pytest.raises(sf.SimfuseError, match="import it first"):
        sf.load(tmp_path / "own")


@pytest.mark.parametrize("part", ["kind", "ratings", "method", "recent"])
def test_a_file_that_lacks_a_part_is_refused(saved, tmp_path, part):
    tree = model_file.read(saved)
    del tree[part]
    model_file.write(tmp_path / "partial", tree)
    with pytest.raises(sf.SimfuseError, match="damaged"):
        sf.load(tmp_path / "partial")


class Keyed(sf.Method):
    def learn(self, ratings):
        means = ratings.rated.column_means()
        by_item = {item: float(mean) for item, mean in enumerate(means)}
        return {"mean": means, "by_item": by_item, "layers": [means / 2, (means / 4, {(0, "a"): 1})], "": {}}

    def rate(self, learned, histories, rows, items):
        half, (quarter, extra) = learned["layers"]
        own = np.array([learned["by_item"][item] for item in items.tolist()])
        return (learned["mean"][items] + own) / 4 + half[items] / 2 + quarter[items] * extra[0, "a"]


def test_a_method_may_learn_any_keys_and_lists_of_arrays(tmp_path):
    model = Keyed().fit(films())
    model.save(tmp_path / "keyed")
    expected = films().filter(item=3)["rating"].mean()
    for each in (model, sf.load(tmp_path / "keyed")):
        assert each.predict([(1, 3)])["prediction"].item() == pytest.approx(expected)


def test_what_a_file_cannot_hold_is_named(tmp_path):
    with pytest.raises(sf.SimfuseError, match="/learned/things/1 is a set"):
        model_file.write(tmp_path / "file", {"learned": {"things": [1, {2}]}})


def test_equal_arrays_are_stored_once_and_like_names_stay_apart(tmp_path):
    large = np.arange(100_000.0)
    model_file.write(tmp_path / "file", {"a": {"b": large}, "copy": large.copy(), "a/b": np.ones(2)})
    tree = model_file.read(tmp_path / "file")
    assert (tmp_path / "file").stat().st_size < 1.1 * large.nbytes
    assert (tree["a"]["b"][-1], tree["copy"][-1], tree["a/b"].tolist()) == (99_999, 99_999, [1, 1])


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="the emulation reads /proc")
@pytest.mark.parametrize("refit", [False, True])
def test_a_model_is_saved_over_its_own_file_where_a_mapped_file_cannot_be_replaced(
    tmp_path, monkeypatch, refit
):
    def as_on_windows(source, target):
        if str(target) in Path("/proc/self/maps").read_text():
            raise PermissionError(13, "The file is in use")
        real_replace(source, target)

    path, real_replace = tmp_path / "model", os.replace
    sf.fit(films(), "item-knn").save(path)
    monkeypatch.setattr(os, "replace", as_on_windows)
    model = sf.load(path).update([{"user": "dana", "item": 1, "rating": 5}])
    before = model.recommend("dana")
    saved = model.refit() if refit else model
    saved.save(path)
    assert model.recommend("dana").equals(before)
    assert sf.load(path).recommend("dana").equals(saved.recommend("dana"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_process_is_told_what_to_do_and_does_not_hang(saved):
    program = """if True:
        import os, sys, simfuse
        model = simfuse.load(sys.argv[1])
        if os.fork():
            sys.exit(os.wait()[1])
        events = [{"user": "a", "item": "z"}]
        for call in (lambda: model.recommend("a"), lambda: model.update(events), model.refit, model.to_tree):
            try:
                call()
            except simfuse.SimfuseError as error:
                print(error)
    """
    done = subprocess.run(
        [sys.executable, "-c", program, saved], capture_output=True, text=True, timeout=60, check=True
    )
    assert done.stdout.count("Load the model after the fork") == 4
