import json
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from random_models import models, random_model, unit_range
from scipy.optimize import linprog

from rnncert.certify.excitation import Multisine, Noise, Steps, Windows
from rnncert.certify.reachability.boxes import reach
from rnncert.certify.results import ModelResult
from rnncert.models import Box, GraphBuilder, InputError
from rnncert.models.simulation import rollout
from rnncert.reports import to_json, to_text
from rnncert.verification.constants import Constants
from rnncert.verification.evidence import Rejected
from rnncert.verification.invariant import state_box
from rnncert.verification.outputs import contracted_output_box, output_box

EVERYWHERE = Box([-np.inf], [np.inf])


def linear(a, b, c, d=0.0, initial=None):
    graph = GraphBuilder(1)
    state = graph.state("linear", "x", len(b), initial)
    graph.update(state, graph.affine((a, state), (np.reshape(b, (-1, 1)), graph.input)))
    return graph.build(graph.affine(([c], state), ([[d]], graph.input)))


def resonator():
    cosine, sine = 0.9 * np.cos(0.4), 0.9 * np.sin(0.4)
    return linear([[cosine, -sine], [sine, cosine]], [1.0, 0.0], [0.0, 1.0])


def impulse_response(model, length):
    return rollout(model, np.eye(length, 1)).outputs[:, 0]


def unproved(model):
    return ModelResult(model, unit_range(model), state_box(model, unit_range(model)))


@given(models(scales=(0.1, 0.3, 1.0)))
def test_the_boxes_are_nested_and_the_extremes_replay(model):
    result = reach(unproved(model), epsilon=0.1, horizon=30)
    assert result.attained.contains(result.sampled)
    assert result.guaranteed.contains(result.attained)
    for run in result.extremes:
        assert unit_range(model).contains(run.inputs)
        assert rollout(model, run.inputs, run.initial_state).outputs[-1, run.output] == run.value


@pytest.mark.parametrize("distribution", [Steps((2, 9)), Multisine(), Noise()], ids=str)
def test_fresh_runs_escape_at_most_at_the_promised_rate(distribution):
    model, epsilon, rates = random_model("lstm", inputs=2, outputs=2, scale=1.0), 0.05, []
    inputs = distribution.draw(np.random.default_rng(99), 10_000, 40, unit_range(model))
    outputs = rollout(model, inputs).outputs
    for seed in range(8):
        box = reach(
            unproved(model), epsilon=epsilon, beta=1e-3, horizon=40, distribution=distribution, seed=seed
        ).sampled
        rates.append(np.any((outputs < box.low) | (outputs > box.high), axis=(1, 2)).mean())
    assert max(rates) <= epsilon
    assert np.mean(rates) > epsilon / 20


def test_the_optimiser_finds_the_worst_input_of_a_linear_model():
    worst = abs(impulse_response(resonator(), 100)).sum()
    result = reach(resonator(), "-1:1", horizon=100, distribution=Noise())
    assert result.attained.pairs()[0] == pytest.approx((-worst, worst), rel=1e-6)
    assert result.sampled.high < 0.7 * worst
    # Intervals alone cannot bound a rotation.
    assert result.uses_certificate
    assert worst < result.guaranteed.high < 2 * worst


def test_a_proof_shortens_the_optimised_runs_and_loses_nothing():
    worst = abs(impulse_response(resonator(), 3000)).sum()
    result = reach(resonator(), "-1:1", epsilon=0.3, horizon=3000, distribution=Noise())
    assert result.attained.pairs()[0] == pytest.approx((-worst, worst), rel=1e-5)
    assert max(run.step for run in result.extremes) < 300


@pytest.mark.parametrize("rate", [0.05, 0.3])
def test_the_optimiser_keeps_a_rate_limit_and_nears_the_linear_program(rate):
    changes, response = np.diff(np.eye(60), axis=0), impulse_response(resonator(), 60)
    limits = np.vstack([changes, -changes]), np.full(118, rate)
    worst = max(
        -linprog(-np.pad(response[k::-1], (0, 59 - k)), *limits, bounds=(-1, 1)).fun for k in range(60)
    )
    result = reach(unproved(resonator()), horizon=60, rate_limit=rate, distribution=Noise())
    assert 0.97 * worst < result.attained.high < 1.000001 * worst
    assert all(abs(np.diff(run.inputs, axis=0)).max() <= rate + 1e-12 for run in result.extremes)


