"""Train and repair models that come with a certificate. Only the names that serve torch import it."""

import importlib

_MODULES = {
    "trainer": ["train", "Training"],
    "twin": ["repair", "Repair"],
    "architectures": ["Architecture", "untrained", "add_network"],
    "fitting": ["fit", "Fit", "Schedule", "pull_toward"],
    "records": ["Record"],
    "small_gain_condition": ["SmallGainCondition"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

__all__ = sorted(_HOMES)  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
