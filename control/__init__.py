"""Observers and controllers whose design the certifier has accepted."""

import lazy_loader

# The names in __init__.pyi load on first use, so that only the controllers that learn import the trainer.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
