"""Plain text for a terminal or a log: wrapped sentences, labelled rows and tables."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

from .escaping import printable

WIDTH = 110
_LEAST_WIDTH, _LABEL_WIDTH = 60, 13


def wrapped(text: str, lead: str = "") -> list[str]:
    """Lines that hang under `lead`. They are narrower than `WIDTH` only for a narrow terminal."""
    columns = shutil.get_terminal_size().columns if sys.stdout and sys.stdout.isatty() else WIDTH
    return textwrap.wrap(
        text,
        min(max(columns, _LEAST_WIDTH), WIDTH),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def paragraphs(texts: Iterable[str], lead: str = "") -> list[str]:
    return [line for text in texts for line in wrapped(text, lead)]


def labelled(rows: Iterable[tuple[str, str]]) -> list[str]:
    """Each text beside its label. A label that repeats is shown once."""
    lines, previous = [], None
    for label, text in rows:
        lines += wrapped(text, f"  {'' if label == previous else label:<{_LABEL_WIDTH}}")
        previous = label
    return lines


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def joined(*blocks: Sequence[str]) -> str:
    """Blocks of lines, with an empty line between them."""
    # Line by line, so that a line break in a name cannot start a line of its own.
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)
