"""Files in each released format keep opening. Add to tests/stored, and never regenerate what is there."""

from pathlib import Path

import pytest

from rnncert.certify import check, verify
from rnncert.control import load_controller

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize(
    ("model", "verdict"),
    [
        ("gru.onnx", "proved"),
        ("stack.json", "proved"),
        ("varying-metric.json", "proved"),
        ("squeezed-metric.json", "proved"),
        ("refuted.onnx", "refuted"),
        ("around.onnx", None),
    ],
)
def test_certificates_and_models(model, verdict):
    found = verify((STORED / model).with_suffix(".cert.json"), STORED / model)
    assert found.holds, found.reason
    assert (found.result and found.result.verdict) == verdict


def test_a_policy():
    checked = check(policy=STORED / "policy.toml")
    assert checked.passed
    assert {"max-lambda", "max-gain", "safe-outputs"} <= {
        finding.id for finding in checked.models[0].findings
    }


@pytest.mark.parametrize("name", ["controller", "gap-proof"])
def test_a_controller_bundle(name):
    controller = load_controller(STORED / f"{name}.bundle.json")
    assert 0 < controller.step([0.0], setpoint=[0.3])[0] <= 1
