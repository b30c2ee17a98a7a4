"""The parabolas on their own. Inside a Taylor model, its allowance for rounding would hide a small error."""

from functools import cache
from math import inf, nan

import mpmath
import numpy as np
import pytest
from true_curves import CURVES, precise

from rnncert.verification.metric import curves
from rnncert.verification.metric.lanes import WIDTH, compile_function, repeat

LOGARITHMS = [curves.ASINH, curves.LOG_HYPOT]
SHARES = [-1, -0.9, -0.5, 0, 0.5, 1]
"""Of the reach: where a parabola errs most, and where the floor of exp touches it."""


@pytest.fixture(autouse=True)
def _many_digits():
    with mpmath.workdps(40):
        yield


@cache
def compiled(function):
    def run(centres, reaches, results, blocks):
        def one_block(block, _):
            for place, value in enumerate(function(centres[block], reaches[block])):
                results[4 * block + place] = value

        repeat(0, blocks, one_block)

    return compile_function(run, "fffn")


def evaluated(function, centres, reaches):
    """A row for each centre, with up to four results."""
    blocks = -(-len(centres) // WIDTH)
    results = np.zeros((blocks, 4, WIDTH))
    compiled(function)(*(np.resize(a, blocks * WIDTH) for a in (centres, reaches)), results, blocks)
    return results.transpose(0, 2, 1).reshape(-1, 4)[: len(centres)]


def gaps(curve, truth, centres, reaches):
    """The parabola less the function at each of SHARES and at 0 or the end nearest to it, and the errors."""
    value, slope, bend, error = precise(evaluated(curves.CURVES[curve], centres, reaches).T)
    steps = precise([*np.outer(SHARES, reaches), np.clip(-centres, -reaches, reaches)])
    return value + steps * (slope + steps * bend) - np.vectorize(truth)(centres + steps), error


def intervals(largest):
    """Of every scale, with reaches from a rounding of the centre to several times its size."""
    rng = np.random.default_rng(0)
    centres = rng.choice([-1, 1], 400) * np.geomspace(0.01, largest, 400)
    shares = np.where(rng.random(400) < 0.7, 10 ** rng.uniform(-2.5, 1, 400), 10 ** rng.uniform(-10, -2, 400))
    return centres, shares * (1 + abs(centres))


@pytest.mark.parametrize("curve", CURVES)
def test_each_parabola_keeps_to_its_error(curve):
    centres, reaches = intervals(1e5 if curve in LOGARITHMS else 50)
    if curve == curves.RECIPROCAL:
        centres = 1 + abs(centres) + reaches
    gap, error = gaps(curve, lambda a: mpmath.mpf(CURVES[curve](a)), centres, reaches)
    assert (error < inf).mean() > 0.8
    assert (abs(gap) <= error).all()


def test_the_floor_of_exp_keeps_below_it():
    gap, error = gaps(curves.BELOW_EXP, mpmath.exp, *intervals(80))
    assert (error == 0).sum() > 100
    assert (gap <= error).all()


@pytest.mark.parametrize("curve", LOGARITHMS)
def test_a_logarithm_promises_nothing_beyond_its_range(curve):
    centres = np.array([2e6, -2e6, 0.0, 1e200, -inf, nan, 0.0, 0.0])
    reaches = np.array([1.0, 1.0, 2e6, 1.0, 1.0, 1.0, inf, nan])
    assert not (evaluated(curves.CURVES[curve], centres, reaches)[:, 3] < inf).any()


def test_exp_and_log_are_as_accurate_as_stated():
    powers, numbers = np.linspace(-40, 40, 500), np.geomspace(1, 1e19, 500)
    found = precise(evaluated(lambda a, b: (curves.exp(a), curves._log(b)), powers, numbers))
    assert abs(found[:, 0] / np.vectorize(mpmath.exp)(precise(powers)) - 1).max() < 5e-11
    assert abs(found[:, 1] - np.vectorize(mpmath.log)(precise(numbers))).max() < 1e-11
