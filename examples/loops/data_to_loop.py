"""From data to a closed loop, on the pH plant: `python examples/loops/data_to_loop.py`."""

import tempfile
from pathlib import Path

from rnncert.control import load_controller, nmpc, save_controller
from rnncert.control.plants import PhNeutralisation, excite
from rnncert.training.trainer import train


def main() -> float:
    """Returns the error in pH at the end of the run."""
    plant = PhNeutralisation()
    data = excite(plant, 2000, noise=0.005)

    training = train(data, "q3", "pH", units=3, input_range=plant.input_range, epochs=6)
    print(
        f"The model is {training.result.verdict}, with a validation RMSE of {training.validation.rmse:.3f}."
    )

    designed = nmpc(training.model, certificate=training.result.certificate, offset_free="disturbance")
    print("\n".join(designed.conditions.checked))

    with tempfile.TemporaryDirectory() as folder:
        save_controller(designed, bundle := Path(folder, "controller.json"))
        controller = load_controller(bundle)

    state, setpoint = plant.rest([15.6]), 6.6
    for sample in range(300):
        if sample == 150:
            plant = plant.with_parameters(buffer_flow=0.8)
        flow = controller.step(plant.output(state), setpoint)
        state = plant.advance(state, flow)
    error = abs(plant.output(state)[0] - setpoint)
    print(f"After a step in the buffer flow, the pH is within {error:.1e} of {setpoint}.")
    return error


if __name__ == "__main__":
    main()
