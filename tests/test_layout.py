"""Imports point down the layers only, and the trusted base stays free of solvers and the simulator."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BELOW_CLIENTS = {"certify", "verification", "models"}
MAY_IMPORT = {
    "models": set(),
    "verification": {"models"},
    "certify": {"verification", "models"},
    "reports": BELOW_CLIENTS,
    "training": BELOW_CLIENTS,
    "control": BELOW_CLIENTS | {"training"},
    "cli": BELOW_CLIENTS | {"training", "control", "reports"},
}


def imports(folder):
    """Each (file, dotted name) that the folder imports, anywhere in the file."""
    for path in sorted((ROOT / folder).rglob("*.py")):
        package = ".".join(["rnncert", *path.relative_to(ROOT).parent.parts])
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((path, f"{module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_down(folder):
    used = {(path.name, name.split(".")[1]) for path, name in imports(folder) if name.startswith("rnncert.")}
    assert {entry for entry in used if entry[1] not in MAY_IMPORT[folder] | {folder}} == set()


def test_the_trusted_base_has_no_solver_and_no_simulator():
    banned = ("scipy", "cvxpy", "clarabel", "torch", "casadi", "rnncert.models.simulation")
    assert [(path.name, name) for path, name in imports("verification") if name.startswith(banned)] == []


def test_only_the_checker_makes_a_verdict():
    sources = (path for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py"))
    makers = [path.name for path in sources if "Accepted(" in path.read_text(encoding="utf-8")]
    assert makers == ["checker.py"]


def test_writers_are_reached_only_through_a_door():
    users = {
        str(path.relative_to(ROOT))
        for folder in MAY_IMPORT
        for path, name in imports(folder)
        if name.startswith("rnncert.models.writers.")
        and "writers" not in path.parts
        and ".rounding." not in name
    }
    assert users == {"certify/door.py", "control/casadi_export.py"}
