"""Tell which output of a one-step graph is the next value of which input. ONNX does not record it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

_MARK = re.compile(
    r"in|input|out|output|next|new|prev|previous|old|init|initial|final|last|cur|current|past|present"
    r"|plus|updated|k|k1|kp1|t|tp1|n"
)
_STATE_NAMES = re.compile(r"state|hid|cell|mem|carry|^[hc][x0-9]*(?![a-z])", re.IGNORECASE)


class Pairing(NamedTuple):
    outputs: dict[str, str]
    """For each state input, the output that holds its next value."""
    certain: bool
    """False if only the order tells two states, or a state and an output, apart."""


def sizes(values: Mapping[str, Any]) -> dict[str, int | None]:
    return {name: getattr(value, "size", None) for name, value in values.items()}


def _stems(name: str) -> tuple[str, str]:
    """Strict and loose: h_in matches h_out strictly, and h0 matches hn loosely."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    strict = "".join(word for word in words if not _MARK.fullmatch(word))
    loose = re.sub(r"(?<=.)(next|new|prev|out|in|[01n])$|(?<=^[hc])[xyto]$", "", strict)
    return (strict, loose) if re.search("[a-z]", strict) else ("", "")


def pair_by_name(inputs: Mapping[str, int], outputs: Mapping[str, int | None]) -> dict[str, str]:
    """Inputs and outputs are given with their sizes. An output's size may be unknown."""
    pairs: dict[str, str] = {}
    for level in (0, 1):
        free = [name for name in inputs if name not in pairs]
        for name in free:
            stem = _stems(name)[level]
            rivals = [other for other in free if _stems(other)[level] == stem]
            matches = [
                output
                for output, size in outputs.items()
                if output not in pairs.values()
                and _stems(output)[level] == stem
                and size in (None, inputs[name])
            ]
            if stem and len(rivals) == len(matches) == 1:
                pairs[name] = matches[0]
    return {name: pairs[name] for name in inputs if name in pairs}


def pair(inputs: Mapping[str, int], outputs: Mapping[str, int | None]) -> Pairing:
    """By name, and what is left by size."""
    pairs = pair_by_name(inputs, outputs)
    free = {name: size for name, size in inputs.items() if name not in pairs}
    left = {name: size for name, size in outputs.items() if name not in pairs.values()}
    fitting = [name for name, size in free.items() if size in left.values()]
    certain = True
    if pairs:
        # Where some states are named, another input is one only if it looks like them.
        sizes = {inputs[name] for name in pairs}
        states = [name for name in fitting if _STATE_NAMES.search(name) and len(free) > 1]
        certain = not any(
            free[name] in sizes and name not in states for name in fitting[len(fitting) == len(free) :]
        )
    elif len(fitting) < len(free):
        states = fitting
        # An input may have the size of y by chance.
        certain = len(states) == 1 or all(map(_STATE_NAMES.search, states))
    else:
        states = [name for name in fitting if _STATE_NAMES.search(name)]
        if len(states) in (0, len(free)):
            states, certain = fitting[1:], False
    for name in reversed(states):
        matches = [
            output for output, size in left.items() if size == free[name] and output not in pairs.values()
        ]
        certain &= len(matches) == 1
        if matches:
            pairs[name] = matches[-1]
    return Pairing({name: pairs[name] for name in inputs if name in pairs}, certain)
