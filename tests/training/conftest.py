import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def plant():
    """Records of a saturating lag in awkward units, measured before the input acts."""

    def record(samples=400, seed=0, start=0.0):
        generator = np.random.default_rng(seed)
        flow = np.repeat(generator.uniform(-1, 1, samples), 8)[:samples]
        level = np.full(samples, start)
        for k in range(1, samples):
            level[k] = 0.8 * level[k - 1] + 0.2 * np.tanh(1.5 * flow[k - 1])
        level += 0.003 * generator.normal(size=samples)
        return pd.DataFrame(
            {"time": 2.0 * np.arange(samples), "flow": 500 + 20 * flow, "level": 3 + 0.1 * level}
        )

    return record
