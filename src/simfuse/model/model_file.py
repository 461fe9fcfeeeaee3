"""The model file: a tree of JSON values, arrays and tables, in one safetensors file that is mapped, not read."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xxhash
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse
from simfuse.errors import SimfuseError

FORMAT_VERSION = 3

Tree = dict[str, Any]
FilePath = str | os.PathLike[str]

_LENGTH_BYTES = 8  # safetensors starts with the length of its JSON header
_LONGEST_HEADER = 100_000_000  # the format's own limit
# Checking more than this would make a large model slow to open, so the smallest arrays go first.
_CHECKED_BYTES = 256 * 2**20


def write(path: FilePath, tree: Tree) -> None:
    """Either the whole file appears, or what was there stays."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    from simfuse.io.write import atomic_path

    encoder = _Encoder()
    contents = json.dumps({"tree": encoder.encode(tree, ""), "arrays": encoder.listing()})
    metadata = {"simfuse": str(FORMAT_VERSION), "contents": contents, "digest": _digest(contents.encode())}
    try:
        with atomic_path(Path(path)) as temporary:
            save_file(encoder.arrays, temporary, metadata)
    except SafetensorError as error:
        raise SimfuseError(f"Cannot write {path}: {error}.") from error


def read(path: FilePath) -> Tree:
    """The tree as it was written, with its `format`."""
    header, start = _header(path)
    # Copy-on-write: pages are shared between processes, yet the arrays are writable, as kernels need.
    mapped = np.memmap(path, np.uint8, "c")
    with refusing_damage(path):
        metadata = header["__metadata__"]
        if _digest(metadata["contents"].encode()) != metadata["digest"]:
            raise ValueError("the header's checksum is wrong")
        contents = json.loads(metadata["contents"])
        arrays = _map_arrays(mapped.view(np.ndarray)[start:], header, contents["arrays"])
        tree: Tree = _decode(contents["tree"], arrays)
    return tree | {"format": int(metadata["simfuse"])}


def is_old(path: FilePath) -> bool:
    """Whether this model file has an earlier format, so that opening it takes an upgrade."""
    return int(_header(path)[0]["__metadata__"]["simfuse"]) < FORMAT_VERSION


def _header(path: FilePath) -> tuple[Tree, int]:
    """The safetensors header of a file that this release can open, and where its arrays start."""
    if not Path(path).is_file():
        raise SimfuseError(f"There is no file {path}.")
    if not is_model_file(path):
        raise SimfuseError(f"{path} is not a simfuse model: make one with `simfuse fit DATA -o MODEL`.")
    with Path(path).open("rb") as file, refusing_damage(path):
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        header = json.loads(file.read(min(length, _LONGEST_HEADER)))
        if "simfuse" not in header.get("__metadata__", {}):
            raise SimfuseError(f"{path} is a safetensors file, but not a simfuse model.")
        if (version := int(header["__metadata__"]["simfuse"])) > FORMAT_VERSION:
            raise SimfuseError(f"{path} was saved by a newer simfuse (format {version}): upgrade simfuse.")
    return header, _LENGTH_BYTES + length


@contextmanager
def refusing_damage(path: FilePath) -> Iterator[None]:
    """A part that is missing, or of the wrong kind, becomes one clear error."""
    try:
        yield
    except SimfuseError:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        pl.exceptions.PolarsError,
    ) as error:
        raise SimfuseError(
            f"{path} is truncated or damaged: copy it again, or fit the model again."
        ) from error


def is_model_file(path: FilePath) -> bool:
    """Whether it starts as a safetensors file does: a small 64-bit length, then a JSON object."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(_LENGTH_BYTES + 2)[4:] == b'\0\0\0\0{"'


def _map_arrays(body: NDArray[np.uint8], header: Tree, listing: Tree) -> dict[str, NDArray[Any]]:
    arrays = {}
    for name, (dtype, shape, _) in listing.items():
        first, end = header[name]["data_offsets"]
        arrays[name] = body[first:end].view(dtype).reshape(shape)
    checked = 0
    for name in sorted(arrays, key=lambda name: arrays[name].nbytes):
        checked += arrays[name].nbytes
        if checked <= _CHECKED_BYTES and _digest(arrays[name]) != listing[name][2]:
            raise ValueError(f"the checksum of {name} is wrong")
    return arrays


def _digest(data: Any) -> str:
    return xxhash.xxh3_64_hexdigest(data)


class _Encoder:
    """Turns a tree into JSON, and keeps its arrays apart. Equal arrays are kept once."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self._names: dict[tuple[str, tuple[int, ...], str], str] = {}

    def listing(self) -> Tree:
        """Each array's dtype, shape and checksum."""
        return {name: description for description, name in self._names.items()}

    def encode(self, value: Any, name: str) -> Tree:
        if isinstance(value, np.generic):
            value = value.item()
        if _is_json(value):
            return {"value": value}
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": {key: self.encode(part, f"{name}/{key}") for key, part in value.items()}}
        if isinstance(value, dict):
            return {"pairs": self.encode(list(map(list, value.items())), name)}
        if isinstance(value, Sparse):
            return {"sparse": self.encode(value._asdict(), name)}
        if type(value) in (list, tuple):
            return {
                type(value).__name__: [self.encode(part, f"{name}/{at}") for at, part in enumerate(value)]
            }
        if isinstance(value, pl.DataFrame):
            table = io.BytesIO()
            value.write_ipc(table, compat_level=pl.CompatLevel.oldest())
            return {"table": self.encode(np.frombuffer(table.getbuffer(), np.uint8), name)}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return {"array": self._keep(np.asarray(value, order="C"), name)}
        raise SimfuseError(
            "A model file holds numeric arrays, numbers, text, and dicts, lists and tuples of those, "
            f"but {name} is a {type(value).__name__}."
        )

    def _keep(self, array: NDArray[Any], name: str) -> str:
        description = array.dtype.str, array.shape, _digest(array)
        if description not in self._names:
            name = f"{name}#{len(self.arrays)}" if name in self.arrays else name
            self._names[description], self.arrays[name] = name, array
        return self._names[description]


def _is_json(value: object) -> bool:
    """Whether JSON gives it back as it is."""
    if type(value) is list:
        return all(map(_is_json, value))
    return value is None or isinstance(value, str | int | float)


def _decode(node: Tree, arrays: dict[str, NDArray[Any]]) -> Any:
    ((kind, content),) = node.items()
    if kind == "dict":
        return {key: _decode(part, arrays) for key, part in content.items()}
    if kind == "pairs":
        return dict(_decode(content, arrays))
    if kind in ("list", "tuple"):
        parts = [_decode(part, arrays) for part in content]
        return parts if kind == "list" else tuple(parts)
    if kind == "sparse":
        return Sparse(**_decode(content, arrays))
    if kind == "table":
        return pl.read_ipc(_decode(content, arrays).tobytes())
    return arrays[content] if kind == "array" else content
