"""The report's plots. They illustrate a result and are no part of its evidence."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from ..certify.accuracy import Accuracy
from ..certify.counterexample.replay import replay
from ..certify.excitation import Steps
from ..certify.gate.figures import rate_text
from ..certify.gate.results import ModelCheck
from ..certify.nmpc_design import Design, published_horizon
from ..certify.reachability.results import Reachability
from ..certify.results import ModelResult
from ..models.box import Array, Box
from ..models.simulation import rollout
from ..verification.certificate import RefutationCertificate
from .canvas import BLUE, GREEN, GREY, ORANGE, PALE_BLUE, RED, Plot, label, legend, logarithmic, panels, plot

MOST_PANELS = 6
_PAIRS = 24
_FAR = 1e12
"""Values beyond this are left out of a plot, whose axes they would break."""


def plots_for(model: ModelCheck) -> list[Plot]:
    if (result := model.result) is None:
        return []
    found = [counterexample(result) if result.witness is not None else decay(result)]
    if model.accuracy is not None and model.accuracy.outputs:
        found.append(prediction(model.accuracy))
    if model.reach is not None:
        found.append(reachable(model.reach))
    if any(layer.terms for layer in result.layers):
        found.append(residual_terms(result))
    if result.constants is not None and result.constants.mu < _FAR:
        found.append(horizon(result, model.design))
    return found


def _drawable(values: Array) -> Array:
    return np.where(np.abs(values) < _FAR, values, np.nan)


def _starts(result: ModelResult, generator: np.random.Generator, *shape: int) -> Array:
    """Random states of the state box, which may be unbounded."""
    start, box = result.model.initial_state, result.state_box
    return Box(np.maximum(box.low, start - 10), np.minimum(box.high, start + 10)).sample(generator, *shape)


def _first_of(count: int, noun: str) -> str:
    return f" The first {MOST_PANELS} of {count} {noun} are shown." if count > MOST_PANELS else ""


@plot
def decay(result: ModelResult) -> tuple[Figure, str]:
    model, constants, generator = result.model, result.constants, np.random.default_rng(result.seed)
    wanted = 500 if constants is None else 1.2 * constants.settling_steps
    steps = int(np.clip(wanted, 10, max(10, min(3000, 200_000 // model.state_size))))
    inputs = Steps().draw(generator, _PAIRS, steps, result.input_range)
    states = rollout(model, inputs, _starts(result, generator, 2, _PAIRS)).states
    with np.errstate(all="ignore"):
        distances = np.linalg.norm(states[0] - states[1], axis=-1)
        ratios = _drawable(distances / distances[:, :1])
    figure, (axes,) = panels([2.2])
    shown = np.unique(np.geomspace(1, steps + 1, 250).astype(int) - 1)
    # Curves run off the bottom of the axes, and end there to keep the picture small.
    axes.plot(shown, np.where(ratios > 1e-9, ratios, np.nan).T[shown], color=BLUE, alpha=0.35, linewidth=0.8)
    axes.plot([], [], color=BLUE, alpha=0.6, label="simulated pairs")
    caption = f"The distance between {_PAIRS} pairs of runs with one random input and two initial states."
    if constants is None:
        caption += " No bound is known, and pairs that merge prove nothing."
    else:
        proved = result.verdict == "proved"
        bound = constants.mu * constants.rate ** shown.astype(float)
        style = "-" if proved else "--"
        axes.plot(shown, bound, style, color=ORANGE, linewidth=2, label=f"{result.verdict} bound μλᵏ")
        caption += " No pair can cross the bound." if proved else " A rare pair may cross the bound."
    axes.axhline(0.01, color=GREY, linestyle=":", label="99% forgotten")
    logarithmic(axes, "y")
    axes.set(xlabel="step k", ylabel="distance ‖Δx‖, relative to step 0", xlim=(0, steps))
    axes.set_ylim(bottom=1e-4)
    legend(figure, axes)
    return figure, caption


@plot
def counterexample(result: ModelResult) -> tuple[Figure, str]:
    model, certificate = result.model, result.certificate
    assert isinstance(certificate, RefutationCertificate)
    inputs, states, outputs = replay(model, certificate.counterexample, result.state_box, 120)
    # Orbits alone may be two flat lines. Runs from other states show what they attract.
    others = rollout(model, inputs, _starts(result, np.random.default_rng(result.seed), 10))
    states, outputs = (
        _drawable(np.concatenate(runs)) for runs in zip((states, outputs), others, strict=True)
    )
    signals = []
    for values, names in ((states[:, :-1], model.state_names), (outputs, model.output_names)):
        if names:
            widest = int(np.nan_to_num(np.abs(values[0] - values[1])).sum(axis=0).argmax())
            signals.append((values[..., widest], names[widest]))
    figure, axes = panels([0.6] + [1.2] * len(signals))
    axes[0].plot(inputs[:, :MOST_PANELS], color=GREY, drawstyle="steps-post")
    axes[0].update_datalim([(0, result.input_range.low.min()), (0, result.input_range.high.max())])
    axes[0].set_ylabel("input")
    for panel, (runs, name) in zip(axes[1:], signals, strict=True):
        panel.plot(runs[0], color=BLUE, linewidth=1.6, label="one run of the counterexample")
        panel.plot(runs[1], color=RED, linewidth=1.6, label="the other")
        faint = panel.plot(runs[2:].T, color=GREY, alpha=0.4, linewidth=0.7, zorder=1)
        faint[0].set_label("from random initial states")
        panel.set_ylabel(label(name))
    axes[-1].set(xlabel="step k", xlim=(0, len(inputs) - 1))
    legend(figure, axes[1])
    figure.align_ylabels()
    return (
        figure,
        "The counterexample: two runs with the same input that do not merge, "
        "in the state and the output where they differ most.",
    )


@plot
def prediction(accuracy: Accuracy) -> tuple[Figure, str]:
    excerpt = accuracy.excerpt
    assert excerpt is not None
    shown = excerpt.first + np.arange(len(excerpt.measured))
    outputs = accuracy.outputs[:MOST_PANELS]
    figure, axes = panels([2.0 if len(outputs) == 1 else 1.3] * len(outputs))
    for index, (panel, output) in enumerate(zip(axes, outputs, strict=True)):
        measured, predicted = _drawable(excerpt.measured[:, index]), _drawable(excerpt.predicted[:, index])
        panel.plot(shown, measured, color=ORANGE, linewidth=1.8, alpha=0.7, label="measured")
        panel.plot(shown, predicted, color=BLUE, label="predicted, in free run")
        if accuracy.washout:
            panel.axvspan(shown[0], accuracy.washout, color=GREY, alpha=0.15, linewidth=0, label="washout")
        panel.set_ylabel(label(output.name))
        panel.margins(x=0)
    axes[-1].set_xlabel("sample")
    legend(figure, axes[0])
    caption = "Prediction against measurement. The model sees the measured inputs only."
    if len(shown) < accuracy.samples:
        caption += f" The plot shows {len(shown):,} of the {accuracy.samples:,} samples."
    return figure, caption + _first_of(len(accuracy.outputs), "outputs")


@plot
def reachable(reach: Reachability) -> tuple[Figure, str]:
    names = reach.model.output_names[:MOST_PANELS]
    figure, axes = panels([0.95] * len(names), share_x=False)
    boxes = {"guaranteed": reach.guaranteed, "attained": reach.attained, "sampled": reach.sampled}
    safe = reach.safe_outputs
    assert safe is not None
    for index, (panel, name) in enumerate(zip(axes, names, strict=True)):
        ends = _drawable(np.array([box.pairs()[index] for box in (*boxes.values(), safe)]))
        known = np.append(ends[np.isfinite(ends)], [0.0] if np.isnan(ends).all() else [])
        room = 0.08 * (np.ptp(known) or 1.0)
        view = known.min() - room, known.max() + room
        panel.axvspan(
            *np.clip(safe.pairs()[index], *view), color=GREEN, alpha=0.13, linewidth=0, label="safe set"
        )
        for limit in ends[-1][np.isfinite(ends[-1])]:
            panel.axvline(limit, color=GREEN)
        for (kind, box), colour in zip(boxes.items(), (PALE_BLUE, BLUE, GREY), strict=True):
            low, high = np.clip(box.pairs()[index], *view)
            panel.barh(kind, max(high - low, 0), left=low, height=0.6, color=colour)
        if (run := reach.violation) is not None and run.output == index:
            panel.plot(np.clip(run.value, *view), 1, "X", color=RED, markersize=9, label="violation")
        panel.set(xlim=view, xlabel=label(name))
        panel.grid(False, axis="y")
    legend(figure, axes[min(reach.violation.output, len(axes) - 1) if reach.violation else 0])
    caption = (
        f"Reachable outputs against the safe set: what {reach.samples:,} random runs of "
        f"{reach.conditions.horizon:,} steps reached, what optimised inputs attained, "
        "and what no input can exceed."
    )
    return figure, caption + _first_of(reach.model.output_size, "outputs")


@plot
def residual_terms(result: ModelResult) -> tuple[Figure, str]:
    layers = [layer for layer in result.layers if layer.terms]
    figure, axes = panels([0.25 + 0.22 * len(layer.terms) for layer in layers[:MOST_PANELS]])
    values = np.clip([term.value for layer in layers for term in layer.terms], 1e-3, _FAR)
    span = min(values.min() / 3, 0.1), max(values.max(), 1) ** 1.15 * 3
    for panel, layer in zip(axes, layers, strict=False):
        terms = layer.terms[::-1]
        colours = [ORANGE if term == layer.largest_term else PALE_BLUE for term in terms]
        bars = panel.barh(
            [t.name for t in terms], np.clip([t.value for t in terms], span[0], _FAR), 0.65, color=colours
        )
        panel.bar_label(bars, [f"{term.value:.3g}" for term in terms], padding=3)
        panel.axvline(1, color=GREY, linestyle=":")
        logarithmic(panel, "x")
        panel.set(xlim=span, ylim=(-0.7, len(terms) - 0.3))
        panel.set_title(f"{label(layer.layer)}: ν = {layer.nu:.4g}", loc="left", fontsize=9)
        panel.grid(False, axis="y")
    caption = (
        "The terms of the published residual ν, with the largest in orange. Together they must stay "
        "below about 1 for ν to pass. The test is very conservative: failing it says nothing about stability."
    )
    return figure, caption + _first_of(len(layers), "layers")


@plot
def horizon(result: ModelResult, design: Design | None) -> tuple[Figure, str]:
    constants = result.constants
    assert constants is not None
    q, s, weights = np.eye(1), 2 * np.eye(1), "Q = I and S = 2I, as an illustration"
    if design is not None and design.m_published is not None:
        # The published bound sees the weights through these eigenvalues alone.
        q, s = np.linalg.eigvalsh(design.q)[-1] * np.eye(2), np.linalg.eigvalsh(design.s)[[0, -1]] * np.eye(2)
        weights = "the Q and S of the design"
    gap = 1 - constants.rate
    gaps = np.geomspace(max(0.5, gap), min(gap / 5, 0.002), 50)
    lengths = [published_horizon(constants.mu, 1 - other, q, s) for other in (*gaps, gap)]
    lengths = np.maximum(np.array(lengths, float), 0.5)
    figure, (axes,) = panels([1.9])
    axes.plot(gaps, lengths[:-1], color=BLUE, label="published least M")
    own = f"this model, λ = {rate_text(constants.rate)}"
    axes.plot(gap, lengths[-1], "o", color=BLUE, markersize=10, fillstyle="none", label=own)
    if design is not None and design.m_min is not None:
        axes.plot(gap, max(design.m_min, 0.5), "D", color=GREEN, label=f"least M shown, {design.m_min:,}")
    if design is not None and design.m is not None and design.m != design.m_min:
        axes.axhline(max(design.m, 0.5), color=ORANGE, linestyle="--", label=f"the design's M, {design.m:,}")
    logarithmic(axes, "x")
    logarithmic(axes, "y")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{1 - value:.12g}"))
    axes.invert_xaxis()
    axes.set(xlabel="decay rate λ", ylabel="tail length M")
    legend(figure, axes)
    return figure, f"The tail length M that an NMPC needs, against λ, for this model's μ and {weights}."
