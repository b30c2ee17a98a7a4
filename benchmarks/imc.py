"""Internal model control beside NMPC on the quadruple tank: tracking, and the time of a step."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from timing import print_table

from rnncert.control import Imc, LoopResult, export_imc, loop
from rnncert.control.loops.runner import run_spec
from rnncert.control.loops.spec import read_spec

LOOPS = Path(__file__).parent.parent / "examples/loops"
DRIVER = """\
#include <stdio.h>
#include <time.h>
#include "imc.h"

int main(void)
{
    imc_state s;
    double u[2], setpoint[2] = {0.85, 0.8};
    imc_init(&s);
    clock_t start = clock();
    for (int k = 0; k < 1000000; ++k) {
        double y[2] = {s.prediction[0] + 1e-4 * (k % 7), s.prediction[1]};
        imc_step(&s, y, setpoint, u);
    }
    printf("%g\\n", (double)(clock() - start) / CLOCKS_PER_SEC);
}
"""


def c_microseconds(controller: Imc) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        export_imc(controller, folder / "imc.c")
        (folder / "main.c").write_text(DRIVER)
        subprocess.run(["cc", "-O2", *folder.glob("*.c"), "-lm", "-o", folder / "timed"], check=True)
        return float(subprocess.check_output([folder / "timed"]))


def main() -> None:
    runs = {"NMPC": loop(LOOPS / "nmpc.toml"), "offset-free NMPC": loop(LOOPS / "disturbance.toml")}
    spec = read_spec(LOOPS / "imc.toml")
    runs |= {
        f"IMC, seed {seed}": run_spec(spec.model_copy(update={"seed": seed}), LOOPS) for seed in range(3)
    }
    calm = spec.disturbance[0].at

    def row(name: str, run: LoopResult) -> list[object]:
        misses = (run.outputs - run.setpoints)[:calm] / (2 * run.output_range.radius)
        shares = run.rmse, np.sqrt(np.mean(misses**2, axis=0)).max(), run.offset
        return [name, *(f"{share:.2%}" for share in shares), f"{1e6 * np.median(run.step_seconds):.0f}"]

    header = ["controller", "RMSE", "RMSE before the disturbance", "offset", "median step (µs)"]
    print_table(header, (row(name, run) for name, run in runs.items()))
    if shutil.which("cc") and isinstance(controller := runs["IMC, seed 0"].controller, Imc):
        print(f"The exported C takes {c_microseconds(controller):.2f} µs a step.")


if __name__ == "__main__":
    main()
