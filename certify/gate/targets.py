"""Which models `check` is about, with the settings and the certificate file of each."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...models.errors import InputError
from ...models.graph import Model
from ...models.loading import ModelSource
from .policy import Policy, matching_files
from .settings import Settings
from .store import certificate_path


@dataclass(frozen=True, eq=False)
class Target:
    """A model that is to be checked, before anything is read."""

    name: str
    source: ModelSource
    settings: Settings
    from_policy: bool
    certificate: Path | None = None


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
        if re.fullmatch(r"[-+.,\deE]+:[-+.,:\deE]+", pattern) and not os.path.exists(pattern):
            raise InputError(f"{pattern} is no file. Join intervals with commas and no spaces: LO:HI,LO:HI.")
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
