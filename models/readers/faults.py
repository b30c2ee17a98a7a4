"""Turn what goes wrong while reading into one message."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ..errors import InputError


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Parsers fail on a damaged file with nearly every kind of exception."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        detail = shortened(f"{type(error).__name__}: {error}", 120)
        raise InputError(
            f"It cannot be read as {what} ({detail}). It is probably cut short or damaged. "
            "Save or copy it again."
        ) from error


@contextmanager
def located(place: object) -> Iterator[None]:
    """Start every message with the file or sheet that it is about."""
    try:
        yield
    except InputError as error:
        if not place:
            raise
        raise InputError(f"{place}: {error}") from error


def shortened(text: str, length: int = 60) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 3] + "..."


def listed(names: Iterable[object], most: int = 12) -> str:
    names = [f'"{shortened(str(name))}"' for name in names]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
