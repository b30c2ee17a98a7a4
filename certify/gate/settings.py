"""What a model is checked against. Each setting is a flag, a policy key and a Python argument of one name."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    InstanceOf,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from ...models.box import Box, parse_range, refuse_two_arrays
from ...models.errors import InputError
from ...models.options import ReadOptions

REACH_SETTINGS = {"safe_outputs", "epsilon", "beta", "horizon", "seed"}
"""Those that `reach` takes under the same names."""
_READ_OPTIONS = tuple(field.name for field in fields(ReadOptions))
_PERCENT = "a percentage above 1 and up to 100, such as 80 for 80%"
_WEIGHT = "a number, a list for a diagonal, a list of rows, or a file that holds one"
_PROBABILITY = "a probability between 0 and 1"
# 0.8 was almost surely meant as 80%, and as 0.8% it would let everything pass.
Percent = Annotated[float, Field(gt=1, le=100)]
Weight = float | list[float] | list[list[float]] | str


def _setting(expected: str, default: Any = None, **limits: Any) -> Any:
    return Field(default, description=expected, **limits)


class Settings(BaseModel):
    """The table in docs/gate.md says what each setting does."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    options: InstanceOf[ReadOptions] = _setting("a ReadOptions", ReadOptions())
    input_range: str | None = None
    require: Literal["proved", "statistical"] = _setting('"proved" or "statistical"', "proved")
    effort: Literal["quick", "thorough"] = _setting('"quick" or "thorough"', "quick")
    seed: int = _setting("a whole number from 0", 0, ge=0)
    certificate: str | None = _setting("the path of a file or a folder", min_length=1, pattern=r"^[^\x00]*$")
    around: str | float | list[float] | None = _setting("one number for each input")
    cross_check: bool = _setting("true or false", False)
    solver: Literal["clarabel", "mosek"] | None = _setting('"clarabel" or "mosek"')
    max_lambda: float | None = _setting("a rate above 0 and up to 1", gt=0, le=1)
    max_gain: float | None = _setting("a positive number", gt=0)

    data: tuple[Any, ...] | None = _setting("a path or a list of paths", min_length=1)
    inputs: str | list[str] | None = _setting("a list of column names")
    outputs: str | list[str] | None = _setting("a list of column names")
    washout: int | None = _setting("a number of samples", ge=0)
    min_fit: Percent | list[Percent] | None = _setting(f"{_PERCENT}, or one for each output")
    min_inside: Percent | None = _setting(_PERCENT)
    min_coverage: Percent | None = _setting(_PERCENT)

    safe_outputs: str | None = None
    require_safety: Literal["proved", "statistical"] | None = _setting('"proved" or "statistical"')
    epsilon: float | None = _setting(_PROBABILITY, gt=0, lt=1)
    beta: float | None = _setting(_PROBABILITY, gt=0, lt=1)
    horizon: int | None = _setting("a number of steps", ge=1)

    nmpc_q: Weight | None = _setting(_WEIGHT)
    nmpc_r: Weight | None = _setting(_WEIGHT)
    nmpc_s: Weight | None = _setting(_WEIGHT)
    nmpc_m: int | None = _setting("a number of steps", ge=0)

    @field_validator("input_range", "safe_outputs", mode="before")
    @classmethod
    def _range_text(cls, value: Any, info: ValidationInfo) -> str:
        """Refuse a bad range once, and not for each model. Its length is checked later."""
        if isinstance(value, list) and value and all(isinstance(part, str) for part in value):
            value = ",".join(value)
        if isinstance(value, str):
            count = value.count(",") + 1
        elif isinstance(value, Box) or (isinstance(value, list) and value and isinstance(value[0], list)):
            count = len(value)
        else:
            count = 1
        is_input = info.field_name == "input_range"
        box = parse_range(value, count, "input range" if is_input else "safe range", finite=is_input)
        return ",".join(f"{_number(low)}:{_number(high)}" for low, high in box.pairs())

    @field_validator("data", mode="before")
    @classmethod
    def _sources(cls, value: Any) -> tuple[Any, ...]:
        sources = value if isinstance(value, list | tuple) else [value]
        return tuple(Path(source) if isinstance(source, str | os.PathLike) else source for source in sources)

    @property
    def second_solver(self) -> Literal["clarabel", "mosek"] | None:
        """Naming a solver asks for the cross-check too."""
        return self.solver or ("clarabel" if self.cross_check else None)

    def __or__(self, other: Settings) -> Settings:
        """These settings, but for those that `other` states."""
        reading = {name: value for name, value in asdict(other.options).items() if value is not None}
        stated = {name: getattr(other, name) for name in other.model_fields_set}
        return self.model_copy(update=stated | {"options": replace(self.options, **reading)})

    def relative_to(self, folder: Path) -> Settings:
        """The same, with the paths of a policy in `folder` made usable from the working folder."""
        moved: dict[str, object] = {}
        if self.data is not None:
            if not all(isinstance(source, Path) and "\0" not in str(source) for source in self.data):
                raise InputError('`data` must be a path or a list of paths, such as "data/test.csv".')
            moved["data"] = tuple(folder / source for source in self.data)
        if self.certificate is not None:
            # A glob may match one model today and two tomorrow, and a folder must stay a folder.
            is_folder = self.certificate.endswith("/") or not Path(self.certificate).suffix
            moved["certificate"] = f"{folder / self.certificate}{'/' * is_folder}"
        for name in ("nmpc_q", "nmpc_r", "nmpc_s"):
            if isinstance(weight := getattr(self, name), str) and re.search("[A-DF-Za-df-z]", weight):
                moved[name] = str(folder / weight)  # Letters other than an exponent's make it a file name.
        return self.model_copy(update=moved)

    def require_complete(self) -> None:
        """Refuse a requirement that could not be checked, and so would never fail."""
        for name in ("min_fit", "min_inside", "min_coverage"):
            if getattr(self, name) is not None and self.data is None:
                raise InputError(f"`{_key(name)}` needs measurements. Name a file with `data` (--data).")
        weights = (self.nmpc_q, self.nmpc_r, self.nmpc_s)
        if None in weights and any(value is not None for value in (*weights, self.nmpc_m)):
            raise InputError("An NMPC design needs `nmpc-q`, `nmpc-r` and `nmpc-s`. Give all three.")

    def flags(self) -> list[str] | None:
        """The command-line flags for what was stated, or None if the data are not files."""
        if not all(isinstance(source, Path) for source in self.data or ()):
            return None
        stated = {name: value for name, value in self if name in self.model_fields_set - {"options", "data"}}
        return [*as_flags(asdict(self.options) | stated), *(f"--data={path}" for path in self.data or ())]


