"""Find the arguments that a torch module's `forward` takes, and flatten them into named tensors."""

from __future__ import annotations

import copy
import inspect
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

import torch

from ...errors import InputError
from ..faults import shortened

_STEPS, _SAMPLES = 7, 6
"""Either may turn out to be the time axis, so both are long enough to show a repeated step."""
_MOST_TRIALS = 4000
_STATE_NAME = re.compile(r"state|hid|carry|^(h|hx|hc|h0|x0|h_?prev|prev_?h)$")


def _flatten(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else []
    return [tensor for part in parts for tensor in _flatten(part)]


def _mapped(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(_mapped(function, part) for part in value)
    return function(value) if isinstance(value, torch.Tensor) else value


@dataclass(frozen=True)
class Call:
    """One way to call a module. Positions count the tensors of the arguments, or of the result, in order."""

    module: torch.nn.Module
    arguments: tuple[Any, ...]
    results: int
    returned: dict[int, int]
    """For each argument that is a state, the result that is its next value."""
    is_sequence: bool = False

    @property
    def examples(self) -> list[torch.Tensor]:
        return _flatten(self.arguments)

    @property
    def input_names(self) -> list[str]:
        states = list(self.returned)
        return [f"state{states.index(i)}" if i in states else f"u{i}" for i in range(len(self.examples))]

    @property
    def output_names(self) -> list[str]:
        states = list(self.returned.values())
        return [f"state{states.index(i)}_next" if i in states else f"y{i}" for i in range(self.results)]

    def fresh(self) -> torch.nn.Module:
        """A module from tensors to tensors: a copy, since `forward` may keep a state in an attribute."""
        return _Flat(copy.deepcopy(self.module), self.arguments).eval()

    def longer(self) -> Call | None:
        """The same call on a longer sequence and a larger batch, if the module takes that."""
        sizes = {_STEPS: _STEPS + 2, _SAMPLES: _SAMPLES + 4}

        def grown(tensor: torch.Tensor) -> torch.Tensor:
            return torch.zeros([*(sizes.get(size, size) for size in tensor.shape[:-1]), tensor.shape[-1]])

        arguments = _mapped(grown, self.arguments)
        return (
            replace(self, arguments=arguments)
            if self.is_sequence and _result(self.module, arguments)
            else None
        )


class _Flat(torch.nn.Module):
    def __init__(self, module: torch.nn.Module, arguments: tuple[Any, ...]) -> None:
        super().__init__()
        self.model, self.arguments = module, arguments

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        supply = iter(tensors)
        results = _flatten(self.model(*_mapped(lambda _: next(supply), self.arguments)))
        return tuple(result.clone() for result in results)


def _result(module: torch.nn.Module, arguments: Sequence[Any]) -> list[torch.Tensor]:
    """What a trial call returns, or nothing if the module does not take these arguments."""
    attributes = [(part, dict(vars(part))) for part in module.modules()]
    try:
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _flatten(module(*arguments))
    except Exception:
        return []
    finally:
        for part, before in attributes:
            vars(part).clear()
            vars(part).update(before)


def _paired(module: torch.nn.Module, arguments: tuple[Any, ...], signal: int) -> Call | None:
    """The call, if the module returns all its arguments but the `signal` anew: together, last or first."""
    results, given = _result(module, arguments), _flatten(arguments)
    states = [index for index, tensor in enumerate(given) if tensor is not arguments[signal]]
    spare = len(results) - len(states)
    for first in (spare, 0) if results and spare >= 0 else ():
        returned = dict(zip(states, range(first, first + len(states)), strict=True))
        if all(given[before].shape == results[after].shape for before, after in returned.items()):
            return Call(module, arguments, len(results), returned)
    # A stock layer's initial state need not be returned. Its three axes leave no doubt of what it is.
    is_start = results and all(given[index].ndim == 3 for index in states)
    return Call(module, arguments, len(results), {}) if is_start else None


def _parameters(module: torch.nn.Module) -> tuple[list[str], int, int]:
    """The positional parameters of `forward`, how many it requires, and which one is the input."""
    found = [
        p for p in inspect.signature(module.forward).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD
    ]
    names = [parameter.name.lower() for parameter in found]
    required = max(1, sum(parameter.default is parameter.empty for parameter in found))
    others = [index for index, name in enumerate(names[:required]) if not _STATE_NAME.search(name)]
    return names, required, names.index("u") if "u" in names[:required] else next(iter(others), 0)


def example_call(module: torch.nn.Module, arguments: tuple[Any, ...]) -> Call:
    arguments = _mapped(lambda tensor: tensor.detach().cpu().float().clone(), arguments)
    try:
        with torch.no_grad():
            results = _flatten(copy.deepcopy(module)(*arguments))
    except Exception as error:
        raise InputError(
            f"The module fails on the example arguments ({shortened(str(error), 160)}). Correct them."
        ) from error
    return _paired(module, arguments, _parameters(module)[2]) or Call(module, arguments, len(results), {})


def _sizes(module: torch.nn.Module) -> list[int]:
    """The sizes that an input or a state could have, given the weights: the likeliest first."""
    stated = [v for part in module.modules() for v in vars(part).values() if type(v) is int and 0 < v < 5000]
    axes = [size for tensor in module.state_dict().values() for size in getattr(tensor, "shape", ())[::-1]]
    axes = list(dict.fromkeys(axes))
    shares = [size // parts for size in axes for parts in (2, 3, 4) if size % parts == 0]
    rests = [first - second for first, second in product(axes, axes + shares) if first > second]
    return list(dict.fromkeys([*axes, *stated, *shares, *rests, *(2 * size for size in axes)]))[:40]


def _states(module: torch.nn.Module, count: int, samples: int) -> Iterator[tuple[Any, ...]]:
    """Guesses at `count` state arguments: tensors or a pair of them, with or without an axis of layers."""
    depths = dict.fromkeys(part.num_layers for part in module.modules() if isinstance(part, torch.nn.RNNBase))
    for size, leading in product(_sizes(module) if count else [1], [(), *((depth,) for depth in depths)]):
        h, c, *more = (torch.zeros(*leading, samples, size) for _ in range(count + 2))
        yield (h, c, *more)[:count]
        if count == 1:
            yield ((h, c),)


def find_calls(module: torch.nn.Module, *, is_mlp: bool) -> Iterator[Call]:
    """The calls that work, at most one for each shape of input: a sequence, then one step."""
    names, required, signal = _parameters(module)
    sequences = [(_STEPS, _SAMPLES), (_STEPS, 1), (1, _STEPS)]
    has_layers = any(isinstance(part, torch.nn.RNNBase) for part in module.modules())
    shapes = [*sequences, (_SAMPLES,)] if has_layers or required == 1 else [(_SAMPLES,), *sequences]
    takes_sequences = False
    for shape in [(_SAMPLES,), ()] if is_mlp else [*shapes, (1,), ()]:
        is_sequence = len(shape) == 2
        if has_layers and takes_sequences and not is_sequence:
            # Stock layers take input without a batch too, but the axes around them then mean something else.
            return
        counts = [required - 1] if is_mlp or is_sequence or required > 1 else range(1, len(names))
        trials = (
            (*states[:signal], torch.zeros(*shape, size), *states[signal:])
            for count, samples in product(counts, dict.fromkeys(shape[::-1] or [1]))
            for states in _states(module, count, samples)
            for size in _sizes(module)
        )
        if not shape:
            trials = (_mapped(lambda tensor: tensor.reshape(-1), arguments) for arguments in trials)
        working = (_paired(module, arguments, signal) for arguments in islice(trials, _MOST_TRIALS))
        calls = [call for call in working if call]
        if calls:
            takes_sequences |= shape == sequences[0]
            yield replace(_widest(calls, signal), is_sequence=is_sequence)


def _widest(calls: list[Call], signal: int) -> Call:
    """A size of 1 may work by broadcasting alone. Two other sizes leave the input open."""
    sizes = {call.arguments[signal].shape[-1] for call in calls}
    if len(sizes - {1}) > 1:
        raise InputError(
            f"Its forward takes inputs of several sizes, such as {sorted(sizes)[:3]}. "
            "Give example arguments with rnncert.models.trace_module(module, *arguments)."
        )
    return max(calls, key=lambda call: call.arguments[signal].shape[-1])
