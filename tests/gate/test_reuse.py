"""`reach` and `design` on a stored certificate or an earlier result."""

import json
from functools import partial
from pathlib import Path

import pytest
from gate_models import elman, save

from rnncert.certify import check, design, reach, verdict
from rnncert.cli.main import main
from rnncert.models import InputError
from rnncert.reports import to_json, to_text

NARROW = "0.4:0.5"
FUNCTIONS = [partial(reach, horizon=20), partial(design, q=1, r=1, s=2)]


def certify(model="proved", input_range=NARROW, **settings):
    return check(save("a.onnx", model), input_range, certificate="c.json", **settings)


def forbid_searches(monkeypatch):
    monkeypatch.setattr(verdict, "prove", None)
    monkeypatch.setattr(verdict, "check_model", None)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_stored_evidence_gives_the_answer_of_a_search_without_one(function, monkeypatch):
    checked = certify()
    searched = to_json(function("a.onnx", NARROW))
    forbid_searches(monkeypatch)
    assert to_json(function("a.onnx", certificate="c.json")) == searched
    assert to_json(function("a.onnx", NARROW, certificate=checked.result.certificate)) == searched
    assert to_json(function(checked)) == searched


@pytest.mark.parametrize("command", [["reach", "--horizon=20"], ["design", "--q=1", "--r=1"]])
def test_the_commands_take_a_certificate_and_never_write_over_it(command, monkeypatch):
    certify()
    forbid_searches(monkeypatch)
    assert main([*command, "a.onnx", "--certificate=c.json"]) == 0
    assert main([*command, "a.onnx", "--certificate=c.json", "--json=c.json"]) == 2


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("changes", "input_range", "reason"),
    [
        ({"model_hash": "0" * 64}, NARROW, "other weights"),
        ({}, "-1:1", "the input range 0.4:0.5"),
        ({"gain": 1e-6}, NARROW, "does not hold"),
    ],
)
def test_a_stale_certificate_is_named_and_counts_for_nothing(function, changes, input_range, reason):
    certify()
    Path("c.json").write_text(json.dumps(json.loads(Path("c.json").read_text()) | changes))
    found = function("a.onnx", input_range, certificate="c.json")
    assert reason in " ".join(to_text(found).split())
    assert json.loads(to_json(found)) | {"notes": []} == json.loads(to_json(function("a.onnx", input_range)))


def test_a_narrower_claim_gives_neither_a_range_nor_a_design():
    narrow = check(save("a.onnx", elman([[1.0]], [[1.2]])), "-1:1", around=0.9).result.around.certificate
    assert not design("a.onnx", "-1:1", q=1, r=1, certificate=narrow)
    with pytest.raises(InputError, match="--input-range"):
        design("a.onnx", q=1, r=1, certificate=narrow)


def test_a_certificate_of_other_weights_gives_no_range():
    certify()
    with pytest.raises(InputError, match="other weights"):
        reach(elman([[1.0]], [[0.5]]), certificate="c.json")


def test_runs_may_start_outside_the_certified_states():
    certify(elman([[1.0]], [[0.5]]))
    found = reach("a.onnx", certificate="c.json", initial_state=[-9.0], horizon=20)
    assert found.attained.low < -0.99
    assert found.guaranteed.contains(found.attained)
