"""Share a data set among training, validation and test."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..certify.accuracy import washout_for
from ..models.data import Dataset, Experiment
from ..models.errors import InputError
from .records import Record

VALIDATION_SHARE = 0.15
TEST_SHARE = 0.1
FEWEST_SAMPLES = 50
SHORTEST_EXPERIMENT = 10

_ROLES = {"val": "validation", "valid": "validation", "validation": "validation", "test": "test"}


class Split(NamedTuple):
    training: list[Record]
    validation: list[Record]
    test: list[Record]
    whole: list[Record] | None
    """Training and validation together, if validation was cut from the training experiments."""


def _by_role(experiments: Sequence[Experiment], role: str) -> list[Experiment]:
    return [
        experiment for experiment in experiments if _ROLES.get(experiment.split or "", "training") == role
    ]


def split(data: Dataset, washout: int | None, test_share: float = TEST_SHARE) -> Split:
    """Experiments marked as validation or test serve as such. A part that has none takes the others' ends.

    The first training experiment starts at the model's own initial state; the others' states are estimated.
    """
    if not 0 <= test_share <= 0.5:
        raise InputError(f"The test share {test_share:g} is out of range. Give --test-share from 0 to 0.5.")
    if washout is not None and washout < 0:
        raise InputError(f"The washout {washout} is negative. Give a number of samples.")
    for experiment in data.experiments:
        if len(experiment.inputs) < SHORTEST_EXPERIMENT:
            raise InputError(
                f"{experiment.name or 'An experiment'} has only {len(experiment.inputs)} samples, and "
                f"training needs {SHORTEST_EXPERIMENT} in each. Leave it out, or record for longer."
            )
    washout = washout_for(data, washout)
    training, validation, test = (
        [
            Record(e.inputs, e.outputs, washout, None, washout, e.name)
            for e in _by_role(data.experiments, role)
        ]
        for role in ("training", "validation", "test")
    )
    if (samples := sum(len(record.scored) for record in training)) < FEWEST_SAMPLES:
        raise InputError(
            f"There are {samples} training samples after the washout, and {FEWEST_SAMPLES} are needed. "
            "Use a longer record."
        )
    training[0] = replace(training[0], washout=0)
    if not test:
        training, test = _cut_ends(training, test_share)
    if validation:
        return Split(training, validation, test, None)
    return Split(*_cut_ends(training, VALIDATION_SHARE), test, training)


def _cut_ends(records: Sequence[Record], share: float) -> tuple[list[Record], list[Record]]:
    """An end keeps the inputs before it, so that the model reaches it in one free run."""
    kept, ends = [], []
    for record in records:
        cut = len(record.inputs) - min(int(np.ceil(share * len(record.scored))), len(record.scored) - 1)
        kept.append(replace(record, inputs=record.inputs[:cut], outputs=record.outputs[:cut]))
        if cut < len(record.inputs):
            ends.append(replace(record, first=cut))
    return kept, ends
