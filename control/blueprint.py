"""Everything that defines a controller, apart from its model. It is data, and is checked before any use."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from ..verification.detector import ObserverEvidence
from ..verification.evidence import Evidence
from ..verification.small_gain import SmallGainEvidence

MAX_HORIZON = 1000
MAX_TAIL = 20_000
MAX_JACOBIAN_ENTRIES = 10**8
"""N (n + p)(n + m), which sets the solver's memory."""

Matrix: TypeAlias = list[list[float]]
Sizes: TypeAlias = list[Annotated[float, Field(ge=0)]]
OffsetFree: TypeAlias = Literal["disturbance", "integral"]


class RobustTerms(Evidence):
    """The output limits (None where there is none), and what they are to hold against."""

    low: list[float | None]
    high: list[float | None]
    output_disturbance: Sizes
    state_disturbance: Sizes
    initial_error: Sizes
    basis: str | None = None
    """How the output disturbance was estimated, if it was not stated."""
    proof: SmallGainEvidence
    """That the model contracts in the observer's metric."""


class Blueprint(Evidence):
    format: Literal[1] = 1
    input_limits: list[tuple[float, float]]
    observer: ObserverEvidence
    q: Matrix
    r: Matrix
    s: Matrix
    m: Annotated[int, Field(ge=0, le=MAX_TAIL)]
    horizon: Annotated[int, Field(ge=1, le=MAX_HORIZON)]
    iterations: Annotated[int, Field(ge=0, le=10_000)]
    gain_margin: Annotated[float, Field(gt=1)] | None = None
    """That of the integral action, if there is any."""
    initial_state: list[float] | None = None
    robust: RobustTerms | None = None
