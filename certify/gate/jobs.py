"""Everything that `check` reads before it computes: models, data, ranges and stored certificates.

A `Job` holds all that one check needs, so a worker does not have to see the caller's files.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ...models.box import Array, Box, parse_range
from ...models.errors import InputError
from ...models.graph import Model
from ...models.loading import load
from ..cost_weights import weight_matrix
from ..reuse import mismatch
from .results import RangeSource
from .settings import Settings
from .store import Stored, read_stored
from .targets import Target

if TYPE_CHECKING:
    from ...models.data import Dataset


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    settings: Settings
    model: Model
    input_range: Box
    range_source: RangeSource
    data: Dataset | None
    data_files: tuple[tuple[Path, str], ...]
    weights: tuple[Array, Array, Array] | None
    """Q, R and S of the NMPC."""
    stored: Stored | None
    """None if no certificate is asked for."""

    @property
    def light(self) -> bool:
        """Whether it probably takes less time than starting a process would."""
        settings, held = self.settings, self.stored and self.stored.certificate
        if held is None or held.verdict == "proved-around" or mismatch(held, self.model, self.input_range):
            return False
        return (settings.around, settings.second_solver, settings.safe_outputs) == (None, None, None)


class JobReader:
    """Reads what each target needs. Data that several models share are read, hashed and held once."""

    def __init__(self, stated: Settings) -> None:
        self._stated = stated
        self._datasets: dict[str, Dataset] = {}
        self._sha256 = cache(_sha256)

    def read(self, target: Target) -> Job:
        settings = target.settings
        model = load(target.source, settings.options)
        data = None if settings.data is None else self._data(model, settings)
        input_range, source = _input_range(model, settings, data)
        if source == "argument" and self._stated.input_range is None:
            source = "policy"
        if settings.safe_outputs is not None:
            model.require_output()
            parse_range(settings.safe_outputs, model.output_size, "safe range", finite=False)
        stored = None if target.certificate is None else read_stored(target.certificate)
        files = tuple((path, self._sha256(path)) for path in settings.data or () if isinstance(path, Path))
        weights = _weights(model, settings)
        return Job(target.name, settings, model, input_range, source, data, files, weights, stored)

    def _data(self, model: Model, settings: Settings) -> Dataset:
        columns = settings.inputs, settings.outputs, model.info.input_names, model.info.output_names
        # The models of a group share one tuple of sources, which may hold arrays and so has no hash.
        key = repr((id(settings.data), columns, model.input_size, model.output_size))
        if key not in self._datasets:
            from ..accuracy import read_measurements

            self._datasets[key] = read_measurements(settings.data or (), model, *columns[:2])
        _require_usable(self._datasets[key], model, settings)
        return self._datasets[key]


def _require_usable(data: Dataset, model: Model, settings: Settings) -> None:
    from ..accuracy import washout_for

    washout_for(data, settings.washout)
    if settings.min_fit is not None and not data.output_names:
        raise InputError("`min-fit` needs the measured outputs. Name their columns with `outputs`.")
    if isinstance(settings.min_fit, list) and len(settings.min_fit) not in (1, model.output_size):
        raise InputError(
            f"`min-fit` has {len(settings.min_fit)} values, but the model has {model.output_size} output(s). "
            "Give one value for all, or one for each."
        )


def _input_range(model: Model, settings: Settings, data: Dataset | None) -> tuple[Box, RangeSource]:
    if settings.input_range is not None:
        return parse_range(settings.input_range, model.input_size), "argument"
    # The model's own range comes before the data's, so that the data can be held against it.
    if model.info.input_range is not None:
        return parse_range(model.info.input_range, model.input_size), "metadata"
    if data is not None:
        from ..accuracy import data_range

        return data_range(data), "data"
    raise InputError(
        "No input range is known, and stability depends on it. Pass --input-range LO:HI in the units that "
        "the model takes, such as -1:1, or --data FILE to use the range of your measurements."
    )


def _weights(model: Model, settings: Settings) -> tuple[Array, Array, Array] | None:
    q, r, s = settings.nmpc_q, settings.nmpc_r, settings.nmpc_s
    if q is None or r is None or s is None:
        return None
    states, inputs = model.state_size, model.input_size
    return weight_matrix(q, states, "Q"), weight_matrix(r, inputs, "R"), weight_matrix(s, states, "S")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
