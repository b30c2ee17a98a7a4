"""One message for any exception."""

import os
import traceback

from ...models.errors import InputError, NotCertified

TRACEBACK_SWITCH = "RNNCERT_TRACEBACK"


def explain(error: Exception) -> str:
    if os.environ.get(TRACEBACK_SWITCH):
        traceback.print_exception(error)
    if isinstance(error, InputError | NotCertified):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use a smaller model, fewer --jobs or a larger machine."
    return (
        f"Internal error ({type(error).__name__}: {error}). "
        f"Run again with {TRACEBACK_SWITCH}=1 and report what it prints."
    )
