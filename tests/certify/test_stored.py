"""Certificates that were changed, damaged or forged."""

import copy
import json
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_models import random_model

from rnncert.certify import check_model, load_certificate, save_certificate, verify
from rnncert.certify.stored import certificate_json, parse_certificate
from rnncert.models import GraphBuilder, InputError, cells
from rnncert.models.graph import Affine


def elman(recurrent, input_weight=1.0, bias=0.0):
    graph = GraphBuilder(1)
    return graph.build(
        cells.elman(graph, graph.input, cells.Gate([[input_weight]], [[recurrent]], [bias])).after
    )


@cache
def stored(name):
    model, around = {
        "gru": (random_model("gru_after", scale=0.6), None),
        "stack": (random_model("stack", scale=0.15), None),
        "refuted": (elman(2.0), None),
        "around": (elman(2.0), "0.9"),
    }[name]
    with patch("rnncert.certify.proof_search._LARGEST_JOINT_STATE", 0):
        result = check_model(model, "-1:1", around=around)
    return model, json.loads(certificate_json(result.around.certificate if around else result.certificate))


def holds(document, model):
    return verify(parse_certificate(json.dumps(document)), model).holds


def changed(name, **fields):
    model, document = stored(name)
    return copy.deepcopy(document) | fields, model


def one_small_gain_proof():
    """A certificate whose every claim rests on one piece of evidence, which is returned too."""
    document, model = changed("gru", mu=1e9, gain=1e12, slowest_orbit=None)
    document["proofs"] = [
        p for p in document["proofs"] if p["stages"][0]["evidence"]["method"] == "small-gain"
    ][:1]
    document["lambda"] = document["lambda_min"] = 0.99999
    assert holds(document, model)
    return document, document["proofs"][0]["stages"][0]["evidence"], model


@pytest.mark.parametrize("name", ["gru", "stack", "refuted", "around"])
def test_a_saved_certificate_holds_for_its_model_alone(name, tmp_path):
    model, document = stored(name)
    save_certificate(parse_certificate(json.dumps(document)), tmp_path / "c.json")
    assert verify(tmp_path / "c.json", model).holds
    assert "other weights" in verify(load_certificate(tmp_path / "c.json"), elman(0.5)).reason


@pytest.mark.parametrize("field", ["mu", "lambda", "gain", "lambda_min"])
@pytest.mark.parametrize("name", ["gru", "stack"])
def test_each_constant_is_derived_again(name, field):
    document, model = changed(name)
    document[field] *= 0.999
    assert not holds(document, model)


@pytest.mark.parametrize("rate", [1.0, 1.5, 0.0, -0.5])
def test_a_rate_outside_the_unit_interval(rate):
    assert not holds(*changed("gru", **{"lambda": rate}))


def test_one_changed_weight_with_a_matching_hash():
    document, model = changed("gru")
    at = next(s for s, node in enumerate(model.nodes) if isinstance(node, Affine) and node.sources == (1,))
    weight = model.nodes[at].weights[0].copy()
    weight[0, 0] = 6.0
    other = replace(
        model, nodes=(*model.nodes[:at], replace(model.nodes[at], weights=(weight,)), *model.nodes[at + 1 :])
    )
    assert check_model(other, "-1:1").verdict == "refuted"
    assert not holds(document | {"model_hash": other.digest}, other)
    # Even on a box that is invariant for any GRU.
    assert not holds(
        document | {"model_hash": other.digest, "state_box": [[-1.01, 1.01]] * 3, "slowest_orbit": None},
        other,
    )


def test_a_wider_range_or_a_smaller_box():
    model = elman(1.2, bias=3.0)
    model = replace(model, states=(replace(model.states[0], initial=np.array([0.99])),))
    document = json.loads(certificate_json(check_model(model, "-0.5:1").certificate))
    assert document["verdict"] == "proved" and check_model(model, "-5:1").verdict == "refuted"
    assert not holds(document | {"input_range": [[-5.0, 1.0]]}, model)
    assert not holds(document | {"input_range": [[1.0, -0.5]]}, model)
    assert not holds(document | {"state_box": [[0.989, 0.991]]}, model)


