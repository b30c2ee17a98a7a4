from typing import get_args

import numpy as np
import pytest
import torch
from torch import nn

from rnncert.models import InputError
from rnncert.models.loading import load
from rnncert.models.options import ReadOptions, RegressorOrder
from rnncert.models.simulation import rollout

INPUTS = np.random.default_rng(0).uniform(-1, 1, (8, 2))
# Two outputs a, b with three lags, and two inputs p, q with two.
REGRESSORS = {
    "yu-newest": "a0 b0 a1 b1 a2 b2 p0 q0 p1 q1",
    "yu-oldest": "a2 b2 a1 b1 a0 b0 p1 q1 p0 q0",
    "uy-newest": "p0 q0 p1 q1 a0 b0 a1 b1 a2 b2",
    "uy-oldest": "p1 q1 p0 q0 a2 b2 a1 b1 a0 b0",
    "yu-channels-newest": "a0 a1 a2 b0 b1 b2 p0 p1 q0 q1",
    "yu-channels-oldest": "a2 a1 a0 b2 b1 b0 p1 p0 q1 q0",
    "uy-channels-newest": "p0 p1 q0 q1 a0 a1 a2 b0 b1 b2",
    "uy-channels-oldest": "p1 p0 q1 q0 a2 a1 a0 b2 b1 b0",
    "yu-interleaved-newest": "a0 b0 p0 q0 a1 b1 p1 q1 a2 b2",
    "yu-interleaved-oldest": "a2 b2 a1 b1 p1 q1 a0 b0 p0 q0",
    "uy-interleaved-newest": "p0 q0 a0 b0 p1 q1 a1 b1 a2 b2",
    "uy-interleaved-oldest": "a2 b2 p1 q1 a1 b1 p0 q0 a0 b0",
}


def mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(10, 4), nn.Tanh(), nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2)).double()


@pytest.mark.parametrize("order", get_args(RegressorOrder))
def test_every_order_closes_the_loop_as_stated(order):
    net, record = mlp(), np.zeros((len(INPUTS) + 3, 4))
    record[2:-1, 2:] = INPUTS
    for k in range(2, len(record) - 1):
        regressor = [record[k - int(lag), "abpq".index(name)] for name, lag in REGRESSORS[order].split()]
        record[k + 1, :2] = net(torch.tensor(regressor)).detach().numpy()
    options = ReadOptions(output_lags=3, input_lags=2, regressor=order, nonlinearity="tanh")
    for source in (net, net.state_dict()):
        model = load(source, options)
        assert not model.feedthrough
        np.testing.assert_allclose(rollout(model, INPUTS).outputs, record[2:-1, :2], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--output-lags"),
        ({"output_lags": 3, "input_lags": 2, "nonlinearity": "tanh"}, "Give all of"),
        ({"output_lags": 3, "input_lags": 2, "regressor": "yu-newest"}, "Pass --nonlinearity"),
        ({"output_lags": 3, "input_lags": 3, "regressor": "yu-newest", "nonlinearity": "tanh"}, "takes 10"),
        ({"output_lags": 0}, "--output-lags cannot be 0"),
        ({"regressor": "newest"}, "Use yu-newest"),
    ],
)
def test_nothing_about_the_regressor_is_guessed(options, message):
    with pytest.raises(InputError, match=message):
        load(mlp().state_dict(), ReadOptions(**options))
