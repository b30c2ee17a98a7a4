"""Write files so that a failure leaves the old contents in place."""

import os
import uuid
from pathlib import Path

from .errors import InputError


def write_atomically(path: str | os.PathLike[str], contents: str | bytes) -> None:
    target = Path(path)
    data = contents.encode() if isinstance(contents, str) else contents
    try:
        if target.exists() and not target.is_file():
            # Renaming over a device or a pipe, such as /dev/stdout, would replace it.
            target.write_bytes(data)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        real = target.resolve()
        draft = real.with_name(f".{uuid.uuid4().hex}.draft")
        try:
            draft.write_bytes(data)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Choose another path.") from error
