"""The published condition ν < 0 as a differentiable function of the weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..certify.published import Operations, cell_formula
from ..models.box import Array
from ..models.cells import Gate
from ..models.errors import InputError
from ..models.graph import Model
from ..models.recognise import recognise
from ..models.weights import weight_vector, with_weights
from .conditions import Residuals
from .replay import Op
from .traced_intervals import magnitude, sigmoid, tanh
from .tracing import Recording, Traced, operate

_MOST_NORMS = 8
"""In the formula of one layer."""


class NuCondition:
    """ν of each layer of a network from `untrained`, whose layers all see inputs within [-1, 1].

    A norm is a maximum, at whose kinks an optimiser stalls. So each norm in ν is replaced by a variable, with
    residuals that hold it above every row sum or singular value. The variables are their logarithms.
    """

    def __init__(self, model: Model) -> None:
        weights = weight_vector(model)
        # Recognising a copy whose weights are their own positions tells which weight is in which gate.
        cells = recognise(with_weights(model, np.arange(1.0, len(weights) + 1)))
        if sum(len(cell.blocks) for cell in cells) != len(model.states):
            raise InputError("ν is published only for gru, lstm, rnn and nnarx. Use --penalty small-gain.")
        norms = _MOST_NORMS * sum(len(cell.gates) for cell in cells)
        self._matrices: list[tuple[NDArray[np.int64], int]] = []
        self.start = np.zeros(norms)

        def residuals(point: Traced) -> Traced:
            def chosen(positions: Any) -> Traced:
                return point[np.asarray(positions, dtype=np.int64) - 1]

            operations = _Bounds(point[len(weights) :])
            for cell in cells:
                gates = {name: Gate._make(map(chosen, gate)) for name, gate in cell.gates.items()}
                inner = None if cell.inner_bias is None else chosen(cell.inner_bias)
                operations.residuals.append(cell_formula(cell, gates, inner, operations).nu[None])
            self._matrices, self.start = operations.matrices, np.log(operations.values)
            return Traced.concatenate(operations.residuals)

        self._recording = Recording(residuals, np.concatenate([weights, self.start]))

    def residuals(self, weights: Array, variables: Array, knee: float = np.inf) -> Residuals:
        values, through = self._recording(np.concatenate([weights, variables]))
        factors = [np.linalg.svd(weights[slots], full_matrices=False) for slots, _ in self._matrices]
        ratios = [f.S / np.exp(variables[own]) for f, (_, own) in zip(factors, self._matrices, strict=True)]

        def pull_back(by_residual: Array) -> tuple[Array, Array]:
            parts = np.split(by_residual, np.cumsum([len(values), *map(len, ratios)]))
            by_weights, by_variables = np.split(through(parts[0]), [len(weights)])
            for (slots, own), f, ratio, part in zip(self._matrices, factors, ratios, parts[1:], strict=False):
                by_weights[slots] += (f.U * (2 * part * ratio / np.exp(variables[own]))) @ f.Vh
                by_variables[own] -= 2 * part @ ratio**2
            return by_weights, by_variables

        return Residuals(np.concatenate([values, *(ratio**2 - 1 for ratio in ratios)]), 0.0, pull_back)


class _Bounds(Operations):
    """Hands out one variable for each norm, and notes what it has to bound."""

    def __init__(self, variables: Traced) -> None:
        self.variables = variables
        self.values: list[float] = []
        self.residuals: list[Traced] = []
        self.matrices: list[tuple[NDArray[np.int64], int]] = []

    def _next(self, value: float) -> Traced:
        self.values.append(1.1 * value + 0.01)
        return operate(Op.EXP, self.variables[len(self.values) - 1])

    def row_norm(self, *parts: Traced) -> Traced:
        matrix = Traced.concatenate([part if len(part.shape) == 2 else part[:, None] for part in parts])
        sums = (magnitude(matrix, 1e-3) @ np.ones((matrix.shape[1], 1)))[:, 0]
        bound = self._next(sums.values.max())
        self.residuals.append(sums / bound - 1.0)
        return bound

    def norm(self, matrix: Traced) -> Traced:
        self.matrices.append((matrix.slots, len(self.values)))
        return self._next(float(np.linalg.norm(matrix.values, 2)))

    def sigmoid(self, value: Traced) -> Traced:
        return sigmoid(value)

    def tanh(self, value: Traced) -> Traced:
        return tanh(value)

    def sqrt(self, value: Any) -> Traced:
        return operate(Op.SQRT, value)
