"""The NMPC problem in CasADi, set up in the fastest ways that we found. See nmpc.py.

Every solver is warm-started with its own shifted solution and called through a buffer, which skips
CasADi's conversion of Python arguments. Compiled ones use gcc with -march=native.
"""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import casadi
import numpy as np

from rnncert.control.equilibrium import Equilibrium
from rnncert.control.solver.problem import Cost
from rnncert.models import Box
from rnncert.models.box import Array

LIBRARIES = Path(casadi.__file__).parent
UNROLLED_UP_TO = 16
"""The state size up to which scalar code beats calls to BLASFEO."""


class Rival:
    """A CasADi solver whose variables repeat with period `stride` over the horizon."""

    def __init__(
        self, solver: casadi.Function, limits: tuple[Array, Array], shift: Callable[..., None]
    ) -> None:
        self.shift, (self.buffer, self.run) = shift, solver.buffer()
        self.given = {name: np.zeros(solver.nnz_in(name)) for name in solver.name_in()}
        self.found = {name: np.zeros(solver.nnz_out(name)) for name in solver.name_out()}
        self.given["lbx"][:], self.given["ubx"][:] = limits
        for index, array in enumerate(self.given.values()):
            self.buffer.set_arg(index, memoryview(array))
        for index, (name, array) in enumerate(self.found.items()):
            if name != "lam_p":
                self.buffer.set_res(index, memoryview(array))

    def solve(self, state: Array, target: Equilibrium) -> float:
        self.given["p"][:] = np.concatenate([state, target.state, target.input])
        self.shift(self.given, self.found, target)
        self.run()
        return float(self.found["f"][0])


