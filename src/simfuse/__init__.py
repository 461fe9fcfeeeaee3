"""Predicted ratings, top-N lists and mutual matches by similarity fusion, with reasons.

>>> import simfuse as sf
>>> sf.fit("ratings.csv").recommend(42, n=10)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

__all__ = [
    "Baseline",
    "ItemKNN",
    "LearnedFusion",
    "Matcher",
    "Method",
    "Model",
    "Popular",
    "Ratings",
    "SimfuseError",
    "SimilarityFusion",
    "UserKNN",
    "evaluate",
    "fit",
    "load",
    "read",
    "tune",
]

if TYPE_CHECKING:
    from simfuse.api import fit, load
    from simfuse.data.ratings import Ratings
    from simfuse.errors import SimfuseError
    from simfuse.evaluation.evaluate import evaluate
    from simfuse.evaluation.tune import tune
    from simfuse.io.read import read
    from simfuse.matching.matcher import Matcher
    from simfuse.methods.base import Method
    from simfuse.methods.baseline import Baseline
    from simfuse.methods.learned_fusion import LearnedFusion
    from simfuse.methods.neighbours.knn import ItemKNN, UserKNN
    from simfuse.methods.neighbours.similarity_fusion import SimilarityFusion
    from simfuse.methods.popular import Popular
    from simfuse.model.model import Model

# Names load on first use, so that `simfuse --help` waits for neither Numba nor Polars.
_HOMES = {
    "Baseline": "methods.baseline",
    "ItemKNN": "methods.neighbours.knn",
    "LearnedFusion": "methods.learned_fusion",
    "Matcher": "matching.matcher",
    "Method": "methods.base",
    "Model": "model.model",
    "Popular": "methods.popular",
    "Ratings": "data.ratings",
    "SimfuseError": "errors",
    "SimilarityFusion": "methods.neighbours.similarity_fusion",
    "UserKNN": "methods.neighbours.knn",
    "evaluate": "evaluation.evaluate",
    "fit": "api",
    "load": "api",
    "read": "io.read",
    "tune": "evaluation.tune",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'simfuse' has no attribute {name!r}")
        return getattr(import_module(f"simfuse.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
