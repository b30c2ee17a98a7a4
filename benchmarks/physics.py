"""The wired quadruple tank against black boxes of its size, on a tenth of the data."""

import tomllib
from pathlib import Path

import numpy as np
from timing import print_table

from rnncert.control.plants import QuadrupleTank, excite
from rnncert.models.simulation import respond
from rnncert.models.weights import weight_vector
from rnncert.training.trainer import train

FLOWS, NOISE = "0.6:2.7,0.8:3.2", 0.001
SAMPLES = 8000
"""These three are the recipe of the example loops' model."""
SEEDS, WASHOUT = range(5), 200
PHYSICS = tomllib.loads((Path(__file__).parent.parent / "examples/quadtank_physics.toml").read_text("utf-8"))
CANDIDATES = {
    "wired, with bounds and signs": {"physics": PHYSICS},
    "wired only": {"physics": {"unit": PHYSICS["unit"]}},
    "Lur'e black box": {"cell": "lure", "lags": 4, "units": 4},
    "GRU black box": {"cell": "gru", "units": 4},
}


def row(name: str, settings: dict) -> list[object]:
    plant, errors, proved = QuadrupleTank(), [], 0
    test = excite(plant, 4000, input_range=FLOWS, seed=100).to_numpy()
    for seed in SEEDS:
        data = excite(plant, SAMPLES // 10, input_range=FLOWS, noise=NOISE, seed=seed)
        done = train(data, "qa,qb", "h1,h2", input_range=FLOWS, test_share=0, seed=seed, **settings)
        misses = (respond(done.model, test[:, 1:3])[1] - test[:, 3:])[WASHOUT:]
        errors.append(1000 * np.sqrt(np.mean(misses**2)))
        proved += done.passed
    each = ", ".join(f"{error:.1f}" for error in errors)
    return [
        name,
        len(weight_vector(done.model)),
        f"{proved} of {len(SEEDS)}",
        each,
        f"{np.median(errors):.1f}",
    ]


def main() -> None:
    header = ["model", "weights", "proved", "test RMSE by seed (mm)", "median"]
    print_table(header, (row(name, settings) for name, settings in CANDIDATES.items()))


if __name__ == "__main__":
    main()
