"""Write one step of a model as a CasADi function. `certify.export` is the door through which it leaves."""

import tempfile
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..functions import Function
from ..graph import Activation, Affine, Blend, Model, Product


def to_casadi(model: Model) -> Any:
    """A `casadi.Function` from (x, u) to (x_next, y), all column vectors."""
    casadi = _casadi()
    state, source = casadi.MX.sym("x", model.state_size), casadi.MX.sym("u", model.input_size)
    values = {0: source} | {
        b.signal: state[at] for b, at in zip(model.states, model.state_slices, strict=True)
    }
    for signal, node in enumerate(model.nodes):
        match node:
            case Affine():
                terms = zip(node.weights, node.sources, strict=True)
                products = (casadi.sparsify(casadi.DM(weight)) @ values[operand] for weight, operand in terms)
                values[signal] = sum(products, casadi.MX(casadi.DM(node.bias)))
            case Activation():
                values[signal] = _apply(node.function, values[node.source])
            case Product():
                values[signal] = values[node.left] * values[node.right]
            case Blend():
                gate = _apply(node.function, values[node.gate])
                values[signal] = values[node.fresh] + gate * (values[node.kept] - values[node.fresh])
            case _:
                pass
    results = casadi.vertcat(*(values[block.next] for block in model.states)), values[model.require_output()]
    return casadi.Function(
        "step", [state, source], list(map(casadi.densify, results)), ["x", "u"], ["x_next", "y"]
    )


def casadi_file(function: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        function.save(str(file := Path(folder, "export.casadi")))
        return file.read_bytes()


def _apply(function: Function, value: Any) -> Any:
    casadi = _casadi()
    match function.kind:
        case "sigmoid":
            # Unlike 1/(1 + exp(−a)), this has a finite derivative far from zero.
            return 0.5 + 0.5 * casadi.tanh(0.5 * value)
        case "tanh":
            return casadi.tanh(value)
        case "clip":
            return casadi.fmin(casadi.fmax(value, function.low), function.high)
        case "softsign":
            return value / (1 + casadi.fabs(value))
        case "elu":
            return casadi.fmax(value, 0) + casadi.expm1(casadi.fmin(value, 0))


def _casadi() -> Any:
    try:
        import casadi
    except ImportError:
        raise InputError("This export needs CasADi. Install it with `pip install casadi`.") from None
    return casadi
