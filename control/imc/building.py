"""From a model to an internal model controller."""

from __future__ import annotations

from numpy.typing import ArrayLike

from ...certify.reuse import CertificateSource
from ...certify.verdict import prove
from ...models.box import RangeLike
from ...models.errors import InputError
from ...models.loading import ModelSource, load
from ...models.options import ReadOptions
from ...models.progress import Progress, silent
from ...models.writers.rounding import single_precision
from ...training.architectures import Architecture, Cell
from ..design import input_limits
from ..equilibrium import shared_equilibria
from ..signals import resting_input
from ..tuning import certified
from .controller import Imc, ImcDesign
from .inverse import train_inverse


def internal_model_control(
    source: ModelSource,
    input_range: RangeLike | None = None,
    *,
    inverse: ModelSource | None = None,
    reference_filter: float = 2.0,
    mismatch_filter: float = 10.0,
    input_weight: float = 0.05,
    cell: Cell = "lure",
    units: int = 8,
    lags: int = 6,
    epochs: int = 10,
    initial_input: ArrayLike | None = None,
    certificate: CertificateSource | None = None,
    options: ReadOptions | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Imc:
    """A controller whose model and inverse are both proved. It raises `NotCertified` otherwise.

    Without `inverse`, one is trained. The two filters are given by their time constants, in samples.
    The plant starts at rest under `initial_input`, or under the centre of the range.
    """
    sizes = {"reference_filter": reference_filter, "mismatch_filter": mismatch_filter}
    for name, size in (sizes | {"input_weight": input_weight}).items():
        if not 0 <= size <= 1e6:
            raise InputError(f"{name} cannot be {size}. Give a number from 0 to 1,000,000.")
    architecture, model = Architecture(cell, (units,), lags), load(source, options)
    model.require_output()
    result = certified(model, input_range, certificate, progress=progress)
    limits = input_limits(result, input_range)
    held, evidence = resting_input(initial_input, model.input_names, limits), None
    equilibria = shared_equilibria(model, limits, result.state_box)
    if inverse is None:
        inverse, evidence = train_inverse(
            equilibria,
            architecture,
            reference_filter=reference_filter,
            input_weight=input_weight,
            epochs=epochs,
            seed=seed,
            progress=progress,
        )
        inverse = single_precision(inverse)
    network = load(inverse)
    references = network.info.input_range or equilibria.output_range
    proof = prove(network, references, warm_start=evidence, progress=progress)
    return Imc(ImcDesign(result, proof, limits, held, reference_filter, mismatch_filter))
