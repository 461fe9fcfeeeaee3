"""Opens what a command is pointed at: a saved model, or data."""

from typing import TYPE_CHECKING

from simfuse.cli.flags import Fitting, Paths, given
from simfuse.cli.output import say
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError, option

if TYPE_CHECKING:
    from simfuse.data.ratings import Ratings
    from simfuse.matching.matcher import Matcher
    from simfuse.methods.base import Method
    from simfuse.model.model import Model


def is_saved(source: Paths) -> bool:
    from simfuse.model.model_file import is_model_file

    return isinstance(source, str) and (source.endswith(".simfuse") or is_model_file(source))


def chosen_method(fitting: Fitting, otherwise: Method | None = None) -> Method:
    from simfuse.methods.registry import resolve

    settings = {"half_life": fitting.half_life} if fitting.half_life else {}
    return resolve(fitting.model or otherwise, **settings)


def open_ratings(source: Paths, reading: ReadOptions) -> Ratings:
    """A data file, with a note on how it was read, or the data inside a saved model."""
    from simfuse.io.read import read

    if is_saved(source):
        return _open_saved(source, reading).current()
    ratings = read(source, **given(reading))
    for note in ratings.reading.get("notes", []):
        say(note)
    return ratings


def open_model(source: Paths, fitting: Fitting, reading: ReadOptions) -> Model:
    """Data is fitted on the spot, and so is a saved model's data if another model is asked for."""
    if not is_saved(source):
        return chosen_method(fitting).fit(open_ratings(source, reading))
    model = _open_saved(source, reading, fitting.model)
    method = chosen_method(fitting, model.method)
    return model if method == model.method else method.fit(model.current())


def load_saved(path: str, own_method: str | None) -> Model | Matcher:
    """`simfuse.load`, with a note in place of its warning."""
    from simfuse.api import open_saved, upgrade_note
    from simfuse.model.model_file import is_old

    chosen_method(Fitting(own_method))  # imports a user's own, which the file may name
    opened = open_saved(path)
    if is_old(path):
        say(upgrade_note(path))
    return opened


def _open_saved(source: Paths, reading: ReadOptions, own_method: str | None = None) -> Model:
    from simfuse.model.model import Model

    model = load_saved(str(source), own_method)
    if not isinstance(model, Model):
        raise SimfuseError(f"{source} holds a matcher: use it with `simfuse match`.")
    options = given(reading)
    items = options.pop("items", None)
    for name, value in options.items():
        if value != getattr(model.ratings.options, name):
            raise SimfuseError(
                f"{option(name)} says how to read a data file, but {source} is a saved model: leave it out."
            )
    if items is None:
        return model
    from simfuse.io.read import read

    return model.with_catalogue(read(model.ratings, items=items).catalogue)
