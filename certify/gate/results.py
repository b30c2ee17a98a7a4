"""The result of `check`: for each model, what was found and how it stands against each requirement."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from ...models.errors import InputError
from ..results import ModelResult, Verdict
from .policy import Policy
from .settings import Settings

if TYPE_CHECKING:
    from ..accuracy import Accuracy
    from ..nmpc_design import Design
    from ..reachability.results import Reachability

FindingId: TypeAlias = Literal[
    "read", "stability", "max-lambda", "max-gain", "fit", "data-inside", "data-coverage", "sample-time",
    "safe-outputs", "saturation", "nmpc-design", "cross-check", "certificate",
]  # fmt: skip
Status: TypeAlias = Literal["passed", "failed", "error", "warning", "reported"]
"""`error` is a requirement that could not be checked. `warning` and `reported` never stop a gate."""
RangeSource: TypeAlias = Literal["argument", "policy", "metadata", "data"]


@dataclass(frozen=True)
class Finding:
    """One check of one model. Scripts may rely on `id` and `status`; the wording may change."""

    id: FindingId
    status: Status
    requirement: str
    evidence: str
    margin: float | None = None
    """The distance to the limit, in the limit's units. It is negative beyond the limit."""


@dataclass(frozen=True)
class CertificateFile:
    path: Path
    action: Literal["verified", "written", "none"]
    """Whether the verdict comes from the file, went into it, or has no evidence to store."""
    stale: str | None = None
    """Why what the file held does not apply."""
    set_aside: Path | None = None
    """Where its former contents are now."""


@dataclass(frozen=True, eq=False)
class ModelCheck:
    """`result` is None if the model could not be checked; the finding "read" then says why."""

    name: str
    settings: Settings = field(repr=False)
    findings: tuple[Finding, ...]
    result: ModelResult | None = field(default=None, repr=False)
    range_source: RangeSource | None = None
    accuracy: Accuracy | None = None
    data_files: tuple[tuple[Path, str], ...] = ()
    """Each data file with its SHA-256."""
    reach: Reachability | None = field(default=None, repr=False)
    design: Design | None = field(default=None, repr=False)
    certificate_file: CertificateFile | None = None

    @property
    def verdict(self) -> Verdict | None:
        return None if self.result is None else self.result.verdict

    @property
    def status(self) -> Literal["passed", "failed", "error"]:
        statuses = {finding.status for finding in self.findings}
        if self.result is None or "error" in statuses:
            return "error"
        return "failed" if "failed" in statuses else "passed"

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def error(self) -> str | None:
        return "\n".join(finding.evidence for finding in self.findings if finding.status == "error") or None


@dataclass(frozen=True, eq=False)
class CheckResult:
    """True only if every model met every requirement."""

    models: tuple[ModelCheck, ...]
    policy: Policy | None = field(default=None, repr=False)
    command: tuple[str, ...] | None = None
    """The command line that gives the same result, unless a model or the data came from memory."""

    def __bool__(self) -> bool:
        return self.passed

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def exit_code(self) -> int:
        """0 passed; 1 checked and did not pass; 2 something could not be checked."""
        return max(({"passed": 0, "failed": 1, "error": 2}[model.status] for model in self.models), default=2)

    @property
    def result(self) -> ModelResult:
        """The verdict and constants, when one model was checked."""
        if len(self.models) != 1:
            raise ValueError(f"{len(self.models)} models were checked. Pick one from `.models`.")
        if self.models[0].result is None:
            raise InputError(self.models[0].error)
        return self.models[0].result

    @property
    def verdict(self) -> Verdict:
        """Short for `result.verdict`."""
        return self.result.verdict
