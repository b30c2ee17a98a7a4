"""The stored form of a verdict's evidence. docs/certificates.md describes each field."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from .evidence import Evidence
from .local import LocalEvidence
from .metric.checker import MetricEvidence
from .norm_bound import NormEvidence
from .orbit import Counterexample, Orbit
from .small_gain import SmallGainEvidence

FORMAT = 1

StageEvidence: TypeAlias = Annotated[
    SmallGainEvidence | NormEvidence | MetricEvidence, Field(discriminator="method")
]


class StageProof(Evidence):
    """Evidence that the state blocks with these positions contract, whatever drives them."""

    blocks: list[int]
    evidence: StageEvidence


class Proof(Evidence):
    """A proof of δISS for the whole model, with the driving stages first."""

    stages: list[StageProof]


class Subject(Evidence):
    """What a certificate is about. The file's hash and the read options only help to find the model again."""

    format: Literal[1]
    model_hash: str
    file_sha256: str | None
    read_options: dict[str, str | int]
    input_range: list[tuple[float, float]]


class Claim(Subject):
    mu: float
    rate: float = Field(alias="lambda")
    gain: float


class ProofCertificate(Claim):
    """Several proofs may share the work: one for (μ, λ), one for the smallest λ and one for γ."""

    verdict: Literal["proved"]
    lambda_min: float
    state_box: list[tuple[float | None, float | None]]
    """None is an open side."""
    proofs: list[Proof] = Field(max_length=8)
    slowest_orbit: Orbit | None


class RefutationCertificate(Subject):
    verdict: Literal["refuted"]
    counterexample: Counterexample


class LocalCertificate(Claim):
    """A narrower claim: it holds about one equilibrium, on a set that need not hold the initial state."""

    verdict: Literal["proved-around"]
    evidence: LocalEvidence


Certificate: TypeAlias = ProofCertificate | RefutationCertificate | LocalCertificate