def as_flags(values: Mapping[str, Any]) -> list[str]:
    """Python arguments as words of a command line. None and False give no flag."""
    return [
        f"--{_key(name)}" + ("" if value is True else f"={_flag_value(value)}")
        for name, value in values.items()
        if value is not None and value is not False
    ]


def parse_settings(values: Mapping[str, Any], *, policy_keys: Iterable[str] | None = None) -> Settings:
    """Read Python arguments or, given the other keys that it may hold, a table of a policy."""
    spell = str if policy_keys is None else _key
    names = [name for name in Settings.model_fields if name != "options" or policy_keys is None]
    known = {spell(name): name for name in (*names, *_READ_OPTIONS)}
    for key in (key for key in values if key not in known):
        choices = [*known, *(policy_keys or ())]
        close = difflib.get_close_matches(key.lower(), choices, n=1)
        advice = f"Did you mean `{close[0]}`?" if close else f"The keys are {', '.join(sorted(choices))}."
        raise InputError(f"Unknown key `{key}`. {advice}")
    stated = {known[key]: value for key, value in values.items() if value is not None}
    for name in ("input_range", "safe_outputs"):
        refuse_two_arrays(stated.get(name))
    stated |= {name: _plain(value) for name, value in stated.items() if name != "data"}
    reading = {name: stated.pop(name) for name in _READ_OPTIONS if name in stated}
    if not isinstance(reading.get("layer", ""), str):
        raise InputError(f"`layer` cannot be {reading['layer']!r}. Put the name in quotes.")
    try:
        return Settings(**stated) | Settings(options=ReadOptions(**reading))
    except ValidationError as error:
        fault = error.errors()[0]
        if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
            raise cause from None
        name = str(fault["loc"][0])
        expected = Settings.model_fields[name].description
        if isinstance(stated[name], str) and fault["type"] in ("float_type", "int_type", "bool_type"):
            expected = f"{expected}, without quotes"
        raise InputError(f"`{_key(name)}` cannot be {stated[name]!r}. Give {expected}.") from None


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _key(name: str) -> str:
    return name.replace("_", "-")


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _flag_value(value: Any) -> str:
    if isinstance(value, list):
        nested = any(isinstance(item, list) for item in value)
        return (";" if nested else ",").join(map(_flag_value, value))
    return _number(value) if isinstance(value, float) else str(value)
