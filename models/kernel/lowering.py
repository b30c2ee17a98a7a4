"""Turns a model graph into instructions for its step and for the step's adjoint."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from ..box import Array
from ..functions import Function
from ..graph import Activation, Affine, Blend, Model, Product, Signal
from ..weights import weight_positions, weight_vector
from .assembler import Assembler, Sum
from .tape import BLOCK, Floats, Indices, Op, Tape, aligned_empty, lane_count

Purpose: TypeAlias = Literal["outputs", "signals", "gradients", "weight gradients"]
"""What a tape computes. "signals" makes every node an output; weight gradients need a wide tape."""


@dataclass(frozen=True, eq=False)
class Program:
    """A lowered model. `template` holds places in `pool` where a tape holds numbers."""

    template: Tape
    pool: Floats
    weight_count: int
    weight_gradient: slice
    """The part of the workspace that sums the weights' gradient, in half a vector for each weight."""

    def load(self, weights: Floats | None = None) -> Tape:
        """A tape with a workspace of its own, and with other trainable weights if they are given."""
        pool, width = self.pool, self.template.width
        if weights is not None:
            pool = pool.copy()
            pool[: self.weight_count] = weights
        work = aligned_empty((len(self.template.work), width), pool.dtype)
        work[:] = pool[self.template.work, None]
        matrices = self._own_matrices if weights is None else self._matrices(pool)
        return self.template._replace(matrices=matrices, work=work.reshape(-1))

    @cached_property
    def _own_matrices(self) -> Floats:
        return self._matrices(self.pool)

    def _matrices(self, pool: Floats) -> Floats:
        matrices = aligned_empty(self.template.matrices.shape, pool.dtype)
        matrices[:] = pool[self.template.matrices]
        return matrices


_programs: WeakKeyDictionary[Model, dict[tuple[object, ...], Program]] = WeakKeyDictionary()


def lower(model: Model, purpose: Purpose, *, wide: bool, dtype: DTypeLike = np.float64) -> Program:
    """The model's program, which is kept for as long as the model lives."""
    known, key = _programs.setdefault(model, {}), (purpose, wide, np.dtype(dtype))
    if key not in known:
        known[key] = _Lowering(model, lane_count(dtype) if wide else 1, dtype).program(purpose)
    return known[key]


