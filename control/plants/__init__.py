"""Simulated plants, for trying controllers and for making training data."""

from .excitation import excite, random_steps
from .ph import PhNeutralisation
from .plant import PhysicalPlant
from .tank import QuadrupleTank

PLANTS: dict[str, type[PhysicalPlant]] = {"quadruple_tank": QuadrupleTank, "ph": PhNeutralisation}

__all__ = ["PLANTS", "PhNeutralisation", "PhysicalPlant", "QuadrupleTank", "excite", "random_steps"]
