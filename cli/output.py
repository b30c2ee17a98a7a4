"""What every command prints and writes: plain text, progress, JSON and the exit code."""

from __future__ import annotations

import codecs
import io
import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TextIO

import typer

from ..reports.escaping import printable

if TYPE_CHECKING:
    from ..models.progress import Progress

PASSED, FAILED, COULD_NOT_CHECK = 0, 1, 2

_ASCII = {"λ": "lambda", "δ": "d", "Δ": "d", "≤": "<=", "≥": ">=", "‖": "|", "−": "-", "·": "*", "×": "x"}
_ASCII |= {"±": "+-", "∞": "inf", "²": "^2", "…": "...", "–": "-", "¼": "1/4", "ᵏ": "^k", "₀": "_0"}


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    name = unicodedata.name(character, "")
    letter = name.split()[-1].lower() if name.startswith("GREEK SMALL LETTER") else None
    return _ASCII.get(character) or letter or ascii(character)[1:-1], error.start + 1


def prepare_streams() -> None:
    """On a terminal that has no λ, print "lambda"."""
    codecs.register_error("rnncert.spell_out", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="rnncert.spell_out")


def _print(text: str, stream: TextIO) -> None:
    try:
        print("\n".join(map(printable, text.split("\n"))), file=stream, flush=True)
    except BrokenPipeError:
        # `rnncert check | head -1` still has to write its files and exit with the verdict.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def show(text: str = "") -> None:
    """Print to standard output. Nothing in the text is read as markup or as an escape code."""
    _print(text, sys.stdout)


def complain(text: str) -> None:
    """Print to standard error, like `show`."""
    _print(text, sys.stderr)


def finish(passed: bool) -> NoReturn:
    """End a command that did its check."""
    raise typer.Exit(PASSED if passed else FAILED)


def require_separate(written: Iterable[Path | None], read: Iterable[Path | None]) -> None:
    """Refuse to write over a file that is being read, or to write one file twice."""
    from ..models.errors import InputError

    taken = {path.resolve(): "is being read" for path in read if path}
    for path in filter(None, written):
        if path == Path("-"):
            raise InputError("Cannot write to -. Name a file, or /dev/stdout.")
        if path.exists() and not (path.is_file() or path.is_dir()):
            continue
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
        if path.resolve() in taken:
            raise InputError(
                f"Writing {path} would replace a file that {taken[path.resolve()]}. Choose another path."
            )
        taken[path.resolve()] = "holds another output"


def write_json(path: str | os.PathLike[str] | None, document: object) -> None:
    """Write strict JSON, if a path was given. See `strict_json` for what a document may hold."""
    if path is not None:
        from ..models.files import write_atomically
        from ..reports.strict_json import strict_json

        write_atomically(path, strict_json(document))


@contextmanager
def progress_display() -> Iterator[Progress]:
    """A progress bar on standard error that leaves no trace. It is silent unless that is a terminal."""
    if not sys.stderr.isatty():
        from ..models.progress import silent

        yield silent
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        bar = display.add_task("Starting", total=1.0)
        # A bar that reaches its total stops its clock, but another task may follow.
        yield lambda task, share: display.update(
            bar, description=printable(task), completed=min(share, 0.999)
        )
