"""What is known of a plant, as a TOML file or a dictionary. docs/physics.md describes each key."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import Field

from ...models.box import Array, Box, parse_range
from ...models.data import Dataset
from ...models.errors import InputError
from ...models.graph import Model
from ...models.loading import load
from ...models.readers.faults import listed, located
from ...models.sections import Section, read_toml, validated
from ...models.weights import frozen, weight_vector
from ..architectures import Architecture, Cell, untrained
from ..fitting import Term
from .relations import NUDGE, Relation, RelationTest, penalties, sample_relations
from .wiring import Unit, wire

PhysicsSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

MAX_UNITS = 64
_TEST_SETTLINGS = 5
"""The test runs this many times longer than the penalty, so that a slow drift shows."""
_SIGNS = {"+": ("positive", 0, np.inf), "-": ("negative", -np.inf, 0), "0": ("zero", 0, 0)}

Names: TypeAlias = Annotated[list[str], Field(min_length=1, max_length=256)]


class _Unit(Section):
    inputs: Names
    outputs: Names
    model: str | None = None
    cell: Cell | None = None
    units: int | list[int] | None = None
    lags: int | None = None
    head_units: int | None = None
    feedthrough: bool | None = None


class _Gain(Section):
    input: str
    output: str
    sign: Literal["+", "-", "0"]


class _Balance(Section):
    terms: Annotated[dict[str, float], Field(min_length=1)]
    equals: float | None = None
    within: str | None = None
    at_rest: bool = False


class _Knowledge(Section):
    unit: Annotated[dict[str, _Unit], Field(max_length=MAX_UNITS)] = Field(default_factory=dict)
    bounds: dict[str, str] = Field(default_factory=dict)
    gain: list[_Gain] = Field(default_factory=list)
    balance: list[_Balance] = Field(default_factory=list)
    weight: Annotated[float, Field(gt=0, le=1e12)] = 1e4
    settling: Annotated[int, Field(ge=1, le=5000)] = 300


class Physics:
    """The untrained `model` of a plant and the penalties for its relations.

    `architecture` is that of each unit that states none. With no units at all, it is that of one network from
    the data's inputs to its outputs.
    """

    def __init__(
        self,
        source: PhysicsSource,
        data: Dataset,
        input_range: Box,
        output_range: Box,
        architecture: Architecture,
        seed: int = 0,
    ) -> None:
        self._inputs, self._outputs, self._seed = list(data.input_names), list(data.output_names), seed
        self._limits, ends = input_range, [*input_range.pairs(), *output_range.pairs()]
        self._ranges = dict(zip([*self._inputs, *self._outputs], ends, strict=True))
        path = None if isinstance(source, Mapping) else Path(source)
        with located(path):
            self._known = validated(
                _Knowledge, dict(source) if isinstance(source, Mapping) else read_toml(source)
            )
            self._default, self._folder = architecture, path.parent if path else Path()
            self.model = self.untrained(seed)
            self.relations = [*map(self._gain, self._known.gain), *map(self._balance, self._known.balance)]

    def terms(self) -> list[Term]:
        known = self._known
        return penalties(self.model, self.relations, self._limits, known.weight, known.settling, self._seed)

    def test(self, model: Model) -> tuple[RelationTest, ...]:
        settling = _TEST_SETTLINGS * self._known.settling
        return sample_relations(model, self.relations, self._limits, settling, self._seed)

    def untrained(self, seed: int) -> Model:
        bounds = {name: _ends(text, f"bound of {name}") for name, text in self._known.bounds.items()}
        for name, (low, high) in bounds.items():
            if name in self._outputs and not (low < self._ranges[name][1] and self._ranges[name][0] < high):
                raise InputError(
                    f"All the data of {name} lies outside its bound {low:g}:{high:g}. Check the units."
                )
            # An unmeasured signal starts in the middle of its bounds, or one unit inside a single bound.
            start = low if low > -np.inf else high - 2 if high < np.inf else -1.0
            self._ranges.setdefault(name, (start, high if high < np.inf else start + 2))
        stated = self._known.unit or {"plant": _Unit(inputs=self._inputs, outputs=self._outputs)}
        units = {}
        for index, (name, unit) in enumerate(stated.items()):
            with located(f"unit.{name}"):
                units[name] = Unit(self._unit(unit, seed * MAX_UNITS + index), unit.inputs, unit.outputs)
        model = wire(units, self._inputs, self._outputs, bounds)
        if not len(weight_vector(model)):
            raise InputError("Every unit is a model file, so nothing is left to train. Give one unit a cell.")
        return model.with_info(input_range=self._limits)

    def _unit(self, unit: _Unit, seed: int) -> Model:
        shape = unit.model_dump(exclude_none=True, exclude={"inputs", "outputs", "model"})
        if unit.model is None:
            architecture = Architecture.of(**asdict(self._default) | shape)
            return untrained(architecture, self._box(unit.inputs), self._box(unit.outputs), seed)
        if shape:
            raise InputError(f"A unit with a model file has no {next(iter(shape))}. Remove one of them.")
        return frozen(load(self._folder / unit.model))

    def _box(self, names: Sequence[str]) -> Box:
        return Box(*np.transpose([self._ranges.get(name, (-1.0, 1.0)) for name in names]))

    def _gain(self, gain: _Gain) -> Relation:
        nudged, seen = _unit_vector(gain.input, self._inputs), _unit_vector(gain.output, self._outputs)
        by_output = np.outer(np.r_[-1, nudged], seen / (NUDGE * 2 * self._box(self._outputs).radius))
        word, *limits = _SIGNS[gain.sign]
        text = f"the static gain from {gain.input} to {gain.output} is {word}"
        return Relation(text, True, by_output, 0 * nudged, *limits)

    def _balance(self, balance: _Balance) -> Relation:
        if (balance.equals is None) == (balance.within is None):
            raise InputError('A balance needs either equals = NUMBER or within = "LO:HI". Give one of them.')
        low, high = (
            _ends(balance.within, "range") if balance.within is not None else (balance.equals or 0.0,) * 2
        )
        names = [*self._inputs, *self._outputs]
        factors = np.sum(
            [factor * _unit_vector(name, names) for name, factor in balance.terms.items()], axis=0
        )
        scale = float(abs(factors) @ (2 * self._box(names).radius))
        if not factors[len(self._inputs) :].any():
            raise InputError("A balance has no output among its terms, so no model can change it. Add one.")
        by_input, by_output = np.split(factors / scale, [len(self._inputs)])
        variants = np.eye(1 + balance.at_rest * len(by_input))[0]
        total = " ".join(f"{factor:+g} {name}" for name, factor in balance.terms.items())
        claim = f"= {low:g}" if low == high else f"lies in {low:g}:{high:g}"
        text = f"{total} {claim}" + " at rest" * balance.at_rest
        return Relation(
            text, balance.at_rest, np.outer(variants, by_output), by_input, low / scale, high / scale
        )


def _ends(text: str, what: str) -> tuple[float, float]:
    return parse_range(text, 1, what, finite=False).pairs()[0]


def _unit_vector(name: str, names: list[str]) -> Array:
    if name not in names:
        raise InputError(f"A relation names {name!r}, where it needs one of {listed(names)}.")
    return np.eye(len(names))[names.index(name)]
