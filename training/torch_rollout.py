"""The compiled rollout and its adjoint as one torch autograd function."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.autograd.function import once_differentiable

from ..models.box import Array
from ..models.errors import InputError
from ..models.graph import Model
from ..models.kernel.batches import Run
from ..models.loading import ModelSource, load
from ..models.options import ReadOptions
from ..models.weights import weight_vector, with_weights
from .fitting import Term


class Simulation(NamedTuple):
    outputs: torch.Tensor
    """(..., T, p)."""
    states: torch.Tensor
    """The final state (..., n), or on request all states (..., T + 1, n)."""


class GraphModule(torch.nn.Module):
    """Any model graph as a torch module on the CPU. Its one parameter is the vector of trainable weights."""

    def __init__(self, source: ModelSource, options: ReadOptions | None = None) -> None:
        super().__init__()
        self.graph = load(source, options)
        self.weights = torch.nn.Parameter(
            torch.tensor(weight_vector(self.graph), dtype=torch.get_default_dtype())
        )

    def forward(
        self, inputs: torch.Tensor, initial: torch.Tensor | None = None, *, all_states: bool = False
    ) -> Simulation:
        """Simulate inputs (..., T, m), batch first, from `initial` (..., n) or the model's own state."""
        if self.weights.dtype not in (torch.float32, torch.float64) or not (
            self.weights.is_cpu and inputs.is_cpu
        ):
            raise InputError(
                "The compiled rollout runs on the CPU in float32 or float64. Use .cpu().float()."
            )
        initial = self.weights.new_tensor(self.graph.initial_state) if initial is None else initial
        results: Any = _Rollout.apply(self.weights, inputs, initial, self.graph, all_states)
        return Simulation(*results)

    def to_model(self) -> Model:
        """The graph with the present weights, for `check_model` or `export`."""
        return with_weights(self.graph, self.weights.detach().double().numpy())


class _Rollout(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        weights: torch.Tensor,
        inputs: torch.Tensor,
        initial: torch.Tensor,
        model: Model,
        all_states: bool,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        flat = weights.detach().numpy().copy()
        run = Run(model, inputs.detach().numpy(), initial.detach().numpy(), weights=flat, dtype=flat.dtype)
        ctx.run, ctx.all_states, ctx.shapes = run, all_states, (inputs.shape, initial.shape)
        ctx.set_materialize_grads(False)
        return torch.from_numpy(run.outputs), torch.from_numpy(run.states if all_states else run.final_state)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        by_output, by_state = gradients
        if by_state is not None and not ctx.all_states:
            steps = ctx.shapes[0][-2]
            by_state = torch.nn.functional.pad(by_state.unsqueeze(-2), (0, 0, steps, 0))
        cotangents = (None if part is None else part.numpy() for part in (by_state, by_output))
        by_initial, by_input, by_weight = map(torch.from_numpy, ctx.run.gradient(*cotangents))
        return (
            by_weight,
            by_input.sum_to_size(ctx.shapes[0]),
            by_initial.sum_to_size(ctx.shapes[1]),
            None,
            None,
        )


def torch_term(loss: Callable[[torch.Tensor], torch.Tensor]) -> Term:
    """A term for `fit` from a scalar torch function of the weight vector."""

    def term(weights: Array) -> tuple[float, Array]:
        tensor = torch.tensor(weights, requires_grad=True)
        value = loss(tensor)
        return value.item(), torch.autograd.grad(value, tensor)[0].numpy()

    return term