class Rivals:
    """Each method returns a function from a tolerance to a solver, so that the code is compiled once."""

    def __init__(self, step: casadi.Function, cost: Cost, input_range: Box, folder: Path) -> None:
        self.cost, self.input_range, self.folder = cost, input_range, folder
        self.n, self.m, self.length = step.size1_in(0), step.size1_in(1), cost.horizon + cost.tail
        state, inputs = casadi.SX.sym("x", self.n), casadi.SX.sym("u", self.m)
        self.step = casadi.Function("advance", [state, inputs], [step(state, inputs)[0]])
        self.parameters = casadi.MX.sym("p", 2 * self.n + self.m)
        self.start, self.rest, self.resting_input = casadi.vertsplit(
            self.parameters, [0, self.n, 2 * self.n, 2 * self.n + self.m]
        )
        self.weights = [
            casadi.sparsify(casadi.DM(weight))
            for weight in (cost.state_weight, cost.input_weight, cost.terminal_weight)
        ]

    def ipopt(self) -> Callable[[float], Rival]:
        problem, limits, shift = self._multiple_shooting()
        warm = {"warm_start_init_point": "yes", "mu_init": 1e-6}
        warm |= {f"warm_start_{name}_push": 1e-9 for name in ("bound", "mult_bound", "slack_bound")}

        def make(tolerance: float) -> Rival:
            options = {"ipopt": {"print_level": 0, "sb": "yes", "tol": tolerance, **warm}}
            options["expand"] = self.n <= UNROLLED_UP_TO
            return Rival(casadi.nlpsol("solver", "ipopt", problem, self._quiet(options)), limits, shift)

        return make

    def fatrop(self) -> Callable[[float], Rival]:
        problem, limits, shift = self._multiple_shooting()
        structure = {
            "structure_detection": "manual",
            "N": self.length,
            "nx": [self.n] * (self.length + 1),
            "nu": [self.m] * self.cost.horizon + [0] * (self.cost.tail + 1),
            "ng": [self.n] + [0] * self.length,
        }
        library = self._compiled(casadi.nlpsol("solver", "fatrop", problem, self._quiet(structure)))

        def make(tolerance: float) -> Rival:
            options = {"fatrop": {"print_level": 0, "tol": tolerance, "mu_init": 10 * tolerance}, **structure}
            return Rival(casadi.nlpsol("solver", "fatrop", library, self._quiet(options)), limits, shift)

        return make

    def sqp(self) -> Callable[[float], Rival]:
        """Single shooting with a Gauss-Newton Hessian, condensed in O(N² + M), and DAQP."""
        horizon, m = self.cost.horizon, self.m
        flat = casadi.MX.sym("plan", horizon * m)
        inputs = casadi.horzcat(
            casadi.reshape(flat, m, horizon), casadi.repmat(self.resting_input, 1, self.cost.tail)
        )
        states = casadi.horzcat(self.start, self.step.mapaccum(self.length)(self.start, inputs))
        problem = {"x": flat, "p": self.parameters, "f": self._objective(states, inputs)}
        scale, no_constraints = casadi.MX.sym("scale"), casadi.MX.sym("multipliers", 0)
        hessian = casadi.Function(
            "nlp_hess_l",
            [flat, self.parameters, scale, no_constraints],
            [2 * scale * self._gauss_newton(states, inputs)],
            ["x", "p", "lam_f", "lam_g"],
            ["hess_gamma_x_x"],
        )
        common = {"qpsol": "daqp", "print_header": False, "print_iteration": False, "print_status": False}
        library = self._compiled(
            casadi.nlpsol("solver", "sqpmethod", problem, self._quiet({"hess_lag": hessian, **common}))
        )

        def shift(given: dict[str, Array], found: dict[str, Array], target: Equilibrium) -> None:
            given["x0"][:-m], given["x0"][-m:] = found["x"][m:], target.input
            given["lam_x0"][:-m] = found["lam_x"][m:]

        def make(tolerance: float) -> Rival:
            options = {
                "hess_lag": casadi.external("nlp_hess_l", library),
                "tol_du": tolerance,
                "max_iter_ls": 10,
                "c1": 0.25,
                "beta": 0.5,
                "merit_memory": 1,
                **common,
            }
            limits = np.tile(self.input_range.low, horizon), np.tile(self.input_range.high, horizon)
            return Rival(casadi.nlpsol("solver", "sqpmethod", library, self._quiet(options)), limits, shift)

        return make

    def _objective(self, states: casadi.MX, inputs: casadi.MX) -> casadi.MX:
        horizon, errors = self.cost.horizon, states - self.rest
        parts = errors[:, :horizon], inputs[:, :horizon] - self.resting_input, errors[:, horizon:]
        return sum(casadi.dot(part, weight @ part) for part, weight in zip(parts, self.weights, strict=True))

    def _gauss_newton(self, states: casadi.MX, inputs: casadi.MX) -> casadi.MX:
        n, m, horizon = self.n, self.m, self.cost.horizon
        kind = casadi.SX if n <= UNROLLED_UP_TO else casadi.MX
        x, u = casadi.SX.sym("x", n), casadi.SX.sym("u", m)
        slopes = casadi.Function(
            "slopes", [x, u], [casadi.densify(casadi.jacobian(self.step(x, u), v)) for v in (x, u)]
        )

        def times(left: Any, right: Any) -> Any:
            return casadi.mtimes(left, right, "blasfeo")

        x, u, value, later = kind.sym("x", n), kind.sym("u", m), kind.sym("P", n, n), kind.sym("later", n, n)
        a, b = slopes(x, u)
        pulled = times(value, b)
        back = casadi.Function(
            "back",
            [value, x, u, later],
            [later + times(a.T, times(value, a)), a, b, times(b.T, pulled), times(pulled.T, a)],
        )
        q, r, s = (casadi.densify(weight) for weight in self.weights)
        value, stages = casadi.MX(s), []
        for time in reversed(range(self.length)):
            value, *stage = back(value, states[:, time], inputs[:, time], q if time < horizon else s)
            stages.insert(0, stage)
        rows, sensitivity = [], casadi.MX(n, 0)
        for time, (a, b, diagonal, coupling) in enumerate(stages[:horizon]):
            before = times(coupling, sensitivity) if time else casadi.MX(m, 0)
            rows.append(casadi.horzcat(before, (diagonal + r) / 2, casadi.MX(m, m * (horizon - time - 1))))
            sensitivity = casadi.horzcat(times(a, sensitivity), b) if time else b
        lower = casadi.vertcat(*rows)
        return lower + lower.T

    def _multiple_shooting(self) -> tuple[dict[str, casadi.MX], tuple[Array, Array], Callable[..., None]]:
        """Variables (x_0, u_0, x_1, …, x_N, …, x_{N+M}), in the order that fatrop needs."""
        n, m, horizon = self.n, self.m, self.cost.horizon
        states = [casadi.MX.sym("x", n) for _ in range(self.length + 1)]
        inputs = [casadi.MX.sym("u", m) for _ in range(horizon)]
        applied = inputs + [self.resting_input] * self.cost.tail
        gaps = [states[time + 1] - self.step(states[time], applied[time]) for time in range(self.length)]
        problem = {
            "x": casadi.vertcat(
                *(part for pair in zip(states, inputs, strict=False) for part in pair), *states[horizon:]
            ),
            "p": self.parameters,
            "f": self._objective(casadi.horzcat(*states), casadi.horzcat(*inputs)),
            "g": casadi.vertcat(gaps[0], states[0] - self.start, *gaps[1:]),
        }
        head = horizon * (n + m)
        input_places = np.arange(head).reshape(horizon, -1)[:, n:]
        state_places = np.setdiff1d(np.arange(problem["x"].numel()), input_places).reshape(-1, n)
        low, high = np.full((2, problem["x"].numel()), [[-np.inf], [np.inf]])
        low[input_places], high[input_places] = self.input_range.low, self.input_range.high
        source = np.arange(len(low))
        source[input_places[:-1]], source[state_places[:-1]] = input_places[1:], state_places[1:]

        def shift(given: dict[str, Array], found: dict[str, Array], target: Equilibrium) -> None:
            given["x0"][:], given["lam_x0"][:] = found["x"][source], found["lam_x"][source]
            given["x0"][input_places[-1]] = target.input
            multipliers = found["lam_g"]
            given["lam_g0"][:] = np.concatenate(
                [multipliers[2 * n : 3 * n], multipliers[:n], multipliers[3 * n :], multipliers[-n:]]
            )

        return problem, (low, high), shift

    def _compiled(self, solver: casadi.Function) -> str:
        name = f"rival{len(list(self.folder.glob('*.so')))}"
        code = casadi.CodeGenerator(name, {"avoid_stack": False})
        code.add(solver.oracle())
        for function in solver.get_function():
            code.add(solver.get_function(function))
        source, library = code.generate(f"{self.folder}/"), str(self.folder / f"{name}.so")
        flags = [
            "-O2" if self.n <= UNROLLED_UP_TO else "-O1",
            "-march=native",
            "-fno-math-errno",
            "-shared",
            "-fPIC",
        ]
        linking = [
            f"-I{LIBRARIES}/include",
            f"-I{LIBRARIES}/include/blasfeo/include",
            f"-L{LIBRARIES}",
            f"-Wl,-rpath,{LIBRARIES}",
            "-lblasfeo",
            "-lm",
        ]
        subprocess.run(["gcc", *flags, source, "-o", library, *linking], check=True)
        return library

    @staticmethod
    def _quiet(options: dict[str, Any]) -> dict[str, Any]:
        return {"print_time": False, "calc_lam_p": False, "error_on_fail": False, **options}
