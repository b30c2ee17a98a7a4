"""The stated limits on what is read. Input past one is refused before the work starts."""

from pathlib import Path

from .errors import InputError

MAX_MODEL_BYTES = 512 * 2**20
"""The size of a model file, and of its contents once unpacked."""
MAX_JSON_BYTES = 128 * 2**20
"""The size of a model in JSON, which takes many times that in memory."""
MAX_DATA_BYTES = 1024 * 2**20
"""The size of a data file, and of its contents once unpacked."""
MAX_UNITS = 1024
"""The units of one recurrent layer."""
MAX_STATES = 4096
"""The length of the state vector, over all layers."""
MAX_WIDTH = 4096
"""The length of any signal: inputs, outputs and the layers of a head."""
MAX_NODES = 10_000
"""The nodes of a graph, in a file or as built, and the tensors of a checkpoint."""


def require_at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(
            f"It has {count:,} {what}, and the limit is {limit:,}. "
            "Use a smaller model, or check one layer with --layer NAME."
        )


def require_size(size: int, limit: int, what: str = "The file") -> None:
    if size > limit:
        raise InputError(
            f"{what} takes {size / 2**20:,.0f} MiB, and the limit is {limit / 2**20:,.0f} MiB. "
            "Save the part that is needed on its own."
        )


def require_file(path: Path, limit: int) -> None:
    """Refuse a path that is missing, unreadable, empty or larger than `limit` bytes."""
    try:
        if path.is_dir():
            raise InputError("This is a folder. Name a file in it.")
        size = path.stat().st_size
        if not path.is_file():
            raise InputError("This is not a regular file. Save the contents to a file first.")
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot open the file: {error.strerror}. Check the path.") from error
    if size == 0:
        raise InputError("The file is empty. Save or copy it again.")
    require_size(size, limit)
