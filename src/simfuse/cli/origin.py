"""What a server was started on, and how its state takes that up. Only `serve` imports this, when it runs."""

import hashlib
import secrets
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import xxhash

from simfuse.api import open_saved
from simfuse.cli.flags import Fitting, Paths, given
from simfuse.cli.output import say
from simfuse.cli.sources import chosen_method, is_saved, open_model, open_ratings
from simfuse.data.interactions import Feedback
from simfuse.data.options import ReadOptions
from simfuse.data.ratings import Ratings
from simfuse.data.schema import Schema
from simfuse.errors import SimfuseError
from simfuse.io.items import read_items
from simfuse.io.paths import is_database, partition_values, source_files
from simfuse.model.model import Model
from simfuse.model.model_file import is_old
from simfuse.serve.state.folder import State
from simfuse.serve.state.new_source import take_up
from simfuse.serve.state.served import Served, blank, is_blank, unlearned


@dataclass(frozen=True)
class Origin:
    source: Paths | None
    fitting: Fitting
    reading: ReadOptions
    scale: list[float] | None

    def prepare(self, state: State) -> None:
        """Carry on from the state's own model, unless this start differs from the last."""
        head, fingerprint = state.log.head(), self._fingerprint(state)
        if head.file and is_old(state.models / head.file):
            state.replace_model(open_saved)  # which learns an old default model again, so it is stored
        bare = self.source is None and self.fitting == Fitting() and not given(self.reading)
        if head.file and (bare or (fingerprint and fingerprint == head.source)):
            pass
        elif self.source is not None:
            take_up(state, self._open(state, self.source), fingerprint, self.scale)
            if head.file:
                say("This is a new model. The state's events and deletions carry over to it.")
        elif head.file and not is_blank(state.fitted(state.log.head()).ratings):
            state.replace_model(self._open_saved, source=fingerprint)  # other settings for the same data
        else:
            empty = unlearned(chosen_method(self.fitting), self._nothing(head.feedback))
            take_up(state, empty, fingerprint, self.scale)
        state.sweep()
        with state.log.writing() as head:
            state.log.set(reloaded=head.reloads, reload_error=None)
            if self.scale and head.feedback == "implicit":
                raise SimfuseError("--scale is for ratings, and this state holds clicks: leave it out.")
            if self.scale:
                state.log.set(scale=self.scale, feedback="explicit")

    def reload(self, state: State) -> None:
        fingerprint = self._fingerprint(state)
        if self.source is None or not (fingerprint or is_database(self.source)):
            raise SimfuseError("This server was not started on a SOURCE that can be read again.")
        if fingerprint is None or fingerprint != state.log.head().source:
            take_up(state, self._open(state, self.source), fingerprint, self.scale)

    def _fingerprint(self, state: State) -> str | None:
        """Tells a restart from a start on something new. A pipe and a database have none."""
        options, files = given(self.reading), source_files(self.source)
        if any(file.resolve().is_relative_to(state.models.resolve().parent) for file in files):
            raise SimfuseError("The state would be read as part of SOURCE: give a --state outside it.")
        if is_database(self.source) or (self.source and not files):
            return None
        digest = xxhash.xxh3_128(repr([self.fitting, options | {"items": None}]).encode())
        for path in [*files, *(Path(options[name]) for name in ("items", "ignore_items") if name in options)]:
            if not path.is_file():
                return None
            digest.update("".join(partition_values(path).values()).encode())
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def _open(self, state: State, source: Paths) -> Served:
        """Data is left unfitted, since the log may yet change it."""
        if not (isinstance(source, str) and is_saved(source)):
            return unlearned(chosen_method(self.fitting), open_ratings(source, self.reading))
        # By way of a copy, which the state sweeps away: a mapped file that its owner overwrites would crash us.
        copy = state.models / f"incoming-{secrets.token_hex(4)}.simfuse"
        try:
            return self._open_saved(shutil.copyfile(source, copy))
        except SimfuseError as error:
            raise SimfuseError(str(error).replace(str(copy), source)) from error

    def _open_saved(self, path: Path) -> Served:
        saved = open_saved(path)
        as_it_is = self.fitting.model is None and not isinstance(saved, Model)
        if as_it_is or (self.fitting == Fitting() and not given(self.reading)):
            return saved
        return open_model(str(path), self.fitting, self.reading)

    def _nothing(self, so_far: Feedback | None) -> Ratings:
        reading = self.reading
        catalogue = read_items(reading.items, reading) if reading.items else None
        feedback = reading.feedback or ("implicit" if reading.event_weights else so_far)
        options = replace(reading, items=None, feedback=feedback)
        nothing = blank(None, feedback or "explicit")
        return replace(nothing, catalogue=catalogue, options=options, schema=Schema.of(options))
