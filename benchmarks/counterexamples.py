"""How often and how fast the orbit search refutes, and how its floor compares with the reference cases'."""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from timing import print_table, shared_folder

from rnncert.certify.counterexample.search import OrbitFindings, search_orbits
from rnncert.certify.counterexample.space import SearchEffort
from rnncert.models import Box, Model
from rnncert.models.loading import load
from rnncert.verification.invariant import state_box

SEEDS = range(5)


def timed(model: Model, effort: SearchEffort = "quick", seed: int = 0) -> tuple[OrbitFindings, float]:
    inputs = Box(-np.ones(model.input_size), np.ones(model.input_size))
    box, start = state_box(model, inputs), time.perf_counter()
    return search_orbits(model, inputs, box, effort=effort, seed=seed), time.perf_counter() - start


def row(name: str, runs: Sequence[tuple[OrbitFindings, float]], floor: str = "") -> tuple[str, ...]:
    refuted, seconds = sum(found.counterexample is not None for found, _ in runs), [t for _, t in runs]
    return name, f"{refuted} of {len(runs)}", floor, f"{np.median(seconds):.2f}", f"{max(seconds):.2f}"


def reference_rows(folder: Path) -> Iterator[tuple[str, ...]]:
    groups = defaultdict(list)
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        groups[name.split("/")[0]].append((load(folder / name), expected.get("slowest_equilibrium")))
    yield row(
        "unstable cases", [timed(model, seed=seed) for model, _ in groups["unstable"] for seed in SEEDS]
    )
    efforts: dict[str, SearchEffort] = {"ordinary": "quick", "provable": "floor"}
    for group, effort in efforts.items():
        runs = [timed(model, effort) for model, _ in groups[group]]
        gaps = [found.rate_floor - known for (found, _), (_, known) in zip(runs, groups[group], strict=True)]
        yield row(f"{group} cases", runs, f"{min(gaps):+.4f} to {max(gaps):+.4f}")


def rows(cases: Path) -> Iterator[tuple[str, ...]]:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from random_models import random_model
    from unstable_models import KINDS

    timed(random_model("rnn"))  # Loads the compiled kernel.
    yield from reference_rows(cases)
    for units in (8, 32):
        built = [kind(np.random.default_rng(100 + seed), units) for kind in KINDS for seed in SEEDS]
        yield row(f"hidden instabilities, up to {units} units", [timed(model) for model in built])
    yield row("a random LSTM of 256 units", [timed(random_model("lstm", units=256, inputs=4, scale=1.0))])


def main() -> None:
    header = (
        "models",
        "refuted",
        "floor less the slowest known equilibrium",
        "median seconds",
        "most seconds",
    )
    print_table(header, rows(shared_folder() / "cases"))


if __name__ == "__main__":
    main()
