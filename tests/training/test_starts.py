import numpy as np
import pytest
from random_models import random_model

from rnncert.models.data import read_signals
from rnncert.models.progress import silent
from rnncert.models.weights import weight_vector, with_weights
from rnncert.training import Fit, Schedule, train
from rnncert.training.fitting import Epoch
from rnncert.training.splits import split
from rnncert.training.starts import Course, Start


@pytest.fixture
def drifting(plant):
    """The validation part has an offset that the training part does not show."""
    data = plant()
    data.loc[320:, "level"] += 0.02
    return data


def test_only_a_poor_validation_brings_further_starts(plant, drifting):
    settled, unsettled = (train(data, "flow", "level", units=2, epochs=2) for data in (plant(), drifting))
    assert (settled.starts, unsettled.starts) == (1, 3)
    assert unsettled.passed


def test_an_interrupted_later_start_keeps_the_finished_one(drifting, tmp_path):
    def impatient(task, share):
        if task.startswith("Start 2"):
            raise KeyboardInterrupt

    done = train(drifting, "flow", "level", units=2, epochs=2, path=tmp_path / "m.onnx", progress=impatient)
    assert (done.interrupted, done.passed, done.starts, len(done.history)) == (True, True, 2, 2)


@pytest.mark.parametrize("factors", [(3.0, 1.0, 1.1), (1.0, 1.1, 3.0), (1.0, np.nan, 1.1)], ids=str)
def test_the_outlier_is_dropped_although_it_validates_best(plant, monkeypatch, factors):
    def follow(self, model, progress):
        odd = any(model is one and not factor < 2 for one, factor in zip(models, factors, strict=True))
        found = Fit(model, np.zeros(0), Epoch(0, 0.01, 0.1 if odd else 0.2, True))
        return Start(found, found)

    base = random_model("gru_after")
    models = [with_weights(base, factor * weight_vector(base)) for factor in factors]
    data = read_signals(plant().assign(flow=lambda d: (d.flow - 500) / 20), "flow", "level")
    monkeypatch.setattr(Course, "follow", follow)
    kept, count = Course(split(data, 20), None, [], Schedule(), 0).follow_several(models.__getitem__, silent)
    assert count == 3
    assert factors[models.index(kept.final.model)] < 2
