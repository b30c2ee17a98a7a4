import numpy as np
import pytest
from scipy.integrate import solve_ivp

from rnncert.control.plants import PLANTS, PhNeutralisation, QuadrupleTank, excite
from rnncert.models import InputError

every_plant = pytest.mark.parametrize("plant", [kind() for kind in PLANTS.values()], ids=list(PLANTS))


def test_published_operating_points():
    np.testing.assert_allclose(QuadrupleTank().rest([1.63, 2.0]), [0.654, 0.650, 0.659, 0.658], atol=1e-3)
    ph = PhNeutralisation()
    np.testing.assert_allclose(ph.output(ph.rest([15.6])), 7.03, atol=5e-3)


@every_plant
def test_rest_is_an_equilibrium(plant):
    inputs = plant.input_range.sample(np.random.default_rng(0))
    np.testing.assert_allclose(plant.advance(plant.rest(inputs), inputs), plant.rest(inputs), rtol=1e-12)


@every_plant
def test_a_sample_agrees_with_an_adaptive_integrator(plant):
    start, inputs = plant.rest(plant.nominal_input), plant.input_range.low
    exact = solve_ivp(lambda _, x: plant.derivative(x, inputs), (0, plant.sample_time), start, rtol=1e-11)
    np.testing.assert_allclose(plant.advance(start, inputs), exact.y[:, -1], rtol=1e-5)


def test_tanks_drain_to_empty_and_no_further():
    levels = QuadrupleTank().simulate(np.zeros((120, 2)))
    assert levels.min() >= 0
    assert levels[-1].max() < 1e-3


@every_plant
def test_excitation_is_seeded_and_in_range(plant):
    data = excite(plant, 400, noise=0.01, seed=3)
    assert data.equals(excite(plant, 400, noise=0.01, seed=3))
    inputs = data[list(plant.input_names)].to_numpy()
    assert plant.input_range.contains(inputs)
    assert len(np.unique(inputs[:, 0])) > 3


def test_an_unknown_parameter_is_named():
    with pytest.raises(InputError, match=r"no parameter 'valve'.*split_a"):
        QuadrupleTank().with_parameters(valve=1.0)
