"""Tell from a graph's wiring that it holds an unrolled loop, even one whose operators cannot be read."""

from collections import defaultdict
from functools import reduce
from operator import or_

from .moves import MEASURES, MOVES
from .protos import GraphProto

_LSTM_GATES = 4


def _slices(graph: GraphProto) -> list[str]:
    """The parts of the tensor that is cut most often."""
    parts = defaultdict(list)
    for node in graph.node:
        if node.op_type in ("Gather", "Slice", "Split", "SequenceAt"):
            parts[node.input[0]] += node.output
    return max(parts.values(), key=len, default=[])


def turns(graph: GraphProto) -> int:
    """How many of those parts the arithmetic takes in one after the other, as a loop takes in its steps."""
    # Each value has one bit for each part that it depends on.
    reach, counts = {name: 1 << bit for bit, name in enumerate(_slices(graph))}, set()
    for node in graph.node:
        bits = 0 if node.op_type in MEASURES else reduce(or_, (reach.get(name, 0) for name in node.input), 0)
        reach.update({name: bits | reach.get(name, 0) for name in node.output if name})
        if bits and node.op_type not in (*MOVES, "ScatterElements"):
            counts.add(bits.bit_count())
    return len(counts)


def looks_unrolled(graph: GraphProto) -> bool:
    """A single step takes in its gates one after the other too."""
    return turns(graph) > _LSTM_GATES
