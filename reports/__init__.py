"""Views of a result: terminal text, JSON, Markdown, JUnit XML and HTML, and an assertion for tests."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .documents import to_json
    from .html import to_html
    from .junit import to_junit
    from .markdown import to_markdown
    from .testing import assert_certified
    from .text import to_text

__all__ = ["assert_certified", "to_html", "to_json", "to_junit", "to_markdown", "to_text"]

_MODULES = {"assert_certified": "testing", "to_json": "documents"}


def __getattr__(name: str) -> object:
    # On first use, so that `rnncert --help` does not load the certifier.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES.get(name, name.removeprefix('to_'))}", __name__), name)
