import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference cases and third-party files, which is not part of the repository."""
    folder = os.environ.get("RNNCERT_SHARED")
    if not folder:
        pytest.skip("RNNCERT_SHARED is not set")
    return Path(folder)
