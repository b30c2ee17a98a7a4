"""The project's policy: which models to check, and the settings of each."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any

from ...models.errors import InputError
from ...models.limits import require_file
from .settings import Settings, parse_settings

MAX_POLICY_BYTES = 2**20
_CERTIFICATE = re.compile(r"\.cert\.json(\.[0-9a-f]{8}\.old)?$")
_EXAMPLE = 'models = ["models/*.onnx"]'


@dataclass(frozen=True)
class Group:
    """Models that share their settings. Patterns are relative to the policy's folder."""

    patterns: tuple[str, ...]
    exclude: tuple[str, ...]
    settings: Settings


@dataclass(frozen=True)
class Policy:
    path: Path
    sha256: str
    groups: tuple[Group, ...]

    def models(self) -> list[tuple[Path, Settings]]:
        """Every model with its settings. A pattern that matches nothing is an error."""
        found = []
        for group in self.groups:
            for pattern in group.patterns:
                if not self._files([pattern], group.exclude):
                    raise InputError(
                        f"{self.path}: no file matches {pattern!r}"
                        f"{' outside `exclude`' if group.exclude else ''}. "
                        "Patterns are relative to the policy's folder. Correct it or remove it."
                    )
            found += [(path, group.settings) for path in self._files(group.patterns, group.exclude)]
        return found

    def settings_for(self, model: Path) -> list[Settings]:
        """The settings of each group that holds the model."""
        place = model.resolve()
        return [
            group.settings for group, files in zip(self.groups, self._places, strict=True) if place in files
        ]

    @cached_property
    def _places(self) -> list[set[Path]]:
        return [{path.resolve() for path in self._files(g.patterns, g.exclude)} for g in self.groups]

    def _files(self, patterns: Iterable[str], exclude: Iterable[str]) -> list[Path]:
        folder = self.path.parent
        left_out = {path for pattern in exclude for path in matching_files(pattern, folder)}
        files = dict.fromkeys(path for pattern in patterns for path in matching_files(pattern, folder))
        return [path for path in files if path not in left_out]


def matching_files(pattern: str, folder: Path) -> list[Path]:
    """A glob's files, but for certificates. A name such as `run[1].onnx` stands for itself if it exists."""
    if os.path.lexists(folder / pattern):
        names = [pattern]
    else:
        names = sorted(filterfalse(_CERTIFICATE.search, glob.glob(pattern, root_dir=folder, recursive=True)))
    return [folder / name for name in names if not (folder / name).is_dir()]


def find_policy() -> Policy | None:
    """The nearest policy, from the working folder up to the root of its repository."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        own, shared = (Path(os.path.relpath(folder / name)) for name in ("rnncert.toml", "pyproject.toml"))
        in_shared = shared.is_file() and _table(shared)[0] is not None
        if own.exists() and in_shared:
            raise InputError(f"Both {own} and {shared} hold a policy. Keep one, or choose with --policy.")
        if own.exists() or in_shared:
            return read_policy(shared if in_shared else own)
        if (folder / ".git").exists():
            break
    return None


def read_policy(path: str | os.PathLike[str]) -> Policy:
    """Read `[tool.rnncert]` of a pyproject.toml, or the top level of any other TOML file."""
    path = Path(path)
    table, digest = _table(path)
    try:
        if not isinstance(table, dict):
            raise InputError(f"It has no table [tool.rnncert]. Add one, with a line such as {_EXAMPLE}.")
        return Policy(path, digest, _groups(table, path.parent))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _table(path: Path) -> tuple[object, str]:
    try:
        require_file(path, MAX_POLICY_BYTES)
        contents = path.read_bytes()
        document = tomllib.loads(contents.decode("utf-8-sig"))
    except InputError as error:
        if path.name == "pyproject.toml" and path.is_file() and path.stat().st_size == 0:
            return None, ""
        raise InputError(f"{path}: {error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: This is not UTF-8 text, as TOML must be. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path}: This is not valid TOML: {error}. Put text and ranges in straight quotes, "
            'as in input-range = "-1:1", and write paths with forward slashes.'
        ) from error
    digest = hashlib.sha256(contents).hexdigest()
    # A table that was moved here from pyproject.toml with its header is read as it was meant.
    if path.name == "pyproject.toml" or list(document) == ["tool"]:
        tools = document.get("tool")
        return (tools.get("rnncert") if isinstance(tools, dict) else None), digest
    return document, digest


def _groups(table: Mapping[str, Any], folder: Path) -> tuple[Group, ...]:
    tables = table.get("group", [])
    if not isinstance(tables, list) or not all(isinstance(entry, dict) for entry in tables):
        raise InputError("`group` must be a list of tables. Start each with double brackets: [[group]].")
    top = _group({key: value for key, value in table.items() if key != "group"}, folder)
    groups = [top] if top.patterns else []
    for number, entry in enumerate(tables, 1):
        try:
            group = _group(entry, folder)
            if not group.patterns:
                raise InputError(f"It names no models. Add a line such as {_EXAMPLE}.")
        except InputError as error:
            raise InputError(f"Group {number}: {error}") from error
        groups.append(Group(group.patterns, top.exclude + group.exclude, top.settings | group.settings))
    if not groups:
        raise InputError(f"The policy names no models. Add a line such as {_EXAMPLE}.")
    return tuple(groups)


def _group(table: Mapping[str, Any], folder: Path) -> Group:
    lists = {key: _patterns(key, table.get(key, [])) for key in ("models", "exclude")}
    rest = {key: value for key, value in table.items() if key not in lists}
    settings = parse_settings(rest, policy_keys=(*lists, "group")).relative_to(folder)
    return Group(lists["models"], lists["exclude"], settings)


def _patterns(key: str, value: object) -> tuple[str, ...]:
    patterns = [value] if isinstance(value, str) else value
    if not isinstance(patterns, list) or not all(
        isinstance(p, str) and p and "\0" not in p for p in patterns
    ):
        raise InputError(
            f'`{key}` must be a list of paths or globs, such as ["models/*.onnx"]. '
            "For models with settings of their own, use [[group]]."
        )
    return tuple(patterns)