def test_the_three_answers_on_safety():
    def safety(limit):
        return reach(resonator(), "-1:1", horizon=100, distribution=Noise(), safe_outputs=(-np.inf, limit))

    worst = abs(impulse_response(resonator(), 100)).sum()
    unsafe, likely, proved = safety(0.9 * worst), safety(1.01 * worst), safety(3 * worst)
    assert [result.safety for result in (unsafe, likely, proved)] == ["unsafe", "statistical", "proved"]
    assert unsafe.safe_outputs.contains(unsafe.sampled)
    assert unsafe.violation.value > 0.9 * worst
    assert [result.passes() for result in (unsafe, likely, proved)] == [False, True, True]
    assert [result.passes("proved") for result in (unsafe, likely, proved)] == [False, False, True]
    assert not unsafe.passes("unsafe")
    assert pickle.loads(pickle.dumps(unsafe)).attained == unsafe.attained


def test_initial_states_and_washout():
    model = linear([[0.5]], [0.5], [1.0])
    assert reach(model, "-1:1", initial_state=[9.0]).guaranteed.contains(np.array([9.0]))
    assert reach(model, "-1:1", initial_range="-3:7").attained.pairs() == [(-3, 7)]
    assert reach(model, "-1:1", initial_range="-3:7", washout=1).attained.pairs() == [(-2, 4)]
    assert reach(model, "-1:1", initial_range="all", horizon=1).attained.high == pytest.approx(1, rel=1e-3)


def test_the_default_horizon_lets_a_slow_model_settle():
    assert reach(unproved(linear([[0.995]], [0.005], [1.0]))).sampled.high > 0.99


def test_windows_set_their_own_horizon():
    result = reach(unproved(resonator()), distribution=Windows((np.zeros((50, 1)),)))
    assert (result.conditions.horizon, result.sampled.pairs()) == (25, [(0, 0)])


def test_after_an_overflow_each_box_still_claims_only_what_is_true():
    """The hidden state overflows, and 0 × ∞ spoils an output that stays in [-1, 1]."""
    model = linear([[0.5, 0], [0, 1e30]], [0.5, 1.0], [1.0, 0.0])
    result = reach(unproved(model), safe_outputs="-0.9999:2", horizon=50)
    assert (result.overflowed, result.safety, bool(result)) == ((0,), "unknown", False)
    assert result.sampled == result.guaranteed
    assert result.guaranteed.contains(result.attained)
    assert "overflowed in y1" in to_text(result)


def test_an_unstable_model_is_never_safe():
    model = unproved(linear([[3.0]], [1.0], [1.0]))
    early, late = (reach(model, safe_outputs="-2:2", horizon=900, washout=washout) for washout in (0, 890))
    assert (early.safety, late.safety) == ("unsafe", "unknown")
    assert early.sampled == late.sampled == EVERYWHERE
    assert json.loads(to_json(late))["attained"] == [[None, None]]


def test_memory_does_not_grow_with_the_samples():
    def peak(epsilon):
        tracemalloc.start()
        reach(checked, epsilon=epsilon, horizon=200)
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    checked = unproved(random_model("gru_after"))
    reach(checked, horizon=5)
    assert peak(0.001) < 1.5 * peak(0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon"),
        ({"require": "unsafe"}, "Cannot require"),
        ({"distribution": "noise"}, "as an object"),
        ({"horizon": 1e3}, "whole number"),
        ({"horizon": 10, "washout": 10}, "washout"),
        ({"washout": -1}, "washout"),
        ({"epsilon": 1e-6, "horizon": 100_000}, "past the limit"),
        ({"rate_limit": "0.1,0.2"}, "rate limit"),
        ({"rate_limit": 0}, "rate limit"),
        ({"safe_outputs": "1:-1"}, "reversed"),
        ({"initial_range": "all"}, "no bounded state box"),
        ({"initial_range": "0:1", "initial_state": [0, 0]}, "Give one"),
    ],
)
def test_bad_questions_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        reach(resonator(), "-1:1", **options)


