"""`fit` and `load`, the two ways to get a model."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError, did_you_mean
from simfuse.methods import registry
from simfuse.methods.base import Method
from simfuse.model import model_file
from simfuse.model.model import Model

if TYPE_CHECKING:
    from simfuse.matching.matcher import Matcher


def fit(
    data: Any,
    model: str | Method | None = None,
    *,
    threads: int | None = None,
    cluster: Any = None,
    **keywords: Any,
) -> Model:
    """Learn from a file, a frame or a matrix. The keywords are the model's settings and the reading options."""
    reading_names = {"items", *(option.name for option in fields(ReadOptions))}
    setting_names = registry.settings_of(method := registry.resolve(model)).keys()
    for name in keywords.keys() - reading_names - setting_names:
        hint = did_you_mean(name, [*setting_names, *sorted(reading_names)])
        raise SimfuseError(f"{registry.describe(method)} has no setting or reading option {name!r}.{hint}")
    settings = {name: keywords.pop(name) for name in keywords.keys() & setting_names}
    return registry.resolve(method, **settings).fit(data, threads=threads, cluster=cluster, **keywords)


def load(path: model_file.FilePath) -> "Model | Matcher":
    """Open a saved model or matcher. Its arrays are mapped, so a large one opens as fast as a small one."""
    tree = model_file.read(path)
    with model_file.refusing_damage(path):
        if tree["kind"] == "model":
            return Model.from_tree(tree)
        from simfuse.matching.matcher import Matcher

        return Matcher.from_tree(tree)
