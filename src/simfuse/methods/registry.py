"""Model names, and the text that picks a model with its settings: `item-knn:k=30,similarity=pearson`."""

import re
import sys
from dataclasses import fields, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from simfuse.errors import SimfuseError, did_you_mean
from simfuse.methods.base import Method
from simfuse.methods.baseline import Baseline
from simfuse.methods.frequency import OwnMostFrequent, RecentBestsellers
from simfuse.methods.learned_fusion import LearnedFusion
from simfuse.methods.neighbours.knn import ItemKNN, UserKNN
from simfuse.methods.neighbours.similarity_fusion import SimilarityFusion
from simfuse.methods.popular import Popular

DEFAULT = "learned-fusion"

MODELS: dict[str, Method] = {
    "learned-fusion": LearnedFusion(),
    "item-knn": ItemKNN(),
    "user-knn": UserKNN(),
    "sf2": SimilarityFusion(),
    "sf1": SimilarityFusion(smoothing=0),
    "ubvs": SimilarityFusion(user_weight=1, smoothing=0),
    "ibvs": SimilarityFusion(user_weight=0, smoothing=0, center="none"),
    "bias": Baseline(),
    "global-mean": Baseline("global-mean"),
    "user-mean": Baseline("user-mean"),
    "item-mean": Baseline("item-mean"),
    "popular": Popular(),
    "recent-bestsellers": RecentBestsellers(),
    "own-most-frequent": OwnMostFrequent(),
}


def resolve(model: str | Method | type[Method] | None, **settings: Any) -> Method:
    """The method that a name, a `module.Class`, a class or an instance stands for, with these settings."""
    if model is None or isinstance(model, str):
        name, _, written = (model or DEFAULT).partition(":")
        settings = _parse_settings(written) | settings
        name = name.strip()
        model = MODELS.get(name.lower().replace("_", "-")) or _import_method(name)
    if isinstance(model, Method):
        return replace(model, **settings) if settings else model
    if isinstance(model, type) and issubclass(model, Method):
        return model(**settings)
    raise SimfuseError(f"A model is a name or a subclass of simfuse.Method, not {model!r}.")


def settings_of(method: Method) -> dict[str, Any]:
    return {setting.name: getattr(method, setting.name) for setting in fields(method)}


def describe(method: Method) -> str:
    """The shortest text that `resolve` turns back into this method."""
    chosen = settings_of(method)
    presets = {name: settings_of(preset) for name, preset in MODELS.items() if type(preset) is type(method)}
    texts = []
    for name, preset in (presets or {class_name(method): {}}).items():
        changed = [f"{key}={value}" for key, value in chosen.items() if (key, value) not in preset.items()]
        texts.append(f"{name}:{','.join(changed)}" if changed else name)
    return min(texts, key=lambda text: text.count("="))


def class_name(method: Method) -> str:
    """How a model file names the method: a built-in one by its class alone, so that its module can move."""
    kind = type(method)
    return kind.__name__ if kind in map(type, MODELS.values()) else f"{kind.__module__}.{kind.__name__}"


def restore(name: str, settings: dict[str, Any]) -> Method:
    """The method that a model file names. A file never causes an import, since that would run code."""
    module, _, class_part = name.rpartition(".")
    built_in = {type(preset).__name__: type(preset) for preset in MODELS.values()}
    kind = vars(sys.modules[module]).get(class_part) if module in sys.modules else built_in.get(name)
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise SimfuseError(f"This model was fitted with {name!r}: import it first, or add --model {name}.")
    return kind(**settings)


def _parse_settings(text: str) -> dict[str, str]:
    settings = {}
    for part in filter(str.strip, text.split(",")):
        key, equals, value = part.partition("=")
        if not equals:
            raise SimfuseError(f"Write a setting as name=value, as in item-knn:k=30, not {part!r}.")
        settings[key.strip().replace("-", "_")] = value.strip()
    return settings


def _import_method(name: str) -> Any:
    if not re.fullmatch(r"\w+(\.\w+)+", name):
        raise SimfuseError(f"There is no model {name!r}.{did_you_mean(name, MODELS)}")
    module, _, class_part = name.rpartition(".")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # an installed command, unlike `python`, does not look here
    try:
        return getattr(import_module(module), class_part)
    except (ImportError, AttributeError) as error:
        raise SimfuseError(f"Cannot load the model {name!r}: {error}.") from error
