"""The state of an unfinished run. A checkpoint holds bare numbers, so no command takes it for a model."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat, NonNegativeInt, ValidationError

from ..models.box import Array
from ..models.errors import InputError
from ..models.files import write_atomically
from ..models.graph import Model
from ..models.limits import MAX_MODEL_BYTES, require_file
from ..models.readers.faults import located
from ..models.weights import weight_vector, with_weights
from .fitting import Fit

SUFFIX = ".checkpoint.json"


class Checkpoint(BaseModel, extra="forbid", frozen=True):
    network: str
    """The digest of the graph without its weights: its shape and its scalers."""
    penalty: str
    epochs_done: NonNegativeInt
    weights: list[FiniteFloat]
    variables: list[FiniteFloat]


def save_checkpoint(path: Path, found: Fit, penalty: str) -> None:
    checkpoint = Checkpoint(
        network=_network(found.model),
        penalty=penalty,
        epochs_done=found.epoch.number + 1,
        weights=weight_vector(found.model).tolist(),
        variables=found.variables.tolist(),
    )
    write_atomically(path, checkpoint.model_dump_json())


def resume_from(path: Path, model: Model, penalty: str, variables: int) -> tuple[Model, Array | None, int]:
    """The stored model, the condition's variables if they still apply, and the next epoch."""
    with located(path):
        require_file(path, MAX_MODEL_BYTES)
        try:
            stored = Checkpoint.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise InputError(f"This is not a checkpoint of `train`. Name a *{SUFFIX} file.") from error
        if stored.network != _network(model) or len(stored.weights) != len(weight_vector(model)):
            raise InputError(
                "This checkpoint is of another network or other data. "
                "Give the same data, cell, units and input range as before, or leave out --resume."
            )
    fits = stored.penalty == penalty and len(stored.variables) == variables
    own = np.array(stored.variables) if fits else None
    return with_weights(model, np.array(stored.weights)), own, stored.epochs_done


def _network(model: Model) -> str:
    return with_weights(model, 0 * weight_vector(model)).digest
