"""How well a model's free run matches records."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..certify.accuracy import OutputFit, output_fit
from ..models.box import Array
from ..models.graph import Model
from .records import Record, predict


@dataclass(frozen=True, eq=False)
class Score:
    outputs: tuple[OutputFit, ...]
    measured: tuple[Array, ...]
    predicted: tuple[Array, ...]
    """Like `measured`, the scored samples of each record."""

    @property
    def rmse(self) -> float:
        """Over all outputs, in their own units."""
        return float(np.sqrt(np.mean([np.inf if o.rmse is None else o.rmse**2 for o in self.outputs])))


def score(model: Model, records: Sequence[Record]) -> Score:
    measured = tuple(record.scored for record in records)
    predicted = tuple(predict(model, record)[record.first :] for record in records)
    fits = map(output_fit, model.output_names, np.concatenate(measured).T, np.concatenate(predicted).T)
    return Score(tuple(fits), measured, predicted)