@given(models(scales=(0.1, 0.3), kinds=["rnn", "relu", "gru_after", "nnarx"]))
def test_no_optimised_run_leaves_the_certified_box(model):
    result = reach(model, "0.4:0.5", epsilon=0.1, horizon=30)
    assert result.guaranteed.contains(result.attained)


@pytest.mark.parametrize(
    ("rest", "initial", "needed"), [(2.0, 2.0, 6 + 3), (2.0, 30.0, 30 + 3), (-7.0, -7.0, 6 + 3)]
)
def test_every_term_of_the_contracted_bound_is_needed(rest, initial, needed):
    """x⁺ = x/2 + u and y = x + u, for u in [-1, 3]: y climbs to 9, or starts at x₀ + 3."""
    model, start = linear([[0.5]], [1.0], [1.0], 1.0), Box([initial], [initial])
    box = contracted_output_box(
        model, Box([-1], [3]), EVERYWHERE, start, Constants(1, 0.5, 2), np.array([rest])
    )
    assert needed <= box.high <= needed + 4.001


def test_the_contracted_bound_takes_the_steepest_slope_of_the_output():
    """Both states climb to 2, so 3x₁ + 3x₂ climbs to 12, and x₁², which is flat at rest, to 4."""
    graph = GraphBuilder(1)
    state = graph.state("linear", "x", 2)
    graph.update(state, graph.affine((np.eye(2) / 2, state), (np.ones((2, 1)), graph.input)))
    squared = graph.build(graph.product(state, state))
    plane, origin = Box([-np.inf] * 2, [np.inf] * 2), Box([0, 0], [0, 0])
    for model, reached in ((linear(np.eye(2) / 2, [1.0, 1.0], [3.0, 3.0]), 12), (squared, 4)):
        box = contracted_output_box(model, Box([-1], [1]), plane, origin, Constants(1, 0.5, 2.83), origin.low)
        assert reached <= box.high[0] < 2.1 * reached


def test_the_outer_bound_needs_an_invariant_box_that_holds_the_start():
    model, inputs = linear([[0.5]], [1.0], [1.0]), Box([-1], [1])
    with pytest.raises(Rejected, match="invariant"):
        output_box(model, inputs, Box([-1], [1]), Box([0], [0]))
    with pytest.raises(Rejected, match="initial states"):
        output_box(model, inputs, Box([-3], [3]), Box([4], [4]))
    with pytest.raises(Rejected, match="point of rest"):
        contracted_output_box(
            model, inputs, Box([-3], [3]), Box([0], [0]), Constants(1, 0.5, 2), np.array([4.0])
        )


@pytest.mark.parametrize("offset", [0.0, 1e7])
def test_screening_in_single_precision_loses_no_run(offset):
    class Recorded(list):
        def draw(self, *arguments):
            self.append(Steps().draw(*arguments))
            return self[-1].copy()

    inner, graph, drawn = random_model("gru_after", outputs=2, scale=1.0), GraphBuilder(1), Recorded()
    model = graph.build(graph.scale(graph.embed(inner, graph.input)[inner.output], 1.0, offset))
    result = reach(unproved(model), horizon=300, distribution=drawn)
    outputs = rollout(model, np.concatenate(drawn)).outputs
    assert len(drawn) > 5 and len(outputs) == result.samples
    assert result.sampled == Box(outputs.min(axis=(0, 1)), outputs.max(axis=(0, 1)))


def test_the_contracted_bound_allows_for_overshoot():
    model, start = linear([[0, 0], [5, 0]], [0.0, 0.0], [0.0, 1.0]), Box([1, 0], [1, 0])
    plane = Box([-np.inf] * 2, [np.inf] * 2)
    box = contracted_output_box(model, Box([-1], [1]), plane, start, Constants(10, 0.5, 0), np.zeros(2))
    assert box.contains(rollout(model, np.zeros((3, 1)), start.low).outputs)
    assert box.bounded
