"""The layers of a file and how they are connected. Every reader but ONNX's produces one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..limits import MAX_NODES, require_at_most
from .operations import Operation


class Layer(NamedTuple):
    name: str
    operation: Operation
    sources: tuple[int, ...]
    """Positions in `Network.layers`. An input has none."""


@dataclass
class Network:
    layers: list[Layer] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    refusal: str | None = None
    """Why the file cannot be checked whole, though some of its parts may be."""
    parts: dict[str, Callable[[], Network]] = field(default_factory=dict)
    """What --layer accepts."""
    key_prefix: str = ""
    """The place of the weights in a checkpoint, which the user may put before a part's name."""

    def input(self, size: int | None = None, name: str = "input") -> int:
        """An input of unknown size takes that of the first layer that has one."""
        return self.add(name, Operation("input" if size is None else f"input of {size}", output_size=size))

    def add(self, name: str, operation: Operation, *sources: int) -> int:
        require_at_most(len(self.layers) + 1, MAX_NODES, "or more layers")
        self.layers.append(Layer(name, operation, sources))
        if operation.recurrent:
            self.parts[name] = lambda: alone(name, operation)
            for inner_name, inner in operation.parts.items():
                self.parts[inner_name] = lambda n=inner_name, o=inner: alone(
                    n, replace(o, notes=operation.notes)
                )
        return len(self.layers) - 1

    def extend(self, name: str, operation: Operation) -> None:
        """Put a layer after the last one, and make it the output."""
        self.outputs = [self.add(name, operation, len(self.layers) - 1)]


def chain(*layers: tuple[str, Operation], input_size: int | None = None) -> Network:
    network = Network()
    network.outputs = [network.input(input_size)]
    for name, operation in layers:
        network.extend(name, operation)
    return network


def alone(name: str, operation: Operation) -> Network:
    return chain((name, operation), input_size=operation.input_size)
