"""Observers and predictive controllers whose design the certifier has accepted."""

from .building import nmpc
from .bundle import load_controller, save_controller
from .casadi_export import CasadiProblem, casadi_problem
from .conditions import Conditions
from .controller import Nmpc
from .design import ControllerDesign
from .equilibrium import Equilibria, Equilibrium, Target
from .loops.result import LoopResult
from .loops.runner import loop
from .observer import Observer
from .robust.building import check_robust, robust_nmpc
from .robust.check import RobustCheck
from .robust.controller import RobustNmpc

__all__ = [
    "CasadiProblem",
    "Conditions",
    "ControllerDesign",
    "Equilibria",
    "Equilibrium",
    "LoopResult",
    "Nmpc",
    "Observer",
    "RobustCheck",
    "RobustNmpc",
    "Target",
    "casadi_problem",
    "check_robust",
    "load_controller",
    "loop",
    "nmpc",
    "robust_nmpc",
    "save_controller",
]
