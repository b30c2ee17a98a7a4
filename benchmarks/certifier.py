"""Verdicts on the reference cases as whole processes, the search against Clarabel, and `--around`."""

import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits
from timing import median_seconds, print_table, run_command, shared_folder

from rnncert.certify import ModelResult, check_model
from rnncert.certify.around import prove_around
from rnncert.certify.small_gain.search import Search
from rnncert.certify.small_gain.semidefinite import solve_inequality
from rnncert.models import Box, ReadOptions, load
from rnncert.models.progress import silent
from rnncert.verification.channels import small_gain_form
from rnncert.verification.interval import Interval
from rnncert.verification.invariant import state_box

Cases = dict[Path, dict]


def verdict_rows(cases: Cases, scratch: Path) -> Iterator[tuple]:
    for kind in ("provable", "unstable", "ordinary"):
        runs, found = [], []
        for path, known in cases.items():
            if path.parent.name == kind:
                runs.append(run_command("check", path, "--input-range=-1:1", "--json", scratch / "out.json"))
                found.append((json.loads((scratch / "out.json").read_text())["models"][0], known))
        verdicts = [result["verdict"] for result, _ in found]
        yield (
            kind,
            ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in sorted(set(verdicts))),
            f"{max(abs(result['nu'] / known['nu'] - 1) for result, known in found):.0e}",
            _signed(max, [r["lambda_min"] - k["known_rate"] for r, k in found if "known_rate" in k]),
            _signed(min, [r["lambda_lower"] - k["slowest_equilibrium"] for r, k in found if "why" not in k]),
            _signed(
                max, [r["lambda"] - r["lambda_lower"] for r, _ in found if r["verdict"] == "statistical"]
            ),
            f"{statistics.median(run.seconds for run in runs):.1f}, {max(run.seconds for run in runs):.1f}",
            f"{max(run.megabytes for run in runs):.0f}",
        )


def _signed(pick: type, values: list[float]) -> str:
    return f"{pick(values):+.4f}" if values else ""


def start_up_rows(folder: Path, scratch: Path) -> Iterator[tuple]:
    names = ["provable/quadtank-gru16", "provable/ph-lstm16", "ordinary/lag-lstm32", "ordinary/ph-gru4"]
    for index, name in enumerate(names):
        arguments = ("check", folder / f"{name}.onnx", "--input-range=-1:1")
        cache = {"NUMBA_CACHE_DIR": str(scratch / f"cache{index}")}
        cold, *warm = (run_command(*arguments, environment=cache).seconds for _ in range(4))
        yield name, f"{cold:.1f}", f"{statistics.median(warm):.2f}"


def clarabel_rows(folder: Path) -> Iterator[tuple]:
    for name in ("quadtank-gru8", "quadtank-gru16"):
        model = load(folder / "provable" / f"{name}.onnx")
        inputs = Box([-1.0] * model.input_size, [1.0] * model.input_size)
        form = small_gain_form(model, Interval.of(state_box(model, inputs)), Interval.of(inputs))

        def smallest_rate(form: object = form) -> float:
            search = Search.on(form)
            return search.fastest(search.start()).rate

        ours, start = median_seconds(smallest_rate), time.perf_counter()
        # One solve at a rate that is known to be feasible; finding the smallest would take several.
        assert solve_inequality(Search.on(form), (1 + smallest_rate()) / 2) is not None
        theirs = time.perf_counter() - start - ours
        yield name, f"{ours:.3f}", f"{theirs:.1f}", f"{theirs / ours:.0f}×"


def around_rows(cases: Cases) -> Iterator[tuple]:
    shares, seconds = [], []
    for path, known in cases.items():
        if path.parent.name == "ordinary" and known["states"] <= 32:
            model, inputs = load(path), Box([-1.0] * known["inputs"], [1.0] * known["inputs"])
            undecided, start = ModelResult(model, inputs, state_box(model, inputs)), time.perf_counter()
            claim = prove_around(undecided, inputs.centre, ReadOptions(), "quick", silent).around
            shares.append(claim.share if claim else 0.0)
            seconds.append(time.perf_counter() - start)
    spread = (f"{pick(shares):.1%}" for pick in (min, statistics.median, max))
    yield (
        f"{sum(map(bool, shares))} of {len(shares)}",
        *spread,
        f"{statistics.median(seconds):.1f}, {max(seconds):.1f}",
    )


def main() -> None:
    folder = shared_folder() / "cases"
    cases = {
        folder / name: known for name, known in json.loads((folder / "expected.json").read_text()).items()
    }
    check_model(folder / "ordinary/ph-gru3.onnx", "-1:1")  # Fills Numba's cache.
    with tempfile.TemporaryDirectory() as scratch:
        columns = [
            "worst ν error",
            "lambda_min − known",
            "lambda_lower − known",
            "statistical λ − lambda_lower",
        ]
        print_table(
            ["cases", "verdicts", *columns, "seconds (median, most)", "MB"],
            verdict_rows(cases, Path(scratch)),
        )
        print_table(["model", "first run (s)", "later runs (s)"], start_up_rows(folder, Path(scratch)))
    threadpool_limits(1)  # As in `check`.
    print_table(["model", "gradient search (s)", "Clarabel (s)", "ratio"], clarabel_rows(folder))
    print_table(
        ["proved around 0", "least share", "median", "most", "seconds (median, most)"], around_rows(cases)
    )


if __name__ == "__main__":
    main()
