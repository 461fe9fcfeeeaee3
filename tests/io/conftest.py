import pytest

from simfuse.errors import naming_flags
from simfuse.io.formats import collect, input_file


@pytest.fixture
def file(tmp_path):
    """Writes text or bytes, and gives the path."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(autouse=True)
def flags():
    """Messages name flags, as on the command line."""
    with naming_flags():
        yield


@pytest.fixture(params=["small", "large"])
def either_size(request, monkeypatch):
    """Runs a test twice: once as it is, and once with its columns coded as those of a large file are."""
    if request.param == "large":
        monkeypatch.setattr(collect, "_FEW_ROWS", 0)


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(collect, "_FEW_ROWS", 0)
    monkeypatch.setattr(input_file, "BLOCK_BYTES", 997)
