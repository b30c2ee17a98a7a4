"""Check the weights and the tail length M of an NMPC against a model's δISS constants.

The cost is Σ_{τ<N} (‖x_τ − x̄‖²_Q + ‖u_τ − ū‖²_R) + Σ_{h=0}^{M} ‖x_{N+h} − x̄‖²_S, with ū held after step N.
See docs/nmpc-design.md.
"""

from .checking import check_design, design, published_horizon, suggest_design
from .results import Design, Inequality

__all__ = ["Design", "Inequality", "check_design", "design", "published_horizon", "suggest_design"]