@pytest.mark.parametrize(
    "forge",
    [
        lambda e: e.update(rate=e["rate"] * 0.99),
        lambda e: e.update(gain=e["gain"] * 0.9),
        lambda e: e.update(metric=(np.array(e["metric"]) * [1, 1, 100]).tolist()),
        lambda e: e.update(metric=np.zeros((3, 3)).tolist()),
        lambda e: e.update(metric=np.ones((3, 3)).tolist()),
        lambda e: e.update(metric=[[1.0], [1.0, 2.0]]),
        lambda e: e.update(multipliers=[0.0] * len(e["multipliers"])),
        lambda e: e.update(multipliers=[-m for m in e["multipliers"]]),
        lambda e: e.update(multipliers=e["multipliers"][1:]),
    ],
)
def test_forged_evidence(forge):
    document, evidence, model = one_small_gain_proof()
    forge(evidence)
    assert not holds(document, model)


@pytest.mark.parametrize(
    "forge",
    [
        lambda s: s[:1],
        lambda s: s[1:],
        lambda s: s[::-1],
        lambda s: [s[0], s[0]],
        lambda s: [],
        lambda s: [s[0] | {"blocks": [7]}],
    ],
)
def test_every_stage_is_needed_and_in_order(forge):
    document, model = changed("stack")
    for proof in document["proofs"]:
        proof["stages"] = forge(proof["stages"])
    assert not holds(document, model)


def test_a_counterexample_needs_its_input_in_range():
    assert not holds(*changed("refuted", input_range=[[0.9, 1.0]]))


def test_a_narrower_claim_cannot_be_widened_or_become_a_verdict():
    document, model = changed("around")
    found = verify(parse_certificate(json.dumps(document)), model)
    assert found.result is None and found.around.input_range.low[0] > -0.6
    assert not holds(document | {"input_range": [[-1.0, 1.0]]}, model)
    for factor in (0.8, 30.0):
        evidence = document["evidence"] | {"radius": document["evidence"]["radius"] * factor}
        assert not holds(document | {"evidence": evidence}, model)
    assert not holds(document | {"evidence": document["evidence"] | {"state": [-0.5]}}, model)
    with pytest.raises(InputError):
        holds(document | {"verdict": "proved"}, model)


def places(value, path=()):
    yield path
    children = (
        value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield from places(child, (*path, key))


@settings(max_examples=250)
@given(st.sampled_from(["gru", "refuted", "around"]), st.data())
def test_damage_gives_a_message_or_a_true_claim(name, data):
    document, model = changed(name)
    *parents, last = data.draw(st.sampled_from(list(places(document))[1:]))
    holder = document
    for key in parents:
        holder = holder[key]
    junk = [
        "missing",
        None,
        float("nan"),
        float("inf"),
        1e308,
        -1e308,
        1e-320,
        0,
        -1,
        "1",
        [],
        [[]],
        {},
        True,
    ]
    holder[last] = data.draw(st.sampled_from(junk))
    if holder[last] == "missing":
        del holder[last]
    try:
        found = verify(parse_certificate(json.dumps(document)), model)
    except InputError as error:
        assert "certificate" in str(error)
        return
    if found.result is not None and name == "gru":
        original = stored(name)[1]
        assert (
            found.result.constants.rate >= original["lambda"]
            and found.result.lambda_min >= original["lambda_min"]
        )
    assert found.holds or found.reason


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "empty|valid"), ("{", "not a valid"), ("[" * 10**5, "not a valid")],
    ids=str.__len__,
)
def test_files_that_are_no_certificates(tmp_path, text, cause):
    (tmp_path / "c.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_certificate(tmp_path / "c.json")


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        holds(*changed("gru", format=2))
