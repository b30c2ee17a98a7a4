import subprocess
import sys

import numpy as np
import pytest
import torch
from random_models import random_model

from rnncert.certify import prove
from rnncert.models import InputError, load
from rnncert.models.weights import weight_vector
from rnncert.training import GraphModule, StabilityPenalty, torch_term

LAYERS = [
    lambda: torch.nn.GRU(2, 3),
    lambda: torch.nn.GRU(2, 2, num_layers=2, bias=False),
    lambda: torch.nn.LSTM(2, 3, proj_size=2),
    lambda: torch.nn.RNN(2, 3, nonlinearity="relu"),
    lambda: torch.nn.LSTMCell(2, 4),
]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("all_states", [False, True])
def test_the_rollouts_gradients_match_differences(all_states):
    module = GraphModule(random_model("stack", units=2)).double()
    inputs, initial = torch.randn(3, 4, 1).double(), 0.3 * torch.randn(6).double()

    def simulate(weights, inputs, initial):
        arguments = (inputs, initial), {"all_states": all_states}
        return tuple(torch.func.functional_call(module, {"weights": weights}, *arguments))

    arguments = [tensor.detach().requires_grad_() for tensor in (module.weights, inputs, initial)]
    assert torch.autograd.gradcheck(simulate, arguments, fast_mode=True)


def test_the_rollout_agrees_with_a_stock_layer_in_single_precision():
    layer, inputs = torch.nn.GRU(2, 4, batch_first=True), torch.randn(5, 30, 2, requires_grad=True)
    module = GraphModule(layer)
    ours, theirs = module(inputs).outputs, layer(inputs)[0]
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), inputs)[0] for y in (ours, theirs)))
    np.testing.assert_allclose(weight_vector(module.to_model()), weight_vector(load(layer)), atol=1e-7)


@pytest.mark.parametrize("make", LAYERS)
def test_the_penalty_turns_an_unprovable_layer_into_a_proved_one(make):
    layer = make()
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter *= 3.5
    assert prove(layer, "-1:1").verdict != "proved"
    penalty, optimiser = (
        StabilityPenalty(layer, "-1:1"),
        torch.optim.Adam(layer.parameters(), 0.03, (0.9, 0.9)),
    )
    assert not penalty.holds
    for _ in range(300):
        optimiser.zero_grad()
        penalty().backward()
        optimiser.step()
        if penalty.holds:
            break
    assert penalty.holds
    assert prove(layer, "-1:1", warm_start=penalty.evidence).verdict == "proved"


def test_layers_that_are_no_dynamical_system_are_refused():
    with pytest.raises(InputError, match="bidirectional"):
        StabilityPenalty(torch.nn.GRU(1, 2, bidirectional=True), "-1:1")
    with pytest.raises(InputError, match="not a Linear"):
        StabilityPenalty(torch.nn.Linear(1, 2), "-1:1")


def test_a_torch_function_becomes_a_term():
    value, gradient = torch_term(lambda weights: (weights**3).sum())(np.array([1.0, 2.0]))
    assert (value, gradient.tolist()) == (9.0, [3.0, 12.0])


def test_training_needs_no_torch():
    code = "import sys; from rnncert.training import train, repair; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
