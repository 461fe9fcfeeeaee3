import mmap
import os
import sys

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
