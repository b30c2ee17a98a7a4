"""No sampled signal, Jacobian or difference leaves its enclosure."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from odd_graphs import odd_graphs
from random_models import models, random_model, unit_range, within

from rnncert.models import Box, GraphBuilder, cells, linearise, rollout, signal_values, step
from rnncert.verification.arithmetic import RIGOROUS
from rnncert.verification.channels import Channel, assemble_form, differentials, evaluation_order
from rnncert.verification.enclosure import enclose_jacobian, signal_ranges
from rnncert.verification.evidence import Rejected
from rnncert.verification.interval import Interval
from rnncert.verification.invariant import require_complete, require_invariant, state_box
from rnncert.verification.lipschitz import signal_gains
from rnncert.verification.secants import departures
from rnncert.verification.stages import cascade, cut_stage

seeds = st.integers(0, 2**31)
any_models = models() | odd_graphs()


def inside(interval, values, slack=1e-11):
    return np.all(interval.low - slack <= values) and np.all(values <= interval.high + slack)


def random_cell(model, rng, width):
    centre = rng.uniform(-1, 1, model.state_size)
    return Box(centre - width, centre + width), unit_range(model)


@settings(max_examples=80)
@given(any_models, seeds, st.sampled_from([0.01, 0.3, 2.0]))
def test_signals_and_jacobians(model, seed, width):
    rng = np.random.default_rng(seed)
    states, inputs = random_cell(model, rng, width)
    x, u = within(states, rng, 300), within(inputs, rng, 300)
    ranges = signal_ranges(model, Interval.of(states), Interval.of(inputs))
    assert all(map(inside, ranges, signal_values(model, x, u)))
    at = linearise(model, x, u)
    enclosure = enclose_jacobian(model, Interval.of(states), Interval.of(inputs))
    assert inside(enclosure, np.concatenate([at.a, at.b], axis=-1))


def coefficients(model, found):
    order = evaluation_order([found[block.next] for block in model.states])
    return Interval.concatenate([[], *(item.coefficient for item in order if isinstance(item, Channel))])


def closed_loop(model, found, values):
    """The map (δx, δu) → δx⁺ of the form, when its coefficients take these values."""
    n, matrix = model.state_size, assemble_form(model, found).matrix.centre_and_radius()[0]
    centre, root = RIGOROUS.centre_and_root(coefficients(model, found))
    deltas = np.where(root > 1e-6, (values - centre) / root**2, 0)
    assert np.abs(deltas).max(initial=0) <= 1 + 1e-6
    free = np.r_[:n, len(matrix) : matrix.shape[1]]
    loop = np.eye(len(deltas)) - deltas[:, None] * matrix[n:, n : len(matrix)]
    return matrix[:n, free] + matrix[:n, n : len(matrix)] @ np.linalg.solve(
        loop, deltas[:, None] * matrix[n:, free]
    )


@settings(max_examples=80)
@given(any_models, seeds)
def test_the_small_gain_form_holds_each_jacobian(model, seed):
    rng = np.random.default_rng(seed)
    states, inputs = random_cell(model, rng, 0.7)
    found = differentials(model, signal_ranges(model, Interval.of(states), Interval.of(inputs)), RIGOROUS)
    # An input of exactly 1 may sit on a kink, where there is no one derivative to compare.
    for x, u in zip(within(states, rng, 4), 0.99 * within(inputs, rng, 4), strict=True):
        here = differentials(model, signal_ranges(model, Interval.of(x), Interval.of(u)), RIGOROUS)
        at = linearise(model, x, u)
        closed = closed_loop(model, found, coefficients(model, here).centre_and_radius()[0])
        np.testing.assert_allclose(closed, np.hstack([at.a, at.b]), atol=1e-8)


@pytest.mark.parametrize(("kind", "channels"), [("rnn", 1), ("gru_after", 5), ("lstm", 6)])
def test_channels_are_merged(kind, channels):
    model = random_model(kind)
    ranges = signal_ranges(model, Interval.of(model.initial_state), Interval.of(unit_range(model)))
    assert assemble_form(model, differentials(model, ranges, RIGOROUS)).channel_sizes == (3,) * channels


@settings(max_examples=80)
@given(any_models, seeds, st.sampled_from([0.02, 0.5]))
def test_departures_from_a_centre(model, seed, size):
    rng, n, m = np.random.default_rng(seed), model.state_size, model.input_size
    state, held, axes = rng.uniform(-0.5, 0.5, n), rng.uniform(-1, 1, m), size * rng.normal(size=(n, n))
    found = departures(model, state, Interval.of(axes), held, np.full(m, size))
    directions = rng.normal(size=(400, n))
    x = state + directions / np.linalg.norm(directions, axis=1, keepdims=True) @ axes.T
    u = held + size * rng.choice([-1, 0.3, 1], (400, m))
    values, centres = signal_values(model, x, u), signal_values(model, state, held)
    assert all(inside(found.ranges[signal], values[signal]) for signal in model.update_signals)

    # Evaluate the differences with interval coefficients: they must hold the true ones.
    moved = {
        found.differences[s]: Interval.of(values[s] - centres[s])
        for s in (0, *(b.signal for b in model.states))
    }
    for item in evaluation_order([found.differences[block.next] for block in model.states]):
        if isinstance(item, Channel):
            moved[item] = item.coefficient * moved[item.source]
        elif item not in moved:
            terms = (moved[o] * w if isinstance(w, int) else moved[o] @ w.T for w, o in item.terms)
            moved[item] = sum(terms, Interval.of(np.zeros(item.size)))
    for block in model.states:
        assert inside(moved[found.differences[block.next]], values[block.next] - centres[block.next])


@settings(max_examples=80)
@given(any_models, seeds)
def test_signal_gains(model, seed):
    rng = np.random.default_rng(seed)
    states, inputs = random_cell(model, rng, 0.2)
    signals = range(len(model.nodes))
    gains = signal_gains(model, signal_ranges(model, Interval.of(states), Interval.of(inputs)), signals)
    x, u = within(states, rng, 2, 200), within(inputs, rng, 2, 200)
    u[1, :100], x[1, 150:] = u[0, :100], x[0, 150:]
    moved = [np.linalg.norm(values[0] - values[1], axis=-1) for values in signal_values(model, x, u)]
    sources = np.array([moved[block.signal] for block in model.states] + [moved[0]])
    assert all(np.all(moved[signal] <= gains[signal] @ sources + 1e-12) for signal in signals)


@settings(max_examples=40)
@given(any_models, seeds)
def test_the_state_box_is_invariant_and_attracts(model, seed):
    rng, inputs = np.random.default_rng(seed), unit_range(model)
    box = state_box(model, inputs)
    require_invariant(model, box, inputs)
    require_complete(model, box, inputs)
    assert box.contains(model.initial_state)
    assert box.contains(step(model, within(box, rng, 500), within(inputs, rng, 500))[0])


def test_the_state_box_keeps_every_attractor_and_what_it_is_asked_to():
    graph = GraphBuilder(1)
    bistable = graph.build(
        cells.elman(graph, graph.input, cells.Gate([[0.05]], [[3.0]], [0.0]), initial=[0.99]).after
    )
    inputs = unit_range(bistable)
    assert state_box(bistable, inputs).contains(rollout(bistable, np.zeros((50, 1)), [-0.5]).states)
    one_basin = Box([0.9], [1.0])
    require_invariant(bistable, one_basin, inputs)
    with pytest.raises(Rejected, match="leaves out"):
        require_complete(bistable, one_basin, inputs)
    model, cover = random_model("gru_after"), Box([-3.0] * 3, [2.0] * 3)
    assert state_box(model, unit_range(model), cover).contains(cover)


@pytest.mark.parametrize("kind", ["rnn", "gru_after", "lstm"])
def test_a_box_that_is_cut_on_any_side_is_rejected(kind):
    model = random_model(kind)
    inputs, box = unit_range(model), state_box(model, unit_range(model))
    for cut in (Box(box.low, box.high - 0.02 * box.radius), Box(box.low + 0.02 * box.radius, box.high)):
        with pytest.raises(Rejected):
            require_invariant(model, cut, inputs)


def test_mild_peepholes_get_a_bounded_box():
    model = random_model("peephole_lstm", scale=0.1)
    assert state_box(model, unit_range(model)).bounded


@pytest.mark.parametrize("kind", ["stack", "nnarx"])
def test_a_stack_falls_into_stages(kind):
    assert len(cascade(random_model(kind))) == 2


@settings(max_examples=60)
@given(models(["stack", "nnarx"]) | odd_graphs(), seeds)
def test_stages_compute_the_same_next_state(model, seed):
    rng, inputs = np.random.default_rng(seed), unit_range(model)
    box = state_box(model, inputs)
    x, u = within(box, rng, 50), within(inputs, rng, 50)
    values, groups = signal_values(model, x, u), cascade(model)
    for group in groups:
        stage = cut_stage(model, group, box, inputs)
        driven = np.hstack([values[driver] for driver in stage.drivers])
        assert inside(Interval.of(stage.input_range), driven)
        own, following = (
            np.hstack([values[getattr(model.states[b], s)] for b in group]) for s in ("signal", "next")
        )
        np.testing.assert_allclose(step(stage.model, own, driven)[0], following, atol=1e-11)
