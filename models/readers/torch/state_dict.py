"""Bare weights under torch's names. They do not say what forward does, so the wiring is an assumption.

The only one made is the usual one: recurrent layers in a row, then dense layers. Anything else is refused.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, permutations
from typing import Any, TypeAlias

import numpy as np

from ...options import ReadOptions
from .. import operations
from ..faults import listed
from ..network import Network, alone, chain
from ..operations import Operation
from .checkpoint import Checkpoint, read_checkpoint
from .recurrent import default_name, is_recurrent, recurrent_layer
from .reparametrised import effective_weights
from .stock import Module, activation, is_default, joined, stock_network

Named: TypeAlias = tuple[str, Operation]

_STOCK = "The weights come without code, so recurrent layers are taken to be torch's own, starting from zero."
_NO_WEIGHTS = (
    "It holds no weights as floating-point tensors. "
    "Save the model, before any quantisation, with torch.save(model.state_dict(), path)."
)
_WAYS_OUT = "Export the model to ONNX, or in Python pass the live module or build it from read_arrays."
_BEFORE = re.compile(r"(?<![a-z])(in|inp|input|enc|encoder|emb|embed|embedding|pre)(?![a-z])", re.IGNORECASE)
_AFTER = re.compile(r"head|out|dec", re.IGNORECASE)


def read_state_dict(tree: Any, options: ReadOptions) -> Network:
    checkpoint = read_checkpoint(tree)
    whole = checkpoint.modules.get("")
    if whole and whole.all_stock and len(checkpoint.tensors) == sum(len(m.tensors) for _, m in whole.walk()):
        network = stock_network(whole)
    else:
        network = bare_network(checkpoint, options)
    network.key_prefix = checkpoint.prefix
    if checkpoint.extras:
        network.assumptions.append(
            f"The entries {listed(checkpoint.extras)} lie outside the model and are not applied."
        )
    return network


def bare_network(checkpoint: Checkpoint, options: ReadOptions, scope: str = "") -> Network:
    """The tensors whose names start with `scope`."""
    groups: dict[str, dict[str, object]] = {}
    effective, notes = effective_weights(checkpoint.tensors)
    for key, value in effective.items():
        if not scope or key.startswith(scope + "."):
            owner, _, leaf = key.rpartition(".")
            groups.setdefault(owner, {})[leaf] = value
    layers, unplaced = [], []
    for owner, tensors in groups.items():
        computed = tuple(notes[key] for leaf in tensors if (key := joined(owner, leaf)) in notes)
        if is_recurrent(tensors):
            name = owner or default_name(tensors)
            nonlinearity = checkpoint.nonlinearities.get(owner, options.nonlinearity)
            layer = recurrent_layer(name, tensors, nonlinearity)
            layers.append((name, replace(layer, notes=(_STOCK, *computed))))
        elif linear := _linear(tensors):
            layers.append((owner or "linear", replace(linear, notes=computed)))
        else:
            unplaced += [joined(owner, leaf) for leaf in tensors]

    network = _wired(layers, unplaced, options, _idle_modules(checkpoint, scope))
    for name, operation in layers:
        if operation.recurrent or options.is_nnarx:
            steps = name.split(".")
            for prefix in (".".join(steps[:end]) for end in range(1, len(steps))):
                network.parts.setdefault(prefix, partial(bare_network, checkpoint, options, prefix))
        if operation.recurrent:
            network.parts |= alone(name, operation).parts
    return network


def _linear(tensors: Mapping[str, object]) -> Operation | None:
    weight, bias = tensors.get("weight"), tensors.get("bias")
    if not (isinstance(weight, np.ndarray) and weight.ndim == 2 and set(tensors) <= {"weight", "bias"}):
        return None
    if bias is None or (isinstance(bias, np.ndarray) and bias.shape == weight.shape[:1]):
        return operations.dense(weight, bias)
    return None


def _idle_modules(checkpoint: Checkpoint, scope: str) -> dict[str, Module]:
    """Activations and the like in a pickled module. The file names them, but not where they act."""
    return {
        name: module
        for place, root in checkpoint.modules.items()
        for name, module in root.walk(place)
        if name.startswith(scope) and module.stock and not (module.tensors or module.children)
        if "Dropout" not in module.kind and "Loss" not in module.kind and module.kind != "Identity"
    }


def _wired(
    layers: Sequence[Named], unplaced: Sequence[str], options: ReadOptions, idle: Mapping[str, Module]
) -> Network:
    if not layers and not unplaced:
        return Network(refusal=_NO_WEIGHTS)
    recurrent = _in_a_row([layer for layer in layers if layer[1].recurrent])
    head = _in_a_row([layer for layer in layers if not layer[1].recurrent])
    if unplaced:
        fault = f"The tensors {listed(unplaced, 6)} belong to no stock recurrent or dense layer of torch."
    elif (
        recurrent is None
        or head is None
        or not _fit(recurrent + head)
        or _may_come_first(layers, recurrent, head)
    ):
        fault = (
            f"Bare weights do not say how the layers {listed(name for name, _ in layers)} are connected, and "
            "they are not plainly recurrent layers in a row with a dense head."
        )
    else:
        return _usual_network(recurrent, head, options, idle)
    network = chain(*layers)
    network.refusal = f"{fault} {_WAYS_OUT}"
    return network


def _fit(layers: Sequence[Named]) -> bool:
    return all(a.output_size == b.input_size for (_, a), (_, b) in pairwise(layers))


def _in_a_row(layers: Sequence[Named]) -> list[Named] | None:
    """The one order in which the sizes fit, or that of the numbers in otherwise equal names."""
    numbered = sorted(layers, key=lambda layer: [int(number) for number in re.findall(r"\d+", layer[0])])
    # Layers of one numbered family keep their order; the families may come in any.
    families: dict[str, list[Named]] = {}
    for layer in numbered:
        families.setdefault(re.sub(r"[._]?\d+", "", layer[0]), []).append(layer)
    if len(families) > 6:
        return None
    rows = [[layer for family in order for layer in family] for order in permutations(families.values())]
    fitting = [row for row in rows if _fit(row)]
    if len(fitting) > 1 and not fitting[0][0][1].recurrent:
        # Dense layers such as 8 to 4 and 4 to 8 fit both ways; the name of the last may settle it.
        fitting = [row for row in fitting if _AFTER.search(row[-1][0])]
    return fitting[0] if len(fitting) == 1 else None


def _may_come_first(layers: Sequence[Named], recurrent: Sequence[Named], head: Sequence[Named]) -> bool:
    """Whether a layer that fits as part of the head might as well be an input layer."""
    if not recurrent:
        return False
    names, (first, entry) = [name for name, _ in layers], recurrent[0]
    for name, layer in head:
        if layer.output_size == entry.input_size and not _AFTER.search(name):
            widens = (layer.output_size or 0) >= (layer.input_size or 0)
            if _BEFORE.search(name) or (widens and names.index(name) < names.index(first)):
                return True
    return False


def _usual_network(
    recurrent: Sequence[Named], head: Sequence[Named], options: ReadOptions, idle: Mapping[str, Module]
) -> Network:
    between = options.head_activation if recurrent else options.nonlinearity
    flag = "--head-activation" if recurrent else "--nonlinearity"
    network, steps = chain(*recurrent), [name for name, _ in recurrent]
    for index, (name, layer) in enumerate(head):
        if index and between:
            network.extend(between, Operation(between, activation(between)))
            steps.append(between)
        elif index:
            obstacle = f"comes after an activation that bare weights do not name. Pass {flag}, such as tanh."
            layer = replace(layer, write=None, obstacle=obstacle)
        network.extend(name, layer)
        steps.append(name)
    # The option accounts for one activation of its kind between each two dense layers, and for no other.
    placed = [name for name, module in idle.items() if between and is_default(module, between)]
    if unplaced := [name for name in idle if name not in placed[: max(len(head) - 1, 0)]]:
        obstacle = "acts at a place that the file does not show. Pass the live module in Python."
        network.extend(unplaced[0], Operation("activation", obstacle=obstacle))
    network.assumptions.append(
        f"Bare weights do not say what forward does. It is taken to be: input -> {' -> '.join(steps)} -> "
        "output, with no scaling, skip connection or other activation."
    )
    return network
