"""The gate over 1, 50 and 500 models, and the other commands at their extremes, as whole processes."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from timing import Run, median_seconds, print_table, run_command, shared_folder

from rnncert.certify import check

COUNTS = (1, 50, 500)
MOST_IN_PYTHON = 50
POLICY = 'models = ["models/*.onnx"]\ninput-range = "-1:1"\ncertificate = "certificates"\n'
TANK = (Path(__file__).parents[1] / "examples" / "tank_gru.onnx", "--input-range=-1:1")
EXTREMES = [
    ("--version",),
    ("check", "--help"),
    ("reach", *TANK),
    ("reach", *TANK, "--epsilon=1e-4"),
    ("reach", *TANK, "--horizon=20000"),
    ("reach", *TANK, "--horizon=20000", "--rate-limit=0.05"),
    ("design", *TANK, "--q=1", "--r=1", "--s=2", "--m=1000000000"),
]


def cost(run: Run) -> str:
    if run.exit_code:
        raise SystemExit(f"A command ended with exit code {run.exit_code}.")
    return f"{run.seconds:.2f} s, {run.megabytes:.0f} MB"


def write_project(folder: Path, count: int) -> Path:
    """Nothing is shared between the checks of two files, so copies cost what other models would."""
    cases = sorted((shared_folder() / "cases" / "provable").glob("*.onnx"))
    (folder / "models").mkdir(parents=True)
    for number, case in enumerate(islice(cycle(cases), count)):
        shutil.copyfile(case, folder / "models" / f"{number:03}-{case.name}")
    (policy := folder / "rnncert.toml").write_text(POLICY)
    return policy


def gate(policy: Path, action: str, *flags: object, **environment: str) -> str:
    """The cost of a run in which every certificate met `action`."""
    report = policy.with_name("report.json")
    spent = cost(run_command("check", "--policy", policy, "--json", report, *flags, environment=environment))
    if {model["certificate"]["action"] for model in json.loads(report.read_text())["models"]} != {action}:
        raise SystemExit(f"Not every certificate was {action}.")
    return spent


def gate_row(folder: Path, count: int) -> Iterator[object]:
    policy = write_project(folder, count)
    yield count
    yield gate(policy, "written")
    yield gate(policy, "verified")
    yield gate(policy, "verified", *(f"--{kind}={folder / kind}" for kind in ("html", "markdown", "junit")))
    if count > MOST_IN_PYTHON:
        yield from ("", "")
        return
    yield gate(policy, "verified", NUMBA_CACHE_DIR=str(folder / "empty"))
    yield f"{median_seconds(lambda: check(policy=policy), 1):.2f} s"


def main() -> None:
    shared_folder()
    run_command("reach", *TANK, "--rate-limit=0.05")  # Fills Numba's cache.
    with tempfile.TemporaryDirectory() as folder:
        stored = ["stored", "stored, with every report", "stored, empty Numba cache", "stored, in Python"]
        rows = (list(gate_row(Path(folder, str(count)), count)) for count in COUNTS)
        print_table(["models", "searched", *stored], rows)
    print(
        "Memory is that of the largest process. The command uses one for each CPU, and Python one in all.\n"
    )
    labels = (" ".join(word for word in words if word not in TANK) for words in EXTREMES)
    rows = ((f"`{label}`", cost(run_command(*words))) for label, words in zip(labels, EXTREMES, strict=True))
    print_table(["command, on a GRU of 4 units", "cost"], rows)


if __name__ == "__main__":
    main()
