"""Predicted ratings, top-N lists and mutual matches by similarity fusion, with reasons.

>>> import simfuse as sf
>>> sf.fit("ratings.csv").recommend(42, n=10)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from simfuse.api import fit as fit
    from simfuse.api import load as load
    from simfuse.data.ratings import Ratings as Ratings
    from simfuse.errors import SimfuseError as SimfuseError
    from simfuse.evaluation.evaluate import evaluate as evaluate
    from simfuse.evaluation.tune import tune as tune
    from simfuse.io.read import read as read
    from simfuse.matching.matcher import Matcher as Matcher
    from simfuse.methods.base import Method as Method
    from simfuse.methods.baseline import Baseline as Baseline
    from simfuse.methods.learned_fusion import LearnedFusion as LearnedFusion
    from simfuse.methods.neighbours.knn import ItemKNN as ItemKNN
    from simfuse.methods.neighbours.knn import UserKNN as UserKNN
    from simfuse.methods.neighbours.similarity_fusion import SimilarityFusion as SimilarityFusion
    from simfuse.methods.popular import Popular as Popular
    from simfuse.model.model import Model as Model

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
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'simfuse' has no attribute {name!r}")
        return getattr(import_module(f"simfuse.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
