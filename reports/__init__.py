"""Views of a result: terminal text, JSON, Markdown, JUnit XML and HTML, and an assertion for tests."""

import lazy_loader

# The names in __init__.pyi load on first use, so that each command imports only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
