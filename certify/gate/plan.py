"""Everything that `check` reads before it computes: models, data, ranges and stored certificates.

A `Job` holds all that one check needs, so a worker does not have to see the caller's files.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...models.box import Array, Box, parse_range
from ...models.errors import InputError
from ...models.graph import Model
from ...models.loading import ModelSource, load
from ..cost_weights import weight_matrix
from .policy import Policy, matching_files
from .results import RangeSource
from .settings import Settings
from .store import Stored, certificate_path, read_stored

if TYPE_CHECKING:
    from ...models.data import Dataset


@dataclass(frozen=True, eq=False)
class Target:
    """A model that is to be checked, before anything is read."""

    name: str
    source: ModelSource
    settings: Settings
    from_policy: bool
    certificate: Path | None = None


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

    @property
    def light(self) -> bool:
        """Whether it probably takes less time than starting a process would."""
        asks_more = any(
            getattr(self.settings, key) is not None for key in ("around", "second_solver", "safe_outputs")
        )
        held = self.stored and not self.stored.mismatch and self.stored.certificate
        return not asks_more and bool(held and held.verdict != "proved-around")


def list_targets(
    sources: Sequence[ModelSource], stated: Settings, policy: Policy | None, *, policy_must_cover: bool
) -> list[Target]:
    """The named models, or else the policy's. What the caller stated overrides the policy."""
    if sources:
        listed = [
            (source, settings)
            for source in _expanded(sources)
            for settings in _policy_settings(source, policy, policy_must_cover)
        ]
    elif policy is not None:
        listed = policy.models()
    else:
        raise InputError(
            "No model was named, and there is no policy. Run `rnncert check MODEL --input-range LO:HI`, "
            "or list the models in rnncert.toml or under [tool.rnncert] in pyproject.toml."
        )
    targets = [
        Target(_name(source, number), source, (settings or Settings()) | stated, settings is not None)
        for number, (source, settings) in enumerate(listed, 1)
    ]
    for target in targets:
        target.settings.require_complete()
    return _with_certificates(targets, Path() if policy is None else policy.path.parent)


def _expanded(sources: Sequence[ModelSource]) -> list[ModelSource]:
    """Expand the globs that no shell has, and name each file once."""
    found: dict[object, ModelSource] = {}
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            found[id(source)] = source
            continue
        pattern = os.fspath(source)
        is_glob = any(character in pattern for character in "*?")
        paths = matching_files(pattern, Path()) if is_glob else [Path(pattern)]
        if not paths:
            raise InputError(f"No file matches {pattern!r}. Check the pattern and the working folder.")
        found |= {os.path.abspath(path): path for path in paths}
    return list(found.values())


def _policy_settings(
    source: ModelSource, policy: Policy | None, must_cover: bool
) -> Sequence[Settings | None]:
    if policy is None:
        return [None]
    found = policy.settings_for(source) if isinstance(source, Path) else []
    if must_cover and not found:
        named = source if isinstance(source, Path) else "a model in memory"
        raise InputError(
            f"{policy.path} does not cover {named}. Add it to `models`, or leave the policy out."
        )
    return found or [None]


def _name(source: ModelSource, number: int) -> str:
    if isinstance(source, Path):
        return str(source)
    return (source.info.path if isinstance(source, Model) else None) or f"model {number}"


def _with_certificates(targets: list[Target], root: Path) -> list[Target]:
    # A certificate is named after its model's path from the root, which other models do not change.
    places = [Path(os.path.abspath(target.name)) for target in targets]
    root = Path(os.path.abspath(root))
    if not all(place.is_relative_to(root) for place in places):
        root = Path(os.path.commonpath([place.parent for place in places]))
    stores = [target.settings.certificate for target in targets]
    owners: dict[str, str] = {}
    for index, (target, place, store) in enumerate(zip(targets, places, stores, strict=True)):
        if store is None:
            continue
        layer = target.settings.options.layer
        path = certificate_path(store, place.relative_to(root), layer, shared=stores.count(store) > 1)
        if (key := os.path.abspath(path)) in owners:
            raise InputError(
                f"The checks of {owners[key]} and {target.name} would share the certificate {path}. "
                "Give each group of the policy a `certificate` folder of its own."
            )
        owners[key] = target.name
        targets[index] = replace(target, certificate=path)
    return targets


def prepare(target: Target, stated: Settings) -> Job:
    settings = target.settings
    model = load(target.source, settings.options)
    data = _read_data(model, settings)
    input_range, source = _input_range(model, settings, data)
    if source == "argument" and stated.input_range is None:
        source = "policy"
    if settings.safe_outputs is not None:
        model.require_output()
        parse_range(settings.safe_outputs, model.output_size, "safe range", finite=False)
    stored = None if target.certificate is None else read_stored(target.certificate, model, input_range)
    files = tuple((path, _sha256(path)) for path in settings.data or () if isinstance(path, Path))
    return Job(
        target.name, settings, model, input_range, source, data, files, _weights(model, settings), stored
    )


def _read_data(model: Model, settings: Settings) -> Dataset | None:
    if settings.data is None:
        return None
    from ..accuracy import read_measurements, washout_for

    data = read_measurements(settings.data, model, settings.inputs, settings.outputs)
    washout_for(data, settings.washout)
    if settings.min_fit is not None and not data.output_names:
        raise InputError("`min-fit` needs the measured outputs. Name their columns with `outputs`.")
    if isinstance(settings.min_fit, list) and len(settings.min_fit) not in (1, model.output_size):
        raise InputError(
            f"`min-fit` has {len(settings.min_fit)} values, but the model has {model.output_size} output(s). "
            "Give one value for all, or one for each."
        )
    return data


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
        "No input range was given, and the file does not state one. Pass --input-range LO:HI in the units "
        "that the model takes, or --data FILE to use the range of your measurements."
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
