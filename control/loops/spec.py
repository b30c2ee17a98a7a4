"""The sections of a loop's TOML file."""

import os
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import Field

from ...models.readers.faults import located
from ...models.sections import Section, read_toml, validated

MAX_STEPS = 1_000_000

Values: TypeAlias = float | list[float]
Ranges: TypeAlias = str | list[float] | list[list[float]]
Sample: TypeAlias = Annotated[int, Field(ge=0, le=MAX_STEPS)]


class ModelSection(Section):
    path: str
    input_range: Ranges | None = None
    certificate: str | None = None
    options: dict[str, str | int] = Field(default_factory=dict)
    """The fields of `ReadOptions`."""


class PlantSection(Section):
    """One of `name`, `model` and `function`. With none, the plant is the controller's own model."""

    name: str | None = None
    model: str | None = None
    function: str | None = None
    options: dict[str, str | int] = Field(default_factory=dict)
    parameters: dict[str, float] = Field(default_factory=dict)
    initial_input: Values | None = None
    initial_state: Values | None = None
    noise: Values = 0.0


class Change(Section):
    """Something that starts at sample `at` and reaches its full size `ramp` samples later."""

    at: Sample = 0
    ramp: Sample = 0


class Setpoint(Change):
    value: Values


class Disturbance(Change):
    input: Values | None = None
    output: Values | None = None
    random_output: Values = 0.0
    """The bound of a disturbance that is drawn afresh at each sample."""
    parameters: dict[str, float] = Field(default_factory=dict)
    """New values of the plant's parameters."""


class Spec(Section):
    steps: Annotated[int, Field(ge=1, le=MAX_STEPS)]
    seed: Annotated[int, Field(ge=0)] = 0
    output_limits: str | list[Any] | None = None
    output_range: Ranges | None = None
    model: ModelSection
    plant: PlantSection = Field(default_factory=PlantSection)
    controller: dict[str, Any] = Field(default_factory=dict)
    """`kind`, and the keys of that kind's `Settings`."""
    setpoint: Annotated[list[Setpoint], Field(min_length=1)]
    disturbance: list[Disturbance] = Field(default_factory=list)


def read_spec(path: str | os.PathLike[str]) -> Spec:
    return validated(Spec, read_toml(path))


def files_read(path: Path) -> list[Path]:
    """The spec, and the models, certificate and data that it names."""
    with located(str(path)):
        spec = read_spec(path)
    script = (spec.plant.function or "").rpartition(":")[0]
    names = [spec.model.path, spec.model.certificate, spec.plant.model, script]
    names += [spec.controller.get(key) for key in ("validation", "inverse")]
    return [path, *(path.parent / name for name in names if name and isinstance(name, str))]
