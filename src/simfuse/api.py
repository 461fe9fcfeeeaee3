"""`fit` and `load`, the two ways to get a model."""

import warnings
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError, did_you_mean
from simfuse.methods import registry
from simfuse.methods.base import Method
from simfuse.model import migrations, model_file
from simfuse.model.lifecycle import LOADED
from simfuse.model.model import Model
from simfuse.runtime.forks import refuse_if_forked

if TYPE_CHECKING:
    from simfuse.matching.matcher import Matcher


def fit(
    data: Any,
    model: str | Method | None = None,
    *,
    items: Any = None,
    threads: int | None = None,
    cluster: Any = None,
    **keywords: Any,
) -> Model:
    """Learn a model from ratings, clicks or orders.

    Args:
        data: A file, folder, frame, SciPy matrix, or the result of `simfuse.read`.
        model: A name such as "item-knn" or "sf2:k=30", or a `Method`. The default suits most data.
        items: A file or frame of titles and other attributes of the items.
        threads: How many cores to use; all of them by default.
        cluster: A Dask client, or its scheduler's address.
        **keywords: The model's settings, such as `k=30` or `half_life="90d"`, and the options of
            `simfuse.read`, such as `user_col="customer"` or `event_weights={"view": 1, "buy": 5}`.

    >>> model = simfuse.fit("ratings.csv", items="films.csv")
    >>> model.recommend(42, n=5)
    """
    reading_names = {option.name for option in fields(ReadOptions)}
    setting_names = registry.settings_of(method := registry.resolve(model)).keys()
    if unknown := keywords.keys() - reading_names - setting_names:
        name = min(unknown)
        hint = did_you_mean(name, [*setting_names, *sorted(reading_names)])
        raise SimfuseError(f"{registry.describe(method)} has no setting or reading option {name!r}.{hint}")
    settings = {name: keywords.pop(name) for name in keywords.keys() & setting_names}
    return registry.resolve(method, **settings).fit(
        data, items=items, threads=threads, cluster=cluster, **keywords
    )


def load(path: model_file.FilePath) -> "Model | Matcher":  # noqa: UP037
    """Open the file that `save` or `simfuse fit` wrote. It is mapped, so a large one opens quickly.

    A file of an earlier release is upgraded in memory, with a warning, and is left as it is.

    >>> model = simfuse.load("films.simfuse")
    """
    opened = open_saved(path)
    if model_file.is_old(path):
        warnings.warn(upgrade_note(path), stacklevel=2)
    return opened


def open_saved(path: model_file.FilePath) -> Model | Matcher:
    """`load`, without the warning."""
    refuse_if_forked()
    tree = model_file.read(path)
    old = tree["format"] < model_file.FORMAT_VERSION
    with model_file.refusing_damage(path):
        tree = migrations.upgraded(tree) if old else tree
        opened = Model.from_tree(tree) if tree["kind"] == "model" else _matcher_from(tree, old)
    LOADED[opened] = Path(path).resolve()
    return opened


def _matcher_from(tree: model_file.Tree, old: bool) -> Matcher:
    from simfuse.matching.matcher import Matcher

    matcher = Matcher.from_tree(tree)
    # A matcher's calibration belongs to the scores that it was learned from.
    return matcher.refit() if old and migrations.learns_again(matcher.method) else matcher


def upgrade_note(path: model_file.FilePath) -> str:
    return (
        f"{path} was saved by an earlier simfuse. To upgrade it for good: simfuse fit {path} -o NEW.simfuse"
    )
