"""The error for input that cannot be used."""


class InputError(ValueError):
    """A file or an option cannot be used. The message names the cause and the way out."""


class NotCertified(Exception):
    """The certifier did not pass what a client needs, so nothing was built. The command line exits with 1."""
