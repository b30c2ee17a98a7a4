"""Live torch modules. Only stock layers are read here: a custom forward is traced, never guessed."""

from __future__ import annotations

import copy
from typing import Any

from ...errors import InputError
from ...options import ReadOptions
from ..faults import listed
from ..network import Network
from .checkpoint import Checkpoint, as_array
from .state_dict import bare_network
from .stock import RECURRENT, Module, stock_network


def unwrap(module: Any) -> Any:
    """The module inside DataParallel or torch.compile."""
    import torch

    while True:
        if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
            module = module.module
        elif "_orig_mod" in module._modules:
            module = module._orig_mod
        else:
            return module


def live_parts(module: Any) -> list[str]:
    """The submodules that are, or hold, a stock recurrent layer."""
    return [
        name
        for name, part in describe(module).walk()
        if name and any(inner.kind in RECURRENT for _, inner in part.walk())
    ]


def submodule(module: Any, name: str) -> Any:
    try:
        return unwrap(module.get_submodule(name))
    except AttributeError as error:
        raise InputError(
            f'The module has no part "{name}". Choose among {listed(live_parts(module))}.'
        ) from error


def describe(module: Any) -> Module:
    import torch

    module = unwrap(module)
    base = next(cls for cls in type(module).__mro__ if cls.__module__.startswith("torch.nn.modules."))
    overridden = any(
        getattr(type(module), name) is not getattr(base, name) or name in vars(module)
        for name in ("forward", "__call__", "_call_impl", "permute_hidden", "__iter__")
        if hasattr(base, name)
    )
    stock = not (overridden or module._forward_hooks or module._forward_pre_hooks) and has_forward(module)
    # A parametrisation, such as spectral_norm, computes the tensor from a child module.
    # In training mode that child would change at every look, so a copy in evaluation mode is asked.
    computed = dict(getattr(module, "parametrizations", {}))
    with torch.no_grad():
        values = {name: copy.deepcopy(child).eval()() for name, child in computed.items()}
    values = {**module._parameters, **module._buffers, **values}
    tensors = {name: as_array(value) for name, value in values.items() if value is not None}
    children = {
        name: describe(child)
        for name, child in module._modules.items()
        if child is not None and not (computed and name == "parametrizations")
    }
    return Module(base.__name__, stock, vars(module), tensors, children)


def has_forward(module: Any) -> bool:
    import torch

    return "forward" in vars(module) or type(module).forward is not torch.nn.Module.forward


def live_network(module: Any, options: ReadOptions) -> Network | None:
    """None if the module has code of its own."""
    description = describe(module)
    if description.all_stock:
        return stock_network(description)
    if has_forward(module):
        return None
    # A ModuleDict or the like only holds layers, as a state dict does.
    if not all(child.all_stock for child in description.children.values()):
        if options.layer:
            return None
        raise InputError(
            "The module has no forward, and its parts have their own. Pass one part, or --layer NAME."
        )
    checkpoint = Checkpoint()
    checkpoint.add_module("", description)
    return bare_network(checkpoint, options)
