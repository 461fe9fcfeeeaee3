import pytest

from simfuse.io import delimited, source


@pytest.fixture
def file(tmp_path):
    """Writes text or bytes, and gives the path."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(params=["small", "large"])
def either_size(request, monkeypatch):
    """Runs a test twice: once as it is, and once through the kernels that scan large files."""
    if request.param == "large":
        monkeypatch.setattr(delimited, "_SMALL_BYTES", 0)


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_SMALL_BYTES", 0)
    monkeypatch.setattr(source, "BLOCK_BYTES", 97)
