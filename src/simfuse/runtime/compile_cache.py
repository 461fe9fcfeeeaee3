"""Keeps the kernels' machine code on disk, and compiles again whenever it is stale, damaged or cannot be stored."""

import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import xxhash
from numba.core.caching import FunctionCache, IndexDataCacheFile

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (simfuse[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_DIGEST_BYTES = 16


class KernelCache(FunctionCache):
    """Numba keys a kernel on its own file alone, and so would miss a changed helper or constant."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = source_digest(Path(function.__code__.co_filename))
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk only costs the next run its compile time
            super().save_overload(sig, data)


class _CheckedFiles(IndexDataCacheFile):
    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # a damaged pickle can raise anything
            return {}

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        # The index is written first, so after a failed save it can name a file of other code.
        stamp, stored_key, data = super().load(key) or (None, None, None)
        return data if (stamp, stored_key) == (self._source_stamp, key) else None

    def _save_data(self, name: str, data: Any) -> None:
        pickled = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(xxhash.xxh3_128_digest(pickled) + pickled)

    def _load_data(self, name: str) -> Any:
        """Checked before it is used, since LLVM aborts the process on damaged machine code."""
        stored = Path(self._data_path(name)).read_bytes()
        digest, pickled = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return pickle.loads(pickled) if digest == xxhash.xxh3_128_digest(pickled) else None


@cache
def source_digest(path: Path) -> str:
    """Changes with this file, and with any file of simfuse that it imports, however indirectly."""
    digests, waiting = {}, [path]
    while waiting:
        if (file := waiting.pop()) not in digests:
            digests[file], imported = _digest_and_imports(file)
            waiting += imported
    return xxhash.xxh3_128_hexdigest(b"".join(sorted(digests.values())))


@cache
def _digest_and_imports(path: Path) -> tuple[bytes, list[Path]]:
    text = path.read_bytes()
    imported: list[Path] = []
    for module, names in _IMPORT.findall(text):
        stem = _SOURCE_ROOT.joinpath(*module.decode().split("."))
        candidates = [stem.with_suffix(".py")]
        if stem.is_dir():  # the names are a package's own, or its modules
            candidates = [stem / f"{name}.py" for name in ["__init__", *re.findall(r"\w+", names.decode())]]
        imported += filter(Path.is_file, candidates)
    return xxhash.xxh3_128_digest(text), imported