class _Lowering:
    def __init__(self, model: Model, width: int, dtype: DTypeLike) -> None:
        self.model, self.dtype = model, dtype
        self.weights, self.positions = weight_vector(model), weight_positions(model)
        largest = max(node.size for node in model.nodes)
        self.code = Assembler(self.weights, width, lane_count(dtype), largest)
        self.values: list[int] = []
        self.gates: dict[Signal, int] = {}

    def program(self, purpose: Purpose) -> Program:
        model, code = self.model, self.code
        outputs = [] if model.output is None else [model.output]
        arguments = [*(block.signal for block in model.states), 0]
        results = [block.next for block in model.states]
        results += range(len(model.nodes)) if purpose == "signals" else outputs
        for signal in range(len(model.nodes)):
            self.values.append(self._forward(signal))
        slopes_start = adjoint_start = len(code.code)
        seeds, gradients, sums = [], [], slice(0, 0)
        if purpose in ("gradients", "weight gradients"):
            factors = [self._local_derivatives(signal) for signal in range(len(model.nodes))]
            adjoint_start = len(code.code)
            seeds = [code.slot(model.nodes[signal].size) for signal in results]
            cotangents = self._adjoint(factors, list(zip(results, seeds, strict=True)))
            gradients = [cotangents[signal] for signal in arguments]
            if purpose == "weight gradients":
                sums = self._weight_gradient(cotangents)
        # A product may start from a slice at the very end, and reads whole blocks of it.
        code.slot(BLOCK)
        template = Tape(
            code=np.array(code.code, np.int64).reshape(-1, 7),
            slopes_start=slopes_start,
            adjoint_start=adjoint_start,
            matrices=np.concatenate(code.matrices),
            work=np.concatenate(code.rows),
            width=code.width,
            state_size=model.state_size,
            arguments=self._elements(arguments, [self.values[signal] for signal in arguments]),
            results=self._elements(results, [self.values[signal] for signal in results]),
            seeds=self._elements(results, seeds),
            gradients=self._elements(arguments, gradients),
        )
        return Program(template, np.concatenate(code.pool).astype(self.dtype), len(self.weights), sums)

    def _elements(self, signals: list[Signal], addresses: list[int]) -> Indices:
        sizes = [self.model.nodes[signal].size for signal in signals]
        rows = [at + self.code.width * np.arange(size) for at, size in zip(addresses, sizes, strict=False)]
        return np.concatenate([np.empty(0, np.int64), *rows])

    def _forward(self, signal: Signal) -> int:
        code, values, node = self.code, self.values, self.model.nodes[signal]
        match node:
            case Affine():
                total = Sum(node.size, code.zeros)
                if node.trainable:
                    total.address = code.constant(self._places(signal, -1, node.bias))
                elif node.bias.any():
                    total.address = code.constant(code.numbers(node.bias))
                for term, source in enumerate(node.sources):
                    self._add_term(total, signal, term, values[source], transposed=False)
                return total.address
            case Activation():
                return self._apply(node.function, node.size, values[node.source])
            case Product():
                return code.compute(
                    Op.MULTIPLY_ADD, node.size, values[node.left], values[node.right], code.zeros
                )
            case Blend():
                gate = self.gates[signal] = self._apply(node.function, node.size, values[node.gate])
                return code.compute(Op.BLEND, node.size, gate, values[node.kept], values[node.fresh])
            case _:
                return code.slot(node.size)

    def _local_derivatives(self, signal: Signal) -> list[tuple[Signal, int]]:
        """For an element-wise node, each operand and the address of the derivative by it."""
        code, values, node = self.code, self.values, self.model.nodes[signal]
        match node:
            case Activation():
                return [(node.source, self._apply(node.function, node.size, values[signal], "_SLOPE"))]
            case Product():
                return [(node.left, values[node.right]), (node.right, values[node.left])]
            case Blend():
                gate, minus = self.gates[signal], code.filled(-1.0, node.size)
                by_gate = self._apply(node.function, node.size, gate, "_SLOPE")
                gap = code.compute(Op.MULTIPLY_ADD, node.size, minus, values[node.fresh], values[node.kept])
                code.emit(Op.MULTIPLY_ADD, by_gate, node.size, by_gate, gap, code.zeros)
                by_fresh = code.emit(Op.MULTIPLY_ADD, gap, node.size, minus, gate, code.ones)
                return [(node.gate, by_gate), (node.kept, gate), (node.fresh, by_fresh)]
            case _:
                return []

    def _adjoint(self, factors: list[list[tuple[Signal, int]]], seeds: list[tuple[Signal, int]]) -> list[int]:
        """The address of each signal's cotangent."""
        code = self.code
        totals = [Sum(node.size, code.zeros) for node in self.model.nodes]
        for signal, seed in seeds:
            code.add_product(totals[signal], code.ones, seed)
        for signal, node in reversed(list(enumerate(self.model.nodes))):
            for term, source in enumerate(node.sources if isinstance(node, Affine) else ()):
                self._add_term(totals[source], signal, term, totals[signal].address, transposed=True)
            for operand, factor in factors[signal]:
                code.add_product(totals[operand], factor, totals[signal].address)
        return [total.address for total in totals]

    def _weight_gradient(self, cotangents: list[int]) -> slice:
        code = self.code
        start, lanes = code.slot((len(self.weights) + 1) // 2), code.width // 2
        for signal, parts in self.positions.items():
            node = self.model.nodes[signal]
            assert isinstance(node, Affine)
            operands = [*(self.values[source] for source in node.sources), code.ones]
            for part, operand in zip(parts, operands, strict=True):
                out, columns = start + part.start * lanes, (part.stop - part.start) // node.size
                code.emit(Op.OUTER_PRODUCT, out, node.size, cotangents[signal], operand, columns=columns)
        return slice(start, start + len(self.weights) * lanes)

    def _apply(self, function: Function, size: int, operand: int, suffix: str = "") -> int:
        limits = (function.low, function.high) if function.kind == "clip" else ()
        addresses = [self.code.filled(limit, size) for limit in limits]
        return self.code.compute(Op[function.kind.upper() + suffix], size, operand, *addresses)

    def _places(self, signal: Signal, term: int, array: Array) -> Indices:
        part = self.positions[signal][term]
        return np.arange(part.start, part.stop).reshape(array.shape)

    def _add_term(self, total: Sum, signal: Signal, term: int, operand: int, *, transposed: bool) -> None:
        node = self.model.nodes[signal]
        assert isinstance(node, Affine)
        matrix = node.weights[term]
        if node.trainable:
            places = self._places(signal, term, matrix)
            self.code.add_matrix(total, places.T if transposed else places, operand)
        else:
            self.code.add_fixed_matrix(total, matrix.T if transposed else matrix, operand)
