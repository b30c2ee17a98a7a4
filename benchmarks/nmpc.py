"""The NMPC's solver against CasADi, on the same warm-started closed loop. It needs casadi and gcc.

All solvers get the same states and equilibria. Each rival runs at the loosest tolerance at which every cost
agrees with ours to 1e-6.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from nmpc_rivals import Rival, Rivals
from threadpoolctl import threadpool_limits
from timing import print_table, shared_folder

from rnncert.control import Equilibria, Equilibrium, nmpc
from rnncert.control.solver.problem import Cost, Solver
from rnncert.models import Model
from rnncert.models.box import Array, parse_range
from rnncert.models.loading import load
from rnncert.models.simulation import step
from rnncert.models.writers.casadi import to_casadi
from rnncert.verification.invariant import state_box

HORIZON, HOLD = 20, 25
AGREEMENT = 1e-6
GRU, LSTM = "cases/provable/quadtank-gru8.onnx", "cases/ordinary/quadtank-lstm32.onnx"
SET_UPS = {"sqp": "SQP, Gauss-Newton, DAQP, compiled", "fatrop": "fatrop, compiled", "ipopt": "IPOPT"}


class Step(NamedTuple):
    state: Array
    goal: Equilibrium
    cost: float
    seconds: float


class Case:
    """A model with Q = I, R = 0.1 I and S = 2 I, and a set-point that jumps every `HOLD` steps."""

    def __init__(self, model: Model, tail: int) -> None:
        identity, self.model = np.eye(model.state_size), model
        self.cost = Cost(identity, 0.1 * np.eye(model.input_size), 2 * identity, HORIZON, tail)
        self.limits = parse_range("-1:1", model.input_size)
        equilibria = Equilibria(model, self.limits, state_box(model, self.limits))
        self.start = equilibria.samples[0]
        self.goals = [
            equilibria.at(0.8 * inputs) for inputs in self.limits.sample(np.random.default_rng(0), 20)
        ]

    def ours(self, count: int) -> list[Step]:
        solver, steps = Solver(self.model, self.limits, self.cost), []
        plan, state = solver.solve(self.start.state, self.start), self.start.state
        for index in range(count):
            goal, start = self.goals[index // HOLD], time.perf_counter()
            plan = solver.solve(state, goal, plan.shifted(goal.input))
            steps.append(Step(state, goal, plan.cost, time.perf_counter() - start))
            state = plan.states[1]
        return steps

    def seconds(self, count: int) -> list[float]:
        return [taken.seconds for taken in self.ours(count)]


def percentiles(seconds: list[float]) -> list[float]:
    """The median and the 99th, in milliseconds."""
    return (1e3 * np.percentile(seconds, [50, 99])).tolist()


def race(make: Callable[[float], Rival], steps: list[Step]) -> tuple[list[float], float, float]:
    """The rival's times, its tolerance, and the largest relative difference in cost."""
    for tolerance in 10.0 ** -np.arange(1, 11):
        rival, seconds, worst = make(tolerance), [], 0.0
        for taken in steps:
            start = time.perf_counter()
            cost = rival.solve(taken.state, taken.goal)
            seconds.append(time.perf_counter() - start)
            worst = max(worst, abs(cost / taken.cost - 1))
            if worst > AGREEMENT and tolerance > 1e-10:
                break
        if worst <= AGREEMENT:
            break
    return seconds, tolerance, worst


def comparison(name: str, model: Model, tail: int, counts: dict[str, int]) -> Iterator[list[object]]:
    """`counts` are the steps that each rival runs. Ours is timed again beside each, on the same steps."""
    case = Case(model, tail)
    with tempfile.TemporaryDirectory() as folder:
        rivals = Rivals(to_casadi(model).expand(), case.cost, case.limits, Path(folder))
        for method, count in counts.items():
            seconds, tolerance, worst = race(getattr(rivals, method)(), case.ours(count))
            ours, theirs = percentiles(case.seconds(count)), percentiles(seconds)
            agreement = f"{tolerance:.0e}", f"{worst:.0e}"
            yield [name, tail, SET_UPS[method], count, *ours, *theirs, theirs[0] / ours[0], *agreement]


def whole_steps(model: Model) -> Iterator[list[object]]:
    """`step` as users call it, with the observer and the default design, on a plant with an output offset."""
    for scheme in (None, "disturbance", "integral"):
        controller = nmpc(model, "-1:1", offset_free=scheme)
        case, seconds, output = Case(model, 1), [], None
        state = case.start.state
        for index in range(300):
            start = time.perf_counter()
            inputs = controller.step(output, case.goals[index // HOLD].output)
            seconds.append(time.perf_counter() - start)
            state, output = step(model, state, inputs)
            output = output + 0.02
        yield [scheme or "plain", controller.design.cost.tail, *percentiles(seconds[1:])]


@threadpool_limits.wrap(1)
def main() -> None:
    gru, lstm = (load(shared_folder() / name) for name in (GRU, LSTM))
    # fatrop is far behind, and its code takes long to compile for a long tail.
    races = [("GRU 8", gru, 1, {"sqp": 300, "fatrop": 300, "ipopt": 100})]
    races += [("GRU 8", gru, 100, {"sqp": 300, "ipopt": 100})]
    races += [("LSTM 32", lstm, tail, {"sqp": 50, "ipopt": 5}) for tail in (1, 100)]
    times = [f"{who}, {what}" for who in ("ours", "CasADi") for what in ("median ms", "99th")]
    header = ["model", "M", "CasADi set-up", "steps", *times, "ratio", "tolerance", "cost differs by"]
    print_table(header, (row for one in races for row in comparison(*one)))
    medians = {tail: percentiles(Case(gru, tail).seconds(300))[0] for tail in (1, 100, 200, 400, 800, 1600)}
    rows = ([tail, median, 1e3 * median / (HORIZON + tail)] for tail, median in medians.items())
    print_table(["M", "median ms", "µs for each of N + M"], rows)
    print_table(["whole step", "M", "median ms", "99th"], whole_steps(gru))


if __name__ == "__main__":
    main()
