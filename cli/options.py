"""Arguments and options that several commands share, so that they are spelt and explained alike."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_type_hints

from typer import Argument, Option

from ..models.options import NonlinearityName, ReadOptions


def flag(metavar: str | None, text: str, *names: str) -> Any:
    """The annotation of an option. Without `names`, it is named after its parameter."""
    return Option(*names, metavar=metavar, help=text)


Level = Literal["proved", "statistical"]
ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="The model file.")]
InputRange = Annotated[
    str | None,
    flag(
        "LO:HI[,LO:HI...]",
        "The inputs to cover, in the units that the model file takes. One LO:HI serves for all inputs.",
        "--input-range",
    ),
]
Require = Annotated[Level, flag(None, "The weakest verdict that passes.", "--require")]
Effort = Annotated[Literal["quick", "thorough"], flag(None, "How much work the searches get.", "--effort")]
JsonFile = Annotated[Path | None, flag("FILE", "Write the result as JSON.", "--json")]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="The seed of every random draw.")]
StoredCertificate = Annotated[
    Path | None, flag("FILE", "Verify this stored certificate in place of a new search.", "--certificate")
]

SafeOutputs = Annotated[
    str | None, flag("LO:HI[,LO:HI...]", "Fail if an output can leave these. An end may be inf.")
]
Epsilon = Annotated[float, flag("E", "The share of random runs that may leave the sampled box.")]
Beta = Annotated[float, flag("B", "The chance that this share is larger.")]
Horizon = Annotated[int | None, flag("K", "The samples in a run. By default, enough for steps to settle.")]

WEIGHT_FORMS = 'a number, a diagonal 1,2, a matrix "2,1;1,2" or a file'


# One entry for each field of ReadOptions, which validates the values.
_READ_FLAGS = {
    "layer": (str, "NAME", "Read this part of the file alone. `rnncert inspect` lists the names."),
    "nonlinearity": (
        str,
        "NAME",
        f"The activation of an RNN or NNARX saved as bare weights: {', '.join(get_args(NonlinearityName))}.",
    ),
    "head_activation": (str, "NAME", "The activation between the layers of a head saved as bare weights."),
    "output_lags": (int, "N", "Read a plain MLP as an NNARX whose regressor holds N past outputs."),
    "input_lags": (int, "N", "The input samples in an NNARX's regressor, the present one included."),
    "regressor": (
        str,
        "ORDER",
        "The order of an NNARX's regressor: {yu,uy}[-channels,-interleaved]-{newest,oldest}.",
    ),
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
            annotation=Annotated[kind | None, flag(metavar, text)],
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
