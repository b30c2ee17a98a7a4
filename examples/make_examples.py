"""Make the example data and models again: `python examples/make_examples.py`. It needs torch."""

import warnings
from pathlib import Path

import numpy as np
import torch

HERE = Path(__file__).parent
SAMPLE_TIME = 5.0


def held_steps(generator: np.random.Generator, count: int, longest: int) -> np.ndarray:
    return np.repeat(generator.uniform(-1, 1, count), generator.integers(3, longest, count))[:count]


def tank_level(valve: np.ndarray) -> np.ndarray:
    """Two tanks in series that drain by Torricelli's law. The output is the lower level less its mean."""
    upper = lower = 1.0
    levels = []
    for opening in valve:
        levels.append(lower - 1.1)
        between = np.sqrt(upper)
        upper += 0.3 * (1 + 0.45 * opening - between)
        lower += 0.4 * (between - np.sqrt(lower))
    return np.array(levels)


def relay_state(inputs: np.ndarray) -> np.ndarray:
    """A switch with hysteresis: it remembers for ever which threshold was crossed last."""
    state, states = 0.0, []
    for value in inputs:
        state = np.sign(value) if abs(value) > 0.5 else state
        states.append(state)
    return np.array(states)


class StockGru(torch.nn.Module):
    def __init__(self, units: int) -> None:
        super().__init__()
        self.gru, self.head = torch.nn.GRU(1, units, batch_first=True), torch.nn.Linear(units, 1)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(self.gru(inputs)[0])


def train_with_torch(
    inputs: np.ndarray, outputs: np.ndarray, units: int, name: str, decay: float = 0.0
) -> None:
    """Ordinary training, with no stability constraint."""
    torch.manual_seed(0)
    network = StockGru(units)
    u, y = (
        torch.tensor(data, dtype=torch.float32).unfold(0, 80, 40)[..., None] for data in (inputs, outputs)
    )
    optimiser = torch.optim.Adam(network.parameters(), 0.02, weight_decay=decay)
    for _ in range(600):
        optimiser.zero_grad()
        (network(u) - y)[:, 25:].square().mean().backward()
        optimiser.step()
    axes = {"u": {0: "batch", 1: "time"}, "y": {0: "batch", 1: "time"}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (u[:1],),
            HERE / name,
            input_names=["u"],
            output_names=["y"],
            dynamic_axes=axes,
            dynamo=False,
        )


def main() -> None:
    generator = np.random.default_rng(0)
    valve = held_steps(generator, 2000, 40)
    level = tank_level(valve) + 0.005 * generator.normal(size=len(valve))
    table = np.column_stack([SAMPLE_TIME * np.arange(len(valve)), valve, level])
    np.savetxt(HERE / "tank.csv", table, ["%g", "%.3f", "%.4f"], ",", header="time,u,y", comments="")
    train_with_torch(valve, level, 8, "ordinary_gru.onnx")
    switch = held_steps(generator, 2000, 12)
    train_with_torch(switch, relay_state(switch), 4, "relay_gru.onnx")
    train_with_torch(valve, level, 4, "tank_gru.onnx", decay=3e-3)


if __name__ == "__main__":
    main()
