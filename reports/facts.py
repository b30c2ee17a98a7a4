"""The figures behind a result and what it covers, as labelled rows that every view shares."""

import shlex
from dataclasses import asdict
from typing import TypeAlias

import numpy as np

from ..certify.gate.figures import at_least, at_most, box_text, range_text, rate_text
from ..certify.gate.results import ModelCheck
from ..certify.results import ModelResult
from ..models.box import Array, Box
from ..models.graph import Model
from .wording import constants_text, counted, narrow_claim

Rows: TypeAlias = list[tuple[str, str]]
RANGE_SOURCES = {
    "argument": "as given",
    "policy": "from the policy",
    "metadata": "from the model's metadata",
    "data": "from the data",
}


def evidence(result: ModelResult) -> Rows:
    """The figures behind the verdict, each under a label."""
    rows = []
    if result.constants is not None:
        rows.append(("Bound", constants_text(result.constants)))
        rows.append(
            ("Bound", "two runs with states x and inputs u differ by ‖Δx_k‖ ≤ μ λ^k ‖Δx_0‖ + γ max‖Δu‖")
        )
    rates = []
    if result.lambda_min is not None and result.verdict == "proved":
        rates.append(f"the smallest proved λ, with any μ, is {rate_text(result.lambda_min)}")
    if result.lambda_lower is not None and result.lambda_lower > 0:
        rates.append(f"no λ below {rate_text(result.lambda_lower, at_least)} can hold")
    if rates:
        rows.append(("Rate", "; ".join(rates)))
    if result.accepted is not None:
        rows.append(("Method", f"{result.method}, accepted by the checker with rounding accounted for"))
    elif (sample := result.statistics) is not None:
        level = f"{at_level(sample.epsilon, sample.beta)} of samples break the bound"
        drawn = f"{sample.samples:,} samples of {sample.horizon:,} steps (seed {sample.seed})"
        rows += [("Method", f"{drawn}; {level}"), ("Samples", sample.distribution)]
    if result.accepted is None:
        rows += [("Tried", attempt) for attempt in result.attempts]
    if result.around is not None:
        rows.append(("Around", narrow_claim(result.around)))
    return rows + [("Published ν", line) for line in _residuals(result)]


def at_level(epsilon: float, beta: float) -> str:
    return f"with confidence 1 − {beta:g}, at most {100 * epsilon:g}%"


def _residuals(result: ModelResult) -> list[str]:
    lines = []
    for layer in result.layers:
        if layer.nu is None:
            lines.append(f"{layer.layer}: does not apply, as {layer.reason}")
        elif layer.mu is not None and layer.rate is not None:
            published = f"μ = {at_most(layer.mu)}, λ = {rate_text(layer.rate)}"
            lines.append(f"{layer.layer}: ν = {layer.nu:.4g}, which passes with {published}")
        else:
            term = layer.largest_term
            largest = f"; its largest term is {term.value:.4g} ({term.name})" if term else ""
            lines.append(f"{layer.layer}: ν = {layer.nu:.4g}, not below 0, so it decides nothing{largest}")
    return lines


def scope(result: ModelResult, range_source: str | None = None) -> Rows:
    """What the verdict covers."""
    model = result.model
    source = f" ({RANGE_SOURCES[range_source]})" if range_source else ""
    inputs = f"{inputs_text(model, result.input_range)}{source}"
    return [("Inputs", inputs), ("States", _state_set(result)), *origin(model)]


def inputs_text(model: Model, input_range: Box) -> str:
    names = ", ".join(model.input_names[:8]) + ", …" * (model.input_size > 8)
    return f"{names} in {range_text(input_range)}"


def origin(model: Model) -> Rows:
    """What was read, and how."""
    info = model.info
    whole = f"only the part {info.part} of the file" if info.part else "the whole model"
    rows = [
        ("Layers", f"{', '.join(model.layers)} ({whole})"),
        ("File" if info.file_sha256 else "Weights", f"SHA-256 {info.file_sha256 or model.digest}"),
    ]
    if info.replay:
        rows.append(("Replay", info.replay))
    return rows + [("Assumed", assumption) for assumption in info.assumptions]


def weight_summary(name: str, weight: Array) -> str:
    least, most = (f"{value:.4g}" for value in np.linalg.eigvalsh(weight)[[0, -1]])
    return f"{name} = {least}·I" if least == most else f"{name} with eigenvalues from {least} to {most}"


def weights_text(q: Array, r: Array, s: Array) -> str:
    return ", ".join(map(weight_summary, "QRS", (q, r, s)))


def _state_set(result: ModelResult) -> str:
    box, count = result.state_box, counted(result.model.state_size, "state")
    hull = Box(box.low.min(keepdims=True), box.high.max(keepdims=True))
    if not box.bounded:
        return f"{count}, in an unbounded invariant set within {box_text(hull)}"
    return f"{count}, in an invariant box within {box_text(hull)} that holds the initial state"


def plain_iss(result: ModelResult) -> Rows:
    """The published condition for the weaker property that states stay bounded."""
    return [
        ("Plain ISS", f"{layer.layer}: the published residual is {layer.iss:.4g}, {_passing(layer.iss)}")
        for layer in result.layers
        if layer.iss is not None
    ]


def _passing(residual: float) -> str:
    return "which passes" if residual < 0 else "not below 0, so it decides nothing"


def provenance(model: ModelCheck) -> Rows:
    """What an assessor needs, beside the scope, to tie a result to its sources."""
    assert model.result is not None
    graph, settings = model.result.model, model.settings
    rows = [("Weights", f"SHA-256 {graph.digest}")] if graph.info.file_sha256 else []
    rows += [("Data", f"{path}, SHA-256 {digest}") for path, digest in model.data_files]
    if (file := model.certificate_file) is not None and file.action != "none":
        rows.append(
            ("Certificate", shlex.join(["rnncert", "verify", str(file.path), graph.info.path or "MODEL"]))
        )
    if graph.output is not None:
        timing = f"an input acts on the output of the {'same' if graph.feedthrough else 'next'} sample"
        sample_time = f"; the sample time is {graph.info.sample_time:.6g}" if graph.info.sample_time else ""
        rows.append(("Timing", timing + sample_time))
    if model.reach is not None:
        rows.append(("Output runs", f"from the model's own initial state, with {model.reach.distribution}"))
    if model.design is not None:
        rows.append(("NMPC", weights_text(model.design.q, model.design.r, model.design.s)))
    stated = [f"{name} {value}" for name, value in asdict(settings.options).items() if value is not None]
    chosen = [f"require {settings.require}", f"effort {settings.effort}", f"seed {settings.seed}", *stated]
    return [*rows, ("Settings", ", ".join(chosen))]
