"""What the user states about a model because its file does not."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from .errors import InputError
from .limits import MAX_STATES

NonlinearityName: TypeAlias = Literal[
    "tanh", "relu", "sigmoid", "elu", "leaky_relu", "softsign", "hardtanh", "identity"
]
RegressorOrder: TypeAlias = Literal[
    "yu-newest", "yu-oldest", "uy-newest", "uy-oldest",
    "yu-channels-newest", "yu-channels-oldest", "uy-channels-newest", "uy-channels-oldest",
    "yu-interleaved-newest", "yu-interleaved-oldest", "uy-interleaved-newest", "uy-interleaved-oldest",
]  # fmt: skip


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line flag of the same name. `dataclasses.asdict` gives plain JSON."""

    layer: str | None = None
    """Read this part of the file alone. `inspect` lists the names."""
    nonlinearity: NonlinearityName | None = None
    """The activation of an `nn.RNN`, or of an NNARX's hidden layers, saved as bare weights."""
    head_activation: NonlinearityName | None = None
    """The activation between the layers of a head that was saved as bare weights."""
    output_lags: int | None = None
    """Read a plain MLP as an NNARX whose regressor holds this many past outputs."""
    input_lags: int | None = None
    """The input samples in an NNARX's regressor, the present one included."""
    regressor: RegressorOrder | None = None
    """The order of an NNARX's regressor: outputs (y) or inputs (u) first, newest or oldest sample first."""

    def __post_init__(self) -> None:
        for name, choices in [
            ("nonlinearity", NonlinearityName),
            ("head_activation", NonlinearityName),
            ("regressor", RegressorOrder),
        ]:
            value = getattr(self, name)
            if value is not None and value not in get_args(choices):
                raise InputError(f"{_flag(name)} cannot be {value!r}. Use {', '.join(get_args(choices))}.")
        for name in ("output_lags", "input_lags"):
            value = getattr(self, name)
            if value is not None and not (type(value) is int and 1 <= value <= MAX_STATES):
                raise InputError(f"{_flag(name)} cannot be {value!r}. Give a count from 1 to {MAX_STATES}.")

    @property
    def is_nnarx(self) -> bool:
        return (self.output_lags, self.input_lags, self.regressor) != (None, None, None)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
