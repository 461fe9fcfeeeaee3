"""What a source names: a file, a folder, a glob, several of those, or a database."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from simfuse.errors import SimfuseError, did_you_mean

# People leave marks such as `@` and `/` unescaped in a password, so it runs to the last `@` before the parameters.
_ADDRESS = re.compile(
    r"""(?sx)
    ([A-Za-z][\w+.-]+://)
    (?:
        (?! [^@:?]* (?::\d+)? (?:/[^@?]*)? \?\w+= )  # unless a host and parameters come first
        ([^:/]*?) (?::(.*?))? @                     # the user and the password
    )?
    ([^@]*?) (\?\w+=.*)?                            # the host with the database, and the parameters
    """
)
SQLITE_START = b"SQLite format 3\0"
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_address(source: Any) -> bool:
    """Whether this is the address of a database server, such as `postgresql://host/shop`."""
    return isinstance(source, str) and re.match(r"(?!sqlite:)[A-Za-z][\w+.-]+://", source) is not None


def is_database(source: Any) -> bool:
    """Whether this is the address of a server, or SQLite files."""
    files = [file for file in source_files(source)[:1] if file.is_file()]
    if not files:
        return is_address(source)
    with files[0].open("rb") as file:
        return file.read(len(SQLITE_START)) == SQLITE_START


def split_address(address: str) -> tuple[str, ...]:
    """The scheme, the user, the password, the host with the database, and the parameters."""
    parts = _ADDRESS.fullmatch(address)
    return parts.groups("") if parts else (address.partition("//")[0] + "//", "", "", "", "")


def without_password(text: str) -> str:
    """A source's name, safe to print or to store."""
    if is_address(text):
        scheme, user, _, place, _ = split_address(text)
        return f"{scheme}{user}{'@' * bool(user)}{place}"
    return re.sub(r"(?is)(?<=password=).*|(?<=:)[^:/\\].*(?=@)", "***", text)


def is_file(source: Any) -> bool:
    """Whether this is a path or a stream, unlike a frame or rows."""
    return isinstance(source, str | os.PathLike) or callable(getattr(type(source), "read", None))


def source_files(source: Any) -> list[Path]:
    """The files of a source, in the order of reading. Each comes once, however many names it has.

    A source that is not made of files has none.
    """
    names = source if isinstance(source, list | tuple) else [source]
    if not all(
        isinstance(name, str | os.PathLike) and name != "-" and not is_address(name) for name in names
    ):
        return []
    files: dict[Any, Path] = {}
    for given in names:
        path = Path(os.fspath(given).removeprefix("sqlite:///")).expanduser()
        found = [file for match in _matches(path) for file in _files_under(match, set())]
        if not found:
            raise SimfuseError(f"There are no files in {path}.")
        for file in found:
            files.setdefault(_identity(file), file)
    return list(files.values())


def partition_values(path: Path) -> dict[str, str]:
    """The columns that folders such as `day=2024-03-01` give to the files inside them."""
    pairs = (re.fullmatch(r"(\w+)=(.*)", folder) for folder in path.parent.parts)
    return {pair[1]: unquote(pair[2]).replace(_NO_PARTITION, "") for pair in pairs if pair}


@contextmanager
def refusing_unreadable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SimfuseError(f"Cannot read {path}: {error.strerror}.") from None


def _matches(path: Path) -> list[Path]:
    """A name that exists is never taken for a pattern."""
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        return [path]
    matches = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207 (it may be absolute)
    if matches := [match for match in matches if _is_data(match) or path.name.startswith(("_", "."))]:
        return sorted(matches, key=_natural_order)
    shown = without_password(str(path))
    if set(path.name) & set("*?"):
        raise SimfuseError(f"No file matches {shown}.")
    neighbours = [str(other) for other in path.parent.glob("*") if other.is_file()]
    raise SimfuseError(f"There is no file {shown}.{did_you_mean(shown, neighbours)}")


def _files_under(path: Path, visited: set[Any]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif (path / "_delta_log").is_dir():
        raise SimfuseError(
            f"{path} is a Delta table, whose folder also keeps deleted rows: export it as Parquet, "
            "or pass polars.scan_delta(...) in Python."
        )
    elif _identity(path) not in visited:  # a link may lead back up
        visited.add(_identity(path))
        with refusing_unreadable(path):
            entries = sorted(filter(_is_data, path.iterdir()), key=_natural_order)
        for entry in entries:
            yield from _files_under(entry, visited)


def _is_data(path: Path) -> bool:
    """Tools leave markers, checksums and locks beside their data: `_SUCCESS`, `.part-0.crc`, `~$book.xlsx`."""
    marker = path.name.startswith((".", "_", "~$")) and "=" not in path.name
    return not marker and path.suffix != ".simfuse" and path.name.lower() not in ("thumbs.db", "desktop.ini")


def _identity(path: Path) -> Any:
    with refusing_unreadable(path):
        status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _natural_order(path: Path) -> list[Any]:
    """`part-2` before `part-10`, since of two ratings without times the later row stands."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"([0-9]+)", str(path)))]
