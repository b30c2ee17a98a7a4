"""The small-gain penalty for a stock torch layer in the user's own training loop."""

from functools import cache

import numpy as np
import torch
from scipy.special import expit
from threadpoolctl import ThreadpoolController

from ..models.box import Array, RangeLike, parse_range
from ..models.builder import GraphBuilder
from ..models.errors import InputError
from ..models.graph import Model
from ..models.readers.torch.recurrent import recurrent_layer
from ..models.weights import weight_vector, with_weights
from ..verification.small_gain import SmallGainEvidence
from .architectures import MAX_UNITS
from .conditions import holds, settled
from .small_gain_condition import SmallGainCondition

THRESHOLD = 0.996
SHARPNESS = 500.0
_STEP = 0.01
_SECOND = 2**26
"""Shifts the positions of the second bias, so that a sum of two positions can be taken apart again."""


class StabilityPenalty:
    """Call it in each step and add the result to the loss. `input_range` is that of the layer's inputs.

    The value is Σ softplus(σ² − THRESHOLD) over the singular values of the certifier's matrix. Each call with
    gradients enabled also improves the metric and the multipliers, so the optimiser needs no more parameters.
    """

    def __init__(
        self,
        layer: torch.nn.RNNBase | torch.nn.RNNCellBase,
        input_range: RangeLike,
        *,
        max_rate: float | None = None,
        max_gain: float | None = None,
    ) -> None:
        _require_stock(layer)
        self.layer, self._names = layer, [name for name, _ in layer.named_parameters()]
        graph = self._graph_of_positions()
        self._positions = [torch.tensor(p) for p in np.divmod(weight_vector(graph).astype(np.int64), _SECOND)]
        weights = self._weights().detach().numpy()
        box = parse_range(input_range, layer.input_size)
        self._condition = SmallGainCondition(
            with_weights(graph, weights), box, max_rate=max_rate, max_gain=max_gain
        )
        self._variables = settled(self._condition, weights, self._condition.start)
        self._mean, self._square, self._steps = 0 * self._variables, 0 * self._variables, 0

    def __call__(self) -> torch.Tensor:
        weights = self._weights()
        # Idle BLAS threads would spin on the cores that torch needs.
        with _thread_pools().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
            residuals = self._condition.residuals(weights.detach().numpy(), self._variables)
            excess = SHARPNESS * (residuals.values + 1 - THRESHOLD)
            by_weights, by_variables = residuals.pull_back(expit(excess))
        if torch.is_grad_enabled() and np.isfinite(by_variables).all():
            self._improve(by_variables)
        # Equal to the penalty in value and in gradient.
        value = np.logaddexp(0, excess).sum() / SHARPNESS + (weights - weights.detach()) @ torch.from_numpy(
            by_weights
        )
        return value.to(next(self.layer.parameters()))

    @property
    def holds(self) -> bool:
        """Whether the present weights meet the condition. Only the certifier can say `proved`."""
        return holds(self._condition, self._weights().detach().numpy(), self._variables)

    @property
    def evidence(self) -> SmallGainEvidence:
        """The `warm_start` for `check_model` or `export`."""
        return self._condition.evidence(self._variables)

    def _weights(self) -> torch.Tensor:
        parts = [getattr(self.layer, name).flatten().to("cpu", torch.float64) for name in self._names]
        flat = torch.cat([parts[0].new_zeros(1), *parts])
        return flat[self._positions[0]] + flat[self._positions[1]]

    def _graph_of_positions(self) -> Model:
        """The layer as the reader sees it, with each parameter's position, from 1, in place of its value."""
        tensors, used = {}, 1
        for name, parameter in self.layer.named_parameters():
            positions = np.arange(used, used := used + parameter.numel(), dtype=np.float64)
            tensors[name] = positions.reshape(parameter.shape) * (
                _SECOND if name.startswith("bias_hh") else 1
            )
        graph = GraphBuilder(self.layer.input_size)
        operation = recurrent_layer("layer", tensors, getattr(self.layer, "nonlinearity", None))
        if operation.refusal or operation.write is None:
            raise InputError(f"The layer {operation.refusal}")
        return graph.build(operation.write(graph, graph.input))

    def _improve(self, gradient: Array) -> None:
        """One step of Adam."""
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += max(0.01, 1 / self._steps) * (gradient**2 - self._square)
        self._variables = self._variables - _STEP * self._mean / (np.sqrt(self._square) + 1e-2)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _require_stock(layer: object) -> None:
    if not isinstance(layer, torch.nn.RNNBase | torch.nn.RNNCellBase):
        raise InputError(
            f"The penalty takes an nn.RNN, nn.GRU or nn.LSTM, not a {type(layer).__name__}. "
            "Pass the recurrent layer itself, such as model.gru."
        )
    if (units := layer.hidden_size * getattr(layer, "num_layers", 1)) > MAX_UNITS:
        raise InputError(
            f"The layer has {units} units, and the penalty takes {MAX_UNITS}. Use a smaller one."
        )
