import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from rnncert.certify.descent import DENSE_LIMIT, QuasiNewton


def test_finds_the_floor_of_a_curved_valley():
    descent = QuasiNewton(np.full(10, -0.5))
    descent.run(lambda point: (rosen(point), rosen_der(point)), 500)
    np.testing.assert_allclose(descent.point, 1, atol=1e-6)


def test_a_large_problem_converges_after_its_memory_has_wrapped_around():
    curvatures = np.geomspace(1e-3, 1, DENSE_LIMIT + 1)
    descent = QuasiNewton(np.ones(len(curvatures)))
    descent.run(lambda point: (curvatures @ point**2, 2 * curvatures * point), 300)
    assert np.abs(descent.point).max() < 1e-5


def test_never_leaves_the_domain():
    def barrier(point):
        inside = point.min() > 0
        return (np.sum(1000 * point - np.log(point)), 1000 - 1 / point) if inside else (np.inf, point)

    descent = QuasiNewton(np.array([0.5, 3.0]), first_step=1.0)
    descent.run(barrier, 200)
    assert descent.point == pytest.approx(1e-3)


def test_stops_when_progress_falls_below_the_tolerance():
    def objective(point):
        return np.exp(point[0]), np.exp(point)

    assert QuasiNewton(np.zeros(1)).run(objective, 500, tolerance=1e-3) < 100
