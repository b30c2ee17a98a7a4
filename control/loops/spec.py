"""The sections of a loop's TOML file."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ...models.errors import InputError
from ...models.limits import require_file

MAX_SPEC_BYTES = 4 * 2**20
MAX_STEPS = 1_000_000

Values: TypeAlias = float | list[float]
Ranges: TypeAlias = str | list[float] | list[list[float]]
Sample: TypeAlias = Annotated[int, Field(ge=0, le=MAX_STEPS)]


class Section(BaseModel):
    """A table of the file. A misspelt key is an error, and text is never taken for a number."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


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


Parsed = TypeVar("Parsed", bound=BaseModel)


def read_spec(path: str | os.PathLike[str]) -> Spec:
    require_file(Path(path), MAX_SPEC_BYTES)
    try:
        return validated(Spec, tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError("The file is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The file is not valid TOML: {error}.") from None


def validated(kind: type[Parsed], table: dict[str, Any], *place: str) -> Parsed:
    """The table as a section, or a message about its first fault."""
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the cause.
        fault = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    keys, value = list(place), table
    # The rest of a location names the arms of a union.
    for key in fault["loc"]:
        if isinstance(value, dict) or (isinstance(value, list) and isinstance(key, int)):
            keys.append(key if isinstance(key, str) else str(key + 1))
            value = value.get(key) if isinstance(value, dict) else value[int(key)]  # pyright: ignore
    name = ".".join(keys)
    if fault["type"] == "extra_forbidden":
        raise InputError(f"The key {name} is not known. The manual's page on `loop` lists the keys.")
    if fault["type"] == "missing":
        raise InputError(f"The key {name} is missing. Add it.")
    raise InputError(f"{name} cannot be {value!r}. {fault['msg'].replace('Input should', 'It should')}.")
