"""The narrower claim about an operating point."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_models import models, unit_range, within

from rnncert.certify import ModelResult, check_model
from rnncert.certify.around import prove_around
from rnncert.models import GraphBuilder, InputError, ReadOptions, cells, rollout, step
from rnncert.models.progress import silent
from rnncert.verification.invariant import state_box


def bistable():
    """x⁺ = tanh(2x + u) has two attractors for |u| < 0.533."""
    graph = GraphBuilder(1)
    return graph.build(cells.elman(graph, graph.input, cells.Gate([[1.0]], [[2.0]], [0.0])).after)


@settings(max_examples=14)
@given(models(scales=(0.6, 1.0, 1.5), max_units=3), st.sampled_from([0.0, 0.4, 1.0]))
def test_the_set_is_invariant_and_the_constants_hold_on_it(model, point):
    rng, held = np.random.default_rng(0), np.full(model.input_size, point)
    claim = prove_around(
        ModelResult(model, unit_range(model), state_box(model, unit_range(model))),
        held,
        ReadOptions(),
        "quick",
        silent,
    ).around
    if claim is None:
        return
    evidence, constants = claim.certificate.evidence, claim.constants
    metric = np.array(evidence.invariance.metric) / evidence.radius
    sphere = rng.normal(size=(2, 1000, model.state_size))
    starts = claim.centre + sphere / np.linalg.norm(sphere, axis=-1, keepdims=True) @ np.linalg.inv(metric).T
    inputs = within(claim.input_range, rng, 2, 1000, 10)
    images = step(model, starts, inputs[:, :, 0])[0]
    assert np.linalg.norm((images - claim.centre) @ metric.T, axis=-1).max() <= 1

    inputs[1, :500] = inputs[0, :500]
    states = rollout(model, inputs, starts).states
    gaps = np.linalg.norm(states[0] - states[1], axis=-1)
    moved = np.linalg.norm(inputs[0] - inputs[1], axis=-1).max(axis=-1, keepdims=True)
    assert np.all(
        gaps <= constants.mu * constants.rate ** np.arange(11) * gaps[:, :1] + constants.gain * moved + 1e-12
    )


def test_it_never_changes_the_verdict():
    result = check_model(bistable(), "-1:1", around="0.9")
    assert result.verdict == "refuted" and not result.passes("statistical")
    assert result.around.input_range.contains(np.array([0.5])) and result.around.input_range.low[0] > -0.533


def test_an_unstable_operating_point_is_explained():
    result = check_model(bistable(), "-1:1", around=[0.0])
    assert result.around is None and "no stable equilibrium" in result.attempts[-1]


@pytest.mark.parametrize(
    ("point", "cause"), [("2", "outside"), ("a", "Cannot read"), ("0,0", "Cannot read"), ("nan", "outside")]
)
def test_bad_operating_points(point, cause):
    with pytest.raises(InputError, match=cause):
        check_model(bistable(), "-1:1", around=point)
