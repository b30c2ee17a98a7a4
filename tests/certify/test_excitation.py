import numpy as np
import pytest

from rnncert.certify.excitation import Multisine, Noise, Steps, Windows
from rnncert.certify.reachability.rate_limits import slew_limited
from rnncert.models import Box, InputError

RANGE = Box([0.1, -300.0], [0.3, 5.0])
RECORDS = (RANGE.sample(np.random.default_rng(0), 400), RANGE.sample(np.random.default_rng(1), 120))


def draw(distribution, count=200, horizon=100):
    return distribution.draw(np.random.default_rng(0), count, horizon, RANGE)


@pytest.mark.parametrize(
    "distribution", [Steps(), Steps((3, 7)), Multisine(), Noise(), Windows(RECORDS)], ids=str
)
@pytest.mark.parametrize("horizon", [1, 100])
def test_draws_fill_the_range_and_stay_inside(distribution, horizon):
    inputs = draw(distribution, horizon=horizon)
    assert inputs.shape == (200, horizon, 2)
    assert RANGE.contains(inputs)
    assert np.all(np.ptp(inputs, axis=(0, 1)) > 1.9 * RANGE.radius)


def test_steps_keep_their_hold_times():
    holds = np.concatenate([np.diff(np.flatnonzero(np.diff(run[:, 0]))) for run in draw(Steps((3, 7)))])
    assert holds.min() == 3
    # Two steps in a row may land on the same limit.
    assert np.mean(holds > 7) < 0.03 < np.mean(holds == 7)


def test_default_steps_range_from_constant_to_restless():
    changes = np.count_nonzero(np.diff(draw(Steps())[..., 0]), axis=1)
    assert np.mean(changes == 0) > 0.05 < np.mean(changes > 50)


def test_multisines_stay_in_their_band():
    signals = draw(Multisine((0.1, 0.2)), 20, 1000)[..., 0] - RANGE.centre[0]
    power = abs(np.fft.rfft(signals * np.hanning(1000))) ** 2
    assert power[:, 97:204].sum() > 0.9999 * power.sum()


def test_windows_are_stretches_of_one_record():
    stretches = {record[at : at + 100].tobytes() for record in RECORDS for at in range(len(record) - 99)}
    assert {window.tobytes() for window in draw(Windows(RECORDS), 5000)} == stretches


def test_a_rate_limit_turns_a_step_into_a_ramp():
    limited = slew_limited(np.array([[[0.0], [1], [1], [1], [0.9]]]), np.array([0.4]))
    assert limited.ravel() == pytest.approx([0, 0.4, 0.8, 1, 0.9])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Steps((0, 4)), "hold times"),
        (lambda: Multisine((0.1, 0.6)), "band"),
        (lambda: Multisine(tones=0), "tones"),
        (lambda: draw(Windows(RECORDS), horizon=401), "longest record"),
        (lambda: Windows((2 * RECORDS[0],)).require_inside(RANGE), "leaves the input range"),
        (lambda: Windows((RECORDS[0][:, :1],)).require_inside(RANGE), "one column for each input"),
    ],
)
def test_bad_distributions_are_refused(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
