"""The error for input that cannot be used."""


class InputError(ValueError):
    """A file or an option cannot be used. The message names the cause and the way out."""
