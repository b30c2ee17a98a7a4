"""The search for a varying metric: what it proves, what it must not, and what it says when it stops."""

import numpy as np
import pytest
import unstable_models
from random_models import KINDS, random_model, unit_range

from rnncert.certify.metric import search
from rnncert.certify.metric.bounds import metric_at
from rnncert.certify.metric.family import Family
from rnncert.certify.metric.objective import Objective, growth
from rnncert.certify.metric.plans import Attempt, plan_for
from rnncert.certify.metric.samples import Domain
from rnncert.certify.metric.search import search_metric
from rnncert.certify.metric.survey import survey
from rnncert.models import Box, GraphBuilder, cells, linearise, load, rollout
from rnncert.verification.evidence import Rejected
from rnncert.verification.invariant import state_box
from rnncert.verification.metric import bisection
from rnncert.verification.metric.checker import MetricEvidence, check_metric, stated_metric
from rnncert.verification.metric.claims import contraction_claim


def domain_of(model):
    return Domain(model, state_box(model, unit_range(model)), unit_range(model))


def searched(domain, **options):
    return search_metric(domain.model, domain.input_range, domain.state_box, **options)


def checked(evidence, domain):
    return check_metric(evidence, domain.model, domain.state_box, domain.input_range)


@pytest.fixture(scope="module")
def steep():
    """The slope of the first unit reaches 1.3, but only where no input lets the state rest."""
    graph = GraphBuilder(1)
    gate = cells.Gate([[0.1], [0.5]], [[1.3, 0.1], [0.4, 0.3]], [0.5, 0.0])
    return domain_of(graph.build(cells.elman(graph, graph.input, gate, initial=[-0.5, 0.0]).after))


@pytest.fixture(scope="module")
def evidence(steep):
    return searched(steep).evidence


def test_a_model_that_no_constant_metric_fits_is_proved(steep, evidence):
    jacobians = linearise(steep.model, *steep.split(steep.draw(256, np.random.default_rng(0)))).a
    assert np.abs(np.linalg.eigvals(jacobians)).max() > 1.2
    text = evidence.model_dump_json()
    bisection._completed.clear()
    assert checked(MetricEvidence.model_validate_json(text), steep).rate < 0.99
    assert len(text) < 5000


def test_the_search_repeats_itself_and_reports_progress(steep, evidence):
    bisection._completed.clear()
    reports = []
    assert searched(steep, progress=lambda *report: reports.append(report)).evidence == evidence
    shares = [share for task, share in reports if task.startswith("Proving")]
    assert shares == sorted(shares) and shares[-1] == pytest.approx(1)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("stack", "relu")])
def test_the_constants_hold_on_trajectories(kind):
    units = 1 if kind in ("peephole_lstm", "softsign_elu", "projected_lstm") else 2
    domain, rng = domain_of(random_model(kind, 1, units=units)), np.random.default_rng(0)
    found = checked(searched(domain).evidence, domain)
    starts, inputs = domain.state_box.sample(rng, 2, 200), domain.input_range.sample(rng, 2, 200, 30)
    inputs[1, :100], starts[1, 100:] = inputs[0, :100], starts[0, 100:]
    gaps = np.linalg.norm(np.subtract(*rollout(domain.model, inputs, starts).states), axis=-1)
    drive = np.linalg.norm(np.subtract(*inputs), axis=-1).max(axis=1, keepdims=True)
    bound = found.upper * found.rate ** np.arange(31) * gaps[:, :1] + found.gain / (1 - found.rate) * drive
    assert (found.lower * gaps <= bound + 1e-14).all()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"rate": 0.1}, "contraction fails"),
        ({"rate": 1.0}, "between 0 and 1"),
        ({"cells": 1}, "more cells"),
        ({"cells": 2**40}, "a proof takes"),
        ({"lower": -1.0}, "not in order"),
        ({"base": [[1.0]]}, "has shape"),
        ({"squeeze": [1.0]}, "has shape"),
        ({"squeeze": [50.0, 0.0]}, "fails"),
        ({"offsets": []}, "features"),
        ({"slope": [1e200, 0.0]}, "too large"),
        ({"slope": [300.0, 0.0]}, "lower bound"),
    ],
)
def test_altered_evidence_is_rejected(steep, evidence, changes, reason):
    with pytest.raises(Rejected, match=reason):
        checked(evidence.model_copy(update=changes), steep)


def test_a_metric_without_shapes_is_found_and_replayed(steep, monkeypatch):
    plan = plan_for(3, "quick")._replace(attempts=(Attempt(0, 6, 256, 10, 40, 0.2),))
    monkeypatch.setattr(search, "plan_for", lambda *_: plan)
    stored = MetricEvidence.model_validate_json(searched(steep).evidence.model_dump_json())
    bisection._completed.clear()
    assert stored.shapes == [] and checked(stored, steep).rate < 1


