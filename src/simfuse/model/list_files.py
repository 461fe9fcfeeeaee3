"""Everyone's lists as a folder of Parquet files. Each is written by the thread or worker that made it."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

import polars as pl

from simfuse.errors import SimfuseError
from simfuse.model.lists import route
from simfuse.model.lists.listable_items import ListableItems
from simfuse.model.result_frames import lists_frame
from simfuse.runtime.executor import blocks_of, map_blocks

_BLOCKS_PER_FILE = 16


class _FolderJob(NamedTuple):
    lists: route.ListJob
    table: ListableItems
    users: pl.Series
    folder: Path


def write_folder(
    lists: route.ListJob, table: ListableItems, users: pl.Series, path: str | PathLike[str]
) -> int:
    """Gives the number of rows."""
    folder = Path(path).resolve()  # a worker has a working folder of its own
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SimfuseError(f"{path} is in the way: the lists need a new or empty folder.")
    folder.mkdir(exist_ok=True)
    blocks = route.blocks_of_lists(lists)
    files = [(number, blocks[part]) for number, part in enumerate(blocks_of(len(blocks), _BLOCKS_PER_FILE))]
    return sum(map_blocks(_write_file, _FolderJob(lists, table, users, folder), files, "Writing lists"))


def _write_file(job: _FolderJob, file: tuple[int, list[slice]]) -> int:
    from simfuse.io.write import write_table

    number, blocks = file
    frames = [
        lists_frame(job.table, job.users, job.lists, rows, route.make_lists(job.lists, rows))
        for rows in blocks
    ]
    return write_table(pl.concat(frames), job.folder / f"part-{number:05}.parquet")
