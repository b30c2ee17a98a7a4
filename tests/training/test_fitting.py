import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_models import random_model, unit_range

from rnncert.models import GraphBuilder, cells
from rnncert.models.data import read_signals
from rnncert.models.simulation import respond
from rnncert.models.weights import weight_vector, with_weights
from rnncert.training import Record, Schedule, SmallGainCondition, fit, pull_toward
from rnncert.training.records import free_run_error
from rnncert.training.splits import split
from rnncert.training.windows import Windows

QUICK = Schedule(epochs=3, evaluations=80, decay=(1e-6, 1e-6))


def response(model, samples, seed=0, initial=None, **others):
    inputs = np.repeat(np.random.default_rng(seed).uniform(-1, 1, (samples, 1)), 3, axis=0)[:samples]
    return Record(inputs, respond(model, inputs, initial)[1], **others)


@given(
    st.lists(st.integers(12, 900), min_size=1, max_size=4),
    st.integers(0, 10),
    st.sampled_from([None, 8, 100]),
)
def test_windows_score_each_sample_once_as_in_one_free_run(sizes, first, length):
    model = random_model("gru_after")
    records = [response(model, size, seed, first=first) for seed, size in enumerate(sizes)]
    batch = Windows(records, length).draw(model, np.random.default_rng(0), 10**6, random_states=False)
    scored = batch.scored[..., 0] == 1
    np.testing.assert_array_equal(batch.outputs[scored], np.concatenate([r.scored for r in records]))
    np.testing.assert_allclose(respond(model, batch.inputs, batch.initial)[1][scored], batch.outputs[scored])


def test_the_parts_of_a_split_share_no_scored_sample(plant):
    data = read_signals([plant(300), plant(200, 1)], "flow", "level")
    parts = split(data, washout=20)
    for experiment, *records in zip(data.experiments, *parts[:3], strict=True):
        np.testing.assert_array_equal(np.concatenate([r.scored for r in records]), experiment.outputs[20:])


def test_the_washout_sets_the_state_of_a_slow_model():
    graph = GraphBuilder(1)
    model = graph.build(cells.elman(graph, graph.input, cells.Gate([[0.02]], [[0.99]], [0.0])).before)
    errors = [
        free_run_error(model, [response(model, 200, initial=[0.1], first=10, washout=w)]) for w in (0, 10)
    ]
    assert errors[1] < errors[0] / 20


def test_any_graph_is_fitted_and_a_term_holds_it_back():
    teacher = random_model("projected_lstm", scale=0.3)
    start = 0.7 * weight_vector(teacher)
    student, records = with_weights(teacher, start), [response(teacher, 200)]
    condition = SmallGainCondition(student, unit_range(student))
    free = fit(student, records, condition=condition, schedule=QUICK)
    held = fit(student, records, condition=condition, schedule=QUICK, terms=[pull_toward(start, 1e5)])
    assert free.epoch.holds
    assert free.epoch.training < 0.02 < held.epoch.training
    assert weight_vector(held.model) == pytest.approx(start, abs=1e-3)


def test_training_stops_when_validation_no_longer_improves():
    teacher, other = random_model("rnn", 0), random_model("rnn", 1)
    schedule = Schedule(epochs=30, evaluations=10, patience=2)
    found = fit(other, [response(teacher, 100)], [response(other, 100)], schedule=schedule)
    assert found.epoch == min(found.history, key=lambda epoch: epoch.validation)
    assert len(found.history) == found.epoch.number + 3 < 30
