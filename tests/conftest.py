import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets."""
    folder = os.environ.get("SIMFUSE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SIMFUSE_DATA does not name the folder of public data sets")
    return Path(folder).resolve()
