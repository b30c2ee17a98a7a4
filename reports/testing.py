"""An assertion for pytest, or any other test runner."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..certify.gate.checking import check
from ..certify.gate.results import CheckResult
from ..models.box import RangeLike
from ..models.loading import ModelSource
from .text import check_text


def assert_certified(
    models: ModelSource | Sequence[ModelSource] | None = None,
    input_range: RangeLike | None = None,
    **settings: Any,
) -> CheckResult:
    """Run `check` with these arguments, and fail with its report unless every model passes."""
    __tracebackhide__ = True
    result = check(models, input_range, **settings)
    if not result.passed:
        raise AssertionError(check_text(result))
    return result