@pytest.fixture
def brief(monkeypatch):
    """A shorter fit, for searches that are bound to fail."""
    attempts = (Attempt(6, 8, 256, 10, 40, 0.2),)
    monkeypatch.setattr(search, "plan_for", lambda *a, **k: plan_for(*a, **k)._replace(attempts=attempts))


@pytest.mark.parametrize("kind", ["window", "indirect_window", "narrow_oscillation", "clipped_window"])
def test_an_instability_that_samples_miss_is_not_proved(kind, brief):
    model = getattr(unstable_models, kind)(np.random.default_rng(0), units=3)
    outcome = searched(domain_of(model))
    assert outcome.evidence is None and outcome.proved_share < 1
    assert outcome.suspects and outcome.suspects[0][0].shape == (3,)


def test_no_unstable_case_is_proved(shared, brief):
    paths = sorted((shared / "cases" / "unstable").glob("*.onnx"))
    assert paths and not any(searched(domain_of(load(path))).evidence for path in paths)


@pytest.mark.parametrize("name", ["lag-rnn4", "spring-gru3", "ph-gru4", "ph-lstm2"])
def test_ordinary_models_are_proved(shared, name):
    domain = domain_of(load(shared / "cases" / "ordinary" / f"{name}.onnx"))
    assert checked(searched(domain, effort="thorough").evidence, domain).rate < 1


def test_a_spent_budget_says_how_far_the_proof_got(monkeypatch):
    monkeypatch.setattr(bisection, "_PIECE", 1)
    monkeypatch.setattr(bisection, "_ROUND", 1)
    monkeypatch.setattr(bisection, "_completed", {})
    plan = plan_for(3, "quick")._replace(cheap_work=1e3, proof_work=3e5, trial_work=3e5)
    monkeypatch.setattr(search, "plan_for", lambda *_, **__: plan)
    outcome = searched(domain_of(random_model("gru_after", units=2, scale=1.5)), effort="thorough")
    assert outcome.evidence is None and 0 < outcome.proved_share < 1
    assert "% of the volume" in outcome.description


def test_models_out_of_reach_are_turned_away_with_a_reason(steep):
    assert "--effort thorough" in searched(domain_of(random_model("gru_after", units=6))).advice
    large = searched(domain_of(random_model("gru_after", units=16)), effort="thorough")
    assert large.advice is None and "at most" in large.description
    endless = Box(np.full(2, -np.inf), np.full(2, np.inf))
    assert "bounded" in search_metric(steep.model, steep.input_range, endless).description
    assert "does not attract" in searched(steep, rate_floor=1.0).description


def test_the_survey_predicts_the_size_of_the_proof(steep, evidence):
    metric = stated_metric(evidence, 2)
    claim = contraction_claim(metric, steep.model, steep.state_box, steep.input_range, evidence.rate)
    cells, rng = bisection.bisect(claim, 10**6).cells, np.random.default_rng(0)
    assert survey(claim, 10**6, rng).cells == cells
    assert np.mean([survey(claim, 4, rng).cells for _ in range(100)]) == pytest.approx(cells, rel=0.2)


@pytest.fixture
def random_fit():
    domain, rng, family = (
        domain_of(random_model("lstm", units=2, scale=1.0)),
        np.random.default_rng(0),
        Family(4, 2, 3),
    )
    assert (domain.squeeze > 0).tolist() == [False, False, True, True]
    samples = domain.samples(domain.draw(64, rng))
    start = family.start(samples.states, rng)
    return domain, family, samples, start + 0.1 * rng.normal(size=len(start))


def test_the_fit_and_the_checker_mean_the_same_metric(random_fit):
    domain, family, samples, vector = random_fit
    metric = family.unpack(vector).metric(*domain.frame)
    states, inputs = domain.split(samples.points)
    linear = linearise(domain.model, states, inputs)
    steps = metric_at(metric, linear.next_state) @ linear.a @ np.linalg.inv(metric_at(metric, states))
    assert growth(family.unpack(vector), samples) == pytest.approx(
        np.log(np.linalg.norm(steps, 2, (1, 2))), abs=1e-6
    )


def test_the_gradient_matches_differences(random_fit):
    _, family, samples, vector = random_fit
    objective = Objective(family, samples, np.full(64, 1 / 64), 1.7, softness=1e-3, caution=0.5)
    nudges = 1e-6 * np.eye(len(vector))
    differences = [(objective(vector + nudge)[0] - objective(vector - nudge)[0]) / 2e-6 for nudge in nudges]
    assert objective(vector)[1] == pytest.approx(differences, rel=1e-3, abs=1e-3)
