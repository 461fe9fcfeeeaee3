"""Backups and exports. Both only read the state, so its server may be running."""

import secrets
import shutil
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import polars as pl

from simfuse.errors import SimfuseError
from simfuse.io import export
from simfuse.io.write import atomic_path
from simfuse.serve.state.archive import Archive
from simfuse.serve.state.folder import GENERATIONS, State, sync_folder
from simfuse.serve.state.log import DATABASE, FORMAT_VERSION, Log
from simfuse.serve.state.served import current_ratings
from simfuse.serve.state.upgrade import upgrade


def back_up(folder: Path, target: Path) -> None:
    """Make `target` a state with every change acknowledged so far. It appears whole or not at all."""
    state, target = _existing(folder), target.resolve()
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise SimfuseError(f"{target} is there already: give the backup a new name.")
    if target.is_relative_to(folder.resolve()):
        raise SimfuseError(f"{target} is inside the state: put the backup somewhere else.")
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        draft.mkdir(0o700, parents=True)
        (draft / GENERATIONS).mkdir(0o700)
        state.retrying(lambda: _copy(state, draft))
        sync_folder(draft / GENERATIONS)
        sync_folder(draft)
        if target.exists():
            target.rmdir()
        draft.rename(target)
        sync_folder(target.parent)
    except sqlite3.Error as error:
        raise SimfuseError(f"Cannot copy the state to {target}: {error}.") from error
    finally:
        state.log.db.close()
        shutil.rmtree(draft, ignore_errors=True)


def _copy(state: State, target: Path) -> None:
    with ExitStack() as stack:
        with state.log.reading() as head, closing(sqlite3.connect(target / DATABASE)) as database:
            model_path = state.models / str(head.file)
            paths = [model_path, *(Archive.paths(model_path) if state.log.format_version() > 1 else ())]
            # Once open, they outlast a refit that removes them.
            files = {path.name: stack.enter_context(path.open("rb")) for path in paths}
            state.log.db.backup(database)
        for name, file in files.items():
            with atomic_path(target / GENERATIONS / name) as draft, draft.open("wb") as copy:
                shutil.copyfileobj(file, copy)


def exported(folder: Path) -> pl.DataFrame:
    """The current data, in a form that `simfuse.read` takes back."""
    state = _existing(folder)
    with closing(state.log.db):
        if state.log.format_version() == FORMAT_VERSION:
            return export.exported(current_ratings(state.snapshot().served))
    # An older server may be using it, so a copy is upgraded.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as copy:
        back_up(folder, Path(copy, "state"))
        with closing((log := Log(Path(copy, "state"))).db):
            upgrade(log, Path(copy, "state", GENERATIONS))
        return exported(Path(copy, "state"))


def _existing(folder: Path) -> State:
    state = State(folder) if (folder / DATABASE).is_file() else None
    if state is None or not state.log.format_version() or state.log.head().file is None:
        raise SimfuseError(f"{folder} is not a state folder: give the one that `simfuse serve --state` made.")
    return state
