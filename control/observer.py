"""A running observer."""

import numpy as np

from ..models.box import Array
from ..verification.detector import Detector


class Observer:
    """Follows the state from inputs and measurements, and keeps its `estimate` in the certified box.

    While no measurement is missing, ‖x̂_k − x_k‖ ≤ mu · rateᵏ ‖x̂_0 − x_0‖ on the model's own trajectories.
    """

    def __init__(self, detector: Detector, estimate: Array, measurement: Array | None = None) -> None:
        """`measurement` is the output of the state that `estimate` stands for, if it is known."""
        from ..models.kernel.interpreter import advance
        from ..models.kernel.lowering import lower

        self.detector, self.mu, self.rate = detector, detector.mu, detector.rate
        self._advance, self._tape = advance, lower(detector.graph, "outputs", wide=False).load()
        self._earlier = np.full(detector.graph.output_size, np.nan if measurement is None else measurement)
        self.paused = 0
        """How many more samples go uncorrected, as a gap has started the detector's pause."""
        self.estimate = self._projected(np.array(estimate, dtype=np.float64).reshape(len(detector.box)))

    def update(self, inputs: Array, measurement: Array) -> Array:
        """Take the input that was applied and the output that followed. NaN marks a missing measurement."""
        measurement = np.array(measurement, dtype=np.float64)
        if self.detector.delayed:
            measurement, self._earlier = self._earlier, measurement
        present = np.isfinite(measurement)
        if self.paused:
            present[:], self.paused = False, self.paused - 1
        elif not present.all():
            self.paused = max(self.detector.pause - 1, 0)
        if not present.all():
            prediction = self._step(inputs, np.zeros(len(measurement)))[1]
            # Part of a gain is another gain, which no checker has seen.
            measurement = np.where(present & self.detector.per_output, measurement, prediction)
        if np.isfinite(following := self._step(inputs, measurement)[0]).all():
            self.estimate = self._projected(following)
        return self.estimate

    def _step(self, inputs: Array, measurement: Array) -> tuple[Array, Array]:
        graph = self.detector.graph
        given = np.concatenate([inputs, measurement], dtype=np.float64).reshape(1, 1, graph.input_size)
        state, prediction = self.estimate.reshape(1, 1, -1).copy(), np.empty((1, 1, graph.output_size))
        self._advance(self._tape, given, state, prediction)
        return state[0, 0], prediction[0, 0]

    def _projected(self, point: Array) -> Array:
        box, metric = self.detector.box, self.detector.metric
        if metric is not None and not box.contains(point):
            from scipy.optimize import lsq_linear

            found = lsq_linear(
                metric, metric @ point, (box.low, box.high), "bvls", 1e-14, max_iter=20 * len(point)
            )
            point = found.x
        return np.minimum(np.maximum(point, box.low), box.high)
