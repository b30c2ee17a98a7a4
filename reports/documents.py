"""The JSON views of `check` and `verify`. Scripts rely on these keys, so they are only ever added to."""

from __future__ import annotations

import platform
from dataclasses import asdict
from importlib.metadata import version

from ..certify.gate.results import CheckResult, ModelCheck
from ..certify.results import ModelResult, NarrowClaim, Verification
from .strict_json import strict_json

FORMAT = 1
_CORE_KEYS = [
    "verdict",
    "scope",
    "method",
    "nu",
    "mu",
    "lambda",
    "gain",
    "lambda_min",
    "lambda_lower",
]


def versions() -> dict[str, str]:
    """The software that a result depends on."""
    packages = {name: version(name) for name in ("rnncert", "numpy", "scipy", "numba", "onnx")}
    return packages | {"python": platform.python_version()}


def to_json(result: CheckResult) -> str:
    policy = result.policy
    return strict_json(
        {
            "format": FORMAT,
            "passed": result.passed,
            "exit_code": result.exit_code,
            "models": [_checked(model) for model in result.models],
            "policy": policy and {"path": policy.path, "sha256": policy.sha256},
            "command": result.command,
            "versions": versions(),
        }
    )


def verification_document(path: str, verification: Verification) -> dict[str, object]:
    return {
        "format": FORMAT,
        "holds": verification.holds,
        "reason": verification.reason,
        "path": path,
        **_verdict(verification.result),
        "around": _narrow(verification.around),
    }


def _checked(model: ModelCheck) -> dict[str, object]:
    return {
        "path": model.name,
        **_verdict(model.result),
        "status": model.status,
        "passed": model.passed,
        "error": model.error,
        "checks": model.findings,
        "require": model.settings.require,
        "effort": model.settings.effort,
        "seed": model.settings.seed,
        "read_options": asdict(model.settings.options),
        "input_range_source": model.range_source,
        "certificate": model.certificate_file,
        "data_files": [{"path": path, "sha256": digest} for path, digest in model.data_files],
        "accuracy": _accuracy(model),
        "reach": _reach(model),
        "design": _design(model),
    }


def _verdict(result: ModelResult | None) -> dict[str, object]:
    if result is None:
        return {**dict.fromkeys(_CORE_KEYS)}
    constants, info = result.constants, result.model.info
    return {
        "verdict": result.verdict,
        "scope": result.scope,
        "method": result.method,
        "nu": result.nu,
        "mu": constants and constants.mu,
        "lambda": constants and constants.rate,
        "gain": constants and constants.gain,
        "lambda_min": result.lambda_min,
        "lambda_lower": result.lambda_lower,
        "settling_steps": constants and constants.settling_steps,
        "file_sha256": info.file_sha256,
        "model_hash": result.model.digest,
        "part": info.part,
        "input_range": result.input_range,
        "state_box": result.state_box,
        "layers": [
            {
                "name": layer.layer,
                "cell": layer.cell,
                "nu": layer.nu,
                "reason": layer.reason,
                "terms": dict(layer.terms),
                "iss": layer.iss,
                "mu": layer.mu,
                "lambda": layer.rate,
            }
            for layer in result.layers
        ],
        "assumptions": info.assumptions,
        "replay": info.replay,
        "statistics": result.statistics,
        "counterexample": result.witness,
        "around": _narrow(result.around),
        "cross_check": result.cross_check,
        "attempts": result.attempts,
        "advice": result.advice,
    }


def _narrow(narrow: NarrowClaim | None) -> dict[str, object] | None:
    if narrow is None:
        return None
    constants = {"mu": narrow.constants.mu, "lambda": narrow.constants.rate, "gain": narrow.constants.gain}
    return {"input_range": narrow.input_range, "share": narrow.share, "centre": narrow.centre, **constants}


def _accuracy(model: ModelCheck) -> dict[str, object] | None:
    if (accuracy := model.accuracy) is None:
        return None
    return {name: getattr(accuracy, name) for name in ("samples", "washout", "outputs", "inputs", "inside")}


def _reach(model: ModelCheck) -> dict[str, object] | None:
    if (reach := model.reach) is None:
        return None
    names = ("safety", "safe_outputs", "sampled", "attained", "guaranteed", "violation")
    levels = ("samples", "epsilon", "beta", "distribution")
    return {"horizon": reach.conditions.horizon, **{name: getattr(reach, name) for name in (*names, *levels)}}


def _design(model: ModelCheck) -> dict[str, object] | None:
    if (design := model.design) is None:
        return None
    inequalities = [{**asdict(one), "margin": one.margin, "holds": one.holds} for one in design.inequalities]
    names = ("passed", "basis", "m", "m_published", "m_min", "notes")
    return {**{name: getattr(design, name) for name in names}, "inequalities": inequalities}
