"""Test error of `train` with and without a penalty, as the median of three seeds.

Silverbox compares structures, with one seed each. Name data sets on the command line to run only those.
"""

import sys
import time
from collections.abc import Iterator
from itertools import islice
from statistics import median

import pandas as pd
from timing import print_table, shared_folder
from training_workers import NOTE, two_at_a_time

from rnncert.control.plants import QuadrupleTank, excite
from rnncert.training import train

SEEDS = 0, 1, 2
DEFAULT, FREE, NU = {}, {"penalty": "none"}, {"penalty": "nu"}
LURE = {"cell": "lure", "units": 12, "lags": 6}


def cases() -> dict[str, tuple[dict, list[dict]]]:
    """The arguments that name each data set and its test part, and the settings to try on it."""
    folder = shared_folder() / "real" / "data"
    tanks, exchanger, silverbox = (
        pd.read_csv(folder / f"{n}.csv") for n in ("cascaded_tanks", "exchanger", "silverbox")
    )
    tanks_test = {"uEst": tanks["uVal"].dropna(), "yEst": tanks["yVal"].dropna()}
    tank = [
        excite(QuadrupleTank(), size, noise=0.002, seed=seed) for seed, size in enumerate((8000, 2500, 2500))
    ]

    def named(data: object, inputs: str, outputs: str, **others: object) -> dict:
        return {"data": data, "inputs": inputs, "outputs": outputs, **others}

    heaters, temperatures = "Heater 1 (%),Heater 2 (%)", "Temperature 1 (degC),Temperature 2 (degC)"
    return {
        "quadruple-tank": (
            named(tank[0], "qa,qb", "h1,h2", validation=tank[1], test=tank[2]),
            [DEFAULT, FREE, NU, {"units": 12}, LURE, LURE | FREE],
        ),
        "ph": (named(folder / "ph.mat", "U", "Y"), [DEFAULT, FREE, NU]),
        "cascaded-tanks": (
            named(folder / "cascaded_tanks.csv", "uEst", "yEst", test=tanks_test),
            [DEFAULT, FREE],
        ),
        "exchanger": (named(exchanger[:3000], "q", "th", test=exchanger[3000:]), [DEFAULT, FREE]),
        "tclab": (named(folder / "tclab.txt", heaters, temperatures), [DEFAULT, FREE]),
        "silverbox": (
            named(silverbox[40650:105712], "V1", "V2", test=silverbox[105712:127400], epochs=20),
            [LURE, DEFAULT, {"cell": "nnarx"}],
        ),
    }


def run(arguments: dict) -> tuple[str, float, bool, float, str]:
    start = time.perf_counter()
    done = train(**arguments)
    seconds, found = time.perf_counter() - start, done.result.constants
    constants = f"{found.mu:.3g}, {found.rate:.5f}, {found.gain:.3g}" if done.passed else ""
    return str(done.architecture), done.test.rmse, done.passed, seconds, constants


def rows(wanted: list[str]) -> Iterator[list[object]]:
    lines = [
        (name, data | setting, SEEDS[:1] if name == "silverbox" else SEEDS)
        for name, (data, settings) in cases().items()
        for setting in settings
        if name in wanted or not wanted
    ]
    results = two_at_a_time(run, [given | {"seed": seed} for _, given, seeds in lines for seed in seeds])
    for name, arguments, seeds in lines:
        networks, errors, proved, seconds, constants = zip(*islice(results, len(seeds)), strict=True)
        yield [
            name,
            networks[0],
            arguments.get("penalty", "small-gain"),
            median(errors),
            ", ".join(f"{error:.3g}" for error in errors),
            f"{sum(proved)} of {len(seeds)}",
            round(median(seconds)),
            constants[0],
        ]


def main() -> None:
    shared_folder()
    print(NOTE)
    header = ["data", "network", "penalty", "test RMSE", "by seed", "proved", "seconds", "μ, λ, γ of seed 0"]
    print_table(header, rows(sys.argv[1:]))


if __name__ == "__main__":
    main()
