"""The JSON views. Scripts rely on these keys, so they are only ever added to."""

from __future__ import annotations

import platform
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ..certify.gate.results import CheckResult, ModelCheck
from ..certify.results import ModelResult, NarrowClaim, Verification

if TYPE_CHECKING:
    from ..certify.nmpc_design import Design
    from ..certify.reachability.results import Reachability

Document: TypeAlias = dict[str, object]
"""What `strict_json` can write."""
FORMAT = 1
_CORE_KEYS: list[str] = [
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


def check_document(result: CheckResult) -> Document:
    policy = result.policy
    return {
        "format": FORMAT,
        "passed": result.passed,
        "exit_code": result.exit_code,
        "models": [_checked(model) for model in result.models],
        "policy": policy and {"path": policy.path, "sha256": policy.sha256},
        "command": result.command,
        "versions": versions(),
    }


def verification_document(path: str, verification: Verification) -> Document:
    return {
        "format": FORMAT,
        "holds": verification.holds,
        "reason": verification.reason,
        "path": path,
        **_verdict(verification.result),
        "around": _narrow(verification.around),
    }


def reach_document(
    result: Reachability, inputs_file: Path | None = None, state_file: Path | None = None
) -> Document:
    """The files are those in which a violation was saved."""
    model, conditions, run = result.model, result.conditions, result.violation
    violation = run and {
        "output": model.output_names[run.output],
        "value": run.value,
        "step": run.step,
        "inputs_file": inputs_file,
        "input_columns": result.input_columns,
        "initial_state_file": state_file,
    }
    return {
        "format": FORMAT,
        **_reach(result),
        "violation": violation,
        "outputs": model.output_names,
        **_named(result, "passed", "seed", "uses_certificate", "notes"),
        **_named(model.info, "path", "file_sha256", "part"),
        **_named(conditions, "input_range", "rate_limit", "initial_states", "washout"),
    }


def design_document(design: Design) -> Document:
    return {
        "format": FORMAT,
        "mu": design.mu,
        "lambda": design.rate,
        **_design(design),
        **_named(design.result, "verdict", "scope"),
        **_named(design.result.model.info, "path", "file_sha256"),
        **_named(design, "require", "s", "terminal_weight"),
    }


def _named(owner: object, *names: str) -> Document:
    return {name: getattr(owner, name) for name in names}


def _checked(model: ModelCheck) -> Document:
    accuracy = model.accuracy and _named(model.accuracy, "samples", "washout", "outputs", "inputs", "inside")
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
        "accuracy": accuracy,
        "reach": None if model.reach is None else _reach(model.reach),
        "design": None if model.design is None else _design(model.design),
    }


def _verdict(result: ModelResult | None) -> Document:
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


def _narrow(narrow: NarrowClaim | None) -> Document | None:
    if narrow is None:
        return None
    constants = {"mu": narrow.constants.mu, "lambda": narrow.constants.rate, "gain": narrow.constants.gain}
    return {"input_range": narrow.input_range, "share": narrow.share, "centre": narrow.centre, **constants}


def _reach(reach: Reachability) -> Document:
    return {
        **_named(
            reach, "samples", "sampled", "attained", "guaranteed", "safety", "safe_outputs", "violation"
        ),
        **_named(reach, "epsilon", "beta", "distribution", "overflowed"),
        "horizon": reach.conditions.horizon,
    }


def _design(design: Design) -> Document:
    inequalities = [asdict(one) | _named(one, "margin", "holds") for one in design.inequalities]
    return _named(design, "passed", "basis", "m", "m_published", "m_min", "notes") | {
        "inequalities": inequalities
    }
