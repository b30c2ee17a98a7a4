"""Lifelong NMPC on drifting plants, against the frozen model and plain fine-tuning.

The loop stays in one region. The far error is the free-run RMSE on the final plant in the other regions.
A global drift changes the plant there too, so it measures how well a model extrapolates. A local drift
leaves it as it was, so the far error is what a model forgot.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits
from timing import print_table

from rnncert.control import lifelong_nmpc
from rnncert.control.plants import PhNeutralisation, QuadrupleTank, excite
from rnncert.control.plants.plant import PhysicalPlant
from rnncert.models.box import Array, parse_range
from rnncert.models.graph import Model
from rnncert.models.loading import load
from rnncert.models.simulation import respond

LOOPS = Path(__file__).parent.parent / "examples/loops"
STEPS, RAMP, WASHOUT = 1000, 800, 200
HOLDS, SEEDS = (250, 50), (31, 32)


class Case(NamedTuple):
    model: str
    plant: PhysicalPlant
    drifted: dict[str, float]
    noise: float
    near: str
    far: list[str]
    edge: list[float]
    """A local drift fades from the near region's lower corner to nothing at these inputs."""

    def local_share(self, inputs: Array) -> float:
        corner = parse_range(self.near, len(inputs)).low
        return float(np.clip((inputs - self.edge) / (corner - self.edge), 0, 1).prod())

    def plant_at(self, sample: int, share: float = 1.0) -> PhysicalPlant:
        share, first = share * min(1.0, sample / RAMP), self.plant.parameters
        return self.plant.with_parameters(
            **{name: first[name] + share * (last - first[name]) for name, last in self.drifted.items()}
        )


CASES = {
    "tank": Case(
        "quadtank.onnx",
        QuadrupleTank(),
        {"outlet_1": 1.41e-4, "split_b": 0.38},
        0.001,
        "1.9:2.4,2.3:2.9",
        ["0.6:1.4,0.8:1.7", "0.6:1.4,2.3:3.2", "1.9:2.7,0.8:1.7"],
        [1.4, 1.7],
    ),
    "pH": Case(
        "ph.onnx",
        PhNeutralisation(),
        {"buffer_flow": 0.8},
        0.005,
        "15.6:16.4",
        ["12.5:14", "14:15.2"],
        [15.2],
    ),
}


class Outcome(NamedTuple):
    error_ratio: float
    far_error: float
    adopted: str
    update_seconds: float


@threadpool_limits.wrap(1)
def run(case: Case, drift: str, hold: int, seed: int, settings: dict) -> Outcome:
    generator, near = np.random.default_rng(seed), parse_range(case.near, len(case.plant.input_names))
    certificate = LOOPS / f"{case.model}.cert.json"
    controller = lifelong_nmpc(
        LOOPS / case.model, certificate=certificate, initial_input=near.centre, seed=seed, **settings
    )
    state, seconds = case.plant.rest(near.centre), []
    goals = near.sample(generator, STEPS // hold)
    for sample in range(STEPS):
        plant = case.plant_at(sample)
        output = plant.output(state)
        measurement = output + case.noise * generator.normal(size=len(output))
        setpoint, start = plant.output(plant.rest(goals[sample // hold])), time.perf_counter()
        inputs = controller.step(measurement, setpoint)
        seconds.append(time.perf_counter() - start)
        share = case.local_share(inputs) if drift == "local" else 1.0
        state = case.plant_at(sample, share).advance(state, inputs)
    updates = controller.updates
    return Outcome(
        float(np.divide(*controller.history.errors)),
        far_error(controller.model, case, drift),
        f"{sum(update.adopted for update in updates)} of {len(updates)}",
        float(np.median([seconds[update.sample - 1] for update in updates])),
    )


def far_error(model: Model, case: Case, drift: str) -> float:
    plant, errors = case.plant_at(STEPS) if drift == "global" else case.plant, []
    for region in case.far:
        data = excite(plant, 1500, input_range=region, seed=100).to_numpy()
        inputs, outputs = np.split(data[:, 1:], [model.input_size], axis=1)
        errors.append((respond(model, inputs)[1] - outputs)[WASHOUT:])
    return float(np.sqrt(np.mean(np.square(errors))))


def row(drift: str, name: str, hold: int, seed: int) -> list[object]:
    case = CASES[name]
    learner, plain = (run(case, drift, hold, seed, settings) for settings in ({"drift": drift}, {"pull": 0}))
    # What it costs to keep the default where the drift is local.
    default = learner if drift == "global" else run(case, drift, hold, seed, {})
    ratios = (f"{each.error_ratio:.2f}" for each in (learner, plain))
    far = far_error(load(LOOPS / case.model), case, drift), *(o.far_error for o in (learner, default, plain))
    timing = learner.adopted, f"{learner.update_seconds:.2f}"
    return [drift, name, hold, seed, *ratios, *(f"{error:.2g}" for error in far), *timing]


def main() -> None:
    header = ["drift", "plant", "set-point held", "seed", "error / frozen model's: lifelong", "plain"]
    header += ["far error: frozen", "lifelong, told the drift", "lifelong, default", "plain"]
    runs = [*product(["global"], CASES, HOLDS, SEEDS), *product(["local"], CASES, HOLDS, SEEDS[:1])]
    with ProcessPoolExecutor(2) as pool:
        rows = pool.map(row, *zip(*runs, strict=True))
        print_table([*header, "adopted", "s an update"], rows)


if __name__ == "__main__":
    main()
