"""JSON Lines, and JSON documents that hold a list of records."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import polars as pl

from simfuse.data import column_names
from simfuse.errors import SimfuseError
from simfuse.io.formats.frames import DAMAGE, flattened, from_rows, refusing_damage
from simfuse.io.formats.input_file import InputFile


def is_json(source: InputFile) -> bool:
    start = source.start.replace(b"\0", b"")  # as UTF-16 pads letters
    return re.match(rb'[\xef\xbb\xbf\xfe\xff]*\s*(\{\s*"|\[\s*(\{\s*"|\]))', start) is not None


def read_json(source: InputFile) -> pl.DataFrame:
    """Every field as text, so that a long id is not rounded and 42 may sit beside "a42"."""
    if re.match(rb"\s*\{.*\}[ \t]*[\r\n]\s*\{", b"".join(islice(source.decoded(), 3))):
        return _from_lines(source)
    document = _parse(source.name, b"".join(source.decoded()), 1)
    return from_rows(document if isinstance(document, list) else _records_in(document, source.name))


def _records_in(document: dict[str, Any], name: str) -> list[Any]:
    """The records inside a wrapper such as `{"count": 2, "results": [...]}`, or else the one record."""
    if any(
        column_names.rank("user", key) == 0 and not isinstance(value, list | dict)
        for key, value in document.items()
    ):
        return [document]
    lists = dict(_lists_of_records("", document))
    if len(lists) > 1:
        raise SimfuseError(
            f"{name} has records under {' and '.join(lists)}; save the list to read on its own."
        )
    if not lists and all(isinstance(value, list | dict) for value in document.values()):
        raise SimfuseError(
            f"{name} is one JSON object of columns or ids, and not a list of records; "
            "write an object for each row (in pandas, with orient='records')."
        )
    return next(iter(lists.values()), [document])


def _lists_of_records(path: str, value: Any) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _lists_of_records(f"{path}.{key}".removeprefix("."), inner)
    elif isinstance(value, list) and value and all(isinstance(one, dict) for one in value):
        yield path, value


def _from_lines(source: InputFile) -> pl.DataFrame:
    parts, first_line = [], 1
    for block in source.text_blocks():
        try:
            found = pl.scan_ndjson(io.BytesIO(block), infer_schema_length=None).collect_schema()
            schema = {name: _of_text(kind) for name, kind in found.items()}
            parts.append(flattened(pl.read_ndjson(io.BytesIO(block), schema=schema).lazy()).collect())
        except DAMAGE:  # Python takes the NaN that Python writes, and says which line is wrong
            numbered = enumerate(block.split(b"\n"), first_line)
            parts.append(from_rows([_parse(source.name, line, at) for at, line in numbered if line.strip()]))
        first_line += block.count(b"\n")
    with refusing_damage(source.name):
        return pl.concat(parts, how="diagonal_relaxed")


def _of_text(kind: Any) -> pl.DataType:
    """The same nesting, with text for every value."""
    if isinstance(kind, pl.Struct):
        return pl.Struct({field.name: _of_text(field.dtype) for field in kind.fields})
    return pl.List(_of_text(kind.inner)) if isinstance(kind, pl.List) else pl.String()


def _parse(name: str, text: bytes, first_line: int) -> Any:
    with refusing_damage(name, RecursionError, OverflowError):
        try:
            return json.loads(text, parse_int=str)
        except json.JSONDecodeError as error:
            line = first_line + error.lineno - 1
            raise SimfuseError(f"{name}, line {line}: bad JSON ({error.msg}).") from None
