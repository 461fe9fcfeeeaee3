"""Result frames, with ids and titles gathered by position, and everyone's lists as a folder of them."""

from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError
from simfuse.io.values import as_written
from simfuse.methods.results import Estimates, Kind, Source, Trace
from simfuse.model.lists.listable_items import ListableItems
from simfuse.model.lists.listed import Listed
from simfuse.model.lists.route import ListJob, blocks_of_lists, histories_in, make_lists
from simfuse.model.sentences import Wording
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Floats

_SOURCES = pl.Series("source", Source.labels())
_KINDS = pl.Series(Kind.labels())
_OWN_KINDS = [Kind.USER_BIAS, Kind.SIMILAR_ITEM, Kind.JOINT, Kind.FOLLOWS, Kind.REPEAT]  # about the person
_LONGEST_CACHED = 100  # places
_BLOCKS_PER_FILE = 16


def lists_frame(
    table: ListableItems, people: pl.Series, job: ListJob, rows: slice, listed: Listed
) -> pl.DataFrame:
    """`listed` holds the lists of these `rows` of the job's `people`."""
    if len(job.histories) == 1 and len(listed.items) <= _LONGEST_CACHED:  # the usual request
        users = people.new_from_index(0, len(listed.items))
        ranks, sources = _ranks_and_sources(job.cut.first, listed.sources.tobytes())
    else:
        users = people[rows.start + listed.rows()]
        ranks, sources = _ranks(listed, job.cut.first), _SOURCES[listed.sources]
    columns = [ranks, table.ids_at(listed.items, "item"), pl.Series("score", listed.scores), sources]
    if listed.predictions is not None:
        columns.append(pl.Series("prediction", listed.predictions))
    if table.titles is not None:
        columns.append(table.titles_at(listed.items))
    if listed.last_had is not None and table.dated:
        columns.append(as_dates(listed.last_had).alias("last_had"))
    if listed.reasons is not None:
        columns.append(pl.Series("why", Wording(table, histories_in(job, rows)).reasons(listed), pl.String))
    return users.to_frame("user").hstack(columns, in_place=True)


class _FolderJob(NamedTuple):
    lists: ListJob
    table: ListableItems
    users: pl.Series
    folder: Path


def write_folder(lists: ListJob, table: ListableItems, users: pl.Series, path: str | PathLike[str]) -> int:
    """Parquet files, each written by the thread or worker that made its lists. Gives the number of rows."""
    folder = Path(path).resolve()  # a worker has a working folder of its own
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SimfuseError(f"{path} is in the way: the lists need a new or empty folder.")
    folder.mkdir(exist_ok=True)
    blocks = blocks_of_lists(lists)
    files = [(number, blocks[part]) for number, part in enumerate(blocks_of(len(blocks), _BLOCKS_PER_FILE))]
    return sum(map_blocks(_write_file, _FolderJob(lists, table, users, folder), files, "Writing lists"))


def _write_file(job: _FolderJob, file: tuple[int, list[slice]]) -> int:
    from simfuse.io.write import write_table

    number, blocks = file
    frames = [
        lists_frame(job.table, job.users, job.lists, rows, make_lists(job.lists, rows)) for rows in blocks
    ]
    return write_table(pl.concat(frames), job.folder / f"part-{number:05}.parquet")


def as_dates(seconds: Floats) -> pl.Series:
    return pl.Series((seconds * 1000).round().astype("datetime64[ms]"))


def similar_items_frame(
    table: ListableItems, items: NDArray[Any], listed: Listed, offset: int
) -> pl.DataFrame:
    columns = _neighbour_columns(listed, table.ids_at(listed.items, "neighbour"), offset)
    if table.titles is not None:
        columns.append(table.titles_at(listed.items))
    if table.size > table.trained:
        columns.append(_SOURCES[listed.sources])
    return table.ids_at(items[listed.rows()]).to_frame("item").hstack(columns, in_place=True)


def similar_users_frame(ratings: Ratings, people: pl.Series, listed: Listed) -> pl.DataFrame:
    columns = _neighbour_columns(listed, ratings.users.take(listed.items, "neighbour"), offset=0)
    return people[listed.rows()].to_frame("user").hstack(columns, in_place=True)


def _neighbour_columns(listed: Listed, neighbours: pl.Series, offset: int) -> list[pl.Series]:
    similarities, overlaps = pl.Series("similarity", listed.scores), pl.Series("overlap", listed.overlaps)
    return [_ranks(listed, offset), neighbours, similarities, overlaps]


def audience_frame(
    table: ListableItems, item: pl.Series, position: int, users: pl.Series, scores: Floats
) -> pl.DataFrame:
    """`item` holds the one id, and `position` is -1 if it is unknown."""
    columns = {
        "item": item.new_from_index(0, len(users)),
        "rank": np.arange(1, len(users) + 1, dtype=np.int32),
        "user": users,
        "score": scores,
    }
    if table.titles is not None:
        columns["title"] = _or_null(table.titles, np.full(len(users), position))
    if position >= table.trained:
        columns["source"] = _SOURCES[np.full(len(users), Source.NEW_ITEM)]
    return pl.DataFrame(columns)


def predictions_frame(
    ratings: Ratings, users: pl.Series, items: pl.Series, estimates: Estimates
) -> pl.DataFrame:
    assert estimates.source is not None
    sources = _SOURCES[estimates.source]
    columns = {"user": users, "item": items, "prediction": estimates.value, "source": sources}
    if estimates.low is not None:
        columns |= {"low": estimates.low, "high": estimates.high}
    if ratings.catalogue and ratings.catalogue.has_titles:
        columns["title"] = ratings.catalogue.column("title", items)
    return pl.DataFrame(columns)


def explanation_frame(table: ListableItems, trace: Trace, person: pl.Series) -> pl.DataFrame:
    own = np.flatnonzero(np.isin(trace.kind, _OWN_KINDS))
    users = _or_null(table.ratings.users.values, trace.user)
    columns = {
        "kind": _KINDS[trace.kind],
        "user": users.cast(person.dtype).scatter(own, person[0]),
        "item": _or_null(table.ids.values, trace.item),
        "rating": as_written(trace.rating),
        "weight": pl.Series(trace.weight, nan_to_null=True),
        "contribution": trace.contribution,
    }
    if table.titles is not None:
        columns["title"] = _or_null(table.titles, trace.item)
    return pl.DataFrame(columns)


def _ranks(listed: Listed, offset: int) -> pl.Series:
    return pl.Series("rank", (listed.places() + (offset + 1)).astype(np.int32))


@lru_cache(64)
def _ranks_and_sources(offset: int, sources: bytes) -> tuple[pl.Series, pl.Series]:
    ranks = pl.Series("rank", range(offset + 1, offset + 1 + len(sources)), pl.Int32)
    return ranks, _SOURCES[np.frombuffer(sources, np.uint8)]


def _or_null(values: pl.Series, positions: NDArray[Any]) -> pl.Series:
    places = pl.Series(positions)
    return values.gather(places.set(places < 0, None))
