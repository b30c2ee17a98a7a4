"""Read a live torch module through its real `forward`, by way of torch's ONNX exporter."""

from __future__ import annotations

import copy
import io
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
import torch

from ...errors import InputError
from ...graph import Model
from ...options import ReadOptions
from ..faults import shortened
from ..torch import notes
from .calls import Call, example_call, find_calls
from .experiment import Experiment, Mismatch
from .file import parse_model
from .reader import finished, guarded, read_graph
from .readings import Reading, require_same

EXAMPLE = "Give example arguments with rnncert.models.trace_module(module, *arguments)."
_FURTHER_CALLS = 3
_MEMORY = (
    "Its forward keeps values between calls that are not plainly the states of its layers, and a trace "
    "would take them for constants. Pass all that it remembers as arguments, and return the new values."
)


def read_inferred(module: torch.nn.Module, options: ReadOptions) -> Model:
    example = getattr(module, "example_input_array", None)
    if example is not None:
        return read_example(module, tuple(_as_tuple(example)), options)
    module, refusal = _copied(module), None
    for call in find_calls(module, is_mlp=options.is_nnarx):
        try:
            reading = _traced(call, options)
            if call.is_sequence and reading.run.steps == 1:
                continue
            if longer := call.longer():
                require_same(reading, _traced(longer, options))
            return _confirmed(call, reading, options)
        except _Untraceable:
            raise
        except InputError as error:
            refusal = refusal or error
    raise refusal or InputError(
        f"Cannot tell which arguments {type(module).__name__}.forward takes. {EXAMPLE}"
    )


def read_example(module: torch.nn.Module, arguments: tuple[Any, ...], options: ReadOptions) -> Model:
    call = example_call(_copied(module), arguments)
    return _confirmed(call, _traced(call, options), options).with_info(file_format="torch module")


def _copied(module: torch.nn.Module) -> torch.nn.Module:
    """The user's module keeps its mode, device and hidden attributes."""
    kept = [v for part in module.modules() for value in vars(part).values() for v in _as_tuple(value)]
    # A state left over from training is not a leaf, and torch refuses to copy it.
    detached = {
        id(value): value.detach().clone()
        for value in kept
        if isinstance(value, torch.Tensor) and value.grad_fn
    }
    try:
        # Without gradients, since moving a parametrised layer computes its weights anew.
        return copy.deepcopy(module, detached).requires_grad_(False).cpu().float().eval()
    except Exception as error:
        raise InputError(
            f"The module cannot be copied ({shortened(str(error))}). Export it to ONNX."
        ) from error


def _as_tuple(value: Any) -> Sequence[Any]:
    return value if isinstance(value, tuple | list) else (value,)


class _Data(torch.Tensor):
    """An argument, or what follows from one. A trace would freeze whatever Python does with its values."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "Its forward turns tensors into Python values, to branch on the data or to leave torch, "
            "and a trace would not hold for other data. Use tensor operations alone."
        )

    __bool__ = __float__ = __int__ = __array__ = item = tolist = numpy = _refuse


class _ProjectedLstm(torch.nn.LSTM):
    """ONNX's LSTM has no projection, so this one is exported step by step."""

    def forward(self, input: Any, hx: Any = None) -> Any:
        steps, finals = list(input.unbind(int(self.batch_first))), []
        for layer, (weight, recurrent, *biases, projection) in enumerate(self.all_weights):
            zeros = [input.new_zeros(steps[0].shape[0], size) for size in (self.proj_size, self.hidden_size)]
            hidden, cell = zeros if hx is None else (hx[0][layer], hx[1][layer])
            for index, value in enumerate(steps):
                i, f, g, o = (value @ weight.T + hidden @ recurrent.T + sum(biases)).chunk(4, -1)
                cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
                hidden = steps[index] = (o.sigmoid() * cell.tanh()) @ projection.T
            finals.append((hidden, cell))
        return torch.stack(steps, int(self.batch_first)), tuple(map(torch.stack, zip(*finals, strict=True)))


class _Untraceable(InputError):
    """torch fails on the module's operations, whatever the arguments."""


def _exported(call: Call) -> bytes:
    names: dict[str, Any] = {"input_names": call.input_names, "output_names": call.output_names}
    file: Any = io.BytesIO()
    module = call.fresh()
    for part in module.modules():
        if type(part) is torch.nn.LSTM and part.proj_size and not part.bidirectional:
            part.__class__ = _ProjectedLstm
    try:
        torch.onnx.export(
            copy.deepcopy(module), tuple(call.examples), file, opset_version=17, dynamo=False, **names
        )
    except Exception:
        # The newer exporter takes seconds and needs onnxscript, but it knows more operators.
        program = torch.onnx.export(module, tuple(call.examples), dynamo=True, verbose=False, **names)
        assert program
        return program.model_proto.SerializeToString()
    return file.getvalue()


def _traced(call: Call, options: ReadOptions) -> Reading:
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            call.fresh()(*(tensor.as_subclass(_Data) for tensor in call.examples))
            contents = _exported(call)
    except InputError:
        raise
    except Exception as error:
        raise _Untraceable(
            f"torch cannot export its forward to ONNX ({shortened(str(error), 160)}). "
            "Pass the recurrent layer alone, or its state dict."
        ) from error
    with guarded():
        return read_graph(parse_model(contents), options)


def _confirmed(call: Call, reading: Reading, options: ReadOptions) -> Model:
    runtime = f"torch {torch.__version__}"
    with guarded(), torch.no_grad():
        experiment = Experiment(reading)
        module = call.fresh()

        def run() -> dict[str, np.ndarray]:
            fed = {name: torch.from_numpy(values) for name, values in experiment.feeds.items()}
            results = module(*(tensor.clone() for tensor in map(fed.get, call.input_names, call.examples)))
            return {name: result.numpy() for name, result in zip(call.output_names, results, strict=True)}

        first = run()
        error = experiment.compare(first, runtime)
        remembers = _keeps_its_state(experiment, first, [run() for _ in range(_FURTHER_CALLS)])
        reading = reading.noting(*_habits(reading, remembers))
        sentence = f"Agrees with the module's forward in {runtime} to {max(error, 1e-9):.0e}"
        return finished(reading, f"{sentence}, {experiment.conditions}.", options)


def _habits(reading: Reading, remembers: bool) -> Iterator[str]:
    run, feed = reading.run, reading.run.signals[0]
    if not (run.stepping or run.states or remembers or reading.model.initial_state.any()):
        yield notes.RESET
    if len(feed.shape) == 3 and feed.time_axis in (0, 1) and run.steps > 1:
        yield notes.time_axis(feed.time_axis)


def _keeps_its_state(
    experiment: Experiment, first: dict[str, np.ndarray], later: Sequence[dict[str, np.ndarray]]
) -> bool:
    """Only further calls show what `forward` keeps in attributes. Anything but its state is refused."""
    changed = {n for results in later for n in results if not np.array_equal(results[n], first[n], True)}
    if not changed:
        return False
    if not all(experiment.covers(experiment.run.scope[name]) for name in changed):
        raise InputError(_MEMORY)
    try:
        for results in later:
            experiment.carry_on()
            experiment.compare(results, "torch")
    except Mismatch:
        raise InputError(_MEMORY) from None
    return True
