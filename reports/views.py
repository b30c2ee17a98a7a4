"""Text and JSON for the result of `check`, `reach` or `design`, as the command gives them."""

from ..certify.gate.results import CheckResult
from ..certify.nmpc_design import Design
from ..certify.reachability.results import Reachability
from .design import design_text
from .documents import check_document, design_document, reach_document
from .reachability import reach_text
from .strict_json import strict_json
from .text import check_text


def to_text(result: CheckResult | Reachability | Design) -> str:
    if isinstance(result, Reachability):
        return reach_text(result)
    return design_text(result) if isinstance(result, Design) else check_text(result)


def to_json(result: CheckResult | Reachability | Design) -> str:
    if isinstance(result, Reachability):
        return strict_json(reach_document(result))
    return strict_json(design_document(result) if isinstance(result, Design) else check_document(result))
