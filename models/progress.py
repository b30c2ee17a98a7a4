"""How long work reports its progress to whoever shows it."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, float], None]
"""Called with what is being done and the share of it, from 0 to 1, that is finished."""


def silent(task: str, share: float) -> None:
    """Show nothing."""
