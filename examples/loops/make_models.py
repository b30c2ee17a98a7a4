"""Train and certify the models of the example loops again: `python examples/loops/make_models.py`."""

from pathlib import Path

from rnncert.control.plants import PhNeutralisation, QuadrupleTank, excite
from rnncert.training.trainer import train

HERE = Path(__file__).parent
TANK_FLOWS = "0.6:2.7,0.8:3.2"
"""Within the pumps' limits, and clear of empty tanks."""


def main() -> None:
    tank, ph = QuadrupleTank(), PhNeutralisation()
    jobs = [
        ("quadtank.onnx", tank, excite(tank, 8000, input_range=TANK_FLOWS, noise=0.001), TANK_FLOWS, 8),
        ("ph.onnx", ph, excite(ph, 6000, noise=0.005), ph.input_range, 6),
    ]
    for name, plant, data, limits, units in jobs:
        run = train(
            data, plant.input_names, plant.output_names, units=units, input_range=limits, path=HERE / name
        )
        print(
            f"{name}: {run.result.verdict}, {run.result.constants}, test RMSE "
            f"{run.test and run.test.rmse:.3g}"
        )
    validation = excite(tank, 1000, input_range=TANK_FLOWS, seed=1)
    validation.to_csv(HERE / "quadtank_validation.csv", index=False, float_format="%.5g")


if __name__ == "__main__":
    main()
