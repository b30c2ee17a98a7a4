"""The entry point: picks the command and turns every ending into an exit code."""

from __future__ import annotations

import atexit
import gc
import importlib
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from .help import SectionedCommand
from .output import COULD_NOT_CHECK, FAILED, PASSED, complain, prepare_streams, show

# The function `command` of cli/<name>.py, which may also hold the `SECTIONS` of its help. Only the one that
# runs is imported, to keep start-up short.
COMMANDS = {
    "check": "Prove or refute that models are δISS, or run the project's policy.",
    "verify": "Check a stored certificate against a model, without any search.",
    "inspect": "Show how a model file is read.",
    "simulate": "Run a model on the inputs in a data file.",
    "reach": "Bound a model's outputs, and compare them with safe limits.",
    "design": "Check the weights and horizon of an NMPC against a model's constants.",
    "train": "Fit a provably δISS model to measured data.",
    "repair": "Turn a model into a provable one that behaves alike.",
    "export": "Write a certified model as ONNX, C, CasADi or torch.",
    "loop": "Simulate a closed loop described in a TOML file.",
}
INTERRUPTED = 130
_HELP_SETTINGS: dict[str, Any] = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit code: 0 passed, 1 did not pass, 2 could not check."""
    if arguments is None:
        _spare_the_collector()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    name = arguments[0] if arguments and arguments[0] in COMMANDS else None
    program = f"rnncert {name}" if name else "rnncert"
    prepare_streams()
    try:
        command = _one_command(name) if name else typer.main.get_command(_overview())
        rest = arguments[1:] if name else arguments
        with command.make_context(program, rest, **_HELP_SETTINGS) as context:
            command.invoke(context)
    except typer.Exit as ending:
        return ending.exit_code
    except typer.TyperException as error:
        complain(error.format_message() + (f"\nSee `{program} --help`." if arguments else ""))
    except KeyboardInterrupt:
        complain("Interrupted.")
        return INTERRUPTED
    except Exception as error:
        from ..certify.gate.failures import explain
        from ..models.errors import NotCertified

        complain(explain(error))
        if isinstance(error, NotCertified):
            return FAILED
    else:
        return PASSED
    return COULD_NOT_CHECK


def _spare_the_collector() -> None:
    """Walking the objects that imports make, as they grow and at exit, is a quarter of a short run."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _application() -> typer.Typer:
    # Without markup, square brackets in a help text or a file name stay what they are.
    return typer.Typer(add_completion=False, rich_markup_mode=None)


def _one_command(name: str) -> SectionedCommand:
    module, application = importlib.import_module(f".{name}", __package__), _application()
    application.command(name, cls=SectionedCommand)(module.command)
    command = typer.main.get_command(application)
    assert isinstance(command, SectionedCommand)
    command.sections = getattr(module, "SECTIONS", {}) | {"layer": "If the file does not say it all"}
    return command


def _overview() -> typer.Typer:
    application = _application()

    @application.callback(no_args_is_help=True)
    def _(
        version: Annotated[
            bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
        ] = False,
    ) -> None:
        """Certify incremental input-to-state stability (δISS) of recurrent neural networks.

        Exit codes: 0 passed; 1 checked and did not pass; 2 could not check.
        """
        # Reached only through `rnncert -- COMMAND`, which must not look like a pass.
        raise typer.BadParameter("put the command first.")

    for name, summary in COMMANDS.items():
        application.command(name, short_help=summary)(lambda: None)
    return application


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        show(f"rnncert {version('rnncert')}")
        raise typer.Exit


if __name__ == "__main__":
    sys.exit(main())
