"""Lifelong NMPC on drifting plants, against the frozen model and plain fine-tuning.

The loop stays in one region. The far error is the free-run RMSE on the drifted plant in the other regions.
"""

import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from timing import print_table

from rnncert.control import LifelongNmpc, lifelong_nmpc
from rnncert.control.plants import PhNeutralisation, QuadrupleTank, excite
from rnncert.control.plants.plant import PhysicalPlant
from rnncert.models.box import parse_range
from rnncert.models.graph import Model
from rnncert.models.loading import load
from rnncert.models.simulation import respond

LOOPS = Path(__file__).parent.parent / "examples/loops"
STEPS, RAMP, WASHOUT = 1000, 800, 200
HOLDS, SEEDS = (250, 50), (11, 12)


class Case(NamedTuple):
    model: str
    plant: PhysicalPlant
    drifted: dict[str, float]
    noise: float
    near: str
    far: list[str]

    def plant_at(self, sample: int) -> PhysicalPlant:
        share, first = min(1.0, sample / RAMP), self.plant.parameters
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
    ),
    "pH": Case(
        "ph.onnx", PhNeutralisation(), {"buffer_flow": 0.8}, 0.005, "15.6:16.4", ["12.5:14", "14:15.2"]
    ),
}


def run(case: Case, hold: int, seed: int, pull: float) -> tuple[LifelongNmpc, float]:
    """The controller after the run, and the median CPU seconds of a step with an update."""
    generator, near = np.random.default_rng(seed), parse_range(case.near, len(case.plant.input_names))
    certificate = LOOPS / f"{case.model}.cert.json"
    controller = lifelong_nmpc(
        LOOPS / case.model, certificate=certificate, initial_input=near.centre, pull=pull, seed=seed
    )
    state, seconds = case.plant.rest(near.centre), []
    goals = near.sample(generator, STEPS // hold)
    for sample in range(STEPS):
        plant = case.plant_at(sample)
        output = plant.output(state)
        measurement = output + case.noise * generator.normal(size=len(output))
        start = time.process_time()
        inputs = controller.step(measurement, plant.output(plant.rest(goals[sample // hold])))
        seconds.append(time.process_time() - start)
        state = plant.advance(state, inputs)
    return controller, float(np.median([seconds[update.sample - 1] for update in controller.updates]))


def far_error(model: Model, plant: PhysicalPlant, regions: list[str]) -> float:
    errors = []
    for region in regions:
        data = excite(plant, 1500, input_range=region, seed=100).to_numpy()
        inputs, outputs = np.split(data[:, 1:], [model.input_size], axis=1)
        errors.append((respond(model, inputs)[1] - outputs)[WASHOUT:])
    return float(np.sqrt(np.mean(np.square(errors))))


def rows() -> Iterator[list[object]]:
    for (name, case), hold, seed in product(CASES.items(), HOLDS, SEEDS):
        (learner, seconds), (plain, _) = (run(case, hold, seed, pull) for pull in (1.0, 0.0))
        ratios = [f"{np.divide(*each.history.errors):.2f}" for each in (learner, plain)]
        first, drifted = load(LOOPS / case.model), case.plant_at(STEPS)
        far = [far_error(first, case.plant, case.far)]
        far += [far_error(model, drifted, case.far) for model in (first, learner.model, plain.model)]
        adopted = f"{sum(update.adopted for update in learner.updates)} of {len(learner.updates)}"
        yield [name, hold, seed, *ratios, *(f"{error:.2g}" for error in far), adopted, f"{seconds:.2f}"]


def main() -> None:
    errors = [
        "error / frozen model's: lifelong",
        "plain",
        "far error: at first",
        "frozen",
        "lifelong",
        "plain",
    ]
    print_table(["plant", "set-point held", "seed", *errors, "adopted", "s an update"], rows())


if __name__ == "__main__":
    main()
