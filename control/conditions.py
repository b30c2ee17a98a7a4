"""What a controller's guarantee rests on."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Conditions:
    """One sentence for each condition."""

    checked: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()

    def __add__(self, other: Conditions) -> Conditions:
        return Conditions(self.checked + other.checked, self.assumed + other.assumed)
