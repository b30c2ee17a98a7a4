"""Arguments and options that several commands share, so that they are spelt and explained alike."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, get_args, get_type_hints

from typer import Argument, Option

from ..models.options import NonlinearityName, ReadOptions, RegressorOrder

ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="The model file.")]
InputRange = Annotated[
    str | None,
    Option(
        "--input-range",
        metavar="LO:HI[,LO:HI...]",
        help="The inputs to cover, in the units that the model file takes. One LO:HI serves for all inputs.",
    ),
]
Require = Annotated[
    Literal["proved", "statistical"], Option("--require", help="The weakest verdict that passes.")
]
Effort = Annotated[Literal["quick", "thorough"], Option("--effort", help="How much work the searches get.")]
JsonFile = Annotated[Path | None, Option("--json", metavar="FILE", help="Write the result as JSON.")]
Seed = Annotated[int, Option("--seed", min=0, help="The seed of every random draw.")]


def _choices(names: object) -> str:
    return ", ".join(get_args(names))


# One entry for each field of ReadOptions, which validates the values.
_READ_FLAGS = {
    "layer": (str, "NAME", "Read this part of the file alone. `rnncert inspect` lists the names."),
    "nonlinearity": (
        str,
        "NAME",
        f"The activation of an RNN or NNARX saved as bare weights: {_choices(NonlinearityName)}.",
    ),
    "head_activation": (str, "NAME", "The activation between the layers of a head saved as bare weights."),
    "output_lags": (int, "N", "Read a plain MLP as an NNARX whose regressor holds N past outputs."),
    "input_lags": (int, "N", "The input samples in an NNARX's regressor, the present one included."),
    "regressor": (str, "ORDER", f"The order of an NNARX's regressor: {_choices(RegressorOrder)}."),
}


def reads_model(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameter `options: ReadOptions` by one flag for each of its fields."""
    hints = get_type_hints(command, include_extras=True)
    parameters = [
        parameter.replace(annotation=hints[name])
        for name, parameter in inspect.signature(command).parameters.items()
        if name != "options"
    ]
    parameters += [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, Option(metavar=metavar, help=text)],
        )
        for name, (kind, metavar, text) in _READ_FLAGS.items()
    ]

    @functools.wraps(command)
    def with_flags(**arguments: object) -> None:
        flags: dict = {name: arguments.pop(name) for name in _READ_FLAGS}
        command(**arguments, options=ReadOptions(**flags))

    with_flags.__signature__ = inspect.Signature(parameters)  # pyright: ignore[reportAttributeAccessIssue]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags
