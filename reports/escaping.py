"""Keep text from users' files as text, whatever it is shown in."""

import re
import unicodedata

# Controls, invisible format marks (such as a change of direction), lone surrogates and line separators.
_UNPRINTABLE = {"Cc", "Cf", "Cs", "Cn", "Zl", "Zp"}


def printable(text: str) -> str:
    """One line that is legal in a terminal, UTF-8 and XML: other characters become Python escapes."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTABLE else c for c in text)


def markdown_text(text: str) -> str:
    """Text for a Markdown paragraph or table cell, with no markup, HTML or automatic link."""
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", printable(text))
